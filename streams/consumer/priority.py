"""Letting cases in flight, labels and calibrations overtake a backlog of events."""

from collections import Counter
from collections.abc import Sequence
from operator import itemgetter
from typing import Any

from confluent_kafka import TopicPartition

from vouchline.schemas.records import KafkaRecord
from vouchline.streams.consumer.group import LINGER, GroupConsumer
from vouchline.streams.kafka.reader import TopicPartitionKey

MAX_RECORDS = 10_000
MAX_BYTES = 32 << 20

_place = itemgetter(0, 1)  # a record's topic and partition


class PriorityConsumer(GroupConsumer):
    """Hands out the records of every other topic before those of the topic `events`.

    The client has one queue for all topics, in which a case on its way to the gate would wait behind every event
    that was fetched. So events are moved to a buffer, and their partitions are paused while that is full.
    `arguments` are those of `GroupConsumer`.
    """

    def __init__(self, events: str, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._events_topic = events
        self._urgent: list[KafkaRecord] = []
        self._events: list[KafkaRecord] = []
        self._paused: set[TopicPartitionKey] = set()

    def take(self, count: int) -> list[KafkaRecord]:
        self.linger = 0 if self._urgent or self._events else LINGER
        # Even with enough urgent records at hand it polls, to stay in the group.
        for record in super().take(MAX_RECORDS if len(self._urgent) < count else 1):
            if record.topic == self._events_topic:
                self._events.append(record)
            else:
                self._urgent.append(record)
        room = max(count - len(self._urgent), 0)
        records = self._urgent[:count] + self._events[:room]
        del self._urgent[:count], self._events[:room]
        self._pause_while_full()
        return records

    def _pause_while_full(self) -> None:
        """A partition is paused when the buffer is full, and resumed once none of its events is left there."""
        paused = set(map(_place, self._events))
        if len(self._events) < MAX_RECORDS and sum(len(record.value or b"") for record in self._events) < MAX_BYTES:
            paused &= self._paused
        if paused != self._paused:
            self._consumer.pause([TopicPartition(*place) for place in paused - self._paused])
            self._consumer.resume([TopicPartition(*place) for place in self._paused - paused])
            self._paused = paused

    def lags(self) -> dict[TopicPartitionKey, int]:
        buffered = Counter(map(_place, self._urgent + self._events))
        return {place: lag + buffered[place] for place, lag in super().lags().items()}

    def _start_reading(self, partitions: list[TopicPartition]) -> None:
        super()._start_reading(partitions)
        self._urgent = []
        self._events = []
        self._paused = set()
        self._consumer.resume(self._consumer.assignment())

    def rewind(self, records: Sequence[KafkaRecord]) -> None:
        super().rewind(records)
        if places := set(map(_place, records)):
            self._urgent = [record for record in self._urgent if _place(record) not in places]
            self._events = [record for record in self._events if _place(record) not in places]
