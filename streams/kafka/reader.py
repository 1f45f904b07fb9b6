"""Reading committed records outside any consumer group."""

import time
from collections.abc import Collection, Generator, Iterable, Iterator, Mapping
from contextlib import closing
from typing import Any

from confluent_kafka import (
    OFFSET_BEGINNING,
    ConsumerGroupTopicPartitions,
    IsolationLevel,
    KafkaError,
    KafkaException,
    TopicCollection,
    TopicPartition,
)
from confluent_kafka.admin import ConfigResource, OffsetSpec

from vouchline.schemas.errors import Unavailable, VouchlineError
from vouchline.schemas.records import KafkaRecord
from vouchline.schemas.review_briefs import BRIEFS_HEADER, SENSITIVE_HEADER
from vouchline.schemas.upstream import REPLACES_HEADER
from vouchline.streams.kafka.acl_errors import Denied, needing, refused, require
from vouchline.streams.kafka.connection import REQUEST_TIMEOUT, Connection

TopicPartitionKey = tuple[str, int]
"""A topic and a partition."""

CASE_HEADER = "vouchline_case"
"""On the skip of a repeated event, this header has the case of the event's first sending."""
_KEPT_HEADERS = frozenset(
    {
        "traceparent",
        "tracestate",
        BRIEFS_HEADER,
        SENSITIVE_HEADER,
        "ce_id",
        "ce_source",
        "__value_schema_id",
        "__key_schema_id",
        CASE_HEADER,
        REPLACES_HEADER,
    }
)

GIVE_UP = 75.0
"""The seconds of silence after which a read fails. They outlast an open transaction, at Kafka's default timeout."""

_NO_LEADER_YET = (KafkaError.NOT_LEADER_FOR_PARTITION, KafkaError.LEADER_NOT_AVAILABLE, KafkaError.OFFSET_NOT_AVAILABLE)
"""What a broker answers for a partition that is new or has moved, until its leader has taken it up."""


def record_of(message: Any, chosen: Collection[str] = ()) -> KafkaRecord:
    """The client's message as a record, with only the headers that we use and those that the app has `chosen`."""
    try:
        headers = message.headers()
    except (UnicodeError, SystemError):  # one header name that is not UTF-8 makes the client fail on them all
        headers = None
    kept = {name: value for name, value in headers if value and name in _KEPT_HEADERS} if headers else {}
    if chosen and headers:
        kept |= {name: value for name, value in headers if value is not None and name in chosen}
    place = message.topic(), message.partition(), message.offset()
    return KafkaRecord(*place, message.timestamp()[1], message.key(), message.value(), kept)


def assign(consumer: Any, starts: Mapping[TopicPartitionKey, int]) -> None:
    """Have `consumer` read these partitions from these offsets."""
    # A client that does not know a partition's leader yet would wait half a second before it looks again.
    for topic in {topic for topic, _ in starts}:
        consumer.list_topics(topic, REQUEST_TIMEOUT)
    consumer.assign([TopicPartition(*place, start) for place, start in starts.items()])


def checked(messages: list[Any]) -> list[Any]:
    """The records and end-of-partition marks among `messages`. An error among them is raised."""
    return [message for message in messages if not message.error() or _is_end_or_raise(message)]


def _is_end_or_raise(message: Any) -> bool:
    """Whether an error message is an end-of-partition mark. False for an error that can be ignored."""
    error = message.error()
    if error.code() == KafkaError._PARTITION_EOF:
        return True
    if refused(error) == "Topic":
        raise Denied("Read", "Topic", message.topic())
    if refused(error):  # the reader's group, which it never joins
        return False
    if error.code() in _NO_LEADER_YET:  # the client looks for the leader, and fetches again
        return False
    raise KafkaException(error)


def _code(error: BaseException | None) -> int | None:
    return error.args[0].code() if isinstance(error, KafkaException) else None


def deleted(place: TopicPartitionKey, gap: range) -> str:
    """The message for offsets that retention removed before they were read."""
    return (
        f"Kafka deleted offsets {gap[0]} to {gap[-1]} of {place[0]}, partition {place[1]}, before they were read; "
        "raise the topic's retention"
    )


