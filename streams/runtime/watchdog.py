"""Ending a process that is stuck, so that it is started again."""

import signal
from collections.abc import Iterator
from contextlib import contextmanager


def set_watchdog(seconds: float) -> None:
    """Have this process killed in `seconds`, unless this is called again first. 0 turns it off.

    It uses the default action of SIGALRM, which works even inside a call that never releases the GIL.
    """
    signal.setitimer(signal.ITIMER_REAL, seconds)


@contextmanager
def watchdog(seconds: float) -> Iterator[None]:
    """Have this process killed if the block takes longer than `seconds`."""
    set_watchdog(seconds)
    try:
        yield
    finally:
        set_watchdog(0)


def ending(code: int) -> str:
    """How a process with this return code ended, in words."""
    if code == -signal.SIGALRM:
        return "it was stuck"
    if code < 0:
        return f"signal {-code}, {signal.strsignal(-code)}"
    return f"exit status {code}"
