"""What the runner asks of a role, and what it tells a meter."""

from collections.abc import Mapping, Sequence
from typing import Any, Protocol

from vouchline.processors.engine.inputs import TimerInput
from vouchline.schemas.records import KafkaRecord
from vouchline.streams.consumer.ordered_pool import Pool
from vouchline.streams.kafka.batch import Batch
from vouchline.streams.kafka.reader import TopicPartitionKey


class Role(Protocol):
    group: str
    version: str
    """Of the code that it runs."""
    subscriptions: Sequence[str]
    changelog: str
    state_owners: Sequence[TopicPartitionKey]
    """For each partition of the changelog, the place whose reader holds it."""
    runs_user_code: bool
    """Whether `process` runs the user's code, which a record may kill or hang."""
    linger: float
    """Seconds that it waits for a batch to fill."""
    least_batch: int
    """How many records take no longer together than one alone."""
    most_batch: int
    io_timeout: float
    """Seconds that so many records may spend waiting on others."""
    gated: bool
    """Whether its cases come back to it through the gate's topic."""
    batch_window: float
    """Seconds for which the cases at the gate are gathered, to be dispatched together."""

    pool: Pool | None
    """Where the work on each record is done before `process` gets it, if that is slow."""

    def refresh(self) -> None:
        """Take in what has changed outside. It is called between batches."""

    def begin(self, batch: Batch) -> None:
        """Write what must be there before any record is processed."""

    def idle(self, quiet: Mapping[TopicPartitionKey, int], batch: Batch) -> None:
        """Hear for how many milliseconds each partition has had nothing to read."""

    def process(self, records: Sequence[KafkaRecord], batch: Batch) -> None:
        """Raises Unavailable to have the records tried again. Any other failure is held against them."""

    def dead_letter(self, record: KafkaRecord, reason: str, batch: Batch) -> None:
        """Give an outcome to a record that cannot be processed. It must run none of the user's code."""

    def expire(self, timers: Sequence[TimerInput], batch: Batch) -> None:
        """Handle timers that are due. It must run none of the user's code."""


class Meter(Protocol):
    def add(self, name: str, amount: float, *labels: str) -> None: ...

    def set(self, name: str, value: float | None, *labels: str) -> None: ...

    def forget(self, prefix: str = "") -> None: ...

    def summary(self, summary: Mapping[str, Any]) -> None: ...

    def calibration(self, record: Mapping[str, Any]) -> None: ...

    def beat(self) -> None: ...