class Reader:
    """Reads topics and their offsets. Creating one raises Unavailable if the broker cannot be reached."""

    def __init__(self, connection: Connection) -> None:
        self.connection = connection
        self.admin = connection.admin()

    def require(self, operation: str, topics: Iterable[str]) -> None:
        """Raises Denied if the broker says that it would refuse this operation on one of `topics`."""
        require(self.admin, operation, topics)

    def consumer(self, starts: Mapping[TopicPartitionKey, int], settings: Mapping[str, Any] = {}) -> Any:
        """A new consumer that reads from `starts`."""
        # The client insists on a group. It gets the topics' prefix, so that the app's ACLs cover it.
        topic, _ = min(starts)
        prefix = topic.rsplit(".", 1)[0]
        consumer = self.connection.consumer({"group.id": f"{prefix}.reader", **settings})
        assign(consumer, starts)
        return consumer

    def existing(self, topics: Iterable[str]) -> list[str]:
        """Those of `topics` that exist now. Raises Denied for one that may not be seen, as that one may exist."""
        names = list(topics)
        described = self.admin.describe_topics(TopicCollection(names), request_timeout=REQUEST_TIMEOUT)
        found = []
        for name in names:
            if _code(described[name].exception()) == KafkaError.UNKNOWN_TOPIC_OR_PART:
                continue
            with needing("Describe", name):
                described[name].result()
            found.append(name)
        return found

    def settings(self, topics: Iterable[str]) -> dict[str, dict[str, str]]:
        """The settings that the broker shows for each of these topics, which must exist. Raises Denied."""
        resources = [ConfigResource("topic", name) for name in topics]
        deadline = time.monotonic() + REQUEST_TIMEOUT
        found = {}
        while unread := [resource for resource in resources if resource.name not in found]:
            for resource, future in self.admin.describe_configs(unread, request_timeout=REQUEST_TIMEOUT).items():
                if _code(future.exception()) == KafkaError.UNKNOWN_TOPIC_OR_PART and time.monotonic() < deadline:
                    time.sleep(0.05)  # the broker that was asked has yet to hear of a new topic
                    continue
                with needing("DescribeConfigs", resource.name):
                    entries = future.result().items()
                found[resource.name] = {name: entry.value for name, entry in entries if entry.value is not None}
        return found

    def places(self, topic: str) -> list[TopicPartitionKey]:
        """The partitions of `topic`. Raises VouchlineError if it does not exist or may not be seen."""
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

    def stable_ends(self, places: Iterable[TopicPartitionKey]) -> dict[TopicPartitionKey, int]:
        """The offsets before which no transaction is open."""
        return self._offsets(places, OffsetSpec.latest(), IsolationLevel.READ_COMMITTED)

    def committed(self, group: str, places: Iterable[TopicPartitionKey]) -> dict[TopicPartitionKey, int]:
        """A group's offsets, without waiting for open transactions. One that it lacks is negative."""
        wanted = ConsumerGroupTopicPartitions(group, [TopicPartition(*place) for place in places])
        found = self.admin.list_consumer_group_offsets([wanted], request_timeout=REQUEST_TIMEOUT / 4)[group].result()
        return {(one.topic, one.partition): one.offset for one in found.topic_partitions}

    def beginnings(self, places: Iterable[TopicPartitionKey]) -> dict[TopicPartitionKey, int]:
        """The low watermarks."""
        return self._offsets(places, OffsetSpec.earliest())

    def since(self, places: Iterable[TopicPartitionKey], at: int) -> dict[TopicPartitionKey, int]:
        """The first offsets with a timestamp of `at` or later. It is 0 where no record is so recent."""
        return {place: max(offset, 0) for place, offset in self._offsets(places, OffsetSpec.for_timestamp(at)).items()}

    def _offsets(
        self,
        places: Iterable[TopicPartitionKey],
        which: Any,
        isolation: IsolationLevel = IsolationLevel.READ_UNCOMMITTED,
    ) -> dict[TopicPartitionKey, int]:
        wanted = {TopicPartition(*place): which for place in places}
        started = time.monotonic()
        while wanted:
            futures = self.admin.list_offsets(wanted, isolation_level=isolation, request_timeout=REQUEST_TIMEOUT / 4)
            try:
                return {(at.topic, at.partition): future.result().offset for at, future in futures.items()}
            except KafkaException as error:  # a new or moved partition has no leader for a moment
                waited = time.monotonic() - started
                if _code(error) not in _NO_LEADER_YET and waited > REQUEST_TIMEOUT:
                    raise
                if waited > GIVE_UP:
                    topic = next(at.topic for at, future in futures.items() if future.exception())
                    raise Unavailable(f"a partition of {topic} has had no leader for {GIVE_UP:g} s") from None
                time.sleep(0.05)
                self.admin.list_topics(timeout=REQUEST_TIMEOUT)  # refreshes the client's idea of the leaders
        return {}

    def whole(self, topic: str) -> Iterator[KafkaRecord]:
        """All committed records that the topic holds now."""
        return self.between({}, self.ends(self.places(topic)))

    def latest(self, topic: str) -> dict[bytes, bytes]:
        """The last value of each key of a compacted topic, without the keys that have a tombstone."""
        values = {record.key: record.value for record in self.whole(topic)}
        return {key: value for key, value in values.items() if key is not None and value is not None}

    def between(
        self, starts: Mapping[TopicPartitionKey, int], ends: Mapping[TopicPartitionKey, int]
    ) -> Generator[KafkaRecord, None, None]:
        """The committed records from `starts` (by default the beginning) up to, but not including, `ends`.

        It waits for the outcome of transactions that began before `ends`.
        """
        unread = {place: end for place, end in ends.items() if end > starts.get(place, 0)}
        if not unread:
            return
        with closing(self._messages(unread, starts, GIVE_UP)) as messages:
            for message in messages:
                place = message.topic(), message.partition()
                if place in unread and message.offset() >= unread[place]:
                    del unread[place]
                    if not unread:
                        return
                elif place in unread and not message.error():
                    yield record_of(message)
        topic, _ = next(iter(unread))
        raise Unavailable(f"{topic} could not be read to its end: the broker has stopped answering")

    def holding(self, offsets: Mapping[TopicPartitionKey, int]) -> dict[TopicPartitionKey, int]:
        """Those of `offsets` at which the log still has a record, even an aborted one, or could not be read."""
        unread = dict(offsets)
        held = {}
        uncommitted = {"isolation.level": "read_uncommitted"}
        with closing(self._messages(unread, offsets, REQUEST_TIMEOUT, uncommitted)) as messages:
            for message in messages:
                place = message.topic(), message.partition()
                if unread.pop(place, None) == message.offset():
                    held[place] = message.offset()
                if not unread:
                    break
        return held | unread

    def follow(
        self, topic: str, idle: float | None = None, starts: Mapping[TopicPartitionKey, int] = {}
    ) -> Iterator[KafkaRecord]:
        """The topic from `starts` (by default the beginning) and as it grows, until `idle` seconds of silence."""
        with closing(self._messages(self.places(topic), starts, idle)) as messages:
            yield from (record_of(message) for message in messages if not message.error())

    def _messages(
        self,
        places: Iterable[TopicPartitionKey],
        starts: Mapping[TopicPartitionKey, int],
        idle: float | None,
        settings: Mapping[str, str] = {},
    ) -> Any:
        """The client's records and end-of-partition marks, until nothing has come for `idle` seconds."""
        starts = {place: starts.get(place, OFFSET_BEGINNING) for place in places}
        with closing(self.consumer(starts, {"enable.partition.eof": True, **settings})) as consumer:
            last_message = time.monotonic()
            while idle is None or time.monotonic() - last_message < idle:
                if messages := checked(consumer.consume(1000, 0.02)):
                    yield from messages
                    last_message = time.monotonic()
