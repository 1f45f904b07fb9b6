"""The roles that run the fast stages: what each reads, and how large its batches may be."""

from collections.abc import Mapping, Sequence

from vouchline.processors.catalog.plan import Plan
from vouchline.processors.deploys.table_history import TableHistory
from vouchline.processors.engine.compiled_app import CompiledApp
from vouchline.processors.engine.engine import MODEL_BATCH, Engine
from vouchline.processors.engine.inputs import TimerInput
from vouchline.processors.engine.pipeline import STAGES
from vouchline.processors.engine.versions import Canary, Version
from vouchline.processors.execution.async_calls import MAX_CONCURRENCY
from vouchline.processors.learning.registry import ModelRegistry
from vouchline.processors.tables.joins import Tables
from vouchline.processors.windows.summaries import BEAT, Summarizer
from vouchline.schemas.records import KafkaRecord
from vouchline.schemas.values import dump
from vouchline.streams.consumer.group import LINGER
from vouchline.streams.consumer.ordered_pool import Pool
from vouchline.streams.kafka.batch import Batch, Outgoing
from vouchline.streams.kafka.outputs import summary_record
from vouchline.streams.kafka.reader import Reader, TopicPartitionKey
from vouchline.streams.kafka.schema_registry import registry_at
from vouchline.streams.kafka.topics import Topics
from vouchline.streams.roles.bad_row_letters import add_letters
from vouchline.streams.roles.changed_files import restart_if_files_changed, restart_if_table_saved
from vouchline.streams.roles.engine_driver import KafkaDriver
from vouchline.streams.roles.quiet_partitions import QuietCasePartitions
from vouchline.streams.runtime.poison_pill import MAX_BATCH
from vouchline.streams.runtime.sequencing import Sequencing
from vouchline.streams.state.kafka_tables import KafkaTables
from vouchline.streams.state.knowledge_sync import KnowledgeSync
from vouchline.streams.state.model_sync import ModelSync

_MODEL_SECONDS = 1.0
"""How long one model may take over one case before that counts as a hang."""

FUSED, REPAIR = "pipeline", "repair"
ROLES = {FUSED: STAGES} | {stage: (stage,) for stage in STAGES}
"""The stages that each role runs."""


