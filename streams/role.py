"""What the runner asks of a role."""

from collections.abc import Sequence
from typing import Protocol

from vouchline.schemas.records import Record
from vouchline.streams.batch import Batch
from vouchline.streams.pool import Pool


class Role(Protocol):
    group: str
    version: str
    """Of the code that it runs."""
    subscriptions: Sequence[str]
    least_batch: int
    """How many records take no longer together than one alone."""
    most_batch: int
    waits: float
    """Seconds that so many records may spend waiting on others."""

    pool: Pool | None
    """Where the work on each record is done before `process` gets it, if that is slow."""

    def refresh(self) -> None:
        """Take in what has changed outside. It is called between batches."""

    def begin(self, batch: Batch) -> None:
        """Write what must be there before any record is processed."""

    def process(self, records: Sequence[Record], batch: Batch) -> None:
        """Raises Unavailable to have the records tried again. Any other failure is held against them."""

    def bury(self, record: Record, reason: str, batch: Batch) -> None:
        """Give an outcome to a record that cannot be processed. It must run none of the user's code."""

    def expire(self, value: bytes, batch: Batch) -> None:
        """Take leave of a state value that is past its time."""
