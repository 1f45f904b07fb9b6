"""The repair role: takes cases that dispatch has parked, asks the slow path, and sends them back to the gate."""

import logging
from collections.abc import Mapping, Sequence

from vouchline.processors import handover
from vouchline.processors.app import App
from vouchline.processors.learning.live import Live
from vouchline.processors.learning.models import Models
from vouchline.processors.state import Memory
from vouchline.schemas.records import Record
from vouchline.schemas.values import now
from vouchline.streams.batch import Batch
from vouchline.streams.follower import Follower
from vouchline.streams.membership import LINGER
from vouchline.streams.outputs import Outputs, open_parcel
from vouchline.streams.pool import Pool
from vouchline.streams.reading import Place, Reader
from vouchline.streams.topics import Topics

log = logging.getLogger("vouchline")


class Repairs:
    least_batch, most_batch, waits, gathering, gated, risky, linger = 1, 1, 0.0, 0.0, False, False, LINGER

    def __init__(self, app: App, topics: Topics, reader: Reader, concurrency: int) -> None:
        self._pipeline, self._topics, self._outputs = app._pipeline, topics, Outputs(topics, False, None)
        self._live = Live(Models(self._pipeline), Memory())
        self._follower = Follower(reader, topics, self._live.models, slow=True)
        self.group, self.version, self.changelog = app.name, app.version, topics["_state"]
        self.holders: Sequence[Place] = ()
        self.subscriptions: Sequence[str] = [topics["_repair"]]
        self.pool: Pool | None = Pool(self._repair, concurrency)

    def begin(self, batch: Batch) -> None:
        pass

    def idle(self, quiet: Mapping[Place, int], batch: Batch) -> None:
        pass

    def refresh(self) -> None:
        self._follower.refresh()

    def _repair(self, record: Record) -> tuple[str, dict[str, bytes | None], Record, bytes] | None:
        _, event, body = open_parcel(record.value)
        case, other_catalog = handover.unpack(self._pipeline, body)
        if other_catalog:
            return None
        self._pipeline.run([case], ["repair"], self._live)
        return case.id, self._pipeline.seal(case, now()), event, handover.pack(self._pipeline, case)

    def process(self, records: Sequence[Record], batch: Batch) -> None:
        assert self.pool
        for record in records:
            if repaired := self.pool.of(record).result():
                case, trace, event, packed = repaired
                self._outputs.trace(batch, case, trace)
                self._outputs.parcel(batch, "_gate", 0, "case", event, packed)
            else:
                self.bury(record, "another catalog began it", batch)
        batch.require_within(self._topics.max_bytes)

    def bury(self, record: Record, reason: str, batch: Batch) -> None:
        """It goes back as it came. Dispatch then starts it again under its own catalog, or gives it to a person."""
        log.info("%s goes back to the gate: %s", record.place, reason)
        batch.records.append((self._topics["_gate"], record.value, None, 0, None))

    def expire(self, value: bytes, batch: Batch) -> None:
        pass
