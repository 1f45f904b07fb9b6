"""Slow work on records, in a bounded pool, while the consumer keeps polling."""

from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

from confluent_kafka import TopicPartition

from vouchline.schemas.records import KafkaRecord
from vouchline.streams.consumer.group import GroupConsumer
from vouchline.streams.kafka.reader import TopicPartitionKey

_AHEAD = 16  # records held for each thread, so that one slow call leaves the others work to do


class Pool:
    """A result is kept until its record is committed, so an abort or a rebalance does not repeat the work."""

    def __init__(self, work: Callable[[KafkaRecord], Any], threads: int) -> None:
        self._work, self._threads, self.room = work, ThreadPoolExecutor(threads), threads * _AHEAD
        self._futures: dict[tuple[TopicPartitionKey, int], Future[Any]] = {}

    def of(self, record: KafkaRecord) -> Future[Any]:
        name = (record.topic, record.partition), record.offset
        if name not in self._futures:
            self._futures[name] = self._threads.submit(self._work, record)
        return self._futures[name]

    def keep(self, committed: dict[TopicPartitionKey, int]) -> None:
        """Drop the work on records that are committed, or are no longer this worker's."""
        for place, offset in list(self._futures):
            if offset < committed.get(place, offset + 1):
                self._futures.pop((place, offset)).cancel()


class OrderedPoolConsumer(GroupConsumer):
    """A member that hands out a record only when the work on it, and on those before it, is done."""

    def __init__(self, pool: Pool, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._pool, self._paused = pool, False
        self._held: dict[TopicPartitionKey, deque[KafkaRecord]] = {}

    def take(self, count: int) -> list[KafkaRecord]:
        room = self._pool.room - sum(map(len, self._held.values()))
        if self._paused != (room <= 0):
            self._pause(room <= 0)
        for record in super().take(max(room, 1)):
            self._held.setdefault((record.topic, record.partition), deque()).append(record)
            self._pool.of(record)
        if self.committed:
            self._pool.keep(self.committed)
        done = []
        for held in self._held.values():
            while held and self._pool.of(held[0]).done():
                done.append(held.popleft())
        return done

    def lags(self) -> dict[TopicPartitionKey, int]:
        return {place: lag + len(self._held.get(place, ())) for place, lag in super().lags().items()}

    def _pause(self, paused: bool) -> None:
        self._paused = paused
        (self._consumer.pause if paused else self._consumer.resume)(self._consumer.assignment())

    def _settle(self, partitions: list[TopicPartition]) -> None:
        super()._settle(partitions)
        self._held.clear()  # a new assignment is read from what is committed
        self._pause(False)

    def rewind(self, records: Sequence[KafkaRecord]) -> None:
        super().rewind(records)
        for record in records:
            self._held.pop((record.topic, record.partition), None)
