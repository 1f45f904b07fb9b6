"""Ending a process that is stuck, so that it is started again."""

import signal
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def watchdog(seconds: float) -> Iterator[None]:
    """The alarm's default action works even inside a call that never lets go of the GIL."""
    signal.setitimer(signal.ITIMER_REAL, seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)


def ending(code: int) -> str:
    """How a process ended."""
    if code == -signal.SIGALRM:
        return "it was stuck"
    return f"signal {-code}, {signal.strsignal(-code)}" if code < 0 else f"exit status {code}"
