"""Erasing cases from an app's topics, and from its workers' state."""

import time
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from typing import Any

from confluent_kafka import TopicPartition

from vouchline.processors.engine.records import ErasureOrder
from vouchline.schemas import chain
from vouchline.schemas.chain import Trace
from vouchline.schemas.errors import Unavailable
from vouchline.schemas.records import FORMAT, KafkaRecord
from vouchline.schemas.values import dump, parse
from vouchline.streams.kafka.acl_errors import needing
from vouchline.streams.kafka.batch import Outgoing
from vouchline.streams.kafka.connection import REQUEST_TIMEOUT
from vouchline.streams.kafka.parcels import parcel
from vouchline.streams.kafka.reader import Reader
from vouchline.streams.kafka.topics import Topics
from vouchline.streams.kafka.transaction import one_off

_AT_ONCE = 1000
_NO_RECORD = KafkaRecord("", 0, 0, 0, None, None, {})


def _in_lots(items: Sequence[Any]) -> list[Sequence[Any]]:
    return [items[start : start + _AT_ONCE] for start in range(0, len(items), _AT_ONCE)]


class Eraser:
    def __init__(self, reader: Reader, topics: Topics, app: str) -> None:
        self._reader, self._topics, self._app = reader, topics, app
        reader.require("Write", topics.written)
        self._sent: dict[int, int] = {}

    def order(self, orders: Iterable[tuple[str, ErasureOrder]]) -> None:
        """Only the worker that holds a partition may change its state. Each hears, and so cleans its disk."""
        by_home: dict[int, list[ErasureOrder]] = defaultdict(list)
        for key, order in orders:
            by_home[self._topics.partition_for(key)].append(order)
        producer, failures = self._reader.connection.producer({}), []

        def delivered(error: object, message: Any) -> None:
            failures.extend([error] if error else [])
            self._sent[message.partition()] = message.offset()

        for home in range(self._topics.partitions):
            for some in _in_lots(by_home[home]) or [[]] * (home not in self._sent):
                producer.produce(
                    self._topics["_inbox"], parcel("erasure", _NO_RECORD, dump(some)), None, home, delivered
                )
        if producer.flush(3 * REQUEST_TIMEOUT) or failures:
            raise Unavailable(f"the order to erase did not reach {self._topics['_inbox']}")

    def obeyed(self, seconds: float) -> bool:
        """Whether the workers carry out the orders within so long."""
        deadline = time.monotonic() + seconds
        places = [TopicPartition(self._topics["_inbox"], home) for home in self._sent]
        with (
            needing("Describe", self._app),
            closing(self._reader.connection.consumer({"group.id": self._app})) as group,
        ):
            while any(at.offset <= self._sent[at.partition] for at in group.committed(places, 3 * REQUEST_TIMEOUT)):
                if time.monotonic() > deadline:
                    return False
                time.sleep(0.1)
        return True

    def tombstone(
        self, traces: Sequence[Trace], cases: Sequence[str], letters: Sequence[str], heading: dict[str, Any]
    ) -> None:
        """Each lot goes in one transaction with its record on the erasures topic."""
        topics, transactions = self._topics, one_off(self._reader.connection, self._topics, f"{self._app}.erase")
        by_case, reviews = {trace.case: trace for trace in traces}, self._reader.latest(topics["reviews"])
        lessons = defaultdict(list)
        if self._reader.existing([topics["_lessons"]]):
            for key in self._reader.latest(topics["_lessons"]):
                lessons[key.partition(b"/")[0]].append(key)

        results = defaultdict(list)
        for run in self._reader.whole(topics["runs"]):
            if run.value and run.key and run.key.endswith(b"/result"):
                results[parse(run.value)["case"]].append(run.key)

        def of_case(case: str) -> Iterator[Outgoing]:
            for key in chain.values_keys(by_case[case]) if case in by_case else ():
                yield topics["trace"], None, key.encode(), chain.partition_of(case), None
            yield from ((topics["_lessons"], None, key, 0, None) for key in lessons[case.encode()])
            yield from ((topics["runs"], None, key, 0, None) for key in results[case])
            yield from [topics.tombstone("reviews", case)] * (case.encode() in reviews)

        lots: list[Any] = [*((some, []) for some in _in_lots(cases)), *(([], some) for some in _in_lots(letters))]
        for number, (some_cases, some_letters) in enumerate(lots):
            record = dump({"format": FORMAT, **heading, "cases": some_cases, "letters": some_letters})
            transactions.commit(
                [
                    *(tombstone for case in some_cases for tombstone in of_case(case)),
                    *(topics.tombstone("dead", letter) for letter in some_letters),
                    (topics["erasures"], record, f"{heading['erasure']}/{number}".encode(), 0, None),
                ]
            )

    def expire(self, traces: Sequence[Trace], file: str) -> None:
        """Take whole cases off the trace, and leave the name of the file that has them."""
        transactions = one_off(self._reader.connection, self._topics, f"{self._app}.archive")
        for some in _in_lots(traces):
            transactions.commit(
                (self._topics["trace"], value, key.encode(), chain.partition_of(trace.case), None)
                for trace in some
                for key, value in (
                    dict.fromkeys(trace.records) | {f"{trace.case}/{chain.ARCHIVED}": file.encode()}
                ).items()
            )
