"""The work that needs state: admitting events, filing decided cases, and joining labels to them.

Each is done on its key's home partition. What arrives elsewhere is forwarded through the inbox.
"""

from codecs import BOM_UTF8
from collections.abc import Sequence
from typing import Any

from pydantic import ValidationError

from vouchline.processors.audit.erasure import Order, carry_out
from vouchline.processors.cases.case import Case
from vouchline.processors.engine import labels
from vouchline.processors.engine.compiled_app import CompiledApp
from vouchline.processors.engine.event_index import Dockets
from vouchline.processors.learning.registry import ModelRegistry
from vouchline.processors.protocols.decider import Lesson
from vouchline.processors.windows.summaries import Summary
from vouchline.schemas import avro
from vouchline.schemas.chain import new_case
from vouchline.schemas.errors import InvalidEvent
from vouchline.schemas.events import Event
from vouchline.schemas.framing import Registry, Unframer
from vouchline.schemas.records import KafkaRecord, Label
from vouchline.schemas.strict_json import describe, read_object
from vouchline.schemas.values import dump, show
from vouchline.streams.kafka.batch import SCRUB, Batch, PartitionState, expiry_of, value_of
from vouchline.streams.kafka.outputs import Outputs, as_json, from_json
from vouchline.streams.kafka.topics import DAY, Topics


class Decoders:
    def __init__(self, app: CompiledApp, registry: Registry | None) -> None:
        self.pipeline = app.pipeline
        self.unframe = Unframer(app.avro_schemas, registry)
        self._unframe_label = Unframer([avro.published("label").schema], registry)

    def label(self, value: bytes) -> Label:
        try:
            label = Label.model_validate(read_object(self._unframe_label(value).removeprefix(BOM_UTF8)))
        except ValidationError as error:
            raise InvalidEvent(describe(error)) from None
        return labels.typed(label, self.pipeline.plan.types)


