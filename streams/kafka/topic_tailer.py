"""Keeping up with a topic, for a process that holds a view of it."""

import time
from collections.abc import Iterator

from confluent_kafka import OFFSET_BEGINNING, KafkaError, KafkaException

from vouchline.schemas.errors import Unavailable
from vouchline.schemas.records import KafkaRecord
from vouchline.streams.kafka.acl_errors import Denied, refused
from vouchline.streams.kafka.reader import GIVE_UP, Reader, record_of


class TopicTailer:
    """From the topic's start. It is for one thread at a time."""

    def __init__(self, reader: Reader, topic: str) -> None:
        self._reader, self._topic, self._next = reader, topic, dict.fromkeys(reader.places(topic), 0)
        settings = {"enable.partition.eof": True, "fetch.wait.max.ms": 10}
        self._consumer = reader.consumer(dict.fromkeys(self._next, OFFSET_BEGINNING), settings)

    def poll(self, seconds: float = 0) -> Iterator[KafkaRecord]:
        """What has come. It waits so long for a first record."""
        first = self._consumer.poll(seconds)
        for message in [first, *self._consumer.consume(1000, 0)] if first is not None else ():
            place, offset, error = (self._topic, message.partition() or 0), message.offset() or 0, message.error()
            if not error:
                self._next[place] = offset + 1
                yield record_of(message)
            elif error.code() == KafkaError._PARTITION_EOF:
                self._next[place] = offset
            elif refused(error) == "Topic":
                raise Denied("Read", "Topic", self._topic)
            elif error.fatal():
                raise KafkaException(error)

    def catch_up(self) -> Iterator[KafkaRecord]:
        """All that was written before the call."""
        ends, heard = self._reader.ends(self._next), time.monotonic()
        while any(self._next[place] < end for place, end in ends.items()):
            for record in self.poll(0.05):
                heard = time.monotonic()
                yield record
            if time.monotonic() - heard > GIVE_UP:
                raise Unavailable(f"{self._topic} could not be read to its end: the broker has stopped answering")
