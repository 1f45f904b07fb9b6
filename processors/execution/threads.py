"""Running blocking calls in threads, under a timeout, with a bound on the threads that hung calls can hold.

Python cannot stop a thread. A call that times out is abandoned, and its thread counts against the bound until it
returns. Each function has a bound of its own, so one that hangs takes no room from the others.
"""

import asyncio
import os
import threading
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, wait
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

MAX_THREADS = 64
"""For one part, or for one question's slow model."""


class TimedOut(Exception):
    """The call did not return in time."""


class NoFreeThread(Exception):
    """The call was not made, because there was no thread to make it in."""


class CallResult(NamedTuple):
    """What a call returned, or else what it raised."""

    value: Any = None
    error: BaseException | None = None


class _Job:
    def __init__(self, call: Callable[[], Any]) -> None:
        self.call = call
        self.dequeued: Future[None] = Future()
        """Done once the job has a thread, or has been refused one."""
        self.finished: Future[CallResult] = Future()

    def refuse(self) -> None:
        self.finished.set_result(CallResult(error=NoFreeThread()))
        self.dequeued.set_result(None)


class BoundedThreads:
    """Runs calls in at most `limit` threads. They are daemons, so a hung one does not hold up the process's exit.

    A call that finds every thread busy waits its turn, and its timeout starts when it does. It is refused at once if
    every thread is abandoned, and after waiting as long as its timeout if only some are.

    With `elastic`, there is no limit while no call is abandoned. That is for callers that limit their own number.
    """

    def __init__(self, name: str, limit: int, elastic: bool) -> None:
        self._name = name
        self._limit = limit
        self._elastic = elastic
        self._lock = threading.Lock()
        self._running: set[_Job] = set()
        self._abandoned: set[_Job] = set()
        """Those of the running jobs that nobody waits for."""
        self._queue: deque[_Job] = deque()

    def run(self, call: Callable[[], Any], timeout: float) -> CallResult:
        """Call it and wait. The error is `TimedOut`, `NoFreeThread`, or whatever the call raised."""
        job = self._submit(call)
        while not wait([job.dequeued], timeout).done:
            self._refuse_if_stuck(job)
        wait([job.finished], timeout)
        return self._result_or_abandon(job)

    async def run_async(self, call: Callable[[], Any], timeout: float) -> CallResult:
        """As `run`, without blocking the event loop."""
        job = self._submit(call)
        while not job.dequeued.done():
            await asyncio.wait([asyncio.wrap_future(job.dequeued)], timeout=timeout)
            self._refuse_if_stuck(job)
        await asyncio.wait([asyncio.wrap_future(job.finished)], timeout=timeout)
        return self._result_or_abandon(job)

    def _submit(self, call: Callable[[], Any]) -> _Job:
        job = _Job(call)
        with self._lock:
            if len(self._abandoned) >= self._limit:
                job.refuse()
            elif self._has_room():
                self._start_thread(job)
            else:
                self._queue.append(job)
        return job

    def _has_room(self) -> bool:
        return len(self._running) < self._limit or (self._elastic and not self._abandoned)

    def _start_thread(self, job: _Job) -> None:
        try:
            threading.Thread(target=self._work, args=(job,), name=self._name, daemon=True).start()
        except RuntimeError:  # the operating system allows no more threads
            job.refuse()
        else:
            self._mark_running(job)

    def _mark_running(self, job: _Job) -> None:
        self._running.add(job)
        job.dequeued.set_result(None)

    def _work(self, job: _Job) -> None:
        """A thread's life: its first job, and then any that are queued."""
        while True:
            try:
                result = CallResult(job.call())
            except BaseException as error:
                result = CallResult(error=error)
            with self._lock:
                self._running.discard(job)
                self._abandoned.discard(job)
                _all_abandoned.discard(job)
                job.finished.set_result(result)
                if not (self._queue and self._has_room()):
                    return
                job = self._queue.popleft()
                self._mark_running(job)

    def _refuse_if_stuck(self, job: _Job) -> None:
        with self._lock:
            if self._abandoned and not job.dequeued.done():
                self._queue.remove(job)
                job.refuse()

    def _result_or_abandon(self, job: _Job) -> CallResult:
        with self._lock:
            if job.finished.done():
                return job.finished.result()
            self._abandoned.add(job)
            _all_abandoned.add(job)
            while self._queue and len(self._abandoned) >= self._limit:
                self._queue.popleft().refuse()
        return CallResult(error=TimedOut())


_by_owner: WeakKeyDictionary[object, dict[str, BoundedThreads]] = WeakKeyDictionary()
os.register_at_fork(after_in_child=_by_owner.clear)  # a child process has none of its parent's threads
_all_abandoned: set[_Job] = set()
os.register_at_fork(after_in_child=_all_abandoned.clear)


def count_abandoned() -> int:
    """How many threads of this process are stuck in calls that have timed out."""
    return len(_all_abandoned)


def threads_of(owner: object, name: str, limit: int = MAX_THREADS, *, elastic: bool = False) -> BoundedThreads:
    """The threads that `owner` has under this name. They are kept for as long as it lives."""
    named = _by_owner.setdefault(owner, {})
    return named.get(name) or named.setdefault(name, BoundedThreads(name, limit, elastic))
