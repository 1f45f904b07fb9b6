"""Editing the event or the label in a dead letter, and checking the result as a worker would."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from vouchline.processors.dead_letters.contents import Contents
from vouchline.processors.engine.repeats import is_conflict
from vouchline.schemas.errors import InvalidEvent
from vouchline.schemas.events import Event
from vouchline.schemas.field_paths import given_at, json_keys, json_spellings
from vouchline.schemas.framing import VALUE_SCHEMA_HEADER
from vouchline.schemas.masks import MASK, Mask
from vouchline.schemas.records import KafkaRecord
from vouchline.schemas.strict_json import rewritten
from vouchline.schemas.values import show

OLD_ID = "{id}"
"""In a new id, it stands for the id that the event had."""

_STAND_INS = {
    MASK: "a masked value",
    "…": "a text that was cut short",
    "\N{REPLACEMENT CHARACTER}": "bytes that are not UTF-8",
}
"""What a list of letters shows in place of the real thing."""


@dataclass(frozen=True)
class Edit:
    """What to change, in this order. A field is named as in the JSON, with dots, and from within any envelope."""

    text: bytes | None = None
    """It replaces the whole value."""
    rename: Mapping[str, str] = field(default_factory=dict)
    drop: Sequence[str] = ()
    set: Mapping[str, Any] = field(default_factory=dict)
    new_id: str | None = None

    @property
    def changes_fields(self) -> bool:
        return bool(self.rename or self.drop or self.set)

    def steps(self) -> list[str]:
        """The edit in words, with no value."""
        steps = ["replaced the text"] if self.text is not None else []
        steps += [f"renamed {old} to {new}" for old, new in self.rename.items()]
        steps += [f"dropped {path}" for path in self.drop]
        steps += [f"set {path}" for path in self.set]
        return [*steps, "gave it a new id"] if self.new_id else steps


class Edited(NamedTuple):
    """A record that the app accepts."""

    record: KafkaRecord
    """It keeps its origin, so that it has the same default id and time, and the same place among a row's changes."""
    id: str
    key: str
    """What its state is kept under."""


def edited(contents: Contents, letter: Mapping[str, Any], record: KafkaRecord, edit: Edit, by: str) -> Edited:
    """Apply an edit to a letter's whole `record`. Raises InvalidEvent if the app would refuse the result."""
    kind = letter["kind"]
    before = contents.fields_if_any(kind, record)
    try:
        changed = _changed(contents, kind, record, edit)
        if kind == "label":
            return _checked_label(contents, changed, edit, by)
        if edit.new_id:
            changed = _with_new_id(contents, changed, edit.new_id)
        event = contents.event(changed)
    except InvalidEvent as error:  # a value may have moved to where the model does not expect a sensitive one
        raise InvalidEvent(contents.mask(kind, before).in_value(before, str(error))) from None
    if is_conflict(letter["reason"]):
        _require_other_identity(contents, record, event)
    return Edited(changed._replace(key=_kafka_key(contents, record, before, event)), event.id, event.key)


def _changed(contents: Contents, kind: str, record: KafkaRecord, edit: Edit) -> KafkaRecord:
    _refuse_stand_ins(contents, kind, record, (edit.text or b"") + rewritten([dict(edit.set), edit.new_id]))
    if edit.text is not None:
        record = _with_json(record, edit.text)
    if not edit.changes_fields:
        return record
    data = contents.data(kind, record)
    fields = contents.fields(kind, data)
    mask = contents.mask(kind, fields)
    for old, new in edit.rename.items():
        _refuse_unmasking(contents, kind, mask, old, new)
        _put(fields, new, _take(fields, old), replace=False)
    for path in edit.drop:
        _take(fields, path)
    for path, value in edit.set.items():
        _put(fields, path, deepcopy(value))
    return _with_json(record, rewritten(data))


def _with_json(record: KafkaRecord, value: bytes) -> KafkaRecord:
    headers = {name: text for name, text in record.headers.items() if name != VALUE_SCHEMA_HEADER}
    return record._replace(value=value, headers=headers)


def _refuse_stand_ins(contents: Contents, kind: str, record: KafkaRecord, given: bytes) -> None:
    """An edit may have such a mark only as often as the record itself has it."""
    original = b"" if contents.masked else (record.value or b"")
    if not contents.masked:
        with suppress(InvalidEvent):
            original = contents.json(kind, record)
    for mark, meaning in _STAND_INS.items():
        if _count(mark, given) > _count(mark, original):
            raise InvalidEvent(f"the edit has {mark}, which stands for {meaning}; give the real value")


def _count(mark: str, json: bytes) -> int:
    return json.count(mark.encode()) + json.lower().count(b"\\u%04x" % ord(mark[0]) * len(mark))


