"""What the stages write, each to its topic."""

from base64 import b64decode, b64encode
from collections.abc import Mapping
from hashlib import sha256
from typing import Any, Literal

from vouchline.processors.protocols.decider import Lesson
from vouchline.schemas import avro
from vouchline.schemas.chain import partition_of
from vouchline.schemas.framing import Framer, Registry
from vouchline.schemas.records import FORMAT, KafkaRecord
from vouchline.schemas.values import clip, dump, iso
from vouchline.streams.kafka.batch import ANY, Batch
from vouchline.streams.kafka.topics import Topics

ParcelKind = Literal["event", "label", "case", "index", "release", "erasure"]

_PARCEL = avro.published("parcel")
_ECHOED = ("traceparent", "tracestate")


class Outputs:
    def __init__(self, topics: Topics, as_avro: bool, registry: Registry | None) -> None:
        self._topics = topics
        self._decisions = Framer("decision", topics["decisions"], as_avro, registry)
        self._reviews = Framer("review", topics["reviews"], as_avro, registry)
        self._joined = Framer("joined", topics["_joined"], True, None)

    def trace(self, batch: Batch, case: str, records: Mapping[str, bytes | None]) -> None:
        topic, partition = self._topics["trace"], partition_of(case)
        batch.records += [(topic, value, key.encode(), partition, None) for key, value in records.items()]

    def decision(self, batch: Batch, decision: dict[str, Any], event: KafkaRecord) -> None:
        # With no key to keep them together, the revisions of a case share its partition.
        partition = partition_of(decision["case"]) if event.key is None else ANY
        headers = event.headers and {name: event.headers[name] for name in _ECHOED if name in event.headers}
        value = self._decisions.encode(decision)
        batch.records.append((self._topics["decisions"], value, event.key, partition, headers))

    def review(self, batch: Batch, case: str, review: dict[str, Any] | None) -> None:
        value = self._reviews.encode(review) if review else None
        batch.records.append((self._topics["reviews"], value, case.encode(), self._topics.partition_for(case), None))

    def joined(self, batch: Batch, joined: dict[str, Any]) -> None:
        value = self._joined.encode(joined)
        batch.records.append((self._topics["_joined"], value, joined["case"].encode(), ANY, None))

    def lesson(self, batch: Batch, case: str, question: str, lesson: Lesson | None) -> None:
        fields = lesson and {"answer": lesson.answer, "row": dump(lesson.row), "digest": dump(lesson.digest)}
        value = avro.published("lesson").encode(fields) if fields else None
        batch.records.append((self._topics["_lessons"], value, f"{case}/{question}".encode(), 0, None))

    def summary(self, batch: Batch, summary: dict[str, Any] | None) -> None:
        if summary:
            batch.records.append((self._topics["_summaries"], dump(summary), None, 0, None))

    def skip(self, batch: Batch, record: KafkaRecord, reason: Literal["tombstone", "repeat"]) -> None:
        skip = {"format": FORMAT, "at": iso(batch.at), "reason": reason, "origin": record.origin}
        batch.records.append((self._topics["_skips"], avro.published("skip").encode(skip), None, ANY, None))

    def dead(self, batch: Batch, kind: str, record: KafkaRecord, reason: str) -> None:
        room = self._topics.max_bytes // 32
        kept = record._replace(
            key=record.key and record.key[:room],
            value=record.value and record.value[: 16 * room],
            headers={name: value[:room] for name, value in record.headers.items()},
        )
        name = sha256(record.place.encode()).hexdigest()[:24]
        reason = clip(reason, 1200).encode(errors="backslashreplace").decode()
        letter = {"format": FORMAT, "letter": name, "kind": kind, "at": iso(batch.at), "reason": reason}
        letter |= {**as_json(kept), "size": len(record.value or b""), "cut": kept != record}
        batch.records.append(
            (self._topics["dead"], dump(letter), name.encode(), self._topics.partition_for(name), None)
        )

    def parcel(
        self, batch: Batch, topic: str, partition: int, kind: ParcelKind, record: KafkaRecord, body: bytes = b""
    ) -> None:
        batch.records.append((self._topics[topic], parcel(kind, record, body), None, partition, None))


def parcel(kind: ParcelKind, record: KafkaRecord, body: bytes) -> bytes:
    return _PARCEL.encode({"kind": kind, **record._asdict(), "body": body})


def open_parcel(value: bytes | None) -> tuple[ParcelKind, KafkaRecord, bytes]:
    parcel = _PARCEL.decode(value or b"")
    kind, body = parcel.pop("kind"), parcel.pop("body")
    return kind, KafkaRecord(**parcel), body


def as_json(record: KafkaRecord) -> dict[str, Any]:
    """A record with its bytes in base64."""
    key, value = (None if data is None else b64encode(data).decode() for data in (record.key, record.value))
    headers = {name: b64encode(data).decode() for name, data in record.headers.items()}
    return {"origin": record.origin, "key": key, "value": value, "headers": headers}


def from_json(stored: Mapping[str, Any]) -> KafkaRecord:
    key, value = (None if text is None else b64decode(text) for text in (stored["key"], stored["value"]))
    headers = {name: b64decode(text) for name, text in stored["headers"].items()}
    return KafkaRecord(**stored["origin"], key=key, value=value, headers=headers)
