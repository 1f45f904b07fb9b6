"""JSON, Avro or a schema registry's framing on the public topics. A record's first bytes say which it is."""

import json
import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, Protocol
from uuid import UUID

import fastavro

from vouchline.schemas import avro
from vouchline.schemas.avro.json_encoding import as_binary
from vouchline.schemas.errors import CatalogError, InvalidEvent
from vouchline.schemas.formats import APPROVAL_REVIEW, CANARY_DECISION, JOINED_CORRECTION, THEMED_REVIEW, TIMED_REVIEW
from vouchline.schemas.records import tidy
from vouchline.schemas.values import dump, parse
from vouchline.schemas.writer_schemas import Writer, datum_as_json, typed, types_in_avro

MAX_BYTES = 1_000_000
"""The limit on the size of one input record."""
AvroSchema = dict[str, Any] | str | os.PathLike[str]
"""A schema, or the path of its `.avsc` file."""

VALUE_SCHEMA_HEADER, KEY_SCHEMA_HEADER = "__value_schema_id", "__key_schema_id"
"""Confluent's serializers can put the framing in these headers, and not before the data."""

_CONFLUENT, _CONFLUENT_GUID = b"\0", b"\1"
_ID_END, _GUID_END = 5, 17
_FRAMINGS = (avro.MARKER, _CONFLUENT, _CONFLUENT_GUID)
_ANSWER_KEYS = ("value", "answer", "otherwise")
_SECOND_VERSIONS = {"review": TIMED_REVIEW, "decision": CANARY_DECISION, "joined": JOINED_CORRECTION}
_ONLY_IN_SECOND_VERSIONS = frozenset({"priority", "due", "was", "canary"})
_JSON_TEXT_IN_AVRO = ("event", "was")
_EMPTY_IN_REVIEW: dict[str, Any] = {
    **{name: [] for name in ("evidence", "missing", "approval_of")},
    **dict.fromkeys(["overdue", "borrowed", "approval"], False),
    **dict.fromkeys(["priority", "otherwise", "due", "was", "theme", "cause", "summary", "proposed", "note"]),
}
_LATER_REVIEWS = {"theme": THEMED_REVIEW, "approval": APPROVAL_REVIEW}
"""By the field of an open question that needs it, the oldest first."""


class Registry(Protocol):
    """A Confluent schema registry. Both calls raise Unavailable while it does not answer."""

    def schema(self, number: int | UUID) -> Any:
        """The schema with this id: a parsed Avro schema, or a `Writer`. Raises InvalidEvent if there is none."""

    def register(self, subject: str, schema: Any) -> int:
        """The id of this schema under a subject, which is registered if it is new."""


def load_schemas(given: AvroSchema | Sequence[AvroSchema]) -> list[Any]:
    """Parse the schemas of `App(avro=...)`. Raises CatalogError if one is faulty, or two cannot be told apart."""
    schemas = []
    meanings: dict[bytes, list[Any]] = {}
    for source in [given] if isinstance(given, dict | str | os.PathLike) else given:
        try:
            schema = source if isinstance(source, dict) else json.loads(Path(source).read_bytes())
            schemas.append(fastavro.parse_schema(schema))
        except Exception as error:
            raise CatalogError(f"avro= cannot use the schema {source}: {error!r}") from None
        meaning = _logical_types(schemas[-1])
        if meanings.setdefault(avro.header(schemas[-1]), meaning) != meaning:
            raise CatalogError(
                "two schemas in avro= differ in a logical type or scale but share a fingerprint, "
                "so a record cannot say which one wrote it; add or rename a field in the newer one"
            )
    return schemas


def _logical_types(schema: Any) -> list[Any]:
    """Each type's logical type and scale. A fingerprint leaves them out, though they change the value read."""
    if isinstance(schema, str):
        return [(None, 0)]
    if isinstance(schema, list):
        return [found for member in schema for found in _logical_types(member)]
    return [(schema.get("logicalType"), schema.get("scale", 0)), *_logical_types(avro.inner_types(schema))]


