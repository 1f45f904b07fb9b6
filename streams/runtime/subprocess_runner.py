"""Attempting records under a deadline, here or in a child process that may die of them."""

import os
import signal
import subprocess
import time
from collections.abc import Callable, Sequence
from multiprocessing import Pipe
from multiprocessing.connection import Connection as Line
from typing import Any

from vouchline.schemas.errors import InvalidEvent, Unavailable
from vouchline.schemas.records import KafkaRecord
from vouchline.schemas.values import clip
from vouchline.streams.kafka.batch import Batch
from vouchline.streams.runtime.role import Role
from vouchline.streams.runtime.watchdog import ending, watchdog

_REST_AFTER = 3.0


class Failed(Exception):
    """The records are to blame."""


class Died(Failed):
    pass


class Outdated(Exception):
    """The app's files have changed since this process loaded them."""


def attempt(role: Role, records: Sequence[KafkaRecord], batch: Batch, seconds: float) -> None:
    try:
        with watchdog(seconds):
            role.process(records, batch)
    except Unavailable:
        raise
    except Exception as error:
        reason = str(error) if isinstance(error, InvalidEvent) else f"processing it raised {clip(repr(error))}"
        raise Failed(reason) from error


class SubprocessRunner:
    """`spawn` starts a process that calls `serve` with the other end of a line, given as a file descriptor."""

    def __init__(self, spawn: Callable[[int], subprocess.Popen[bytes]], version: str) -> None:
        self._spawn, self._version = spawn, version
        self._child: tuple[subprocess.Popen[bytes], Line] | None = None
        self._used = 0.0

    def run(self, records: Sequence[KafkaRecord], batch: Batch, seconds: float) -> tuple[Any, Any]:
        """The records and the changes that `records` lead to."""
        process, line = self._child = self._child or self._start()
        try:
            line.send((records, batch.owned, seconds))
            line.recv()  # it has refreshed, which the deadline does not cover
            while line.poll(seconds + 1):
                word, *content = line.recv()
                if word == "failed":
                    raise content[0]
                if word == "done":
                    return content[0], content[1]
                line.send(batch.entry(*content))
            code = -signal.SIGALRM.value
        except (EOFError, OSError):
            code = process.wait()
        finally:
            self._used = time.monotonic()
        self.close()
        if code == -signal.SIGALRM:
            raise Died(f"it hung a part for over {seconds:g} s")
        raise Died(f"it killed the process ({ending(code)})")

    def _start(self) -> tuple[subprocess.Popen[bytes], Line]:
        line, other = Pipe()
        with other:
            self._child = self._spawn(other.fileno()), line
        try:
            version = line.recv()
        except EOFError:
            version = None
        if version != self._version:
            self.close()
            raise Outdated("a child process could not load the app as this worker has it")
        return self._child

    def rest(self) -> None:
        if self._child and time.monotonic() - self._used > _REST_AFTER:
            self.close()

    def close(self) -> None:
        if self._child:
            (process, line), self._child = self._child, None
            with process, line:
                process.kill()


def serve(role: Role, descriptor: int) -> None:
    """The child's side. State stays with the parent, and is asked for."""
    os.set_inheritable(descriptor, False)
    line = Line(descriptor)

    def stored(partition: int, key: bytes) -> Any:
        line.send(("read", partition, key))
        return line.recv()

    line.send(role.version)
    while True:
        records, owned, seconds = line.recv()
        role.refresh()
        line.send("refreshed")
        batch = Batch(stored, owned)
        try:
            attempt(role, records, batch, seconds)
        except (Failed, Unavailable) as error:
            line.send(("failed", error))
        else:
            line.send(("done", batch.records, batch.changes))
