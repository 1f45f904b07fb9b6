"""Reading the records that users send: events and labels."""

from codecs import BOM_UTF8
from collections.abc import Mapping
from typing import Any

from pydantic import ValidationError

from vouchline.processors.catalog.plan import Plan
from vouchline.processors.catalog.renames import Renames
from vouchline.processors.engine.compiled_app import CompiledApp
from vouchline.schemas import avro
from vouchline.schemas.emitted import ABOUT
from vouchline.schemas.envelopes import Occurrence
from vouchline.schemas.errors import InvalidEvent
from vouchline.schemas.event_framing import event_unframer
from vouchline.schemas.events import Event
from vouchline.schemas.formats import NOTED_LABEL
from vouchline.schemas.framing import VALUE_SCHEMA_HEADER, Registry, Unframer
from vouchline.schemas.records import Label
from vouchline.schemas.strict_json import describe, read_object
from vouchline.schemas.upstream import LINEAGE_HEADER, is_decision
from vouchline.schemas.values import dump, show

CHANGE_HEADER = "vouchline_change"
"""On a row that has no envelope any more, as in a backtest, this header tells it from the row's other changes."""


class InputDecoder:
    """Each method raises InvalidEvent for a value that the app refuses."""

    def __init__(self, app: CompiledApp, registry: Registry | None = None) -> None:
        self._reader = app.reader
        self._plan = app.plan
        self._unframe_event = event_unframer(app.avro_schemas, registry, takes_decisions=app.reader.takes_decisions)
        self._unframe_label = label_unframer(registry)

    def event(
        self, value: bytes, default_id: str, default_time: int, headers: Mapping[str, bytes] = {}
    ) -> Event | None:
        """None stands for a deletion or a marker. `headers` are those of its record."""
        if not headers:
            return self._reader.read(self._unframe_event(value), default_id, default_time)
        raw = self._unframe_event(self._unframe_event.framed(value, headers.get(VALUE_SCHEMA_HEADER)))
        if LINEAGE_HEADER in headers and is_decision(data := read_object(raw)):
            # It goes into the event, so that the trace has it.
            raw = dump(data | {ABOUT: {"lineage": headers[LINEAGE_HEADER].decode(errors="replace")}})
        event = self._reader.read(raw, default_id, default_time)
        if event and not event.occurrence and (occurrence := _occurrence_in(headers, event.id)):
            return event._replace(occurrence=occurrence)
        return event

    def withdrawn(
        self, value: bytes, default_id: str, default_time: int, headers: Mapping[str, bytes] = {}
    ) -> Event | None:
        """For a value in which `event` finds none: the event that it withdraws, if it is another app's notice."""
        raw = self._unframe_event(self._unframe_event.framed(value, headers.get(VALUE_SCHEMA_HEADER)))
        return self._reader.read(raw, default_id, default_time, withdrawals=True)

    def label(self, value: bytes) -> Label:
        return with_typed_value(self.unchecked_label(value), self._plan)

    def unchecked_label(self, value: bytes) -> Label:
        """A label in the present names, whose question and value may be none of the app's."""
        label = label_of(read_object(self._unframe_label(value).removeprefix(BOM_UTF8)))
        return in_present_names(label, self._plan.renames)


def label_unframer(registry: Registry | None) -> Unframer:
    return Unframer([avro.published(name).schema for name in (NOTED_LABEL, "label")], registry)


def label_of(fields: Mapping[str, Any]) -> Label:
    """Raises InvalidEvent if these are not the fields of a label."""
    try:
        return Label.model_validate(fields)
    except ValidationError as error:
        raise InvalidEvent(describe(error)) from None


def _occurrence_in(headers: Mapping[str, bytes], event_id: str) -> Occurrence | None:
    """A CloudEvent in binary mode has its source in a header. That counts if the event goes by the CloudEvent's id."""
    if "ce_source" in headers and headers.get("ce_id") == event_id.encode():
        return Occurrence("source", headers["ce_source"].decode(errors="backslashreplace"))
    return Occurrence("update", headers[CHANGE_HEADER].decode()) if CHANGE_HEADER in headers else None


def in_present_names(label: Label, renames: Renames) -> Label:
    if not renames:
        return label
    question, value = renames.question(label.question), renames.answer(label.question, label.value)
    return label.model_copy(update={"question": question, "value": value})


def with_typed_value(label: Label, plan: Plan) -> Label:
    """The label in the present names, with its value read as an answer to its question. Raises InvalidEvent if none."""
    label, types = in_present_names(label, plan.renames), plan.types
    if label.question not in types:
        raise InvalidEvent(f"the app has no question {show(label.question)}; it has {', '.join(types)}")
    if label.kind == "retract" and label.value is None:
        return label
    try:
        return label.model_copy(update={"value": types[label.question].read(label.value)})
    except ValueError as error:
        raise InvalidEvent(f"value: {error}") from None
