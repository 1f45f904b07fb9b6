"""Reading committed records outside any consumer group."""

import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing
from typing import Any

from confluent_kafka import (
    OFFSET_BEGINNING,
    IsolationLevel,
    KafkaError,
    KafkaException,
    TopicCollection,
    TopicPartition,
)
from confluent_kafka.admin import OffsetSpec

from vouchline.schemas.errors import Unavailable, VouchlineError
from vouchline.schemas.records import KafkaRecord
from vouchline.streams.kafka.acl_errors import Denied, needing, refused, require
from vouchline.streams.kafka.connection import REQUEST_TIMEOUT, Connection

TopicPartitionKey = tuple[str, int]
"""A topic and a partition."""

CASE_HEADER = "vouchline_case"
"""On the skip of a repeated event, this header has the case of the event's first sending."""
_KEPT_HEADERS = frozenset({"traceparent", "tracestate", "ce_id", CASE_HEADER})
GIVE_UP = 75.0  # outlasts another producer's open transaction, at Kafka's default timeout


def record_of(message: Any) -> KafkaRecord:
    try:
        headers = message.headers()
    except (UnicodeError, SystemError):  # the client decodes header names, and gives up on them all
        headers = None
    kept = {name: value for name, value in headers if value and name in _KEPT_HEADERS} if headers else {}
    place = message.topic(), message.partition(), message.offset()
    return KafkaRecord(*place, message.timestamp()[1], message.key(), message.value(), kept)


def assign(consumer: Any, starts: Mapping[TopicPartitionKey, int]) -> None:
    """A client that does not know a partition's leader yet would wait half a second before it looks again."""
    for topic in {topic for topic, _ in starts}:
        consumer.list_topics(topic, REQUEST_TIMEOUT)
    consumer.assign([TopicPartition(*place, start) for place, start in starts.items()])


def checked(messages: list[Any]) -> list[Any]:
    """The records and end-of-partition marks. An error among them is raised, but for a refusal of the reader's
    group, which it never joins."""
    return [message for message in messages if not message.error() or _is_end(message)]


def _is_end(message: Any) -> bool:
    error = message.error()
    if refused(error) == "Topic":
        raise Denied("Read", "Topic", message.topic())
    if error.code() != KafkaError._PARTITION_EOF and not refused(error):
        raise KafkaException(error)
    return not refused(error)


def deleted(place: TopicPartitionKey, gap: range) -> str:
    return (
        f"Kafka deleted offsets {gap[0]} to {gap[-1]} of {place[0]}, partition {place[1]}, before they were read; "
        "raise the topic's retention"
    )


