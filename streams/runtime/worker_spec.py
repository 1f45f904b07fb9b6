"""What a worker process is told to do, and starting one."""

import os
import subprocess
import sys
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from pydantic import TypeAdapter

from vouchline.streams.kafka.connection import Connection
from vouchline.streams.kafka.topics import Topics

WINDOWS, SINK = "windows", "sink"
NOTARY = "notary"
SINGLETON_ROLES = (WINDOWS, SINK, NOTARY)
"""The roles off the decision path, of which one process is enough."""

KEY_VARIABLE = "VOUCHLINE_NOTARY_KEY"

EXIT_FATAL = 78
"""The exit status of a worker that another start cannot help."""


@dataclass(frozen=True)
class WorkerSpec:
    address: str
    connection: Connection
    state: Path
    store: Path
    log_level: int
    stall: float = 30.0
    concurrency: int = 8
    meters: Path | None = None
    """The folder in which it leaves its metrics."""
    key: Path = Path()
    """The notary's."""
    role: str = field(default="", kw_only=True)
    identity: str = field(default="", kw_only=True)
    """The transactional id, which no two live workers may share."""
    trial: tuple[Topics, int] | None = None
    """Set for a worker's child, with the descriptor of the line to its parent."""

    @property
    def name(self) -> str:
        return f"{self.role}-{self.identity.rpartition('.')[2]}"

    def start(self) -> subprocess.Popen[bytes]:
        # -P: a user's `schemas.py` or `streams/` in the working directory must not shadow ours.
        command = [sys.executable, "-P", "-m", "vouchline.worker", "trial" if self.trial else self.name]
        descriptors = self.trial[1:] if self.trial else ()
        env = {"OPENBLAS_NUM_THREADS": "1", **os.environ}  # idle threads of numpy's would spin on the others' cores
        process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=2, pass_fds=descriptors, bufsize=0, env=env)
        assert process.stdin
        with suppress(BrokenPipeError):
            process.stdin.write(TypeAdapter(WorkerSpec).dump_json(self) + b"\n")  # it may hold secrets, so not in argv
        return process
