"""Running async and slow parts side by side, each under its timeout."""

import asyncio
import inspect
import os
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from functools import cache
from typing import Any

from vouchline.processors.catalog.steps import Step

MAX_CONCURRENCY = 64


class TimedOut(Exception):
    pass


def run_all(calls: Sequence[tuple[Step, tuple[Any, ...]]]) -> list[tuple[Any, BaseException | None]]:
    """The result or the error of each call, in the order given."""

    async def gather() -> list[tuple[Any, BaseException | None]]:
        slots = asyncio.Semaphore(MAX_CONCURRENCY)
        return await asyncio.gather(*(_run(step, arguments, slots) for step, arguments in calls))

    return asyncio.run_coroutine_threadsafe(gather(), _loop(os.getpid())).result()


@cache
def _loop(_process: int) -> asyncio.AbstractEventLoop:
    """One loop for the life of the process, so that parts can keep connections open on it."""
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name="vouchline-parts", daemon=True).start()
    return loop


async def _run(step: Step, arguments: tuple[Any, ...], slots: asyncio.Semaphore) -> tuple[Any, BaseException | None]:
    async with slots:
        task = asyncio.ensure_future(_outcome(step, arguments))
        # Not wait_for, which would wait on a part that ignores its cancellation.
        done, _ = await asyncio.wait([task], timeout=step.part.timeout)
        if done:
            return (None, asyncio.CancelledError()) if task.cancelled() else task.result()
        task.cancel()
        return None, TimedOut()


async def _outcome(step: Step, arguments: tuple[Any, ...]) -> tuple[Any, BaseException | None]:
    try:
        if inspect.iscoroutinefunction(step.part.function):
            return await step.call(*arguments), None
        return await asyncio.wrap_future(in_thread(lambda: step.call(*arguments), step.name))
    except BaseException as error:
        return None, error


def in_thread(call: Callable[[], Any], name: str) -> Future[tuple[Any, BaseException | None]]:
    """A thread for each call, not a pool: one that hangs must hold up neither other calls nor the exit."""
    future: Future[tuple[Any, BaseException | None]] = Future()
    future.set_running_or_notify_cancel()

    def work() -> None:
        try:
            future.set_result((call(), None))
        except BaseException as error:
            future.set_result((None, error))

    threading.Thread(target=work, name=name, daemon=True).start()
    return future
