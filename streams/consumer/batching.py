"""Holding back one topic's records for a while, so that they are decided together."""

import time
from collections.abc import Sequence
from typing import Any

from confluent_kafka import TopicPartition

from vouchline.schemas.records import KafkaRecord
from vouchline.streams.consumer.priority import PriorityConsumer

MAX_RECORDS, MAX_BYTES = 5000, 32 << 20


class BatchingConsumer(PriorityConsumer):
    """What it holds is not committed, so a crash loses none of it."""

    def __init__(self, topic: str, seconds: float, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._topic, self._seconds = topic, seconds
        self._drop()

    def _drop(self) -> None:
        self._held, self._bytes, self._since = list[KafkaRecord](), 0, 0.0

    def take(self, count: int) -> list[KafkaRecord]:
        others = []
        for record in super().take(count):
            if record.topic != self._topic:
                others.append(record)
            else:
                self._held.append(record)
                self._bytes, self._since = self._bytes + len(record.value or b""), self._since or time.monotonic()
        due = time.monotonic() - self._since >= self._seconds
        if due or len(self._held) >= MAX_RECORDS or self._bytes >= MAX_BYTES:
            others += self._held
            self._drop()
        return others

    def _settle(self, partitions: list[TopicPartition]) -> None:
        super()._settle(partitions)
        self._drop()  # a new assignment is read from what is committed

    def rewind(self, records: Sequence[KafkaRecord]) -> None:
        super().rewind(records)
        if any(record.topic == self._topic for record in records):
            self._drop()
