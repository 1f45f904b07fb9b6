"""Work on a text that many questions need, done once."""

from collections import OrderedDict
from collections.abc import Callable
from threading import Lock
from typing import Generic, TypeVar

_Work = TypeVar("_Work")
_OVERHEAD = 2000  # in characters: what an entry costs however short its text


class Recent(Generic[_Work]):
    """Keeps what was made of the latest texts, up to so many `characters` of them, and always of the last."""

    def __init__(self, characters: int) -> None:
        self._room, self._lock = characters, Lock()
        self._kept = OrderedDict[tuple[str, str], tuple[Lock, list[_Work]]]()

    def get(self, text: str, make: Callable[[], _Work], by: str = "") -> _Work:
        """Threads that ask about one text wait for the first. Those with another text do not."""
        with self._lock:
            if (text, by) not in self._kept:
                self._room -= len(text) + _OVERHEAD
                while self._room < 0 and self._kept:
                    self._room += len(self._kept.popitem(last=False)[0][0]) + _OVERHEAD
                self._kept[text, by] = Lock(), []
            self._kept.move_to_end((text, by))
            making, made = self._kept[text, by]
        with making:
            if not made:
                made.append(make())
            return made[0]
