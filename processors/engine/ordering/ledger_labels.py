"""How a label finds its case in the ledger, by the id of its event, and what it then changes."""

from typing import NamedTuple, NotRequired, TypedDict

from vouchline.processors.aggregates.contributions import Awaited
from vouchline.processors.engine.known_labels import MAX_LABELS, KnownLabel
from vouchline.processors.engine.ordering.counted_labels import PendingLabel, labelled_values, likely_to_join, standing
from vouchline.processors.engine.ordering.ledger import CountedCase, Ledger, LedgerRow, expiry
from vouchline.processors.engine.ordering.messages import Change, LabelNote
from vouchline.processors.engine.ordering.rows import Rows
from vouchline.processors.state.store import state_key


class Pointer(TypedDict):
    """Where the labels of an id look for their case."""

    row: str | None
    until: int
    shared: NotRequired[bool]
    """Whether several cases have the id. Each of those has a pointer of its own."""
    pending: NotRequired[list[PendingLabel]]


class _Found(NamedTuple):
    key: bytes
    row: LedgerRow
    counted: CountedCase


def pointer_key(event_id: str) -> bytes:
    return state_key("ledger of id", event_id)


def _case_pointer_key(case: str) -> bytes:
    return state_key("ledger of case", case)


class LedgerLabels:
    """`horizon` and `labels_for` are the app's, in milliseconds. A method returns the changes that homes must make."""

    def __init__(self, ledger: Ledger, rows: Rows, now: int, horizon: int, labels_for: int) -> None:
        self._ledger = ledger
        self._rows = rows
        self._now = now
        self._horizon = horizon
        self._labels_for = labels_for

    def values_of(self, event_id: str, counted: CountedCase) -> list[Change]:
        """The values of a case's slots that count its label."""
        return _labelled(counted, self._pointer(event_id))

    def early_labels(self, event_id: str, arrived: int) -> list[Change]:
        """Count the labels that waited for the case that was just entered."""
        pointer = self._pointer(event_id)
        if "pending" not in pointer:
            return []
        pending = self._pending(pointer, arrived)
        for place, label in enumerate(pending):
            if not (label.counts_for and self._find(pointer, label.counts_for)):  # or its case was withdrawn
                pending[place] = label._replace(counts_for=self._likely_case(pointer, label.names, arrived))
        return self._relabel(event_id, pointer, pending)

    def erase_early_labels(self, key: bytes, case: str | None) -> None:
        """Drop the labels that wait under this pointer's key, unless they name another case."""
        pointer: Pointer | None = self._rows.get(key)
        if pointer and "pending" in pointer:
            pending = map(PendingLabel._make, pointer["pending"])
            pointer["pending"] = [one for one in pending if case and (one.counts_for or one.names) not in (None, case)]
            self._save_pointer(key, pointer)

    def label(self, note: LabelNote, arrived: int) -> list[Change]:
        """Count a label that has been sent, or take in the verdict on one."""
        pointer = self._pointer(note.event_id)
        if note.state == "ruled":
            return self._rule(pointer, note)
        pending = self._pending(pointer, arrived)
        if note.state == "sent":
            case = self._likely_case(pointer, note.case, arrived)
            is_lost = not (case or note.origin) and pointer.get("shared")
            if len(pending) < MAX_LABELS and not is_lost:
                pending.append(PendingLabel(note.label, note.origin, arrived, note.case, case))
            return self._relabel(note.event_id, pointer, pending)
        if judged := [one for one in pending if (one.origin, one.label) == (note.origin, note.label)]:
            pending.remove(judged[0])
        joined = PendingLabel(note.label, "", arrived, note.case, note.case)
        return self._relabel(note.event_id, pointer, [joined, *pending] if note.state == "joined" else pending)

    def _pending(self, pointer: Pointer, arrived: int) -> list[PendingLabel]:
        """Without those that have waited for their event for longer than the horizon."""
        return [
            label
            for label in map(PendingLabel._make, pointer.get("pending", ()))
            if (label.counts_for and self._find(pointer, label.counts_for))
            or not self._ledger.has_passed(label.arrived + self._horizon, arrived)
        ]

    def _likely_case(self, pointer: Pointer, named: str | None, arrived: int) -> str | None:
        """The case that a label will join, as far as the ledger can tell."""
        if named is None and pointer.get("shared") and not self._ledger.has_passed(pointer["until"], arrived):
            return None
        found = self._find(pointer, named)
        if found is None or self._ledger.has_passed(found.counted.get("labels_until", 0), arrived):
            return None
        return found.counted["case"]

    def _relabel(self, event_id: str, pointer: Pointer, pending: list[PendingLabel]) -> list[Change]:
        """Give an id these pending labels. One that has a case and awaits no verdict joins that case."""
        touched = [PendingLabel._make(one).counts_for for one in (*pointer.get("pending", ()), *pending)]
        cases = [found.counted for case in dict.fromkeys(touched) if case and (found := self._find(pointer, case))]
        before = [change for counted in cases for change in _labelled(counted, pointer)]
        for label in pending:
            if label.counts_for and not label.origin:
                self._join(pointer, label)
        had_pending = pointer.pop("pending", None)
        if left := [label for label in pending if label.origin or not label.counts_for]:
            pointer["pending"] = left
        if cases or left or had_pending:
            self._save_pointer(pointer_key(event_id), pointer)
        return [change for counted in cases for change in _labelled(counted, pointer) if change not in before]

    def _join(self, pointer: Pointer, label: PendingLabel) -> None:
        if found := self._find(pointer, label.counts_for):
            key, row, counted = found
            counted["labels"] = standing([*counted.get("labels", ()), label.label])
            if self._labels_for == self._horizon:  # then each label gives the case more time, as it does in the index
                counted["labels_until"] = max(counted.get("labels_until", 0), label.arrived + self._horizon)
                pointer["until"] = max(pointer["until"], counted["labels_until"])
            self._ledger.save(key, row)

    def _rule(self, pointer: Pointer, note: LabelNote) -> list[Change]:
        """Make a ruling the answer of its case."""
        found = self._find(pointer, note.case)
        if not found:
            return []
        (key, row, counted), ruling = found, KnownLabel(*note.label)
        counted.setdefault("ruled", {})[ruling.question] = ruling.value
        self._ledger.save(key, row)
        awaited = map(Awaited.from_stored, counted.get("awaited", ()))
        answered = [one for one in awaited if (one.source, one.question) == ("answer", ruling.question)]
        return [Change(one.slot, one.value_for(ruling.value)) for one in answered]

    def _pointer(self, event_id: str) -> Pointer:
        pointer: Pointer | None = self._rows.get(pointer_key(event_id))
        return pointer or {"row": None, "until": 0}

    def _find(self, pointer: Pointer, case: str | None) -> _Found | None:
        own = self._rows.get(_case_pointer_key(case)) if case else None
        where = (own or pointer)["row"]
        row = self._ledger.row(bytes.fromhex(where)) if where else None
        if not (where and row):
            return None
        matching = [one for one in row["cases"] if case in (None, one["case"])]
        return _Found(bytes.fromhex(where), row, matching[-1]) if matching else None

    def point(self, event_id: str, key: bytes, counted: CountedCase, arrived: int, is_new: bool) -> None:
        """Let the id's labels find a case. Those that name an earlier case of the id still find that."""
        pointer: Pointer = self._pointer(event_id)
        is_shared = pointer.pop("shared", False)
        if found := self._find(pointer, None):
            earlier_key, earlier_row, _ = found
            is_shared = is_shared or earlier_key != key or (is_new and len(earlier_row["cases"]) > 1)
            for earlier in earlier_row["cases"] if earlier_key != key else ():
                own = {"row": earlier_key.hex()}
                self._rows.put(_case_pointer_key(earlier["case"]), "pointer", own, expiry(earlier["slots"]))
        if is_shared and not self._ledger.has_passed(pointer["until"], arrived):
            pointer["shared"] = True
        pointer["row"], pointer["until"] = key.hex(), max(pointer["until"], counted["labels_until"])
        self._save_pointer(pointer_key(event_id), pointer)

    def point_to_stored(
        self, event_id: str, key: bytes, counted: CountedCase, decided: int, is_pointed_to: bool, is_new: bool
    ) -> None:
        """Like `_point`, for a case that may be older than the one that its id's labels find."""
        pointer = self._pointer(event_id)
        found = self._find(pointer, None)
        other = found.counted if found and found.counted is not counted else None
        if not found or (other and other.get("labels_until", 0) < counted["labels_until"] and not is_pointed_to):
            self.point(event_id, key, counted, decided, is_new)
            return
        if other:
            self._rows.put(_case_pointer_key(counted["case"]), "pointer", {"row": key.hex()}, expiry(counted["slots"]))
            if not is_pointed_to and other.get("labels_until", 0) - self._labels_for < counted["labels_until"]:
                pointer["shared"] = True
        self._save_pointer(pointer_key(event_id), pointer)  # it must last as long as the entries

    def _save_pointer(self, key: bytes, pointer: Pointer) -> None:
        row = self._ledger.row(bytes.fromhex(pointer["row"])) if pointer["row"] else None
        slots = [slot for counted in row["cases"] for slot in counted["slots"]] if row else []
        self._rows.put(key, "pointer", pointer, max(expiry(slots), self._now + self._horizon))


def _labelled(counted: CountedCase, pointer: Pointer) -> list[Change]:
    """The values of a case's slots that count its label."""
    pending = [
        one.label for one in map(PendingLabel._make, pointer.get("pending", ())) if one.counts_for == counted["case"]
    ]
    joined = counted.get("labels", [])
    likely = likely_to_join(joined, pending, counted.get("ruled", ()))
    return labelled_values(counted.get("awaited", ()), [*joined, *likely])
