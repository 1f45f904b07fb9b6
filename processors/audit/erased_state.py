"""Finding what the workers' state has of erased cases, by looking at its rows and not by computing their keys.

A row's key depends on the `key=`, the model and the names that the app had when it was written. Its value has the
case's own id, or the mark of its event.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from vouchline.processors.aggregates.contributions import Slot, mark_of, tree_key
from vouchline.processors.aggregates.history import tag_in
from vouchline.processors.aggregates.released_history import history_key
from vouchline.processors.catalog.series import SeriesKind, kind_of_series
from vouchline.processors.engine.event_index import key_row, row_key
from vouchline.processors.engine.ordering.rows import kind_of_row
from vouchline.processors.engine.parking import PARKED
from vouchline.processors.engine.records import ErasureOrder
from vouchline.processors.engine.revisions.alarms import ALARM
from vouchline.processors.engine.revisions.theme_queues import IN_THEME
from vouchline.processors.engine.seen import ERASED, Seen
from vouchline.processors.learning.ring_rows import RING_INPUT
from vouchline.schemas.values import parse

_CASES_AND_MARKS = re.compile(rb'"([0-9]{1,5}-[0-9a-f]{28}|[0-9a-f]{16})\\?"')
"""They stand in quotes, which are escaped in a packed case."""
_ROOT_KEY_BYTES = len(tree_key("", ""))


class StateRow(NamedTuple):
    """A record of the changelog. None deletes the row."""

    partition: int
    key: bytes
    value: bytes | None


class ErasedEvent(NamedTuple):
    """The event of a case, or that of a dead letter, whose time and key are not known."""

    case: str
    id: str
    time: int | None
    key: str | None
    """As the present app reads it."""
    possible_keys: Collection[str]


class Remainder(NamedTuple):
    """Something that a row has of an erased case."""

    case: str
    what: str
    partition: int
    order: ErasureOrder | None
    """It removes that. With none, it goes when another row does."""


def revisable_cases(changelog: Iterable[StateRow]) -> set[str]:
    """The cases that can still be ruled on or corrected, and so keep their histories in the state."""
    cases: dict[tuple[int, bytes], str] = {}
    for partition, key, value in changelog:
        entry = parse(value).get("entry", {}) if value and value.startswith(b"{") and b'"basis"' in value else {}
        if "basis" in entry or "basis" in entry.get("closed", ()):
            cases[partition, key] = entry["case"]
        else:
            cases.pop((partition, key), None)
    return set(cases.values())


class StateSearch:
    """`events` are those of the cases that are being erased, and `histories` has each history's name and field.

    `namesakes` is called, if there is need, for the id and the time of each case that stays and has one of their ids.
    """

    def __init__(
        self,
        events: Collection[ErasedEvent] = (),
        histories: Collection[tuple[str, str]] = (),
        namesakes: Callable[[], Collection[tuple[str, int]]] = tuple,
    ) -> None:
        self._histories = histories
        self._namesakes = namesakes
        self._by_mark: dict[str, list[ErasedEvent]] = defaultdict(list)
        for event in events:
            self._by_mark[mark_of(event.id)].append(event)
        self._by_key_row = {
            row_key(key_row(event.id, key)): (event, key) for event in events for key in event.possible_keys
        }
        self._slots: dict[bytes, dict[tuple[int, int], str]] = defaultdict(dict)
        """By tree, the time and the order of each entry that a search has found in the ledger, with its case."""

    def remainders(self, changelog: Iterable[StateRow], cases: Collection[str]) -> list[Remainder]:
        """What the state has of these `cases`. A second search also looks where the first has seen them counted."""
        wanted = {text.encode() for text in (*cases, *self._by_mark)}
        rows: dict[tuple[int, bytes], bytes] = {}
        for partition, key, value in changelog:
            is_watched = key in self._by_key_row or key[:_ROOT_KEY_BYTES] in self._slots
            if value and (is_watched or not wanted.isdisjoint(_CASES_AND_MARKS.findall(value))):
                rows[partition, key] = value
            else:
                rows.pop((partition, key), None)
        return [
            Remainder(case, what, partition, order)
            for (partition, key), value in rows.items()
            for case, what, order in self._in_row(key, value, cases)
        ]

    def _in_row(
        self, key: bytes, value: bytes, cases: Collection[str]
    ) -> Iterator[tuple[str, str, ErasureOrder | None]]:
        kind = kind_of_row(value)
        if kind == "tree":
            yield from self._in_tree(key[:_ROOT_KEY_BYTES], parse(value), cases)
        elif kind == "ledger":
            for counted in parse(value)[2]["cases"]:
                if (case := counted["case"]) in cases:
                    self._note_slots(case, counted["slots"])
                    yield case, "its place in the aggregates", {"key": key.hex(), "case": case, "ledger": "counted"}
        elif kind == RING_INPUT:
            if (case := parse(value)[2]["case"]) in cases:
                yield case, "its vector among the recent inputs", {"key": key.hex(), "case": case, "ring": True}
        elif kind in (PARKED, ALARM):
            row = parse(value)[2]
            if (case := row["case"] if kind == ALARM else parse(row["case"].encode())["case"][0]) in cases:
                yield case, "a timer" if kind == ALARM else "a parked copy", None
        elif kind == IN_THEME:
            if (case := parse(value)[2]["case"]) in cases:
                yield case, "its place in a theme", None
        elif value.startswith(b'{"dropped":'):
            for time, mark, _ in parse(value)["entries"]:
                for event in self._by_mark.get(mark, ()):
                    keys = {
                        history_key(*history, one): one for history in self._histories for one in event.possible_keys
                    }
                    if self._is_own(event, keys.get(key), time):
                        yield event.case, "an entry in a history", {"key": key.hex(), "mark": mark}
        elif value.startswith(b"{"):
            yield from self._in_index(key, parse(value), cases)

    def _in_index(
        self, key: bytes, row: Mapping[str, Any], cases: Collection[str]
    ) -> Iterator[tuple[str, str, ErasureOrder]]:
        if (case := row.get("entry", {}).get("case")) in cases:
            yield case, "its entry in the index", {"key": key.hex(), "case": case, "links": 0}
        if "seen" in row and (seen := Seen(*row["seen"])).fields_digest != ERASED:
            case = seen.case
            if case is None and key in self._by_key_row:  # version 0.1.0 did not store the case
                event, its_key = self._by_key_row[key]
                case = event.case if self._is_own(event, its_key, None) else None
            if case and case in cases:
                yield case, "a digest of its event", {"key": key.hex(), "case": case, "links": 0, "seen": True}

    def _in_tree(
        self, root: bytes, node: list[Any], cases: Collection[str]
    ) -> Iterator[tuple[str, str, ErasureOrder | None]]:
        _, _, series, _, times, orders, _, values, children = node
        for time, order, value in zip(times, orders, values, strict=True) if children is None else ():
            is_history = kind_of_series(series) is SeriesKind.HISTORY
            if is_history and (tagged := tag_in(value).case):
                if tagged in cases:
                    removal: ErasureOrder = {"key": root.hex(), "mark": value[0], "series": series, "case": tagged}
                    yield tagged, "an entry in a history", removal
            elif is_history:
                for event in self._by_mark.get(value[0], ()):
                    key = next((one for one in event.possible_keys if tree_key(series, one) == root), None)
                    if self._is_own(event, key, time):
                        yield (
                            event.case,
                            "an entry in a history",
                            {"key": root.hex(), "mark": value[0], "series": series, "case": event.case},
                        )
            elif case := self._slots.get(root, {}).get((time, order)):
                yield case, "an entry in an aggregate", None

    def _note_slots(self, case: str, slots: Iterable[list[Any]]) -> None:
        for slot in map(Slot._make, slots):
            self._slots[bytes.fromhex(slot.tree)][slot.time, slot.order] = case

    def _is_own(self, event: ErasedEvent, key: str | None, time: int | None) -> bool:
        """Whether something with the event's id is the event's, since events of other keys may have that id too.

        `key` is the one of the event's values under which it is kept, if any, and `time` is the one that it has.
        """
        if key is not None and key == event.key:
            return True
        if time is not None and time == event.time:
            return key is not None or (event.id, time) not in self._namesakes()
        return key is not None and all(id != event.id for id, _ in self._namesakes())
