"""The roles that run the fast stages: what each reads, and how large its batches may be."""

from collections.abc import Mapping, Sequence

from vouchline.processors.engine.compiled_app import CompiledApp
from vouchline.processors.engine.engine import MODEL_BATCH, Engine
from vouchline.processors.engine.inputs import (
    TimerInput,
)
from vouchline.processors.engine.pipeline import STAGES
from vouchline.processors.execution.async_calls import MAX_CONCURRENCY
from vouchline.processors.learning.registry import ModelRegistry
from vouchline.processors.windows.summaries import BEAT, Summarizer
from vouchline.schemas.records import KafkaRecord
from vouchline.streams.consumer.group import LINGER
from vouchline.streams.consumer.ordered_pool import Pool
from vouchline.streams.kafka.batch import Batch
from vouchline.streams.kafka.outputs import summary_record
from vouchline.streams.kafka.reader import Reader, TopicPartitionKey
from vouchline.streams.kafka.schema_registry import registry_at
from vouchline.streams.kafka.topics import Topics
from vouchline.streams.roles.engine_driver import KafkaDriver
from vouchline.streams.runtime.poison_pill import MAX_BATCH
from vouchline.streams.state.knowledge_sync import KnowledgeSync
from vouchline.streams.state.model_sync import ModelSync

_DISPATCH = STAGES.index("dispatch")
_MODEL_SECONDS = 1.0
FUSED, REPAIR = "pipeline", "repair"
ROLES = {FUSED: STAGES} | {stage: (stage,) for stage in STAGES}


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
        engine = Engine(app, self._models, topics, last_stage=ROLES[role][-1], registry=registry)
        self._driver = KafkaDriver(engine, topics, registry)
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
        self.most_batch = MODEL_BATCH if plan.has_models else MAX_BATCH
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
            batch.records.append(
                summary_record(self._topics, self._summarizer.heading | {"at": batch.at, "quiet": idle})
            )

    def process(self, records: Sequence[KafkaRecord], batch: Batch) -> None:
        self._driver.process(records, batch, self._summarizer)

    def expire(self, timers: Sequence[TimerInput], batch: Batch) -> None:
        self._driver.expire(timers, batch)

    def dead_letter(self, record: KafkaRecord, reason: str, batch: Batch) -> None:
        self._driver.dead_letter(record, reason, batch)
