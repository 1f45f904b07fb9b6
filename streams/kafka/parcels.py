"""The engine's inputs as records on the internal topics. See `parcel.avsc` and `message.avsc`."""

from functools import cache
from typing import Any, Literal, assert_never, get_args

from pydantic import TypeAdapter

from vouchline.processors.engine import case_codec
from vouchline.processors.engine.inputs import (
    AT_GATE,
    CaseInput,
    ErasureInput,
    EventInput,
    Forwarded,
    IndexInput,
    LabelInput,
    MessageInput,
    ReleaseInput,
    RequestInput,
    Stop,
)
from vouchline.processors.engine.ordering.messages import Message
from vouchline.processors.engine.pipeline import Pipeline
from vouchline.processors.engine.revisions.requests import Request
from vouchline.schemas import avro
from vouchline.schemas.records import KafkaRecord
from vouchline.schemas.values import dump, parse

ParcelKind = Literal["event", "label", "case", "index", "release", "erasure"]

_PARCEL = avro.published("parcel")
_MESSAGE = avro.published("message")
_MESSAGE_TYPES = {kind.__name__: kind for kind in get_args(Message)}
_REQUEST_TYPES = {kind.__name__: kind for kind in get_args(Request)}


def parcel(kind: ParcelKind, record: KafkaRecord, body: bytes = b"") -> bytes:
    """`record` is the user's, as it was first read."""
    return _PARCEL.encode({"kind": kind, **record._asdict(), "body": body})


def open_parcel(value: bytes | None) -> tuple[ParcelKind, KafkaRecord, bytes]:
    """The kind, the user's record and the body. Raises ValueError if `value` is no parcel."""
    fields = _PARCEL.decode(value or b"")
    kind, body = fields.pop("kind"), fields.pop("body")
    return kind, KafkaRecord(**fields), body


def encode_input(given: Forwarded, pipeline: Pipeline) -> bytes:
    match given:
        case EventInput():
            return parcel("event", given.record)
        case LabelInput():
            return parcel("label", given.record)
        case CaseInput():
            packed = given.case if isinstance(given.case, bytes) else case_codec.pack(pipeline, given.case)
            return parcel("case", given.record, packed)
        case IndexInput():
            return parcel("index", _origin_only(given.record), dump((given.event_id, given.entry)))
        case ReleaseInput():
            # Version 0.1.0 takes a body of just these two, so the case stands in for the record's key.
            record = _origin_only(given.record)._replace(key=given.case.encode() if given.case else None)
            return parcel("release", record, dump((given.event_id, given.key)))
        case RequestInput():
            return encode_request(given)
        case MessageInput():
            return encode_message(given)
        case _:
            assert_never(given)


def encode_request(given: RequestInput) -> bytes:
    """It is a message whose body is the event's id, the case, and the request's fields."""
    record, event_id, case, request = given
    body = dump((event_id, case, request))
    fields = {"kind": type(request).__name__, "number": 0, "latest": 0, "body": body, "parcel": parcel("event", record)}
    return _MESSAGE.encode(fields)


def encode_message(given: MessageInput) -> bytes:
    """It is written by hand, as there are several for each event."""
    kind = type(given.message).__name__.encode()
    record = parcel("event", given.record) if given.record else b""
    numbers = avro.long(given.number), avro.long(given.latest)
    parts = avro.sized(kind), *numbers, avro.sized(dump(given.message)), avro.sized(record)
    return b"".join((_MESSAGE.header, *parts))


def decode_message(carrier: KafkaRecord) -> MessageInput | RequestInput:
    """Raises ValueError or LookupError for a record that is no message."""
    fields = _MESSAGE.decode(carrier.value or b"")
    if fields["kind"] in _REQUEST_TYPES:
        event_id, case, request = parse(fields["body"])
        return RequestInput(open_parcel(fields["parcel"])[1], event_id, case, _REQUEST_TYPES[fields["kind"]](*request))
    message = _adapter(fields["kind"]).validate_json(fields["body"])
    record = open_parcel(fields["parcel"])[1] if fields["parcel"] else None
    return MessageInput(carrier.partition, message, record, number=fields["number"], latest=fields["latest"])


@cache
def _adapter(kind: str) -> TypeAdapter[Any]:
    return TypeAdapter(_MESSAGE_TYPES[kind])


def decode_input(carrier: KafkaRecord, stop: Stop | None) -> Forwarded | ErasureInput:
    """The input in a record of an internal topic. `stop` is where the cases of that topic wait, if it has any.

    It runs none of the app's code. Raises ValueError for a record that does not belong there.
    """
    if carrier.value and carrier.value.startswith(_MESSAGE.header):
        return decode_message(carrier)
    kind, record, body = open_parcel(carrier.value)
    match kind:
        case "event":
            return EventInput(record, carrier.partition)
        case "label":
            return LabelInput(record, carrier.partition, forwarded=True)
        case "case":
            if stop is None:
                raise ValueError(f"{carrier.topic} carries no cases")
            return CaseInput(record, stop, body)
        case "index":
            event_id, entry = parse(body)
            return IndexInput(record, event_id, entry)
        case "release":
            event_id, key = parse(body)
            return ReleaseInput(_origin_only(record), event_id, key, record.key.decode() if record.key else None)
        case "erasure":
            return ErasureInput(parse(body), AT_GATE if stop == "gate" else carrier.partition)
        case _:
            assert_never(kind)


def _origin_only(record: KafkaRecord) -> KafkaRecord:
    return record._replace(key=None, value=None, headers={})
