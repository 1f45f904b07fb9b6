"""The engine's effects as Kafka records, each on its topic."""

from hashlib import sha256
from typing import Any

from vouchline.processors.engine.case_spans import spans_of
from vouchline.processors.engine.compiled_app import CompiledApp
from vouchline.processors.engine.effects import DeadLetter, Decided, Effects, Emission, HandOver, LessonChange, Skip
from vouchline.processors.engine.emissions import not_emitted
from vouchline.processors.engine.inputs import CaseInput
from vouchline.processors.engine.versions import Versions
from vouchline.schemas import avro
from vouchline.schemas.chain import partition_of
from vouchline.schemas.framing import Framer, Registry
from vouchline.schemas.record_json import record_to_json
from vouchline.schemas.records import FORMAT, KafkaRecord
from vouchline.schemas.review_briefs import brief_headers
from vouchline.schemas.upstream import LINEAGE_HEADER, REPLACES_HEADER
from vouchline.schemas.values import clip, dump, iso
from vouchline.streams.kafka.batch import ANY, Batch, Outgoing
from vouchline.streams.kafka.lessons import encode_lesson
from vouchline.streams.kafka.parcels import encode_input
from vouchline.streams.kafka.reader import CASE_HEADER
from vouchline.streams.kafka.topics import Topics

_ECHOED_HEADERS = ("traceparent", "tracestate", LINEAGE_HEADER, REPLACES_HEADER)


class Outputs:
    def __init__(
        self, app: CompiledApp, topics: Topics, registry: Registry | None = None, versions: Versions | None = None
    ) -> None:
        self._app = app
        self._versions = versions
        self._topics = topics
        self._echoed = (*_ECHOED_HEADERS, *app.headers)
        as_avro = app.output == "avro"
        self._decisions = Framer("decision", topics["decisions"], as_avro, registry)
        self._reviews = Framer("review", topics["reviews"], as_avro, registry, app.plan.has_timed_reviews)
        self._joined = Framer("joined", topics["_joined"], True, None)

    def write(self, effects: Effects, batch: Batch) -> None:
        """Add all of `effects` to the batch, which is committed in one transaction."""
        topics, records = self._topics, batch.records
        trace_topic = topics["trace"]
        for case, _, written in effects.traces:
            partition = partition_of(case)
            for key, value in written.items():
                records.append((trace_topic, value, key.encode(), partition, None))
        records += map(self._decision, effects.decisions)
        records += [self._emission(emission, batch.at) for emission in effects.emissions]
        for case, review, *_ in effects.reviews:
            value = self._reviews.encode(review) if review else None
            headers = brief_headers(review) if review and self._app.output == "avro" else None
            records.append((topics["reviews"], value, case.encode(), topics.partition_for(case), headers))
        for joined in effects.joined:
            records.append((topics["_joined"], self._joined.encode(joined), joined["case"].encode(), ANY, None))
        records += map(self._lesson, effects.lessons)
        records += [self._skip(skip, batch.at) for skip in effects.skips]
        records += [dead_letter_record(topics, letter, batch.at) for letter in effects.dead_letters]
        records += map(self._hand_over, effects.hand_overs)
        for partition, changes in effects.state.items():
            batch.change(partition, changes)
        if self._app.pipeline.has_spans:
            batch.spans += spans_of(self._app.name, effects)

    def _decision(self, decided: Decided) -> Outgoing:
        decision, event, _ = decided
        # With no key to keep them together, the revisions of a case share its partition.
        partition = partition_of(decision["case"]) if event.key is None else ANY
        headers = self._headers(event) if event.headers else None
        return self._topics["decisions"], self._decisions.encode(decision), event.key, partition, headers

    def _headers(self, event: KafkaRecord) -> dict[str, bytes]:
        return {name: event.headers[name] for name in self._echoed if name in event.headers}

    def _emission(self, emission: Emission, at: int) -> Outgoing:
        """One that its topic would refuse is a dead letter, so that the decision and the others stand."""
        topic, key, content, decision, event = emission
        value, headers = None if content is None else dump(content), self._headers(event)
        size = sum(map(len, (value or b"", key, *headers, *headers.values())))
        limit = self._topics.emit_limits.get(topic, self._topics.max_bytes)
        if size > limit:
            why = f"its record has {size:,} bytes; the topic's limit is {limit:,}"
            return dead_letter_record(self._topics, not_emitted(topic, decision, why), at)
        return topic, value, key, ANY, headers

    def _lesson(self, change: LessonChange) -> Outgoing:
        value = encode_lesson(change.lesson) if change.lesson else None
        return self._topics["_lessons"], value, f"{change.case}/{change.question}".encode(), 0, None

    def _skip(self, skip: Skip, at: int) -> Outgoing:
        fields = {"format": FORMAT, "at": iso(at), "reason": skip.reason, "origin": skip.record.origin}
        headers = {CASE_HEADER: skip.case.encode()} if skip.case else None
        return self._topics["_skips"], avro.published("skip").encode(fields), None, ANY, headers

    def _hand_over(self, hand_over: HandOver) -> Outgoing:
        given = hand_over.input
        topic = self._topics[f"_{given.stop}" if isinstance(given, CaseInput) else "_inbox"]
        app = self._app
        if self._versions and isinstance(given, CaseInput) and not isinstance(given.case, bytes):
            app = self._versions.for_mark(given.case.canary).app
        return topic, encode_input(given, app.pipeline), None, hand_over.partition, None


def summary_record(topics: Topics, summary: dict[str, Any]) -> Outgoing:
    return topics["_summaries"], dump(summary), None, 0, None


def dead_letter_record(topics: Topics, letter: DeadLetter, at: int) -> Outgoing:
    """Of a record that is too large to be kept whole, it keeps the start."""
    record = letter.record
    room = topics.max_bytes // 32
    kept = record._replace(
        key=record.key and record.key[:room],
        value=record.value and record.value[: 16 * room],
        headers={name: value[:room] for name, value in record.headers.items()},
    )
    case = record.key if letter.kind == "emit" else None  # its place tells only the topic and the revision
    name = sha256(record.place.encode() + (case or b"")).hexdigest()[:24]
    fields = {
        "format": FORMAT,
        "letter": name,
        "kind": letter.kind,
        "at": iso(at),
        "reason": clip(letter.reason, 1200).encode(errors="backslashreplace").decode(),
        **record_to_json(kept),
        "size": len(record.value or b""),
        "cut": kept != record,
    }
    return topics["dead"], dump(fields), name.encode(), topics.partition_for(name), None
