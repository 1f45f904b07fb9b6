"""All that one transaction will write: records, and changes to state."""

from collections.abc import Callable
from typing import NamedTuple

from vouchline.schemas import avro
from vouchline.schemas.errors import InvalidEvent
from vouchline.schemas.values import now

ANY = -1
"""The partition of a record that goes where its key says."""

Outgoing = tuple[str, bytes | None, bytes | None, int, dict[str, bytes] | None]
"""Topic, value, key, partition and headers."""

SCRUB = b"scrub"
"""A change under this key tells each copy of the state to rid its disk of old values."""

_HEADER = avro.published("state").header
_VALUE_AT = len(_HEADER) + 8


def expiry_of(entry: bytes) -> int:
    """When a changelog entry expires."""
    return int.from_bytes(entry[len(_HEADER) : _VALUE_AT])


def value_of(entry: bytes) -> bytes:
    start = _VALUE_AT
    while entry[start] & 0x80:  # Avro's length
        start += 1
    return entry[start + 1 :]


class Batch:
    """`stored` gives the changelog entry under a partition and key, as it was before this batch."""

    def __init__(self, stored: Callable[[int, bytes], bytes | None], owned: frozenset[int]) -> None:
        self._stored = stored
        self.owned = owned
        """The partitions whose state this worker holds."""
        self.at = now()
        self.records: list[Outgoing] = []
        self.changes: dict[int, dict[bytes, bytes | None]] = {partition: {} for partition in owned}

    def entry(self, partition: int, key: bytes) -> bytes | None:
        changes = self.changes[partition]
        return changes[key] if key in changes else self._stored(partition, key)

    def draft(self) -> "Batch":
        """A batch that sees this one, and can be dropped or absorbed."""
        return Batch(self.entry, self.owned)

    def absorb(self, records: list[Outgoing], changes: dict[int, dict[bytes, bytes | None]]) -> None:
        self.records += records
        for partition, entries in changes.items():
            self.changes[partition] |= entries

    def require_within(self, limit: int) -> None:
        """The broker would fail the whole transaction over one record that is too large."""
        sizes = [
            len(value or b"") + len(key or b"") + (sum(map(len, headers.values())) if headers else 0)
            for _, value, key, _, headers in self.records
        ]
        sizes += [len(entry) for entries in self.changes.values() for entry in entries.values() if entry]
        if sizes and max(sizes) > limit:
            raise InvalidEvent(f"it leads to a record of {max(sizes):,} bytes; the topics' limit is {limit:,}")


class PartitionState(NamedTuple):
    """One partition's state, as the stages see it."""

    batch: Batch
    partition: int

    def get(self, key: bytes) -> bytes | None:
        entry = self.batch.entry(self.partition, key)
        return value_of(entry) if entry else None

    def put(self, key: bytes, value: bytes, expires: int) -> None:
        self.batch.changes[self.partition][key] = b"".join((_HEADER, expires.to_bytes(8), avro.sized(value)))