class Unframer:
    """Turns a record into JSON, and passes JSON through. Calling it raises InvalidEvent for data that cannot be read.

    Avro may have been written with any of `schemas`, or any in the registry, and is resolved to the first of `schemas`.
    It may `also` have been written with one of those, which is not resolved to. With `json_encoding`, JSON may be in
    Avro's encoding of one of `schemas`.
    """

    def __init__(
        self,
        schemas: Sequence[Any] = (),
        registry: Registry | None = None,
        also: Sequence[Any] = (),
        *,
        json_encoding: bool = False,
    ) -> None:
        self._reader = schemas[0] if schemas else None
        self._writers = {avro.header(schema): schema for schema in (*schemas, *also)}
        self._registry = registry
        self._json_writers = schemas if json_encoding else ()
        self._types: dict[int, tuple[Any, Mapping[str, Any]]] = {}

    def __call__(self, value: bytes) -> bytes:
        if not value.startswith(_FRAMINGS) or (value.startswith(_CONFLUENT_GUID) and len(value) < _GUID_END):
            return self._from_json_encoding(value) if self._json_writers else value
        if len(value) > MAX_BYTES:
            raise too_large(len(value))
        return self._json(*self._writer(value))

    def framed(self, value: bytes, header: bytes | None) -> bytes:
        """A key or a value, with the framing that its `header` has. JSON can be read with no registry."""
        if not header or (self._registry is None and value.startswith(b"{")):
            return value
        if not header.startswith((_CONFLUENT, _CONFLUENT_GUID)):
            raise InvalidEvent("the header with its schema's id is in no known form")
        return header + value

    def _json(self, writer: Any, datum: bytes) -> bytes:
        try:
            if isinstance(writer, Writer):
                return typed(writer.to_json(datum), writer.types)
            json = datum_as_json(avro.read(datum, writer, self._reader, foreign=True))
        except ValueError as error:
            raise InvalidEvent(str(error)) from None
        if id(writer) not in self._types:  # the schema is kept, so that no other gets its id
            self._types[id(writer)] = writer, types_in_avro(writer)
        return typed(json, self._types[id(writer)][1])

    def _from_json_encoding(self, value: bytes) -> bytes:
        try:
            data = parse(value) if len(value) <= MAX_BYTES else None
        except ValueError:  # whoever reads it next says why
            return value
        for writer in self._json_writers if isinstance(data, dict) else ():
            if (datum := as_binary(data, writer)) is not None:
                return self._json(writer, datum)
        return value

    def _writer(self, value: bytes) -> tuple[Any, bytes]:
        """The schema that wrote a record, and the datum after its framing."""
        if value.startswith(avro.MARKER):
            header = value[: avro.HEADER_SIZE]
            if header not in self._writers:
                raise InvalidEvent(f"Avro with the unknown schema {header[2:].hex()}; add it to App(avro=...)")
            return self._writers[header], value[avro.HEADER_SIZE :]
        if self._registry is None:
            raise InvalidEvent("it starts like Confluent-framed Avro, and no --registry is set")
        end = _ID_END if value.startswith(_CONFLUENT) else _GUID_END
        if len(value) < end:
            raise InvalidEvent("it starts like Confluent-framed Avro, and ends within the schema id")
        if value.startswith(_CONFLUENT_GUID):
            return self._registry.schema(UUID(bytes=value[1:end])), value[end:]
        if (number := int.from_bytes(value[1:end], signed=True)) < 0:
            raise InvalidEvent(f"it starts like Confluent-framed Avro, but no schema can have the id {number}")
        return self._registry.schema(number), value[end:]


def too_large(size: int) -> InvalidEvent:
    return InvalidEvent(f"it has {size:,} bytes; the limit is {MAX_BYTES:,}")


