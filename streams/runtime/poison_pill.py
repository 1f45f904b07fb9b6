"""Seeing that no record stops a partition, even one that kills the process or hangs it.

A worker cannot know why the last owner of a partition stopped. So it runs the records that were waiting
when it took over in a child process. A batch that fails, there or here, is gone through record by record.
"""

import logging
import math
import time
from collections.abc import Mapping, Sequence

from vouchline.schemas.records import KafkaRecord
from vouchline.streams.kafka.batch import Batch
from vouchline.streams.kafka.reader import TopicPartitionKey
from vouchline.streams.runtime.role import Role
from vouchline.streams.runtime.subprocess_runner import Died, Failed, SubprocessRunner, attempt

MAX_BATCH = 1000
_SINGLY_SECONDS = 1.0
log = logging.getLogger("vouchline")


class Isolation:
    def __init__(self, role: Role, trial: SubprocessRunner, stall: float) -> None:
        self._role, self._trial, self.stall = role, trial, stall
        self._waiting: dict[TopicPartitionKey, int] = {}
        self._distrusted: dict[TopicPartitionKey, int] = {}
        self._suspect: dict[TopicPartitionKey, int] = {}

    def quarantine(self, ends: Mapping[TopicPartitionKey, int]) -> None:
        """`ends` are those of the partitions now held, as they were taken over."""
        self._waiting = {place: end for place, end in ends.items() if place not in self._distrusted}
        self._distrusted = {place: until for place, until in self._distrusted.items() if place in ends}

    def process(self, records: Sequence[KafkaRecord], batch: Batch) -> int:
        """Give an outcome to the first of `records`, as a rule to all. Returns how many."""
        firsts = {(record.topic, record.partition): record.offset for record in reversed(records)}
        for place in firsts.keys() & self._waiting.keys():
            self._distrusted[place] = min(self._waiting.pop(place), firsts[place] + 2 * MAX_BATCH)
        apart = _any_before(firsts, self._distrusted)
        if not apart:
            self._trial.rest()
        if records and not _any_before(firsts, self._suspect):
            try:
                self._attempt(records, batch, apart)
            except Failed as failure:
                log.warning("a batch failed (%s); going through it record by record", failure)
                self._suspect = {(record.topic, record.partition): record.offset + 1 for record in records}
            else:
                return len(records)
        deadline = time.monotonic() + _SINGLY_SECONDS
        for done, record in enumerate(records, 1):
            self._alone(record, batch, apart)
            if time.monotonic() > deadline:
                return done
        return len(records)

    def _alone(self, record: KafkaRecord, batch: Batch, apart: bool) -> None:
        try:
            try:
                self._attempt([record], batch, apart)
            except Died:  # perhaps from outside
                self._attempt([record], batch, apart)
        except Failed as failure:
            log.warning("%s is a dead letter: %s", record.place, failure)
            self._role.dead_letter(record, str(failure), batch)

    def _attempt(self, records: Sequence[KafkaRecord], batch: Batch, apart: bool) -> None:
        seconds = self.stall + self._role.io_timeout * math.ceil(len(records) / self._role.least_batch)
        if apart:
            batch.absorb(*self._trial.run(records, batch, seconds))
        else:
            draft = batch.draft()
            attempt(self._role, records, draft, seconds)
            batch.absorb(draft.records, draft.changes)


def _any_before(offsets: Mapping[TopicPartitionKey, int], limits: Mapping[TopicPartitionKey, int]) -> bool:
    return any(offset < limits.get(place, 0) for place, offset in offsets.items())