class Intake:
    """Lasts for one batch. `arrived` is the partition on which a record, or its parcel, was read."""

    def __init__(
        self,
        decoders: Decoders,
        topics: Topics,
        outputs: Outputs,
        models: ModelRegistry,
        batch: Batch,
        summary: Summary,
    ) -> None:
        self._decoders, self._topics, self._outputs, self._batch = decoders, topics, outputs, batch
        self._pipeline, self._models, self.summary = decoders.pipeline, models, summary
        horizon = self._pipeline.horizon
        self._dockets = {home: Dockets(PartitionState(batch, home), batch.at, horizon) for home in batch.owned}

    def events(self, arrivals: Sequence[tuple[KafkaRecord, int]]) -> list[tuple[Case, KafkaRecord]]:
        """The cases that these events open here. One kind of work at a time stays in the processor's cache."""
        batch, outputs, pipeline = self._batch, self._outputs, self._pipeline
        here, cases = [], []
        for record, arrived in arrivals:
            if event := self._read(record, place := record.place):
                home = self._topics.partition_for(event.key)
                # History depends on order, so there an event takes the same way whoever holds its home.
                if home not in batch.owned or (home != arrived and pipeline.plan.histories):
                    outputs.parcel(batch, "_inbox", home, "event", record)
                else:
                    here.append((event, record, place, home))
        admissions = [self._dockets[home].admit(event) for event, _, _, home in here]
        for (event, record, place, home), admission in zip(here, admissions, strict=True):
            if admission == "new":
                case = pipeline.open(event, new_case(home), self._dockets[home].state)
                case.origin = place
                cases.append((case, record))
            elif admission == "repeat":
                outputs.skip(batch, record, "repeat")
            else:
                why = f"conflict: the id {show(event.id)} has come before with another payload"
                outputs.dead(batch, "event", record, why)
        return cases

    def _read(self, record: KafkaRecord, place: str) -> Event | None:
        """None once the record has its outcome."""
        named = record.headers["ce_id"].decode(errors="backslashreplace") if "ce_id" in record.headers else place
        try:
            raw = None if record.value is None else self._decoders.unframe(record.value)
            if raw is not None and (event := self._pipeline.reader.read(raw, named, record.timestamp)):
                return event
            self._outputs.skip(self._batch, record, "tombstone")
        except InvalidEvent as error:
            self._outputs.dead(self._batch, "event", record, str(error))
        return None

    def release(self, event_id: str, key: str) -> None:
        self._dockets[self._topics.partition_for(key)].release(event_id, key)

    def index(self, event_id: str, entry: dict[str, Any], event: KafkaRecord) -> None:
        home = self._topics.partition_for(event_id)
        if home not in self._dockets:
            bare = event._replace(key=None, value=None, headers={})
            self._outputs.parcel(self._batch, "_inbox", home, "index", bare, dump((event_id, entry)))
            return
        for waiting in self._dockets[home].index(event_id, entry):
            record = from_json(waiting)
            try:
                self.label(record, home)
            except InvalidEvent as error:
                self._outputs.dead(self._batch, "label", record, str(error))

    def label(self, record: KafkaRecord, arrived: int) -> None:
        batch, outputs = self._batch, self._outputs
        if record.value is None:
            return outputs.skip(batch, record, "tombstone")
        label = self._decoders.label(record.value)
        home = self._topics.partition_for(label.id)
        if home != arrived or home not in batch.owned:
            return outputs.parcel(batch, "_inbox", home, "label", record)
        entry = labels.find(self._dockets[home], label)
        if entry is None:
            return self._dockets[home].wait(label.id, as_json(record))
        taught = labels.standing_answer(entry, label.question)
        outcome = labels.join(entry, label, batch.at)
        if outcome is None:
            return outputs.skip(batch, record, "repeat")
        joined, revision = outcome
        if verdict := labels.verdict_on(entry, label, self._pipeline.plan.types[label.question]):
            self.summary.verdicts.append(verdict)
        outputs.joined(batch, joined | {"wrong": verdict["wrong"] if verdict and verdict["sampled"] else None})
        if (answer := labels.standing_answer(entry, label.question)) != taught:
            self._teach(entry, label.question, answer)
        if revision:
            outputs.trace(batch, entry["case"], revision.trace)
            outputs.decision(batch, revision.decision, from_json(revision.echo))
            outputs.review(batch, entry["case"], revision.review)
            self.summary.reviews -= revision.review is None
        return None

    def _teach(self, entry: labels.Entry, question: str, answer: Any) -> None:
        if (row := entry.get("rows", {}).get(question)) and (model := self._models.of.get(question)):
            taught = (
                None
                if answer is None or isinstance(answer, dict)
                else self._pipeline.plan.types[question].taught(answer)
            )
            lesson = None if taught is None else Lesson(row, taught, model.digest(row))
            self._outputs.lesson(self._batch, entry["case"], question, lesson)

    def erase(self, orders: list[Order], home: int) -> None:
        batch, state = self._batch, PartitionState(self._batch, home)
        self._dockets[home].save()
        for order in orders:
            if stored := batch.entry(home, key := bytes.fromhex(order["key"])):
                value, entry = carry_out(order, value_of(stored))
                batch.changes[home][key] = None
                if value:
                    state.put(
                        key,
                        value,
                        min(expiry_of(stored), batch.at + self._pipeline.horizon) if entry else expiry_of(stored),
                    )
                if entry:
                    self._take_back(entry, order["links"])
        state.put(SCRUB, dump(batch.at), batch.at + 2 * DAY)

    def _take_back(self, entry: labels.Entry, links: int) -> None:
        """Also what a label has led to since the erasure looked at the case."""
        batch, case = self._batch, entry["case"]
        self._outputs.trace(
            batch, case, {f"{case}/v{seq}": None for seq in range(links, entry.get("seq", 0) * bool(links))}
        )
        for question in entry.get("rows", ()):
            self._outputs.lesson(batch, case, question, None)
        if "review" in entry:
            self._outputs.review(batch, case, None)
            self.summary.reviews -= 1

    def save(self) -> None:
        for dockets in self._dockets.values():
            dockets.save()
