"""A worker process: one role of one app. It reads its job from standard input, and stops when that closes."""

import faulthandler
import gc
import logging
import os
import signal
import subprocess
import sys
import threading
from collections.abc import Callable
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from pathlib import Path

from confluent_kafka import KafkaException
from pydantic import TypeAdapter

from vouchline.processors.catalog.loading import load_app
from vouchline.schemas.errors import Unavailable, VouchlineError
from vouchline.streams.connection import Connection, explained
from vouchline.streams.isolation import Isolation
from vouchline.streams.reading import Reader
from vouchline.streams.repairs import Repairs
from vouchline.streams.role import Role
from vouchline.streams.runner import Runner
from vouchline.streams.store import Store
from vouchline.streams.topics import Topics, prepare
from vouchline.streams.topology import REPAIR, Stages
from vouchline.streams.trial import Outdated, Trial, serve

HOPELESS = 78
"""The exit status of a worker that another start cannot help."""

log = logging.getLogger("vouchline")


@dataclass(frozen=True)
class Job:
    address: str
    role: str
    identity: str
    """The transactional id, which no two live workers may share."""
    connection: Connection
    state: Path
    stall: float
    concurrency: int
    log_level: int
    trial: tuple[Topics, int] | None = None
    """Set for a worker's child, with the descriptor of the line to its parent."""

    @property
    def name(self) -> str:
        return f"{self.role}-{self.identity.rpartition('.')[2]}"

    def start(self) -> subprocess.Popen[bytes]:
        # -P: a user's `schemas.py` or `streams/` in the working directory must not shadow ours.
        command = [sys.executable, "-P", "-m", "vouchline.streams.worker", "trial" if self.trial else self.name]
        descriptors = self.trial[1:] if self.trial else ()
        env = {"OPENBLAS_NUM_THREADS": "1", **os.environ}  # idle threads of numpy's would spin on the others' cores
        process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=2, pass_fds=descriptors, bufsize=0, env=env)
        assert process.stdin
        with suppress(BrokenPipeError):
            process.stdin.write(TypeAdapter(Job).dump_json(self) + b"\n")  # it may hold secrets, so not in argv
        return process


def main() -> int:
    stopping = threading.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: threading.Thread(target=stopping.set).start())
    job = TypeAdapter(Job).validate_json(sys.stdin.buffer.readline())
    logging.basicConfig(format=f"%(asctime)s {job.name}: %(message)s", datefmt="%H:%M:%S")
    log.setLevel(job.log_level)
    faulthandler.enable()
    faulthandler.register(signal.SIGALRM, chain=True)  # shows where a part hangs
    _when_orphaned((lambda: os._exit(0)) if job.trial else stopping.set)
    try:
        _work(job, stopping)
    except (VouchlineError, KafkaException, Outdated) as error:
        log.error("%s", explained(error) if isinstance(error, KafkaException) else error)
        return HOPELESS if isinstance(error, VouchlineError) and not isinstance(error, Unavailable) else 1
    return 0


def _work(job: Job, stopping: threading.Event) -> None:
    app, reader = load_app(job.address), Reader(job.connection)
    if job.trial:
        with suppress(EOFError, ConnectionError):
            serve(Stages(app, job.role, job.trial[0], reader), job.trial[1])
        return
    topics = prepare(reader, app)
    role: Role = (
        Repairs(app, topics, reader, job.concurrency) if job.role == REPAIR else Stages(app, job.role, topics, reader)
    )
    # A batch is thousands of short-lived objects, which the default thresholds would scan again and again.
    gc.freeze()
    gc.set_threshold(100_000)
    trial = Trial(lambda line: replace(job, trial=(topics, line)).start(), role.version)
    with closing(trial), closing(Store(reader, topics["_state"], job.state)) as store:
        Runner(reader, topics, job.identity, role, store, Isolation(role, trial, job.stall)).run(stopping)


def _when_orphaned(act: Callable[[], object]) -> None:
    def watch() -> None:
        os.read(0, 1)
        act()

    threading.Thread(target=watch, daemon=True).start()


if __name__ == "__main__":
    status = main()
    sys.stdout.flush()
    os._exit(status)  # a thread that a part left behind must not keep the process
