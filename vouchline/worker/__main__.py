"""A worker process: one role of one app. It reads its job from standard input, and stops when that closes."""

import faulthandler
import gc
import logging
import os
import signal
import sys
import threading
from collections.abc import Callable
from contextlib import closing, suppress
from dataclasses import replace

from confluent_kafka import KafkaException
from pydantic import TypeAdapter

from vouchline.processors.app.app import compiled
from vouchline.processors.app.loading import load_app
from vouchline.processors.engine.compiled_app import CompiledApp
from vouchline.schemas.errors import Unavailable, VouchlineError
from vouchline.sinks.prometheus.recorder import Meter
from vouchline.streams.kafka.connection import explained
from vouchline.streams.kafka.reader import Reader
from vouchline.streams.kafka.topics import Topics, prepare
from vouchline.streams.roles.needed_topics import needed_topics
from vouchline.streams.roles.pipeline import REPAIR, ROLES, PipelineRole
from vouchline.streams.roles.repair import RepairRole
from vouchline.streams.runtime.loop import TransactionalLoop
from vouchline.streams.runtime.poison_pill import Isolation
from vouchline.streams.runtime.role import Role
from vouchline.streams.runtime.subprocess_runner import Outdated, SubprocessRunner, serve
from vouchline.streams.runtime.worker_spec import EXIT_FATAL, NOTARY, SINK, WINDOWS, WorkerSpec
from vouchline.streams.state.rocksdb import RocksStore

log = logging.getLogger("vouchline")


def main() -> int:
    stopping = threading.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: threading.Thread(target=stopping.set).start())
    job = TypeAdapter(WorkerSpec).validate_json(sys.stdin.buffer.readline())
    logging.basicConfig(format=f"%(asctime)s {job.name}: %(message)s", datefmt="%H:%M:%S")
    log.setLevel(job.log_level)
    faulthandler.enable()
    faulthandler.register(signal.SIGALRM, chain=True)  # shows where a part hangs
    _when_orphaned((lambda: os._exit(0)) if job.trial else stopping.set)
    try:
        _work(job, stopping)
    except (VouchlineError, KafkaException, Outdated) as error:
        log.error("%s", explained(error) if isinstance(error, KafkaException) else error)
        return EXIT_FATAL if isinstance(error, VouchlineError) and not isinstance(error, Unavailable) else 1
    except Exception:
        log.exception("it failed")
        return 1
    return 0


def _work(job: WorkerSpec, stopping: threading.Event) -> None:
    app, reader = compiled(load_app(job.address)), Reader(job.connection)
    if job.trial:
        with suppress(EOFError, ConnectionError):
            serve(PipelineRole(app, job.role, job.trial[0], reader), job.trial[1])
        return
    topics = prepare(reader, app, optional=needed_topics(app.plan, [job.role]))
    meter = Meter(job.meters, app.name, job.name)
    if job.role != SINK:  # or a missing permission would show only at the first dead letter, say
        reader.require("Read", topics.names.values())
        reader.require("Write", topics.written)
    if job.role == SINK:
        from vouchline.worker.sink_role import sink  # each role pays only for its own imports

        sink(app, reader, job.store, meter, stopping)
    elif job.role == WINDOWS:
        from vouchline.streams.roles.windows import keep_windows

        keep_windows(app.name, job, reader, topics, meter, stopping)
    else:
        _process(job, app, reader, topics, meter, stopping)


def _process(
    job: WorkerSpec, app: CompiledApp, reader: Reader, topics: Topics, meter: Meter, stopping: threading.Event
) -> None:
    if "dispatch" in ROLES.get(job.role, ()):
        meter.expect(app.plan)
    role = _role(job, app, reader, topics)
    # A batch is thousands of short-lived objects, which the default thresholds would scan again and again.
    gc.freeze()
    gc.set_threshold(100_000)
    trial = SubprocessRunner(lambda line: replace(job, trial=(topics, line)).start(), role.version)
    with closing(trial), closing(RocksStore(reader, role.changelog, job.state)) as store:
        TransactionalLoop(reader, topics, job.identity, role, store, Isolation(role, trial, job.stall), meter).run(
            stopping
        )


def _role(job: WorkerSpec, app: CompiledApp, reader: Reader, topics: Topics) -> Role:
    if job.role == NOTARY:
        from vouchline.streams.roles.notary import Notary

        return Notary(app.name, topics, reader, job.key)
    return (
        RepairRole(app, topics, reader, job.concurrency)
        if job.role == REPAIR
        else PipelineRole(app, job.role, topics, reader)
    )


def _when_orphaned(act: Callable[[], object]) -> None:
    def watch() -> None:
        os.read(0, 1)
        act()

    threading.Thread(target=watch, daemon=True).start()


if __name__ == "__main__":
    status = main()
    sys.stdout.flush()
    os._exit(status)  # a thread that a part left behind must not keep the process
