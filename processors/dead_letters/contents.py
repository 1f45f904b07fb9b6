"""Reading the record in a dead letter, which may be anything, and telling which of its values are sensitive."""

from codecs import BOM_UTF8
from contextlib import suppress
from typing import Any

from vouchline.processors.engine.compiled_app import CompiledApp
from vouchline.processors.engine.decoding import InputDecoder, label_unframer
from vouchline.schemas.envelopes import DELETED, OPERATION
from vouchline.schemas.errors import InvalidEvent
from vouchline.schemas.event_framing import event_unframer
from vouchline.schemas.events import Event
from vouchline.schemas.field_paths import json_paths, root_of
from vouchline.schemas.framing import VALUE_SCHEMA_HEADER, Registry
from vouchline.schemas.masks import Mask
from vouchline.schemas.records import KafkaRecord, Label
from vouchline.schemas.strict_json import read_value, rewritten
from vouchline.schemas.writer_schemas import BY_CONNECT, types_of

SENDABLE = ("event", "label")
"""The kinds of dead letter that hold a record which the workers can take again."""


class Contents:
    """Reads the records of an app's dead letters. With `masked`, whoever asks may not see sensitive values."""

    def __init__(self, app: CompiledApp, registry: Registry | None = None, masked: bool = False) -> None:
        self.app = app
        self.masked = masked and bool(app.plan.mask.names)
        self._decoder = InputDecoder(app, registry)
        self._unframers = {
            "event": event_unframer(app.avro_schemas, registry, takes_decisions=app.reader.takes_decisions),
            "label": label_unframer(registry),
        }

    def json(self, kind: str, record: KafkaRecord) -> bytes:
        """The record's value, with Avro turned into JSON. Raises InvalidEvent if it would not read the same as that."""
        unframe = self._unframers[kind]
        raw = unframe(unframe.framed(record.value or b"", record.headers.get(VALUE_SCHEMA_HEADER)))
        if types := types_of(raw):
            is_row = any(f'"{mark}"'.encode() in raw for mark in (DELETED, OPERATION))
            if is_row or types.get(BY_CONNECT) or self.app.event.envelope in ("debezium", "connect"):
                raise InvalidEvent("its dates and decimals can be read only with its schema; correct the row itself")
        return bytes(raw).removeprefix(BOM_UTF8)

    def data(self, kind: str, record: KafkaRecord) -> dict[str, Any]:
        """The record's JSON object, of any size. Raises InvalidEvent."""
        raw = self.json(kind, record)
        with suppress(ValueError):
            if isinstance(data := read_value(raw), dict):
                return data
        raise InvalidEvent("it is no JSON object, so it has no fields; replace its whole text")

    def fields(self, kind: str, data: dict[str, Any]) -> dict[str, Any]:
        """The object in `data` that has the event's or the label's own fields. Raises InvalidEvent."""
        inner = self.app.reader.unwrapped(data) if kind == "event" else data
        if not (isinstance(inner, dict) and _holds(data, inner)):
            raise InvalidEvent("its envelope does not hold its fields as plain JSON; replace its whole text")
        return inner

    def fields_if_any(self, kind: str, record: KafkaRecord) -> dict[str, Any]:
        with suppress(InvalidEvent):
            return self.fields(kind, self.data(kind, record)) if kind in SENDABLE else {}
        return {}

    def event(self, record: KafkaRecord) -> Event:
        """The event as a worker would read it. Raises InvalidEvent."""
        default_id = record.headers["ce_id"].decode(errors="backslashreplace") if "ce_id" in record.headers else None
        event = self._decoder.event(record.value or b"", default_id or record.place, record.timestamp, record.headers)
        if event is None:
            raise InvalidEvent("it reports a deletion, so there is nothing to decide")
        return event

    def label(self, record: KafkaRecord) -> Label:
        """The label as a worker would read it. Raises InvalidEvent."""
        return self._decoder.label(record.value or b"")

    def mask(self, kind: str, fields: dict[str, Any]) -> Mask:
        """What to hide among the `fields`.

        In an event that the app refuses, any key that the model lacks may be a misspelt sensitive one, at any depth.
        """
        reader = self.app.reader
        if not self.masked:
            return Mask()
        if kind == "label":
            return Mask(fields.keys() - {"id", "question", "kind", "case", "by", "replaces"})
        hidden = reader.hidden_in(fields) | (fields.keys() - json_paths(reader.model, reader.model.model_fields))
        try:
            reader.validate(rewritten(fields))
        except InvalidEvent:
            hidden = set(map(root_of, hidden))
        return Mask(hidden)


def _holds(outer: Any, inner: dict[str, Any], depth: int = 2) -> bool:
    """Whether changing `inner` changes `outer`."""
    if outer is inner:
        return True
    return bool(depth) and isinstance(outer, dict) and any(_holds(one, inner, depth - 1) for one in outer.values())
