"""Letting cases in flight, labels and orders pass a backlog of events."""

from collections import Counter
from collections.abc import Sequence
from operator import itemgetter
from typing import Any

from confluent_kafka import TopicPartition

from vouchline.schemas.records import KafkaRecord
from vouchline.streams.consumer.group import LINGER, GroupConsumer
from vouchline.streams.kafka.reader import TopicPartitionKey

MAX_RECORDS, MAX_BYTES = 10_000, 32 << 20

_place = itemgetter(0, 1)


class PriorityConsumer(GroupConsumer):
    """The client has one queue for all topics, in which a case on its way to the gate would wait behind every event
    that was fetched. So the events are moved aside, and their partitions are paused while too many wait there."""

    def __init__(self, events: str, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._events, self._paused = events, set[TopicPartitionKey]()
        self._ahead, self._aside = list[KafkaRecord](), list[KafkaRecord]()

    def take(self, count: int) -> list[KafkaRecord]:
        self.linger = 0 if self._ahead or self._aside else LINGER
        for record in super().take(MAX_RECORDS if len(self._ahead) < count else 1):
            (self._aside if record.topic == self._events else self._ahead).append(record)
        room = max(count - len(self._ahead), 0)
        records = self._ahead[:count] + self._aside[:room]
        del self._ahead[:count], self._aside[:room]
        self._hold_back()
        return records

    def _hold_back(self) -> None:
        paused = set(map(_place, self._aside))
        if len(self._aside) < MAX_RECORDS and sum(len(record.value or b"") for record in self._aside) < MAX_BYTES:
            paused &= self._paused
        if paused != self._paused:
            self._consumer.pause([TopicPartition(*place) for place in paused - self._paused])
            self._consumer.resume([TopicPartition(*place) for place in self._paused - paused])
            self._paused = paused

    def lags(self) -> dict[TopicPartitionKey, int]:
        held = Counter(map(_place, self._ahead + self._aside))
        return {place: lag + held[place] for place, lag in super().lags().items()}

    def _settle(self, partitions: list[TopicPartition]) -> None:
        super()._settle(partitions)
        self._ahead, self._aside, self._paused = [], [], set()  # a new assignment is read from what is committed
        self._consumer.resume(self._consumer.assignment())

    def rewind(self, records: Sequence[KafkaRecord]) -> None:
        super().rewind(records)
        if places := set(map(_place, records)):
            for held in (self._ahead, self._aside):
                held[:] = [record for record in held if _place(record) not in places]
