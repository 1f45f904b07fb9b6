"""The one loop of every exactly-once role: consume a batch, compute, commit."""

import logging
import time
from collections.abc import Sequence
from threading import Event

from vouchline.schemas.errors import Unavailable
from vouchline.schemas.records import KafkaRecord
from vouchline.streams.consumer.batching import BatchingConsumer
from vouchline.streams.consumer.group import GroupConsumer
from vouchline.streams.consumer.ordered_pool import OrderedPoolConsumer
from vouchline.streams.consumer.priority import PriorityConsumer
from vouchline.streams.kafka.batch import Batch
from vouchline.streams.kafka.reader import Reader, TopicPartitionKey
from vouchline.streams.kafka.topics import Topics
from vouchline.streams.kafka.transaction import TIMEOUT_MS, Aborted, Transactions
from vouchline.streams.runtime.batch_size import BatchSizer
from vouchline.streams.runtime.poison_pill import MAX_BATCH, Isolation
from vouchline.streams.runtime.progress import Progress
from vouchline.streams.runtime.role import Meter, Role
from vouchline.streams.runtime.watchdog import watchdog
from vouchline.streams.state.rocksdb import RocksStore
from vouchline.streams.state.timers import DueTimers

_IDLE_SWEEP = 1.0
log = logging.getLogger("vouchline")


class TransactionalLoop:
    def __init__(
        self,
        reader: Reader,
        topics: Topics,
        identity: str,
        role: Role,
        store: RocksStore,
        isolation: Isolation,
        meter: Meter,
    ) -> None:
        self._reader, self._role, self._store, self._isolation = reader, role, store, isolation
        self._progress = Progress(topics, meter)
        self._transactions = Transactions(reader.connection, identity, topics, role.changelog)
        opening = Batch(store.entry, frozenset())
        role.begin(opening)
        self._transactions.commit(opening.records)
        joining = reader, topics, role.group, identity, role.subscriptions, self._took_over
        self._member: GroupConsumer
        if role.pool:
            self._member = OrderedPoolConsumer(role.pool, *joining)
        elif role.batch_window:
            self._member = BatchingConsumer(topics["_gate"], role.batch_window, topics["events"], *joining)
        else:
            self._member = PriorityConsumer(topics["events"], *joining) if role.gated else GroupConsumer(*joining)
        self._member.linger = role.linger
        self._pace = BatchSizer(role.least_batch, role.most_batch, isolation.stall / 10)
        self._swept = time.monotonic()

    def run(self, stopping: Event) -> None:
        while not stopping.is_set():
            records = self._member.take(self._pace.size)
            try:
                self._role.refresh()
                self._progress.look(records, self._member)
                if records or time.monotonic() - self._swept > _IDLE_SWEEP:
                    self._step(records)
            except Unavailable as error:
                log.warning("%s; trying again", error)
                self._member.rewind(records)
                self._progress.aborted(isinstance(error, Aborted))
                stopping.wait(0.1 if isinstance(error, Aborted) else 1)
        self._member.leave()

    def _step(self, records: Sequence[KafkaRecord]) -> None:
        batch, started = Batch(self._store.entry, self._store.owned), time.monotonic()
        done = self._isolation.process(records, batch)
        computed = time.monotonic()
        self._role.idle(self._progress.quiet, batch)
        due = self._fire_timers(batch)

        offsets = self._member.noted({(one.topic, one.partition): one.offset + 1 for one in records[:done]}, batch)
        if not offsets and self._member.committed and any(batch.changes.values()):
            # Only a transaction with an offset is fenced, so one is committed again.
            place = self._role.state_owners[min(batch.owned)]
            offsets = {place: max(self._member.committed[place], 0)}
        if offsets or (batch.records and not any(batch.changes.values())):
            # Once the group's coordinator has died, librdkafka's send_offsets_to_transaction can wait for it for ever.
            with watchdog(1.2 * TIMEOUT_MS / 1000):
                reached = self._transactions.commit(batch.records, batch.changes, offsets, self._member.generation)
            self._member.committed |= offsets
            self._store.apply(batch.changes, reached)
            self._progress.committed(records[:done], batch)
            self._store.remove_timers(due)
        elif not any(batch.changes.values()):
            self._store.remove_timers(due)  # all of them were out of date
        if done:
            self._pace.note(done, computed - started, time.monotonic() - computed)
        self._member.rewind(records[done:])

    def _fire_timers(self, batch: Batch) -> DueTimers:
        """It fires more timers than the batch sets, so the state stays in proportion to the horizon."""
        limit = max(2 * sum(map(len, batch.changes.values())), MAX_BATCH)
        due = self._store.due_timers(batch.at, limit)
        if due.timers:
            self._role.expire(due.timers, batch)
        if len(due.timers) < limit:  # otherwise more may be due, and the next sweep does not wait
            self._swept = time.monotonic()
        return due

    def _took_over(self, places: list[TopicPartitionKey]) -> None:
        self._store.own(state for state, holder in enumerate(self._role.state_owners) if holder in places)
        if self._role.runs_user_code:
            self._isolation.quarantine(self._reader.ends(places))
        log.info("ready, on partitions %s", ", ".join(map(str, sorted({partition for _, partition in places}))))
