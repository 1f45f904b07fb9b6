"""The roles: which stages each runs, what it reads, and where its cases go next."""

from collections.abc import Mapping, Sequence
from contextlib import suppress

from vouchline.processors.cases.case import Case
from vouchline.processors.engine import case_codec
from vouchline.processors.engine.compiled_app import CompiledApp
from vouchline.processors.engine.event_index import waiting_in
from vouchline.processors.engine.labels import entry_of
from vouchline.processors.engine.live_context import LiveContext
from vouchline.processors.engine.pipeline import STAGES
from vouchline.processors.execution.async_calls import MAX_CONCURRENCY
from vouchline.processors.learning.registry import ModelRegistry
from vouchline.processors.windows.summaries import BEAT, Summarizer, Summary
from vouchline.schemas.chain import partition_of
from vouchline.schemas.errors import InvalidEvent
from vouchline.schemas.records import KafkaRecord
from vouchline.schemas.values import dump, now, parse
from vouchline.streams.consumer.group import LINGER
from vouchline.streams.consumer.ordered_pool import Pool
from vouchline.streams.kafka.batch import Batch, PartitionState
from vouchline.streams.kafka.outputs import Outputs, as_json, from_json, open_parcel
from vouchline.streams.kafka.reader import Reader, TopicPartitionKey
from vouchline.streams.kafka.schema_registry import registry_at
from vouchline.streams.kafka.topics import Topics
from vouchline.streams.roles.intake import Decoders, Intake
from vouchline.streams.runtime.poison_pill import MAX_BATCH
from vouchline.streams.state.knowledge_sync import KnowledgeSync
from vouchline.streams.state.model_sync import ModelSync

_DISPATCH = STAGES.index("dispatch")
_MODEL_BATCH, _MODEL_SECONDS = 256, 1.0
FUSED, REPAIR = "pipeline", "repair"
ROLES = {FUSED: STAGES} | {stage: (stage,) for stage in STAGES}

Arrivals = dict[tuple[int, bool], list[tuple[Case, KafkaRecord]]]
"""Cases with their events, by the stage that they start at and by whether they came through the gate's lane."""


