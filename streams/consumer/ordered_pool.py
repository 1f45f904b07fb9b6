"""Slow work on records, in a bounded pool, while the consumer keeps polling."""

from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

from confluent_kafka import TopicPartition

from vouchline.schemas.records import KafkaRecord
from vouchline.streams.consumer.group import GroupConsumer
from vouchline.streams.kafka.reader import TopicPartitionKey

_RECORDS_PER_THREAD = 16  # so that one slow call leaves the other threads work to do


class Pool:
    """Runs `work` on records in so many threads.

    A result is kept until its record is committed, so an abort or a rebalance does not repeat the work.
    """

    def __init__(self, work: Callable[[KafkaRecord], Any], threads: int) -> None:
        self._work = work
        self._executor = ThreadPoolExecutor(threads)
        self._futures: dict[tuple[TopicPartitionKey, int], Future[Any]] = {}
        self.capacity = threads * _RECORDS_PER_THREAD
        """How many records may be waiting, running or finished and not yet handed out."""

    def of(self, record: KafkaRecord) -> Future[Any]:
        """The future of the work on `record`. The first call starts it."""
        key = (record.topic, record.partition), record.offset
        if key not in self._futures:
            self._futures[key] = self._executor.submit(self._work, record)
        return self._futures[key]

    def discard_finished(self, committed: dict[TopicPartitionKey, int]) -> None:
        """Drop the work on records that are committed, or whose partition has gone to another worker."""
        for place, offset in list(self._futures):
            if place not in committed or offset < committed[place]:
                self._futures.pop((place, offset)).cancel()


class OrderedPoolConsumer(GroupConsumer):
    """Hands out a record only when the pool is done with it, and with those before it in its partition.

    `arguments` are those of `GroupConsumer`.
    """

    def __init__(self, pool: Pool, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._pool = pool
        self._paused = False
        self._in_pool: dict[TopicPartitionKey, deque[KafkaRecord]] = {}

    def take(self, count: int) -> list[KafkaRecord]:
        """Give the pool as many records as it has room for, and return all that are ready, whatever `count` is."""
        room = self._pool.capacity - sum(map(len, self._in_pool.values()))
        full = room <= 0
        if self._paused != full:
            self._set_paused(full)
        for record in super().take(max(room, 1)):
            self._in_pool.setdefault((record.topic, record.partition), deque()).append(record)
            self._pool.of(record)
        if self.committed:  # it is empty in the middle of a rebalance, after which the partitions may come back
            self._pool.discard_finished(self.committed)
        ready = []
        for queue in self._in_pool.values():
            while queue and self._pool.of(queue[0]).done():
                ready.append(queue.popleft())
        return ready

    def lags(self) -> dict[TopicPartitionKey, int]:
        return {place: lag + len(self._in_pool.get(place, ())) for place, lag in super().lags().items()}

    def _set_paused(self, paused: bool) -> None:
        self._paused = paused
        if paused:
            self._consumer.pause(self._consumer.assignment())
        else:
            self._consumer.resume(self._consumer.assignment())

    def _start_reading(self, partitions: list[TopicPartition]) -> None:
        super()._start_reading(partitions)
        self._in_pool.clear()
        self._set_paused(False)

    def rewind(self, records: Sequence[KafkaRecord]) -> None:
        super().rewind(records)
        for record in records:
            self._in_pool.pop((record.topic, record.partition), None)