class PipelineRole:
    """A role that runs all four fast stages, or one of them.

    The fused role reads the topics between stages too, and all roles share one consumer group. So an app can go from
    split to fused and back with cases in flight. See `Role` for what the attributes mean.
    """

    pool: Pool | None = None
    runs_user_code = True
    linger = LINGER

    def __init__(
        self,
        app: CompiledApp,
        role: str,
        topics: Topics,
        reader: Reader,
        tables: Tables | None = None,
        canary: Canary | None = None,
        announcement: Sequence[Outgoing] = (),
    ) -> None:
        stages = ROLES[role]
        self._announcement = announcement
        self._topics = topics
        self._own_tables = tables if isinstance(tables, KafkaTables) else None  # a child process reads its parent's
        registry = registry_at(reader.connection)
        models = ModelRegistry(app.plan, app.manifest)
        engine = Engine(app, models, topics, last_stage=stages[-1], registry=registry, tables=tables, canary=canary)
        self._versions, shared = engine.versions.all, engine.versions.shared
        self._syncs: list[ModelSync | KnowledgeSync] = [*model_syncs(reader, topics, self._versions, slow=False)]
        for one in (version.app for version in self._versions if version.app.plan.uses_knowledge):
            self._syncs.append(KnowledgeSync(one.knowledge, reader, topics, app.name, fresh=False))
        self._driver = KafkaDriver(engine, topics, registry)
        unwatched = app.event.id, app.event.key, app.event.time
        partitions = topics.partitions if app.plan.series else len(reader.places(topics["events"]))
        self._summarizer = Summarizer(app.plan, unwatched, app.window, partitions)
        self._canary_summarizers = [self._summarizer.add_canary(canary.app.plan, canary.mark)] if canary else []
        self._quiet_cases = QuietCasePartitions(topics) if app.plan.series else None
        self._last_heartbeat = 0

        plans = [version.app.plan for version in self._versions]
        self.group = app.name
        self.version = code_version(app, canary)
        self.changelog = topics["_state"]
        self.state_owners: Sequence[TopicPartitionKey] = topics.state_owners
        self.subscriptions: Sequence[str] = [topics[short] for short in _input_topics(plans, stages)]
        self.gated = shared.plan.needs_single_partition
        self.has_due_reviews = any(plan.has_due_reviews for plan in plans)
        self._table_history = TableHistory(app)
        self.sequencing = None
        if app.plan.series and "extraction" in stages:
            self.sequencing = Sequencing(shared, topics, reader, registry, self._driver.deliver, self.has_due_reviews)
        quotas = [quota for plan in plans for question in plan.limited for quota in question.quotas]
        self.batch_window = max((quota.wait.total_seconds() for quota in quotas), default=0.0)
        self.least_batch = MAX_CONCURRENCY if any(plan.timeouts for plan in plans) else 1
        self.most_batch = min(map(_most_batch, plans))
        model_calls = self.least_batch * max(len(plan.learned) + len(plan.extractions) for plan in plans)
        # A part may wait for a thread as long as it may then run, and one version's cases wait for the other's.
        self.io_timeout = 2 * sum(plan.timeouts for plan in plans) + _MODEL_SECONDS * model_calls

    def refresh(self) -> None:
        restart_if_files_changed(version.app for version in self._versions)
        restart_if_table_saved(self._table_history)
        for sync in self._syncs:
            sync.refresh()

    def catch_up(self, records: Sequence[KafkaRecord], read_until: int) -> None:
        if self._own_tables:
            if records:
                self._own_tables.catch_up()
            self._own_tables.keep_up(read_until)

    def begin(self, batch: Batch) -> None:
        batch.records += self._announcement

    def idle(self, quiet: Mapping[TopicPartitionKey, int], batch: Batch) -> None:
        """Tell the windows role which partitions it need not wait for, and report bad rows."""
        for sync in self._own_tables.syncs.values() if self._own_tables else ():
            add_letters(sync.copy.bad_rows, self._topics, batch)
        interval = min(BEAT, self._summarizer.window)
        if self._quiet_cases:
            spans = self._quiet_cases.spans(quiet, batch)
        else:
            spans = {partition: span for (topic, partition), span in quiet.items() if topic == self._topics["events"]}
        idle = {str(partition): span for partition, span in spans.items() if span >= interval}
        if idle and batch.at - self._last_heartbeat >= interval:
            self._last_heartbeat = batch.at
            heartbeat = self._summarizer.heading | {"at": batch.at, "quiet": idle}
            batch.records.append(summary_record(self._topics, heartbeat))

    def process(self, records: Sequence[KafkaRecord], batch: Batch) -> None:
        self._driver.process(records, batch, self._summarizer, *self._canary_summarizers)
        for version in self._versions:  # the sequencer and the emits run parts outside the stages
            version.app.pipeline.require_same_files()

    def expire(self, timers: Sequence[TimerInput], batch: Batch) -> None:
        self._driver.deliver(timers, batch)

    def dead_letter(self, record: KafkaRecord, reason: str, batch: Batch) -> None:
        self._driver.dead_letter(record, reason, batch)


def code_version(app: CompiledApp, canary: Canary | None) -> str:
    """What a worker and its child process must agree on."""
    return f"{app.version} {dump(canary.mark).decode()}" if canary else app.version


def model_syncs(reader: Reader, topics: Topics, versions: Sequence[Version], slow: bool) -> list[ModelSync]:
    """One for each version that has models."""
    return [
        ModelSync(reader, topics, version.models, slow, pinned=bool(version.mark and "model" in version.mark))
        for version in versions
        if version.app.plan.has_models
    ]


def _most_batch(plan: Plan) -> int:
    if plan.has_deadlines and (plan.timeouts or plan.recorded - plan.local):
        return MAX_CONCURRENCY  # so that a batch waits for services only once
    return MODEL_BATCH if plan.has_models else MAX_BATCH


def _input_topics(plans: Sequence[Plan], stages: Sequence[str]) -> list[str]:
    """The short names of the topics that a role with these stages reads."""
    topics = ["events", "labels", "_inbox"] if "extraction" in stages else []
    topics += [f"_{stage}" for stage in stages if stage != "extraction"]
    if "dispatch" in stages:
        topics.append("_gate")
        if not any(plan.slow for plan in plans):
            topics.append("_repair")  # no repair role is there to take the cases that an earlier catalog parked
        if any(question.learning.promise for plan in plans for question in plan.learned):
            topics.append("calibration")  # it has one partition like the gate's topic, so one worker gets both
    return topics
