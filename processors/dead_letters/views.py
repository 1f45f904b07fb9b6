"""Dead letters as a person sees them: their text, their fields, and how a conflict differs from the first event."""

from base64 import b64decode
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from typing import Any, NamedTuple

from vouchline.processors.audit.verify import Broken, read_chain
from vouchline.processors.dead_letters.causes import Entry, is_lost
from vouchline.processors.dead_letters.contents import SENDABLE, Contents
from vouchline.processors.engine.repeats import is_conflict
from vouchline.processors.stages.extraction import event_in
from vouchline.schemas.chain import Trace
from vouchline.schemas.errors import InvalidEvent
from vouchline.schemas.events import Event
from vouchline.schemas.framing import MAX_BYTES
from vouchline.schemas.masks import MASK, Mask
from vouchline.schemas.record_json import record_from_json
from vouchline.schemas.strict_json import read_value, unrounded
from vouchline.schemas.values import clip, iso

_SHOWN = 2000
_SAME_BATCH = 60_000
"""A letter has the time at which its batch began, and the first event may be a later link of that batch."""
_ABSENT = object()
_IF_DISMISSED = {
    "event": "A dismissed event is never decided, and no aggregate or history counts it.",
    "label": "A dismissed label is never applied. A review that it ruled on stays open.",
    "row": "Dismissing a row does not change the table. Only a good row on the table's topic mends it.",
    "emit": "The decision stands, and the record stays unwritten. App.emitted gives it, for you to send.",
    "gap": "The deleted records stay unread. Send them again from their source.",
    "internal": "Dismissing an internal record changes nothing else.",
}


def summary(contents: Contents, letter: Mapping[str, Any]) -> dict[str, Any]:
    """A letter in a list. It may not parse, so if the app has sensitive values, all its text is masked."""
    shown = {name: letter[name] for name in ("letter", "kind", "at", "reason", "origin", "size")}
    return shown | {"text": _start_of(contents, letter["value"]), "cause": Entry.of(letter).cause}


def _start_of(contents: Contents, value: str | None) -> str:
    return MASK if contents.masked else clip(b64decode(value or "")[: 8 * _SHOWN].decode(errors="replace"), _SHOWN)


def details(contents: Contents, letter: Mapping[str, Any]) -> dict[str, Any]:
    """A letter with its masked `fields`. It has its `whole` text only if all of that can be shown as it is."""
    kind, record = letter["kind"], record_from_json(letter)
    fields = {} if letter["cut"] else unrounded(contents.fields_if_any(kind, record))
    whole = None
    if kind in SENDABLE and not (contents.masked or letter["cut"]) and letter["size"] <= MAX_BYTES:
        with suppress(InvalidEvent, UnicodeError):
            whole = contents.json(kind, record).decode()
    shown = contents.mask(kind, fields).by_name(fields, fields)
    return summary(contents, letter) | {"fields": shown, "whole": whole, "if_dismissed": if_dismissed(contents, letter)}


def if_dismissed(contents: Contents, letter: Mapping[str, Any]) -> str:
    """What follows from dismissing a letter, or any other of its cause."""
    if is_lost(letter):
        return "Dismissing a lost ruling changes nothing else."
    kind = letter["kind"]
    meaning = _IF_DISMISSED.get(kind, "")
    if kind == "event" and contents.app.plan.aggregates:
        meaning += " If it had replaced an earlier event or change, the windows that held that one stay incomplete."
    return meaning


def resolution(contents: Contents, stored: Mapping[str, Any]) -> dict[str, Any]:
    """A record of what was done about a letter, for a list."""
    was, sent = stored["was"], stored["sent"]
    fields = contents.fields_if_any(was["kind"], record_from_json(was)) if contents.masked else {}
    note = contents.mask(was["kind"], fields).in_value(fields, stored["note"])
    return {name: stored[name] for name in ("letter", "action", "by", "at", "steps", "id")} | {
        "note": note,
        "was": summary(contents, was),
        "text": _start_of(contents, sent["value"]) if sent else None,
    }


class _First(NamedTuple):
    at: int
    case: str
    fields: dict[str, Any]


def is_of_conflict(letter: Mapping[str, Any]) -> bool:
    return bool(letter["kind"] == "event" and is_conflict(letter["reason"]))


def conflict(
    contents: Contents, letter: Mapping[str, Any], traces_with_id: Callable[[str], Iterable[Trace]]
) -> dict[str, Any] | None:
    """The event that came first with the id and key of a letter's, and each field that differs. Both are masked.

    None if the first is not found, as when it was erased, or if the app no longer accepts the letter's event.
    """
    try:
        event = contents.event(record_from_json(letter))
    except InvalidEvent:
        return None
    second, failed_at = unrounded(read_value(event.json)), Entry.of(letter).at
    earlier = [
        one
        for trace in traces_with_id(event.id)
        if (one := _first_in(contents, event, trace)) and one.at <= failed_at + _SAME_BATCH
    ]
    if not earlier:
        return None
    first = max(earlier, key=lambda one: one.at)
    if event.occurrence:  # the changes of a row share its id, and a trace does not tell which one it is
        first = min(earlier, key=lambda one: (len(list(_differences(one.fields, second))), -one.at))
    mask = Mask(contents.mask("event", first.fields).names | contents.mask("event", second).names)
    masked = [mask.by_name(first.fields, mask.by_name(second, one)) for one in (first.fields, second)]
    differences = []
    for keys in dict.fromkeys(_shown_part(keys, *masked) for keys in _differences(first.fields, second)):
        sides = {"first": _at(masked[0], keys), "second": _at(masked[1], keys)}
        differences.append({"field": ".".join(keys)} | {side: one for side, one in sides.items() if one is not _ABSENT})
    return {"id": event.id, "case": first.case, "at": iso(first.at), "event": masked[0], "differences": differences}


def _first_in(contents: Contents, event: Event, trace: Trace) -> _First | None:
    """The trace's event in its present form, if it has the key of `event`."""
    with suppress(Broken, InvalidEvent, ValueError, LookupError):
        opening = read_chain(trace)[0]
        stored = contents.app.reader.read_stored(event_in(opening.payload or b""), event.id, 0)
        if stored.key == event.key:
            return _First(opening.link.at, trace.case, unrounded(read_value(stored.json)))
    return None


def _differences(first: Any, second: Any, keys: tuple[str, ...] = ()) -> Iterator[tuple[str, ...]]:
    if isinstance(first, dict) and isinstance(second, dict):
        for key in first | second:
            yield from _differences(first.get(key, _ABSENT), second.get(key, _ABSENT), (*keys, key))
    elif first != second or isinstance(first, bool) != isinstance(second, bool):
        yield keys


def _shown_part(keys: tuple[str, ...], first: Any, second: Any) -> tuple[str, ...]:
    """A path as far as it leads in the masked events. The keys inside a masked value are data too."""
    while len(keys) > 1 and _at(first, keys) is _ABSENT and _at(second, keys) is _ABSENT:
        keys = keys[:-1]
    return keys


def _at(value: Any, keys: tuple[str, ...]) -> Any:
    for key in keys:
        value = value.get(key, _ABSENT) if isinstance(value, dict) else _ABSENT
    return value
