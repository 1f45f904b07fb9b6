"""Erasing cases from an app's topics, and from its workers' state."""

import itertools
import time
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import closing
from typing import Any, NamedTuple, TypeVar

from confluent_kafka import TopicPartition

from vouchline.processors.audit.erased_state import StateRow
from vouchline.processors.engine.ordering.messages import SEQUENCER
from vouchline.processors.engine.records import ErasureOrder
from vouchline.schemas import chain
from vouchline.schemas.chain import Trace
from vouchline.schemas.errors import Unavailable
from vouchline.schemas.records import FORMAT, KafkaRecord
from vouchline.schemas.values import dump, parse
from vouchline.streams.admin.resolutions import RESOLUTIONS
from vouchline.streams.kafka.acl_errors import needing
from vouchline.streams.kafka.batch import Outgoing, value_of
from vouchline.streams.kafka.connection import REQUEST_TIMEOUT
from vouchline.streams.kafka.parcels import parcel
from vouchline.streams.kafka.reader import Reader, TopicPartitionKey
from vouchline.streams.kafka.topics import DESK, OPTIONAL, Topics
from vouchline.streams.kafka.transaction import one_off

_CHUNK_SIZE = 1000
_NO_RECORD = KafkaRecord("", 0, 0, 0, None, None, {})  # a parcel carries a user's record, and an order has none
_Item = TypeVar("_Item")


def _before_slash(key: bytes) -> str:
    return key.partition(b"/")[0].decode(errors="replace")


_OWNERS: dict[str, Callable[[bytes, bytes], str | None]] = {
    "trace": lambda key, _: _before_slash(key) if b"/v" in key else None,
    "reviews": lambda key, _: _before_slash(key),
    DESK: lambda key, _: _before_slash(key),
    "_lessons": lambda key, _: _before_slash(key),
    "runs": lambda key, value: parse(value)["case"] if key.endswith(b"/result") else None,
    "dead": lambda key, _: key.decode(errors="replace"),
    RESOLUTIONS: lambda key, _: _before_slash(key),
}
"""By topic: from a record's key and value, the case or the dead letter whose values it has."""
_BESIDE_THE_TRACE = ("_lessons", "runs", "reviews", DESK)


def _chunks(items: Sequence[_Item]) -> list[Sequence[_Item]]:
    return [items[start : start + _CHUNK_SIZE] for start in range(0, len(items), _CHUNK_SIZE)]


def erased_cases(reader: Reader, topics: Topics) -> set[str]:
    """The cases of all erasures so far."""
    return _named_in_erasures(reader, topics, "cases")


def erased_letters(reader: Reader, topics: Topics) -> set[str]:
    """The dead letters of all erasures so far."""
    return _named_in_erasures(reader, topics, "letters")


def _named_in_erasures(reader: Reader, topics: Topics, field: str) -> set[str]:
    return {name for erasure in reader.latest(topics["erasures"]).values() for name in parse(erasure).get(field, ())}


def changelog(reader: Reader, topics: Topics) -> Iterator[StateRow]:
    """Every change to the workers' state that their changelog has."""
    for record in reader.whole(topics["_state"]):
        yield StateRow(record.partition, record.key or b"", value_of(record.value) if record.value else None)


class Leftover(NamedTuple):
    """A record that is the latest of its key, and has values of an erased case or dead letter."""

    name: str
    topic: str
    """Its short name."""
    key: bytes
    partition: int