def _with_values(record: dict[str, Any], convert: Callable[[Any], Any]) -> dict[str, Any]:
    """A decision, review or label with `convert` applied to each answer that is an object. Avro holds its JSON."""

    def within(holder: dict[str, Any]) -> dict[str, Any]:
        return holder | {name: convert(holder[name]) for name in _ANSWER_KEYS if type(holder.get(name)) is dict}

    if "answers" in record:
        return record | {"answers": {name: within(answer) for name, answer in record["answers"].items()}}
    if "questions" in record:
        questions: dict[str, dict[str, Any]] = {
            name: within(question) | {"candidates": [within(one) for one in question.get("candidates", ())]}
            for name, question in record["questions"].items()
        }
        for question in questions.values():
            if question.get("proposed"):
                question["proposed"] = within(question["proposed"])
        return record | {"questions": questions}
    return within(record)


def unboxed(record: dict[str, Any]) -> dict[str, Any]:
    """A record that was read from Avro, with each answer that is an object as that object again."""
    return _with_values(record, lambda boxed: parse(boxed["json"].encode()))


def _tidy_review(review: dict[str, Any]) -> None:
    """Remove the fields that Avro must have, and that JSON leaves out where they are empty."""
    inner = [shown[key] for shown in review["questions"].values() for key in ("theme", "proposed") if shown.get(key)]
    for holder in (review, *review["questions"].values(), *inner):
        for name, empty in _EMPTY_IN_REVIEW.items():
            if name in holder and holder[name] == empty:
                del holder[name]


class Framer:
    """Writes and reads one of our public formats, as JSON or as Avro.

    It reads records of any version. It writes a later one for a record that needs it, and at least the second
    for all reviews if the app is `timed`.
    """

    def __init__(self, name: str, topic: str, as_avro: bool, registry: Registry | None, timed: bool = False) -> None:
        first = avro.published(name)
        self._second = avro.published(_SECOND_VERSIONS.get(name, name))
        later = map(avro.published, _LATER_REVIEWS.values() if name == "review" else ())
        versions = [first, self._second, *later]
        self._newest = versions[-1]
        self._usual = self._second if timed else first
        self._topic = topic
        self._as_avro = as_avro
        self._registry = registry
        self._prefixes: dict[str, bytes] = {}
        self._unframers = {one.header: Unframer([one.schema], registry) for one in versions}

    def encode(self, record: Mapping[str, Any]) -> bytes:
        """The record's bytes. With a registry, the first use of a schema registers it."""
        if not self._as_avro:
            return dump(record)
        version = self._usual if _ONLY_IN_SECOND_VERSIONS.isdisjoint(record) else self._second
        if record.get("kind") == "correction":
            version = self._second
        for field, later in _LATER_REVIEWS.items() if "questions" in record else ():
            if any(field in shown for shown in record["questions"].values()):
                version = avro.published(later)
        if self._registry and version.name not in self._prefixes:
            number = self._registry.register(f"{self._topic}-value", version.source)
            self._prefixes[version.name] = _CONFLUENT + number.to_bytes(4, "big")
        texts = {name: dump(record[name]).decode() for name in _JSON_TEXT_IN_AVRO if name in record}
        boxed = _with_values({**record, **texts}, lambda value: {"json": dump(value).decode()})
        return version.encode(boxed, self._prefixes.get(version.name))

    def decode(self, value: bytes) -> dict[str, Any]:
        """The record in its JSON form, however it was written."""
        unframe = self._unframers.get(value[: avro.HEADER_SIZE]) or self._unframers[self._newest.header]
        unframed = unframe(value)
        record: dict[str, Any] = parse(unframed)
        was_avro = unframed is not value
        if was_avro:
            record = unboxed(record)
            if "questions" in record:
                _tidy_review(record)
        for name in _JSON_TEXT_IN_AVRO:
            if isinstance(record.get(name), str):
                record[name] = parse(record[name].encode())
        return tidy(record) if "answers" in record else record
