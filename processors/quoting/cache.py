"""A cache of what is computed from a text, so that several questions about one document share the work."""

from collections import OrderedDict
from collections.abc import Callable
from dataclasses import dataclass, field
from threading import Lock
from typing import Generic, TypeVar

_Work = TypeVar("_Work")
_OVERHEAD = 2000  # in characters: what an entry costs however short its text


@dataclass(slots=True)
class _Entry(Generic[_Work]):
    lock: Lock = field(default_factory=Lock)
    result: tuple[_Work] | None = None
    """None until it is computed. It is in a tuple, as None may be the result."""


class TextCache(Generic[_Work]):
    """Keeps the results for the most recently used texts, up to so many `characters` of them, and always the last."""

    def __init__(self, characters: int) -> None:
        self._room = characters
        self._lock = Lock()
        self._kept = OrderedDict[tuple[str, str], _Entry[_Work]]()

    def get(self, text: str, make: Callable[[], _Work], by: str = "") -> _Work:
        """The result for a text, from `make` if it is not kept. `by` tells apart different work on the same text.

        Threads that ask about one text wait for the first. Those with another text do not.
        """
        key = text, by
        with self._lock:
            if key not in self._kept:
                self._room -= len(text) + _OVERHEAD
                while self._room < 0 and self._kept:
                    (oldest, _), _ = self._kept.popitem(last=False)
                    self._room += len(oldest) + _OVERHEAD
                self._kept[key] = _Entry()
            self._kept.move_to_end(key)
            entry = self._kept[key]
        with entry.lock:
            if entry.result is None:
                entry.result = (make(),)
            return entry.result[0]
