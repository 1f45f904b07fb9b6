"""A worker's place in its app's consumer group: the partitions that it holds, and where it is in each."""

import logging
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from confluent_kafka import OFFSET_INVALID, KafkaError, KafkaException, TopicPartition

from vouchline.schemas.records import KafkaRecord
from vouchline.streams.consumer.offset_backup import OffsetBackup
from vouchline.streams.kafka.acl_errors import Denied, needing, refused
from vouchline.streams.kafka.batch import Batch
from vouchline.streams.kafka.connection import REQUEST_TIMEOUT
from vouchline.streams.kafka.reader import Reader, TopicPartitionKey, record_of
from vouchline.streams.kafka.topics import OPTIONAL, Topics

LINGER = 0.01
log = logging.getLogger("vouchline")


class GroupConsumer:
    """`took_over` hears of each new assignment before any record of it is handed out."""

    def __init__(
        self,
        reader: Reader,
        topics: Topics,
        group: str,
        identity: str,
        subscriptions: Sequence[str],
        took_over: Callable[[list[TopicPartitionKey]], None],
    ) -> None:
        self._consumer = reader.connection.consumer(
            {
                "group.id": group,
                "group.instance.id": identity,  # a restarted worker has its partitions back at once
                "group.protocol": "classic",
                "partition.assignment.strategy": "range",  # the only one that keeps topics co-partitioned
                "auto.offset.reset": "error",  # the client would pass over deleted records without a word
                "error_cb": self._report,
            }
        )
        self._took_over, self.linger = took_over, LINGER
        self._group, self._bookmarks = group, OffsetBackup(reader, topics, group)
        self._optional = {topics[short] for short in OPTIONAL}
        self._assigned: list[TopicPartition] | None = None
        self._starts: dict[TopicPartitionKey, int] = {}
        self._out_of_range: set[TopicPartitionKey] = set()
        self.committed: dict[TopicPartitionKey, int] = {}
        """The next offset of each partition held. Negative until the group has one from which it can be read."""
        self.generation: Any = None
        """The group as it was when the last records were taken."""
        self._consumer.subscribe(list(subscriptions), self._gained, self._lost, self._lost)

    def _gained(self, _consumer: object, partitions: list[TopicPartition]) -> None:
        self._assigned = partitions

    def _lost(self, _consumer: object, _partitions: object) -> None:
        self._assigned = []

    def take(self, count: int) -> list[KafkaRecord]:
        records = []
        for message in self._consumer.consume(count, self.linger):
            if not (error := message.error()):
                records.append(record_of(message))
            elif error.code() != KafkaError._AUTO_OFFSET_RESET:
                self._report(error, message.topic())
            # With no offset it tells of a log that was cut short, unless the group merely has none yet.
            elif message.offset() is not None or self.committed.get(record_of(message)[:2], -1) >= 0:
                self._out_of_range.add(record_of(message)[:2])
        if self._assigned is None and not self._out_of_range:
            return records
        if self._assigned:
            # Taken once per assignment: a later one could be of a generation in which the partitions are another's.
            self.generation = self._consumer.consumer_group_metadata()
        # Records of this call may be from before the rebalance or after it, so all are read again.
        self._settle([TopicPartition(*place) for place in self.committed] if self._assigned is None else self._assigned)
        return []

    def _settle(self, partitions: list[TopicPartition]) -> None:
        out_of_range, self._out_of_range, self._assigned, self.committed = self._out_of_range, set(), None, {}
        if partitions:
            committed = self._fetch(partitions)
            starts = self._starts = self._bookmarks.resume(committed, out_of_range & committed.keys())
            self.committed = {place: at if at == starts[place] else OFFSET_INVALID for place, at in committed.items()}
            self._consumer.assign([TopicPartition(*place, start) for place, start in starts.items()])
            self._took_over(list(self.committed))

    def _fetch(self, partitions: list[TopicPartition]) -> dict[TopicPartitionKey, int]:
        """This waits for the outcome of a transaction that the last owner left open."""
        with needing("Read", self._group):
            found = self._consumer.committed(partitions, 3 * REQUEST_TIMEOUT)
        for one in found:
            if one.error:
                raise KafkaException(one.error)
        return {(one.topic, one.partition): one.offset for one in found}

    def noted(self, offsets: Mapping[TopicPartitionKey, int], batch: Batch) -> dict[TopicPartitionKey, int]:
        """The offsets to commit with `batch`, which gets a copy. They include each start that the group lacks."""
        first = {place: self._starts[place] for place, offset in self.committed.items() if offset < 0}
        self._bookmarks.note(offsets := {**first, **offsets}, first, batch)
        return offsets

    def _next(self, place: TopicPartitionKey) -> int:
        return self._starts[place] if self.committed[place] < 0 else self.committed[place]

    def rewind(self, records: Sequence[KafkaRecord]) -> None:
        """Read the partitions of `records` again from what is committed."""
        for place in {(record.topic, record.partition) for record in records} & self.committed.keys():
            self._consumer.seek(TopicPartition(*place, self._next(place)))

    def lags(self) -> dict[TopicPartitionKey, int]:
        """As of the last fetch. A partition of which nothing is known yet is left out."""
        lags = {}
        for at in self._consumer.position([TopicPartition(*place) for place in self.committed]):
            low, high = self._consumer.get_watermark_offsets(at, cached=True)
            if high >= 0:
                lags[at.topic, at.partition] = max(high - max(at.offset, self._next((at.topic, at.partition)), low), 0)
        return lags

    def leave(self) -> None:
        self._consumer.unsubscribe()  # closing alone would keep a static member's partitions reserved
        self._consumer.close()

    def _report(self, error: KafkaError, topic: str | None = None) -> None:
        if kind := refused(error):
            raise Denied("Read", kind, topic or self._group)
        if error.fatal() or error.code() == KafkaError._FATAL:  # a consumer's comes as a message, without the flag
            raise KafkaException(error)
        # The client keeps looking for a subscribed topic that is absent, and rejoins the group when it appears.
        not_created = error.code() == KafkaError.UNKNOWN_TOPIC_OR_PART and topic in self._optional
        harmless = not_created or error.code() == KafkaError._TRANSPORT
        log.log(logging.DEBUG if harmless else logging.WARNING, "Kafka: %s", error.str())
