"""Waiting for what must come."""

import time
from collections.abc import Callable
from typing import TypeVar

_Found = TypeVar("_Found")
_PATIENCE = 300


def until(find: Callable[[], _Found | None], what: str, every: float = 0.1) -> _Found:
    deadline = time.monotonic() + _PATIENCE
    while not (found := find()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {_PATIENCE} s for {what}")
        time.sleep(every)
    return found
