"""Following whole topics from offsets that are kept outside Kafka."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from confluent_kafka import OFFSET_BEGINNING, KafkaError, KafkaException, TopicCollection

from vouchline.schemas.records import Record
from vouchline.streams.connection import PATIENCE
from vouchline.streams.reading import Place, Reader, assign, record_of

Source = tuple[str, str, int]
"""A topic, its id and a partition. A topic that is created again has another id."""


def sources_of(reader: Reader, topics: Iterable[str]) -> set[Source]:
    described = reader.admin.describe_topics(TopicCollection(list(topics)), request_timeout=PATIENCE)
    found = [future.result() for future in described.values()]
    return {(topic.name, str(topic.topic_id), partition.id) for topic in found for partition in topic.partitions}


def starts_of(sources: Iterable[Source], offsets: Mapping[Source, int]) -> dict[Place, int]:
    return {(topic, partition): offsets.get((topic, id, partition), 0) for topic, id, partition in sources}


class Feed:
    def __init__(
        self, reader: Reader, sources: set[Source], offsets: Mapping[Source, int], prompt: bool = False
    ) -> None:
        self._prompt, self._linger = prompt, 0.01 if prompt else 0.1
        self._reader, self._sources, self._next = reader, sources, starts_of(sources, offsets)
        # Unless somebody waits for these records, fetches may be few and large.
        settings = {
            "group.id": "vouchline.reader",
            "enable.partition.eof": True,
            "fetch.wait.max.ms": 20 if prompt else 250,
        }
        self._consumer = reader.connection.consumer(settings)
        assign(self._consumer, {place: at or OFFSET_BEGINNING for place, at in self._next.items()})

    def poll(self) -> Iterator[Record]:
        """What comes within a moment. Only a prompt feed pays for headers."""
        message: Any
        for message in self._consumer.consume(500, self._linger):
            topic, partition, offset = message.topic(), message.partition(), message.offset()
            if not (error := message.error()):
                self._next[topic, partition] = offset + 1
                if self._prompt:
                    yield record_of(message)
                else:
                    yield Record(topic, partition, offset, message.timestamp()[1], message.key(), message.value(), {})
            elif error.code() == KafkaError._PARTITION_EOF:
                self._next[topic, partition] = offset  # past the markers of transactions
            else:
                raise KafkaException(error)

    @property
    def offsets(self) -> dict[Source, int]:
        return {(topic, id, partition): self._next[topic, partition] for topic, id, partition in self._sources}

    def lags(self) -> dict[str, int]:
        lags = dict.fromkeys((topic for topic, _ in self._next), 0)
        for place, end in self._reader.ends(self._next).items():
            lags[place[0]] += max(end - self._next[place], 0)
        return lags

    def close(self) -> None:
        self._consumer.close()
