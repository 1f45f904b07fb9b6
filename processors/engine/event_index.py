"""What is remembered of an event id: the payload it came with, its case, and the labels that wait for it."""

from typing import Any, Literal

from vouchline.processors.state.store import NEVER, KeyValueStore, state_key
from vouchline.schemas.errors import InvalidEvent
from vouchline.schemas.events import Event
from vouchline.schemas.values import dump, parse

MAX_LABELS = 100
"""How many labels of one case are remembered, and how many may wait for one id."""

ERASED_CONTENT = ""
"""Stands for the digest of an event that was erased. Sent again, it is a repeat, and is not stored anew."""

Docket = dict[str, Any]
"""`seen`: a payload digest and until when it counts. `entry`: the id's case, as labels need it.
`shared`: other cases have this id too, each in a docket of its own. `waiting`: labels that came early."""


class Dockets:
    """The dockets of one partition during one batch. Each is read and written once."""

    def __init__(self, state: KeyValueStore, now: int, horizon: int) -> None:
        self.state = state
        self._now, self._until = now, now + horizon
        self._open: dict[tuple[str, ...], tuple[Docket, bytes, bytes]] = {}

    def of(self, *names: str) -> Docket:
        """The docket under `names`, to be changed in place."""
        opened = self._open.get(names)
        if opened is None:
            key = state_key("docket", *names)
            stored = self.state.get(key)
            opened = self._open[names] = (parse(stored), key, stored) if stored else ({}, key, b"{}")
        return opened[0]

    def admit(self, event: Event) -> Literal["new", "repeat", "conflict"]:
        docket, content = self._seen(event.id, event.key), event.content()
        if "seen" in docket and docket["seen"][1] > self._now:
            return "repeat" if docket["seen"][0] in (content, ERASED_CONTENT) else "conflict"
        docket["seen"] = content, self._until
        return "new"

    def release(self, event_id: str, key: str) -> None:
        """Forget an event that was admitted and never decided, so that it can be re-driven."""
        self._seen(event_id, key).pop("seen", None)

    def _seen(self, event_id: str, key: str) -> Docket:
        # By default the key is the id, and one docket serves both repeats and labels.
        return self.of(event_id) if key == event_id else self.of(event_id, "key", key)

    def index(self, event_id: str, entry: dict[str, Any]) -> list[Any]:
        """File a decided case, and return the labels that were waiting for its id."""
        docket = self.of(event_id)
        if "entry" in docket and ("review" in docket["entry"] or docket["until"] > self._now):
            self.of(event_id, "case", entry["case"])["entry"] = entry
            docket["shared"] = True
        else:
            docket["entry"] = entry
        docket["until"] = self._until
        waiting: list[Any] = docket.pop("waiting", [])
        return waiting

    def wait(self, event_id: str, label: Any) -> None:
        """Keep a label whose case has not been decided."""
        waiting = self.of(event_id).setdefault("waiting", [])
        if len(waiting) >= MAX_LABELS:
            raise InvalidEvent(f"{MAX_LABELS} labels are waiting for its id already, which is the limit")
        waiting.append(label)

    def save(self) -> None:
        for docket, key, stored in self._open.values():
            if (value := dump(docket)) != stored:
                self.state.put(key, value, NEVER if "review" in docket.get("entry", ()) else self._until)
        self._open.clear()


def waiting_in(value: bytes) -> list[Any]:
    """The labels that wait in a stored value, if it is a docket."""
    waiting: list[Any] = parse(value).get("waiting", []) if b'"waiting"' in value else []
    return waiting
