"""A child process that runs jobs side by side, and the worker's handle on it.

A job has two parts, each with a time limit: loading its input, and the work itself. The worker keeps the time, since
a job that holds the GIL stops every thread of the child.
"""

import itertools
import os
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from multiprocessing import Pipe
from multiprocessing.connection import Connection
from queue import Empty, SimpleQueue
from typing import Any, Literal, NamedTuple

from vouchline.processors.execution.threads import count_abandoned
from vouchline.schemas.errors import VouchlineError
from vouchline.schemas.values import clip
from vouchline.streams.runtime.subprocess_runner import Outdated, Spawn
from vouchline.streams.runtime.watchdog import ending, set_watchdog
from vouchline.streams.runtime.worker_spec import EXIT_FATAL

Work = Callable[[Any, Callable[[], None]], Any]
"""Runs one job. It gets the job's input, and a function to call once that is loaded. Input and result are pickled."""

_REFRESH_SECONDS = 0.1


class TimeLimits(NamedTuple):
    """The seconds that each part of a job may take."""

    loading: float
    working: float


class JobFailed(Exception):
    """A job gave no result. `loaded` says whether it had got past loading its input."""

    def __init__(self, reason: str, loaded: bool) -> None:
        super().__init__(reason)
        self.loaded = loaded


class JobLost(JobFailed):
    """A job ran out of time, or its process ended. Another job in that process may be to blame."""


class _Report(NamedTuple):
    """What the worker learns of a job."""

    job: int
    status: Literal["loaded", "returned", "raised", "ended"]
    content: Any = None
    """The result, or the reason why there is none."""
    abandoned_threads: int = 0


class JobProcess:
    """One child process, which calls `serve_jobs`. Any number of threads may call `run` at once.

    Creating one waits until the child is ready. It raises Outdated if the child has loaded another `version` of the
    app or none, and VouchlineError if another start cannot help.
    """

    def __init__(self, spawn: Spawn, version: str, limits: TimeLimits) -> None:
        self._limits = limits
        self._pipe, childs_end = Pipe()
        with childs_end:
            self._process = spawn(childs_end.fileno())
        self._wait_until_ready(version)
        self._numbers = itertools.count()
        self._inboxes: dict[int, SimpleQueue[_Report]] = {}
        self.ended: str | None = None
        """How the process ended, once it has."""
        self.abandoned_threads = 0
        """How many of its threads are stuck in calls that have timed out, as of its last report."""
        # Writing to a frozen child blocks, so it is not left to the threads that keep the time.
        self._sender = ThreadPoolExecutor(1)
        threading.Thread(target=self._receive, daemon=True).start()

    def _wait_until_ready(self, version: str) -> None:
        try:
            if self._pipe.recv() == version:
                return
            self._process.kill()
        except EOFError:
            pass
        with self._process, self._pipe:
            if self._process.wait() == EXIT_FATAL:
                raise VouchlineError("its child process cannot work, for the reason above")
        raise Outdated("a child process could not load the app as this worker has it")

    def run(self, job_input: object) -> Any:
        """The result of one job. Raises JobFailed if the job raised, and JobLost if it hung or the process ended."""
        number = next(self._numbers)
        inbox = self._inboxes[number] = SimpleQueue()
        try:
            if self.ended:  # checked after the inbox is there, so that no job misses the news
                raise JobLost(self.ended, loaded=False)
            self._sender.submit(self._pipe.send, (number, job_input))
            self._next_report(inbox, self._limits.loading, loaded=False)
            return self._next_report(inbox, self._limits.working, loaded=True)
        finally:
            del self._inboxes[number]

    def _next_report(self, inbox: SimpleQueue[_Report], seconds: float, loaded: bool) -> Any:
        try:
            report = inbox.get(timeout=seconds)
        except Empty:
            raise JobLost(f"it hung for over {seconds:g} s", loaded) from None
        if report.status == "ended":
            raise JobLost(report.content, loaded)
        if report.status == "raised":
            raise JobFailed(report.content, loaded)
        return report.content

    def _receive(self) -> None:
        """Pass each report to the thread that waits for it, until the process ends."""
        with suppress(EOFError, OSError):
            while True:
                report: _Report = self._pipe.recv()
                self.abandoned_threads = report.abandoned_threads
                if inbox := self._inboxes.get(report.job):
                    inbox.put(report)
        with self._process:
            self.ended = f"it killed the process ({ending(self._process.wait())})"
        for number, inbox in self._inboxes.copy().items():
            inbox.put(_Report(number, "ended", self.ended))

    def kill(self) -> None:
        """End the process, with all the threads that are stuck in it."""
        self._process.kill()


def serve_jobs(descriptor: int, version: str, limits: TimeLimits, work: Work, refresh: Callable[[], None]) -> None:
    """The child's side: run `work` on each job in a thread of its own, and call `refresh` between jobs."""
    os.set_inheritable(descriptor, False)
    pipe = Connection(descriptor)
    sending = threading.Lock()

    def report(job: int, status: Literal["loaded", "returned", "raised"], content: Any = None) -> None:
        with sending:
            pipe.send(_Report(job, status, content, count_abandoned()))

    def run(job: int, job_input: object) -> None:
        try:
            report(job, "returned", work(job_input, lambda: report(job, "loaded")))
        except BaseException as error:  # SystemExit too
            report(job, "raised", f"processing it raised {clip(repr(error))}")

    pipe.send(version)
    while True:
        # If a job holds the GIL and the worker has died, nobody else would end this process.
        set_watchdog(limits.loading + limits.working)
        job = pipe.recv() if pipe.poll(_REFRESH_SECONDS) else None
        refresh()
        if job:
            threading.Thread(target=run, args=job, daemon=True).start()
