"""Keeping an app's workers running."""

import logging
import math
import os
import subprocess
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from threading import Event

from vouchline.schemas.errors import VouchlineError
from vouchline.streams.runtime.watchdog import ending
from vouchline.streams.runtime.worker_spec import EXIT_FATAL, SINGLETON_ROLES, WINDOWS, WorkerSpec

_GRACE = 15.0
_STEADY = 10.0  # a worker that lived this long is started again at once
_LONGEST_PAUSE = 4.0  # under the session timeout, so that its partitions wait for it

log = logging.getLogger("vouchline")


def jobs_for(app: str, common: WorkerSpec, roles: Sequence[str], workers: int) -> list[WorkerSpec]:
    run = os.urandom(4).hex()
    return [
        replace(common, role=role, identity=f"{app}.{role}.{run}.{slot}")
        for role in roles
        for slot in range(1 if role in SINGLETON_ROLES else workers)
    ]


@dataclass
class _Slot:
    job: WorkerSpec
    process: subprocess.Popen[bytes] | None = None
    since: float = 0.0
    """When it started, or may start again."""
    pause: float = 0.0
    restarts: int = 0


class Supervisor:
    def __init__(self, jobs: Sequence[WorkerSpec]) -> None:
        self._slots = [_Slot(job) for job in jobs]

    @property
    def processes(self) -> list[subprocess.Popen[bytes]]:
        return [slot.process for slot in self._slots if slot.process]

    def workers(self) -> dict[str, tuple[int | None, int]]:
        """By name, each one's process and how often it was started again."""
        return {s.job.name: (process.pid if (process := s.process) else None, s.restarts) for s in self._slots}

    def run(self, stopping: Event) -> None:
        try:
            while not stopping.is_set():
                for slot in self._slots:
                    self._tend(slot, time.monotonic())
                time.sleep(0.05)
        finally:
            self._stop()

    def _tend(self, slot: _Slot, clock: float) -> None:
        if slot.process is None and clock >= slot.since:
            slot.process, slot.since = slot.job.start(), clock
            log.info("%s started as process %d", slot.job.name, slot.process.pid)
        elif slot.process and slot.process.poll() is not None:
            with slot.process as ended:
                slot.process = None
            if ended.returncode == EXIT_FATAL and slot.job.role == WINDOWS and self._slots[1:]:
                log.error("%s cannot work, for the reason above; deciding goes on without it", slot.job.name)
                slot.since = math.inf
                return
            if ended.returncode == EXIT_FATAL:
                raise VouchlineError(f"{slot.job.name} cannot work, for the reason above")
            slot.pause = 0 if clock - slot.since > _STEADY else min(2 * slot.pause + 0.1, _LONGEST_PAUSE)
            slot.since, slot.restarts = clock + slot.pause, slot.restarts + 1
            log.warning("%s ended (%s); starting it again", slot.job.name, ending(ended.returncode))

    def _stop(self) -> None:
        for process in self.processes:
            process.terminate()
        deadline = time.monotonic() + _GRACE
        for process in self.processes:
            with process:
                try:
                    process.wait(max(deadline - time.monotonic(), 0))
                except subprocess.TimeoutExpired:
                    process.kill()  # its open transaction is aborted, so nothing is lost