class Reader:
    def __init__(self, connection: Connection) -> None:
        self.connection, self.admin = connection, connection.admin()

    def require(self, operation: str, topics: Iterable[str]) -> None:
        require(self.admin, operation, topics)

    def consumer(self, starts: Mapping[TopicPartitionKey, int], settings: Mapping[str, Any] = {}) -> Any:
        """One that reads from `starts`. The client insists on a group, which is named beside the topics."""
        topic = min(starts)[0]
        consumer = self.connection.consumer({"group.id": f"{topic.rsplit('.', 1)[0]}.reader", **settings})
        assign(consumer, starts)
        return consumer

    def existing(self, topics: Iterable[str]) -> list[str]:
        """Those of `topics` that exist now. Raises Denied for one that may not be seen, as that one may exist."""
        names = list(topics)
        described = self.admin.describe_topics(TopicCollection(names), request_timeout=REQUEST_TIMEOUT)
        found = []
        for name in names:
            error = described[name].exception()
            if isinstance(error, KafkaException) and error.args[0].code() == KafkaError.UNKNOWN_TOPIC_OR_PART:
                continue
            with needing("Describe", name):
                described[name].result()
            found.append(name)
        return found

    def places(self, topic: str) -> list[TopicPartitionKey]:
        found = self.admin.list_topics(timeout=REQUEST_TIMEOUT).topics
        if topic not in found:
            self.require("Describe", [topic])
            raise VouchlineError(
                f"there is no topic {topic} at {self.connection.bootstrap}; `vouchline run` creates an app's topics"
            )
        return [(topic, partition) for partition in sorted(found[topic].partitions)]

    def ends(self, places: Iterable[TopicPartitionKey]) -> dict[TopicPartitionKey, int]:
        """The high watermarks. They lie past transactions that are still open."""
        return self._offsets(places, OffsetSpec.latest())

    def beginnings(self, places: Iterable[TopicPartitionKey]) -> dict[TopicPartitionKey, int]:
        return self._offsets(places, OffsetSpec.earliest())

    def since(self, places: Iterable[TopicPartitionKey], at: int) -> dict[TopicPartitionKey, int]:
        """Where the records from this time on begin."""
        return {place: max(offset, 0) for place, offset in self._offsets(places, OffsetSpec.for_timestamp(at)).items()}

    def _offsets(self, places: Iterable[TopicPartitionKey], which: Any) -> dict[TopicPartitionKey, int]:
        wanted = {TopicPartition(*place): which for place in places}
        deadline = time.monotonic() + REQUEST_TIMEOUT
        while wanted:
            futures = self.admin.list_offsets(
                wanted, isolation_level=IsolationLevel.READ_UNCOMMITTED, request_timeout=REQUEST_TIMEOUT / 4
            )
            try:
                return {(at.topic, at.partition): future.result().offset for at, future in futures.items()}
            except KafkaException:  # a new or moved partition has no leader for a moment
                if time.monotonic() > deadline:
                    raise
                time.sleep(0.05)
                self.admin.list_topics(timeout=REQUEST_TIMEOUT)  # or it would keep asking the leader that it knew
        return {}

    def whole(self, topic: str) -> Iterator[KafkaRecord]:
        """All that the topic holds now."""
        return self.between({}, self.ends(self.places(topic)))

    def latest(self, topic: str) -> dict[bytes, bytes]:
        """A compacted topic as it will be once compacted."""
        values = {record.key: record.value for record in self.whole(topic)}
        return {key: value for key, value in values.items() if key is not None and value is not None}

    def between(
        self, starts: Mapping[TopicPartitionKey, int], ends: Mapping[TopicPartitionKey, int]
    ) -> Iterator[KafkaRecord]:
        """The records before `ends`. It waits for the outcome of transactions that began before them."""
        unread = {place: end for place, end in ends.items() if end > starts.get(place, 0)}
        if not unread:
            return
        with closing(self._messages(unread, starts, GIVE_UP)) as messages:
            for message in messages:
                place, offset = (message.topic(), message.partition()), message.offset()
                if place in unread and offset >= unread[place]:
                    del unread[place]
                    if not unread:
                        return
                elif place in unread and not message.error():
                    yield record_of(message)
        raise Unavailable(f"{next(iter(unread))[0]} could not be read to its end: the broker has stopped answering")

    def holding(self, offsets: Mapping[TopicPartitionKey, int]) -> dict[TopicPartitionKey, int]:
        """Those of `offsets` at which the log still has a record, be it an aborted one."""
        unread, held = dict(offsets), {}
        with closing(
            self._messages(unread, offsets, REQUEST_TIMEOUT, {"isolation.level": "read_uncommitted"})
        ) as messages:
            for message in messages:
                if unread.pop(place := (message.topic(), message.partition()), None) == message.offset():
                    held[place] = message.offset()
                if not unread:
                    break
        return held | unread

    def follow(
        self, topic: str, idle: float | None = None, starts: Mapping[TopicPartitionKey, int] = {}
    ) -> Iterator[KafkaRecord]:
        """The topic from its start and as it grows, until nothing has come for `idle` seconds."""
        with closing(self._messages(self.places(topic), starts, idle)) as messages:
            yield from (record_of(message) for message in messages if not message.error())

    def _messages(
        self,
        places: Iterable[TopicPartitionKey],
        starts: Mapping[TopicPartitionKey, int],
        idle: float | None,
        more: Mapping[str, str] = {},
    ) -> Any:
        """Records and end-of-partition marks."""
        starts = {place: starts.get(place, OFFSET_BEGINNING) for place in places}
        with closing(self.consumer(starts, {"enable.partition.eof": True, **more})) as consumer:
            heard = time.monotonic()
            while idle is None or time.monotonic() - heard < idle:
                if messages := checked(consumer.consume(1000, 0.02)):
                    yield from messages
                    heard = time.monotonic()
