"""The repair role: takes cases that dispatch has parked, asks the slow path, and sends them back to the gate."""

import logging
from collections.abc import Mapping, Sequence

from vouchline.processors.engine import case_codec
from vouchline.processors.engine.compiled_app import CompiledApp
from vouchline.processors.engine.live_context import LiveContext
from vouchline.processors.learning.registry import ModelRegistry
from vouchline.processors.state.store import MemoryStore
from vouchline.schemas.records import KafkaRecord
from vouchline.schemas.values import now
from vouchline.streams.consumer.group import LINGER
from vouchline.streams.consumer.ordered_pool import Pool
from vouchline.streams.kafka.batch import Batch
from vouchline.streams.kafka.outputs import Outputs, open_parcel
from vouchline.streams.kafka.reader import Reader, TopicPartitionKey
from vouchline.streams.kafka.topics import Topics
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
        self._pipeline, self._topics, self._outputs = app.pipeline, topics, Outputs(topics, False, None)
        self._live = LiveContext(ModelRegistry(self._pipeline.plan, self._pipeline.manifest), MemoryStore())
        self._follower = ModelSync(reader, topics, self._live.models, slow=True)
        self.group, self.version, self.changelog = app.name, app.version, topics["_state"]
        self.state_owners: Sequence[TopicPartitionKey] = ()
        self.subscriptions: Sequence[str] = [topics["_repair"]]
        self.pool: Pool | None = Pool(self._repair, concurrency)

    def begin(self, batch: Batch) -> None:
        pass

    def idle(self, quiet: Mapping[TopicPartitionKey, int], batch: Batch) -> None:
        pass

    def refresh(self) -> None:
        self._follower.refresh()

    def _repair(self, record: KafkaRecord) -> tuple[str, dict[str, bytes | None], KafkaRecord, bytes] | None:
        _, event, body = open_parcel(record.value)
        case, other_catalog = case_codec.unpack(self._pipeline, body)
        if other_catalog:
            return None
        self._pipeline.run([case], ["repair"], self._live)
        return case.id, self._pipeline.seal(case, now()), event, case_codec.pack(self._pipeline, case)

    def process(self, records: Sequence[KafkaRecord], batch: Batch) -> None:
        assert self.pool
        for record in records:
            if repaired := self.pool.of(record).result():
                case, trace, event, packed = repaired
                self._outputs.trace(batch, case, trace)
                self._outputs.parcel(batch, "_gate", 0, "case", event, packed)
            else:
                self.dead_letter(record, "another catalog began it", batch)
        batch.require_within(self._topics.max_bytes)

    def dead_letter(self, record: KafkaRecord, reason: str, batch: Batch) -> None:
        """It goes back as it came. Dispatch then starts it again under its own catalog, or gives it to a person."""
        log.info("%s goes back to the gate: %s", record.place, reason)
        batch.records.append((self._topics["_gate"], record.value, None, 0, None))

    def expire(self, value: bytes, batch: Batch) -> None:
        pass