def _refuse_unmasking(contents: Contents, kind: str, mask: Mask, old: str, new: str) -> None:
    path = ".".join(step for step in old.split(".") if not step.isdecimal())  # a mask leads through each item
    is_hidden = mask.hides_all_of(path) or mask.hides_some_of(path)
    if is_hidden and not (kind == "event" and Mask(contents.app.reader.hidden).hides_all_of(new)):
        raise InvalidEvent(f"{old} is masked here, and would show as {new}; rename it with `vouchline redrive`")


def _place(fields: dict[str, Any], path: str, create: bool = False) -> tuple[Any, str | int]:
    """The object or the array that holds a path's last step, and that step. A key may itself have dots."""
    holder: Any = fields
    rest = path
    while isinstance(holder, dict | list):
        step, _, later = (rest, "", "") if isinstance(holder, dict) and rest in holder else rest.partition(".")
        key: Any = step
        if isinstance(holder, list):
            if not (step.isdecimal() and int(step) < len(holder)):
                break
            key = int(step)
        if not later:
            return holder, key
        if create and isinstance(holder, dict):
            holder.setdefault(key, {})
        holder, rest = holder.get(key) if isinstance(holder, dict) else holder[key], later
    raise InvalidEvent(f"it has no field {path}")


def _take(fields: dict[str, Any], path: str) -> Any:
    holder, key = _place(fields, path)
    if isinstance(holder, dict) and key not in holder:
        raise InvalidEvent(f"it has no field {path}")
    return holder.pop(key)


def _put(fields: dict[str, Any], path: str, value: Any, replace: bool = True) -> None:
    holder, key = _place(fields, path, create=True)
    if not replace and (isinstance(holder, list) or key in holder):
        raise InvalidEvent(f"it has a field {path} already")
    holder[key] = value


def _with_new_id(contents: Contents, record: KafkaRecord, pattern: str) -> KafkaRecord:
    event = contents.event(record)
    if event.upstream:
        raise InvalidEvent("it is another app's output, and under a new id it would count twice; correct it there")
    if event.occurrence and event.occurrence.kind != "source":
        raise InvalidEvent("it is a change of a row, and a new id would make up another row; correct the row itself")
    new_id = pattern.replace(OLD_ID, event.id)
    for candidate in _with_id_in_each_place(contents, record, event.id, new_id):
        if contents.event(candidate).id == new_id:
            return candidate
    raise InvalidEvent(f"the app would not read its id as {show(new_id)}; set the field that the id comes from")


def _with_id_in_each_place(contents: Contents, record: KafkaRecord, old: str, new: str) -> Iterator[KafkaRecord]:
    """An id comes from a header, a CloudEvent's envelope or a field. Those that had the old id all get the new one."""
    app = contents.app
    if record.headers.get("ce_id", old.encode()) == old.encode():
        record = record._replace(headers={**record.headers, "ce_id": new.encode()})
        yield record
    data = contents.data("event", record)
    if "specversion" in data and str(data.get("id")) == old:
        data["id"] = new
        yield _with_json(record, rewritten(data))
    if app.event.id:
        fields = contents.fields("event", data)
        places = json_spellings(app.model, app.event.id)
        used = next((keys for keys in places if given_at(fields, [keys]) is not None), None)
        if places:
            is_number = type(given_at(fields, places)) is int and new.isdecimal()
            path = ".".join(map(str, used or json_keys(app.model, app.event.id)))
            _put(fields, path, int(new) if is_number else new)
            yield _with_json(record, rewritten(data))


def _require_other_identity(contents: Contents, original: KafkaRecord, event: Event) -> None:
    try:
        first = contents.event(original)
    except InvalidEvent:  # the app has changed since
        return
    if (first.id, first.key, first.occurrence) == (event.id, event.key, event.occurrence):
        raise InvalidEvent(f"it still has the id {show(event.id)}, which has come before; give it a new id")


def _kafka_key(contents: Contents, original: KafkaRecord, before: dict[str, Any], event: Event) -> bytes | None:
    """A decision is published under its event's Kafka key. If that was the event's key or id, it follows the edit."""
    app = contents.app
    for path, present in ((app.event.key, event.key), (app.event.id, event.id)):
        old = given_at(before, json_spellings(app.model, path)) if path else None
        if old is not None and original.key == str(old).encode():
            return present.encode()
    return event.id.encode() if original.key and original.key == original.headers.get("ce_id") else original.key


def _checked_label(contents: Contents, record: KafkaRecord, edit: Edit, by: str) -> Edited:
    """Nobody may put words into another reviewer's mouth, so an edited ruling is the editor's."""
    if edit.new_id:
        raise InvalidEvent("a label's id is that of its event; set the field id")
    label = contents.label(record)
    if label.kind == "retract" and label.by != by:
        raise InvalidEvent("a retraction takes back its sender's labels, so only its sender may edit it")
    if label.kind in ("ruling", "correction"):
        record = _with_json(record, rewritten(contents.data("label", record) | {"by": by}))
        label = contents.label(record)
    return Edited(record, label.id, label.id)
