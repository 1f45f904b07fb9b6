"""Waiting for what must come."""

import time
from collections.abc import Callable
from threading import Event
from typing import TypeVar

_Found = TypeVar("_Found")
_PATIENCE = 300

failed = Event()
"""Once the run has failed, no thread waits any longer."""


def until(find: Callable[[], _Found | None], what: str, every: float = 0.1) -> _Found:
    started = time.monotonic()
    while not (found := find()):
        if failed.wait(every) or time.monotonic() - started > _PATIENCE:
            raise TimeoutError(f"waited {time.monotonic() - started:.0f} s in vain for {what}")
    return found
