"""The items that are known, which of them stand, and where they contradict one another."""

import threading
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from pydantic import ValidationError

from vouchline.schemas.errors import InvalidEvent
from vouchline.schemas.knowledge import Item
from vouchline.schemas.stable_names import stable_name
from vouchline.schemas.strict_json import describe
from vouchline.schemas.values import canonical, show

Change = tuple[str, Item | None]
"""An id with its item, or with None for a retraction."""


@stable_name("Knowledge")
class Knowledge:
    """What stands depends only on which items are held, and not on the order in which they came."""

    def __init__(self) -> None:
        self._held: dict[str, Item] = {}
        self._standing: dict[tuple[str, str], dict[str, dict[str, Item]]] = defaultdict(dict)
        self._stands: set[str] = set()
        self._consequences: dict[str, set[str]] = defaultdict(set)
        self._lock = threading.RLock()
        self._write: Callable[[Sequence[Change]], None] = self._apply
        self._catch_up: Callable[[], object] = tuple

    def tell(
        self,
        name: str,
        value: Any = True,
        *,
        about: Any = "",
        source: str,
        by: str,
        kind: str = "fact",
        premises: Iterable[str] = (),
    ) -> str:
        """Add an item, and return its id. `source` is outcome, person, specification, or derived from `premises`."""
        given = {"name": name, "value": value, "about": about, "source": source, "by": by, "kind": kind}
        return self.tell_all([given | {"premises": sorted(premises)}])[0]

    def tell_all(self, items: Iterable[Item | dict[str, Any]]) -> list[str]:
        """Like `tell` for each, all at once or not at all."""
        try:
            new = {(item := Item.model_validate(one)).id: item for one in items}
        except ValidationError as error:
            raise InvalidEvent(describe(error)) from None
        self._catch_up()
        premises = {premise for item in new.values() for premise in item.premises}
        if unknown := premises - self._stands - new.keys():
            raise InvalidEvent(f"its premise {show(min(unknown))} is not known, or has been retracted")
        self._write([*new.items()])
        return list(new)

    def retract(self, *ids: str) -> list[str]:
        """Take back items, and all that was derived from them. Returns the ids of all those."""
        self._catch_up()
        with self._lock:
            if unknown := [id for id in ids if id not in self._held]:
                raise InvalidEvent(f"there is no item {show(unknown[0])}")
            gone = list(dict.fromkeys(ids))
            for id in gone:
                gone += sorted(self._consequences.get(id, set()).difference(gone))
        self._write([(id, None) for id in gone])
        return gone

    def items(self, name: str | None = None, about: Any = None, kind: str | None = None) -> dict[str, Item]:
        """Those that stand, by id."""
        self._catch_up()
        with self._lock:
            found: dict[str, Item] = {}
            for key in [(kind, name)] if kind and name else self._standing:
                if kind in (None, key[0]) and name in (None, key[1]):
                    shelf = self._standing.get(key, {})
                    for held in shelf.values() if about is None else [shelf.get(str(about), {})]:
                        found |= held
            return dict(sorted(found.items()))

    def contradictions(self) -> Iterator[dict[str, Item]]:
        """Each set of facts that give one thing several values."""
        groups: dict[tuple[str, str], dict[str, Item]] = defaultdict(dict)
        for id, item in self.items(kind="fact").items():
            groups[item.name, item.about][id] = item
        return (
            groups[key] for key in sorted(groups) if len({canonical(item.value) for item in groups[key].values()}) > 1
        )

    def _apply(self, changes: Iterable[Change]) -> None:
        with self._lock:
            for id, item in changes:
                if old := self._held.pop(id, None):
                    self._fall(id, old)
                    for premise in old.premises:
                        self._consequences[premise].discard(id)
                if item:
                    self._held[id] = item
                    for premise in item.premises:
                        self._consequences[premise].add(id)
                    self._rise(id)

    def _rise(self, first: str) -> None:
        for id in (queue := [first]):
            if id not in self._stands and self._stands.issuperset((item := self._held[id]).premises):
                self._stands.add(id)
                self._standing[item.kind, item.name].setdefault(item.about, {})[id] = item
                queue += self._consequences.get(id, ())

    def _fall(self, first: str, held: Item) -> None:
        for id in (queue := [first]):
            if id in self._stands:
                self._stands.remove(id)
                shelf = self._standing[(item := self._held.get(id, held)).kind, item.name]
                del shelf[item.about][id]
                if not shelf[item.about]:
                    del shelf[item.about]
                queue += self._consequences.get(id, ())
