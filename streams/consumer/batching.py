"""Holding back one topic's records for a while, so that they are decided together."""

import time
from collections.abc import Sequence
from typing import Any

from confluent_kafka import TopicPartition

from vouchline.schemas.records import KafkaRecord
from vouchline.streams.consumer.priority import PriorityConsumer

MAX_RECORDS = 5000
MAX_BYTES = 32 << 20


class BatchingConsumer(PriorityConsumer):
    """Holds the records of `topic` for `seconds`, or until there are too many, and then hands them out together.

    What it holds is not committed, so a crash loses none of it. `arguments` are those of `PriorityConsumer`.
    """

    def __init__(self, topic: str, seconds: float, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._topic = topic
        self._seconds = seconds
        self._clear_held()

    def _clear_held(self) -> None:
        self._held: list[KafkaRecord] = []
        self._held_bytes = 0
        self._held_since = 0.0

    def take(self, count: int) -> list[KafkaRecord]:
        """Up to `count` records of other topics, and all the held ones if they are due."""
        records = []
        for record in super().take(count):
            if record.topic != self._topic:
                records.append(record)
                continue
            if not self._held:
                self._held_since = time.monotonic()
            self._held.append(record)
            self._held_bytes += len(record.value or b"")
        due = time.monotonic() - self._held_since >= self._seconds
        if due or len(self._held) >= MAX_RECORDS or self._held_bytes >= MAX_BYTES:
            records += self._held
            self._clear_held()
        return records

    def _start_reading(self, partitions: list[TopicPartition]) -> None:
        super()._start_reading(partitions)
        self._clear_held()

    def rewind(self, records: Sequence[KafkaRecord]) -> None:
        super().rewind(records)
        if any(record.topic == self._topic for record in records):
            self._clear_held()