class PipelineRole:
    """A role that runs consecutive stages. The fused one reads the topics between stages too, and all roles
    share one consumer group, so an app can go from split to fused and back with cases in flight.

    In an app that learns or has a limit, every case is dispatched from the gate topic: one partition, one ordered lane.
    """

    pool: Pool | None = None
    runs_user_code, linger = True, LINGER

    def __init__(self, app: CompiledApp, role: str, topics: Topics, reader: Reader) -> None:
        self._pipeline, self._topics = app.pipeline, topics
        plan, registry = self._pipeline.plan, registry_at(reader.connection.registry)
        self._models = ModelRegistry(self._pipeline.plan, self._pipeline.manifest)
        self._follower = ModelSync(reader, topics, self._models, slow=False) if plan.has_models else None
        self._knowing = (
            KnowledgeSync(app.knowledge, reader, topics, app.name, fresh=False) if plan.uses_knowledge else None
        )
        self._decoders, self._outputs = Decoders(app, registry), Outputs(topics, app.output == "avro", registry)
        self._end = STAGES.index(ROLES[role][-1]) + 1
        self._events = topics["events"]
        self._inputs = {self._events: "event", topics["labels"]: "label"}
        self._starts = {topics[f"_{stage}"]: STAGES.index(stage) for stage in ROLES[role] if stage != STAGES[0]}
        if "dispatch" in ROLES[role]:
            # With no slow path, there is no repair role for the cases that an earlier catalog parked.
            self._starts |= {topics[short]: _DISPATCH for short in (["_gate"] if plan.slow else ["_gate", "_repair"])}
        self._summarizer = Summarizer(plan, app.event[:3], app.window, len(reader.places(topics["events"])))
        self._beaten = 0
        # Like the gate's topic it has one partition, so the worker that holds the gate gets it.
        orders = [topics["calibration"]] if "dispatch" in ROLES[role] and self._summarizer.heading["promises"] else []
        first = [*self._inputs, topics["_inbox"]] if STAGES[0] in ROLES[role] else []

        self.group, self.version, self.changelog = app.name, app.version, topics["_state"]
        self.state_owners: Sequence[TopicPartitionKey] = topics.state_owners
        self.subscriptions: Sequence[str] = [*first, *self._starts, *orders]
        waits = [quota.wait.total_seconds() for question in plan.limited for quota in question.quotas]
        self.gated, self.batch_window = plan.needs_single_partition, max(waits, default=0.0)
        self.least_batch = MAX_CONCURRENCY if plan.timeouts else 1
        self.most_batch = _MODEL_BATCH if plan.has_models else MAX_BATCH
        self.io_timeout = plan.timeouts + _MODEL_SECONDS * self.least_batch * (
            len(plan.learned) + len(plan.extractions)
        )

    def refresh(self) -> None:
        if self._follower:
            self._follower.refresh()
        if self._knowing:
            self._knowing.refresh()

    def begin(self, batch: Batch) -> None:
        batch.records.append((self._topics["_catalogs"], self._pipeline.manifest, self.version.encode(), 0, None))

    def idle(self, quiet: Mapping[TopicPartitionKey, int], batch: Batch) -> None:
        """Tell the windows which partitions they need not wait for."""
        beat, events = min(BEAT, self._summarizer.window), self._events
        idle = {str(partition): span for (topic, partition), span in quiet.items() if topic == events and span >= beat}
        if idle and batch.at - self._beaten >= beat:
            self._beaten = batch.at
            self._outputs.summary(batch, self._summarizer.heading | {"at": batch.at, "quiet": idle})

    def process(self, records: Sequence[KafkaRecord], batch: Batch) -> None:
        summary = Summary(self._summarizer)
        intake = Intake(self._decoders, self._topics, self._outputs, self._models, batch, summary)
        live = LiveContext(self._models, PartitionState(batch, self._topics.global_partition), self._pipeline.horizon)
        # A few at a time stay in the processor's cache from the first stage to the last.
        step = len(records) or 1 if self._pipeline.plan.limited else _MODEL_BATCH if self._follower else MAX_CONCURRENCY
        for first in range(0, len(records), step):
            self._advance(records[first : first + step], intake, live, batch)
        intake.save()
        self._outputs.summary(batch, summary.written(now()))
        batch.require_within(self._topics.max_bytes)

    def _advance(self, records: Sequence[KafkaRecord], intake: Intake, live: LiveContext, batch: Batch) -> None:
        arrivals: Arrivals = {}
        events: list[tuple[KafkaRecord, int]] = []
        for record in records:
            try:
                if record.topic == self._events:
                    events.append((record, record.partition))
                elif record.topic == self._topics["calibration"]:
                    self._obey(record, live, batch)
                else:
                    self._receive(record, intake, events, arrivals)
            except InvalidEvent as error:
                self.dead_letter(record, str(error), batch)
        _admit(events, intake, arrivals)
        for (start, in_lane), cases in arrivals.items():
            end = min(self._end, _DISPATCH) if self._pipeline.plan.needs_single_partition and not in_lane else self._end
            fresh = [case for case, _ in cases if not case.referred] if in_lane else []
            self._pipeline.run([case for case, _ in cases], STAGES[start:end], live)
            for case in fresh:
                intake.summary.met(case)
            at = now()
            for case, _ in cases:
                self._outputs.trace(batch, case.id, self._pipeline.seal(case, at))
            for case, event in cases:
                if end < len(STAGES) or case.referred:
                    self._park(case, event, end, batch)
                else:
                    self._publish(case, event, at, intake, batch)

    def _obey(self, record: KafkaRecord, live: LiveContext, batch: Batch) -> None:
        try:
            if self._topics.global_partition in batch.owned:
                live.apply_calibration(parse(record.value or b""))
        except (ValueError, LookupError, TypeError, AttributeError):
            raise InvalidEvent("it is no calibration record") from None

    def _receive(
        self, record: KafkaRecord, intake: Intake, events: list[tuple[KafkaRecord, int]], arrivals: Arrivals
    ) -> None:
        kind, original, body = self._open(record)
        if kind == "event":
            events.append((original, record.partition))
        elif kind == "case":
            case, restart = case_codec.unpack(self._pipeline, body)
            start, in_lane = 0 if restart else self._starts[record.topic], record.topic == self._topics["_gate"]
            arrivals.setdefault((start, in_lane), []).append((case, original))
        elif kind == "label":
            intake.label(original, record.partition)
        elif kind == "index":
            event_id, entry = parse(body)
            intake.index(event_id, entry, original)
        elif kind == "erasure":
            _admit(events, intake, arrivals)  # what came before it must not write its history afterwards
            intake.erase(parse(body), record.partition)
        else:
            intake.release(*parse(body))

    def _open(self, record: KafkaRecord) -> tuple[str, KafkaRecord, bytes]:
        kind = self._inputs.get(record.topic)
        return (kind, record, b"") if kind else open_parcel(record.value)

    def _park(self, case: Case, event: KafkaRecord, end: int, batch: Batch) -> None:
        if end == _DISPATCH and self._pipeline.plan.needs_single_partition:
            topic, partition = "_gate", 0
        else:
            topic, partition = f"_{STAGES[end]}" if end < len(STAGES) else "_repair", partition_of(case.id)
        self._outputs.parcel(batch, topic, partition, "case", event, case_codec.pack(self._pipeline, case))

    def _publish(self, case: Case, event: KafkaRecord, at: int, intake: Intake, batch: Batch) -> None:
        outputs, decision = self._outputs, self._pipeline.decision(case, at)
        outputs.decision(batch, decision, event)
        entry = entry_of(self._pipeline.plan, case, decision, at)
        intake.summary.decided(case, event)
        if "review" in entry:
            intake.summary.reviews += 1
            entry["echo"] = as_json(event._replace(value=None))
            outputs.review(batch, case.id, entry["review"])
        intake.index(case.event_id, entry, event)

    def dead_letter(self, record: KafkaRecord, reason: str, batch: Batch) -> None:
        with suppress(ValueError):  # from a parcel that cannot be opened
            kind, original, body = self._open(record)
            if kind == "case":
                event_id, key = case_codec.identity(body)
                bare = original._replace(key=None, value=None, headers={})
                self._outputs.parcel(
                    batch, "_inbox", self._topics.partition_for(key), "release", bare, dump((event_id, key))
                )
            if kind in ("event", "case", "label"):
                self._outputs.dead(batch, "label" if kind == "label" else "event", original, reason)
                return
        self._outputs.dead(batch, "internal", record, reason)

    def expire(self, value: bytes, batch: Batch) -> None:
        for waiting in waiting_in(value):
            self._outputs.dead(batch, "label", from_json(waiting), "no case with its id came within the horizon")


def _admit(events: list[tuple[KafkaRecord, int]], intake: Intake, arrivals: Arrivals) -> None:
    if opened := intake.events(events):
        arrivals.setdefault((0, False), []).extend(opened)
    events.clear()
