"""The one loop of every exactly-once role: consume a batch, compute, commit."""

import logging
import time
from collections.abc import Sequence
from threading import Event

from vouchline.schemas.errors import Unavailable
from vouchline.schemas.records import Record
from vouchline.streams.backlog import Overtaking
from vouchline.streams.batch import Batch, value_of
from vouchline.streams.deadline import or_die
from vouchline.streams.gathering import Gathering
from vouchline.streams.isolation import MAX_BATCH, Isolation
from vouchline.streams.membership import Member
from vouchline.streams.pace import Pace
from vouchline.streams.pool import Holding
from vouchline.streams.progress import Progress
from vouchline.streams.reading import Place, Reader
from vouchline.streams.role import Meter, Role
from vouchline.streams.store import Store
from vouchline.streams.topics import Topics
from vouchline.streams.transaction import TIMEOUT_MS, Aborted, Transactions

_IDLE_SWEEP = 1.0
log = logging.getLogger("vouchline")


class Runner:
    def __init__(
        self,
        reader: Reader,
        topics: Topics,
        identity: str,
        role: Role,
        store: Store,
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
        self._member: Member
        if role.pool:
            self._member = Holding(role.pool, *joining)
        elif role.gathering:
            self._member = Gathering(topics["_gate"], role.gathering, topics["events"], *joining)
        else:
            self._member = Overtaking(topics["events"], *joining) if role.gated else Member(*joining)
        self._member.linger = role.linger
        self._pace = Pace(role.least_batch, role.most_batch, isolation.stall / 10)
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

    def _step(self, records: Sequence[Record]) -> None:
        batch, started = Batch(self._store.entry, self._store.owned), time.monotonic()
        done = self._isolation.process(records, batch)
        computed = time.monotonic()
        self._role.idle(self._progress.quiet, batch)
        self._sweep(batch, 2 * sum(map(len, batch.changes.values())) or MAX_BATCH)

        offsets = self._member.noted({(one.topic, one.partition): one.offset + 1 for one in records[:done]}, batch)
        if not offsets and self._member.committed and any(batch.changes.values()):
            # Only a transaction with an offset is fenced, so one is committed again.
            place = self._role.holders[min(batch.owned)]
            offsets = {place: max(self._member.committed[place], 0)}
        if offsets or (batch.records and not any(batch.changes.values())):
            # Once the group's coordinator has died, librdkafka's send_offsets_to_transaction can wait for it for ever.
            with or_die(1.2 * TIMEOUT_MS / 1000):
                reached = self._transactions.commit(batch.records, batch.changes, offsets, self._member.generation)
            self._member.committed |= offsets
            self._store.apply(batch.changes, reached)
            self._progress.committed(records[:done], batch)
        if done:
            self._pace.note(done, computed - started, time.monotonic() - computed)
        self._member.rewind(records[done:])

    def _sweep(self, batch: Batch, look_at: int) -> None:
        """It looks at entries faster than events add them, so the state stays in proportion to the horizon."""
        self._swept = time.monotonic()
        for partition, key, entry in self._store.expired(look_at, batch.at):
            if key not in batch.changes[partition]:
                batch.changes[partition][key] = None
                self._role.expire(value_of(entry), batch)

    def _took_over(self, places: list[Place]) -> None:
        self._store.own(state for state, holder in enumerate(self._role.holders) if holder in places)
        if self._role.risky:
            self._isolation.distrust(self._reader.ends(places))
        log.info("ready, on partitions %s", ", ".join(map(str, sorted({partition for _, partition in places}))))
