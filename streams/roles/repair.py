"""The repair role: takes cases that dispatch has parked, asks the slow path, and sends them back to the gate.

The worker itself runs none of the app's code. A child process does, under time limits. A case that fails there goes
back to the gate as it came, and dispatch gives it to a person.
"""

import logging
from collections.abc import Mapping, Sequence

from vouchline.processors.catalog.plan import Plan
from vouchline.processors.deploys.table_history import TableHistory
from vouchline.processors.engine.compiled_app import CompiledApp
from vouchline.processors.engine.engine import Engine
from vouchline.processors.engine.inputs import TimerInput
from vouchline.processors.engine.versions import Canary
from vouchline.processors.learning.registry import ModelRegistry
from vouchline.schemas.records import KafkaRecord
from vouchline.streams.consumer.group import LINGER
from vouchline.streams.consumer.ordered_pool import Pool
from vouchline.streams.kafka.batch import Batch, Outgoing
from vouchline.streams.kafka.reader import Reader, TopicPartitionKey
from vouchline.streams.kafka.topics import Topics
from vouchline.streams.roles.changed_files import restart_if_files_changed, restart_if_table_saved
from vouchline.streams.roles.engine_driver import KafkaDriver
from vouchline.streams.roles.pipeline import code_version, model_syncs
from vouchline.streams.runtime.job_process import JobFailed, TimeLimits, serve_jobs
from vouchline.streams.runtime.job_runner import JobRunner
from vouchline.streams.runtime.poison_pill import SUSPECT_KEY
from vouchline.streams.runtime.sequencing import Sequencing
from vouchline.streams.runtime.subprocess_runner import Spawn

_OVERRUN = 1.0  # seconds past its budget for which a slow decider is awaited
log = logging.getLogger("vouchline")


class RepairRole:
    """The worker's side. `stall` is the seconds that a part with no timeout may take."""

    least_batch = 1
    most_batch = 1
    io_timeout = 0.0
    batch_window = 0.0
    gated = False
    sequencing: Sequencing | None = None
    has_due_reviews = False
    runs_user_code = False
    linger = LINGER

    def __init__(
        self,
        app: CompiledApp,
        topics: Topics,
        spawn: Spawn,
        stall: float,
        concurrency: int,
        canary: Canary | None = None,
    ) -> None:
        self._table_history = TableHistory(app)
        self._apps = [app, canary.app] if canary else [app]
        self._topics = topics
        self.group = app.name
        self.version = code_version(app, canary)
        self._runner = JobRunner(spawn, self.version, _longest_limits(app, canary, stall))
        self.changelog = topics["_state"]
        self.state_owners: Sequence[TopicPartitionKey] = ()
        self.subscriptions: Sequence[str] = [topics["_repair"]]
        self.pool: Pool | None = Pool(self._run_in_child, concurrency)

    def _run_in_child(self, record: KafkaRecord) -> list[Outgoing]:
        """The records that a parked case leads to. The pool's threads call this."""
        try:
            repaired: list[Outgoing] = self._runner.run(record.place, record)
        except JobFailed as failure:
            # The gate must unpack the case too, so it is told if that is what failed.
            return [self._back_to_gate(record, str(failure), suspect=not failure.loaded)]
        return repaired

    def _back_to_gate(self, record: KafkaRecord, reason: str, suspect: bool = False) -> Outgoing:
        """The case as it came. Dispatch then gives it to a person."""
        log.warning("%s goes back to the gate: %s", record.place, reason)
        return self._topics["_gate"], record.value, SUSPECT_KEY if suspect else None, 0, None

    def begin(self, batch: Batch) -> None:
        pass

    def idle(self, quiet: Mapping[TopicPartitionKey, int], batch: Batch) -> None:
        pass

    def catch_up(self, records: Sequence[KafkaRecord], read_until: int) -> None:
        """It reads no table."""

    def refresh(self) -> None:
        self._runner.check()
        restart_if_files_changed(self._apps)
        restart_if_table_saved(self._table_history)

    def process(self, records: Sequence[KafkaRecord], batch: Batch) -> None:
        assert self.pool
        for record in records:
            batch.records += self.pool.of(record).result()
        batch.require_within(self._topics.max_bytes)

    def dead_letter(self, record: KafkaRecord, reason: str, batch: Batch) -> None:
        """A parked case is never a dead letter here: a person can still decide it."""
        batch.records.append(self._back_to_gate(record, reason))

    def expire(self, timers: Sequence[TimerInput], batch: Batch) -> None:
        pass


def time_limits(plan: Plan, stall: float) -> TimeLimits:
    """How long unpacking a case may take, and how long its slow path with the checks on each answer."""
    slow = [question.learning for question in plan.learned if question.learning.slow]
    asking = sum(learning.per_decision["seconds"] + _OVERRUN for learning in slow)
    checking = plan.timeouts * sum(learning.rounds for learning in slow)
    return TimeLimits(loading=stall + plan.timeouts, working=stall + asking + checking)


def _longest_limits(app: CompiledApp, canary: Canary | None, stall: float) -> TimeLimits:
    limits = [time_limits(one.plan, stall) for one in ([app, canary.app] if canary else [app])]
    return TimeLimits(max(one.loading for one in limits), max(one.working for one in limits))


def serve_repairs(
    app: CompiledApp, topics: Topics, reader: Reader, stall: float, descriptor: int, canary: Canary | None = None
) -> None:
    """The child's side: repair the cases that the worker sends over `descriptor`, until it goes away."""
    engine = Engine(app, ModelRegistry(app.plan, app.manifest), topics, canary=canary)
    syncs = model_syncs(reader, topics, engine.versions.all, slow=True)

    def refresh() -> None:
        for sync in syncs:
            sync.refresh()

    driver = KafkaDriver(engine, topics)
    serve_jobs(descriptor, code_version(app, canary), _longest_limits(app, canary, stall), driver.repair, refresh)