class Eraser:
    """The writes of an erasure or an archiving. Creating one raises Denied if a topic may not be written.

    `has_gate` is whether the app keeps state on the global partition.
    """

    def __init__(self, reader: Reader, topics: Topics, app: str, has_gate: bool = False) -> None:
        reader.require("Write", topics.written)
        self._reader = reader
        self._topics = topics
        self._app = app
        self._has_gate = has_gate
        self._last_order: dict[TopicPartitionKey, int] = {}  # its offset

    def order(self, orders: Iterable[tuple[str | int | None, ErasureOrder]]) -> None:
        """Send each order to the worker that holds the state of its key, as only that worker may change it.

        A number stands for that partition, and None for the sequencer. A partition that has had no order yet gets an
        empty one, on which its worker still cleans its disk.
        """
        by_partition: dict[int, list[ErasureOrder]] = defaultdict(list)
        for key, order in orders:
            partition = self._topics.partition_for(key) if isinstance(key, str) else key
            by_partition[SEQUENCER if partition is None else partition].append(order)
        producer = self._reader.connection.producer({})
        failures = []

        def delivered(error: object, message: Any) -> None:
            if error:
                failures.append(error)
            self._last_order[message.topic(), message.partition()] = message.offset()

        for partition, owner in enumerate(self._topics.state_owners):
            chunks = _chunks(by_partition[partition])
            is_used = self._has_gate or partition != self._topics.global_partition
            if not chunks and is_used and owner not in self._last_order:
                chunks = [[]]
            for chunk in chunks:
                producer.produce(owner[0], parcel("erasure", _NO_RECORD, dump(chunk)), None, owner[1], delivered)
        undelivered = producer.flush(3 * REQUEST_TIMEOUT)
        if undelivered or failures:
            raise Unavailable(f"the order to erase did not reach {self._topics['_inbox']}")

    def obeyed(self, seconds: float, forwarded: bool) -> bool:
        """Wait up to `seconds` for the workers to carry out every order sent so far. Returns whether they have.

        If orders may have been `forwarded` by the sequencer, it waits as long again for an order that follows those.
        """
        if not self._committed(seconds):
            return False
        if forwarded:
            self._last_order.clear()
            self.order(())
            return self._committed(seconds)
        return True

    def _committed(self, seconds: float) -> bool:
        deadline = time.monotonic() + seconds
        places = [TopicPartition(*place) for place in self._last_order]
        with (
            needing("Describe", self._app),
            closing(self._reader.connection.consumer({"group.id": self._app})) as group,
        ):
            while True:
                committed = group.committed(places, 3 * REQUEST_TIMEOUT)
                if all(place.offset > self._last_order[place.topic, place.partition] for place in committed):
                    return True
                if time.monotonic() > deadline:
                    return False
                time.sleep(0.1)

    def tombstone(
        self, traces: Sequence[Trace], cases: Sequence[str], letters: Sequence[str], heading: dict[str, Any]
    ) -> None:
        """Write tombstones over the values of these cases, and over these dead letters and their resolutions.

        `traces` are those of the cases that are still on the trace topic. Each chunk is one transaction, with a record
        on the erasures topic that has the fields of `heading` and names what the chunk erased.
        """
        transactions = one_off(self._reader.connection, self._topics, f"{self._app}.erase")
        of_case = self._tombstones_by_case(traces, cases)
        numbers = itertools.count()

        def commit(tombstones: list[Outgoing], erased_cases: Sequence[str], erased_letters: Sequence[str]) -> None:
            key = f"{heading['erasure']}/{next(numbers)}".encode()
            record = dump({"format": FORMAT, **heading, "cases": erased_cases, "letters": erased_letters})
            transactions.commit([*tombstones, (self._topics["erasures"], record, key, 0, None)])

        for chunk in _chunks(cases):
            commit([tombstone for case in chunk for tombstone in of_case[case]], chunk, [])
        of_letter = {letter: [self._topics.tombstone("dead", letter)] for letter in letters}
        for one in self.leftovers(of_letter, [RESOLUTIONS]):
            of_letter[one.name].append(self._tombstone_of(one))
        for chunk in _chunks(letters):
            commit([tombstone for letter in chunk for tombstone in of_letter[letter]], [], chunk)

    def _tombstones_by_case(self, traces: Sequence[Trace], cases: Sequence[str]) -> dict[str, list[Outgoing]]:
        """For each case, tombstones for its trace values, its lessons, its calls' results, its review and its notes."""
        tombstones: dict[str, list[Outgoing]] = {case: [] for case in cases}
        in_trace = [
            Leftover(trace.case, "trace", key.encode(), chain.partition_of(trace.case))
            for trace in traces
            for key in chain.values_keys(trace)
        ]
        for one in (*in_trace, *self.leftovers(tombstones, _BESIDE_THE_TRACE)):
            tombstones[one.name].append(self._tombstone_of(one))
        return tombstones

    def leftovers(self, names: Collection[str], topics: Iterable[str] = ()) -> list[Leftover]:
        """What these `topics`, by default all that are erased from, have of these cases and dead letters."""
        found: dict[tuple[str, int, bytes], Leftover] = {}
        for short in topics or _OWNERS:
            for record in self._reader.whole(self._topics[short]) if names and self._has(short) else ():
                key = record.key or b""
                name = _OWNERS[short](key, record.value) if record.value else None
                if name and name in names:
                    found[short, record.partition, key] = Leftover(name, short, key, record.partition)
                elif found:
                    found.pop((short, record.partition, key), None)
        return list(found.values())

    def _has(self, short: str) -> bool:
        if short in OPTIONAL:
            return bool(self._reader.existing([self._topics[short]]))
        return short in self._topics.names

    def remove(self, leftovers: Sequence[Leftover]) -> None:
        """Write tombstones over what came after an erasure had looked."""
        transactions = one_off(self._reader.connection, self._topics, f"{self._app}.erase")
        for chunk in _chunks(leftovers):
            transactions.commit(list(map(self._tombstone_of, chunk)))

    def _tombstone_of(self, leftover: Leftover) -> Outgoing:
        return self._topics[leftover.topic], None, leftover.key, leftover.partition, None

    def expire(self, traces: Sequence[Trace], file: str) -> None:
        """Take whole cases off the trace topic, and leave for each the name of the archive `file` that has it."""
        transactions = one_off(self._reader.connection, self._topics, f"{self._app}.archive")
        topic = self._topics["trace"]
        for chunk in _chunks(traces):
            records: list[Outgoing] = []
            for trace in chunk:
                values: dict[str, bytes | None] = dict.fromkeys(trace.records)
                values[f"{trace.case}/{chain.ARCHIVED}"] = file.encode()
                partition = chain.partition_of(trace.case)
                records += [(topic, value, key.encode(), partition, None) for key, value in values.items()]
            transactions.commit(records)
