"""The repair role: takes cases that dispatch has parked, asks the slow path, and sends them back to the gate."""

import logging
from collections.abc import Mapping, Sequence

from vouchline.processors.engine.compiled_app import CompiledApp
from vouchline.processors.engine.engine import Engine
from vouchline.processors.engine.inputs import TimerInput
from vouchline.processors.learning.registry import ModelRegistry
from vouchline.schemas.records import KafkaRecord
from vouchline.streams.consumer.group import LINGER
from vouchline.streams.consumer.ordered_pool import Pool
from vouchline.streams.kafka.batch import Batch
from vouchline.streams.kafka.reader import Reader, TopicPartitionKey
from vouchline.streams.kafka.topics import Topics
from vouchline.streams.roles.engine_driver import KafkaDriver
from vouchline.streams.state.model_sync import ModelSync

log = logging.getLogger("vouchline")


class RepairRole:
    least_batch, most_batch, io_timeout, batch_window, gated, runs_user_code, linger = (
        1,
        1,
        0.0,
        0.0,
        False,
        False,
        LINGER,
    )

    def __init__(self, app: CompiledApp, topics: Topics, reader: Reader, concurrency: int) -> None:
        self._topics = topics
        engine = Engine(app, ModelRegistry(app.plan, app.manifest), topics)
        self._follower = ModelSync(reader, topics, engine.models, slow=True)
        self.group, self.version, self.changelog = app.name, app.version, topics["_state"]
        self.state_owners: Sequence[TopicPartitionKey] = ()
        self.subscriptions: Sequence[str] = [topics["_repair"]]
        self.pool: Pool | None = Pool(KafkaDriver(engine, topics).repair, concurrency)

    def begin(self, batch: Batch) -> None:
        pass

    def idle(self, quiet: Mapping[TopicPartitionKey, int], batch: Batch) -> None:
        pass

    def refresh(self) -> None:
        self._follower.refresh()

    def process(self, records: Sequence[KafkaRecord], batch: Batch) -> None:
        assert self.pool
        for record in records:
            batch.records += self.pool.of(record).result()
        batch.require_within(self._topics.max_bytes)

    def dead_letter(self, record: KafkaRecord, reason: str, batch: Batch) -> None:
        """It goes back as it came. Dispatch then starts it again under its own catalog, or gives it to a person."""
        log.info("%s goes back to the gate: %s", record.place, reason)
        batch.records.append((self._topics["_gate"], record.value, None, 0, None))

    def expire(self, timers: Sequence[TimerInput], batch: Batch) -> None:
        pass
