"""Running concurrent jobs of the user's code, so that one which hangs or kills its process fails alone.

Jobs share one child process. When a job runs out of time there, the process takes no more jobs, and is killed once its
other jobs are done. A job that ran out of time, or whose process died, may have been harmed by another. So it is run
once more in a process of its own, and only a failure there is held against it.
"""

import logging
import threading
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from vouchline.processors.execution.threads import MAX_THREADS
from vouchline.streams.runtime.job_process import JobLost, JobProcess, TimeLimits
from vouchline.streams.runtime.subprocess_runner import Spawn

MAX_ALONE = 4
"""How many jobs may have a process of their own at once. Each such process loads the app and its models."""

_MAX_ABANDONED = MAX_THREADS // 2
"""A process with so many stuck threads is replaced. With `MAX_THREADS` of them, it would refuse healthy calls."""

log = logging.getLogger("vouchline")


class JobRunner:
    """Many threads may call `run`. The first child is started at once, so its mistakes show at start-up."""

    def __init__(self, spawn: Spawn, version: str, limits: TimeLimits) -> None:
        self._spawn, self._version, self._limits = spawn, version, limits
        self._alone = threading.Semaphore(MAX_ALONE)
        self._lock = threading.Lock()
        self._jobs_in: Counter[JobProcess] = Counter()
        self._start_error: Exception | None = None
        self._shared: JobProcess | None = self._start()

    def run(self, name: str, job_input: object) -> Any:
        """The result of one job. Raises JobFailed if it has none. `name` stands for the job in the log."""
        try:
            with self._shared_process() as process:
                return process.run(job_input)
        except JobLost as lost:
            log.warning("trying %s alone, as it or another case in its process failed: %s", name, lost)
        with self._alone:
            process = self._start()
            try:
                return process.run(job_input)
            finally:
                process.kill()

    def check(self) -> None:
        """Raise the error with which a child failed to start, if one has. It is no job's fault, so the worker must
        call this before it acts on a failed job."""
        if self._start_error:
            raise self._start_error

    @contextmanager
    def _shared_process(self) -> Iterator[JobProcess]:
        with self._lock:
            if self._shared is None or self._shared.ended:
                self._shared = self._start()
            process = self._shared
            self._jobs_in[process] += 1
        lost = False
        try:
            yield process
        except JobLost:
            lost = True
            raise
        finally:
            self._release(process, retire=lost or process.abandoned_threads >= _MAX_ABANDONED)

    def _release(self, process: JobProcess, retire: bool) -> None:
        """A job has left `process`. A retired process gets no more jobs, and is killed when its last job has left."""
        with self._lock:
            if retire and process is self._shared:
                self._shared = None
            self._jobs_in[process] -= 1
            if not self._jobs_in[process]:
                del self._jobs_in[process]
                if process is not self._shared:
                    process.kill()

    def _start(self) -> JobProcess:
        self.check()
        try:
            return JobProcess(self._spawn, self._version, self._limits)
        except Exception as error:
            self._start_error = error
            raise
