"""A worker's place in its app's consumer group: the partitions that it holds, and where it is in each."""

import logging
from collections.abc import Callable, Sequence
from typing import Any

from confluent_kafka import OFFSET_BEGINNING, KafkaError, KafkaException, TopicPartition

from vouchline.schemas.records import Record
from vouchline.streams.connection import PATIENCE, Connection
from vouchline.streams.reading import Place, record_of

LINGER = 0.01
log = logging.getLogger("vouchline")


class Member:
    """`took_over` hears of each new assignment before any record of it is handed out."""

    def __init__(
        self,
        connection: Connection,
        group: str,
        identity: str,
        topics: Sequence[str],
        took_over: Callable[[list[Place]], None],
    ) -> None:
        self._consumer = connection.consumer(
            {
                "group.id": group,
                "group.instance.id": identity,  # a restarted worker has its partitions back at once
                "group.protocol": "classic",
                "partition.assignment.strategy": "range",  # the only one that keeps topics co-partitioned
                "error_cb": _report,
            }
        )
        self._took_over, self.linger = took_over, LINGER
        self._assigned: list[TopicPartition] | None = None
        self.committed: dict[Place, int] = {}
        """The next offset of each partition held. Negative where nothing was ever committed."""
        self.generation: Any = None
        """The group as it was when the last records were taken."""
        self._consumer.subscribe(list(topics), self._gained, self._lost, self._lost)

    def _gained(self, _consumer: object, partitions: list[TopicPartition]) -> None:
        self._assigned = partitions

    def _lost(self, _consumer: object, _partitions: object) -> None:
        self._assigned = []

    def take(self, count: int) -> list[Record]:
        records = []
        for message in self._consumer.consume(count, self.linger):
            if error := message.error():
                _report(error)
            else:
                records.append(record_of(message))
        if self._assigned is None:
            return records
        # Records of this call may be from before the rebalance or after it, so all are read again.
        self._settle(self._assigned)
        self.rewind(records)
        return []

    def _settle(self, partitions: list[TopicPartition]) -> None:
        self._assigned, self.committed = None, {}
        if partitions:
            # Taken once per assignment: a later one could be of a generation in which the partitions are another's.
            self.generation = self._consumer.consumer_group_metadata()
            # This waits for the outcome of a transaction that the last owner left open.
            for found in self._consumer.committed(partitions, 3 * PATIENCE):
                if found.error:
                    raise KafkaException(found.error)
                self.committed[found.topic, found.partition] = found.offset
            self._took_over(list(self.committed))

    def rewind(self, records: Sequence[Record]) -> None:
        """Read the partitions of `records` again from what is committed."""
        for place in {(record.topic, record.partition) for record in records} & self.committed.keys():
            offset = self.committed[place]
            self._consumer.seek(TopicPartition(*place, offset if offset >= 0 else OFFSET_BEGINNING))

    def lags(self) -> dict[Place, int]:
        """As of the last fetch. A partition of which nothing is known yet is left out."""
        lags = {}
        for at in self._consumer.position([TopicPartition(*place) for place in self.committed]):
            low, high = self._consumer.get_watermark_offsets(at, cached=True)
            if high >= 0:
                lags[at.topic, at.partition] = max(
                    high - max(at.offset, self.committed[at.topic, at.partition], low, 0), 0
                )
        return lags

    def leave(self) -> None:
        self._consumer.unsubscribe()  # closing alone would keep a static member's partitions reserved
        self._consumer.close()


def _report(error: KafkaError) -> None:
    if error.fatal() or error.code() == KafkaError._FATAL:  # a consumer's comes as a message, without the flag
        raise KafkaException(error)
    log.log(logging.DEBUG if error.code() == KafkaError._TRANSPORT else logging.WARNING, "Kafka: %s", error.str())
