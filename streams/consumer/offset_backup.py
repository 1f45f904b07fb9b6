"""Where a worker goes on when Kafka has forgotten its group's offsets, or has deleted records that it had not read."""

import logging
from collections.abc import Collection, Mapping

from vouchline.processors.engine.effects import DeadLetter
from vouchline.schemas.records import FORMAT, KafkaRecord
from vouchline.schemas.values import dump, parse
from vouchline.streams.kafka.batch import Batch
from vouchline.streams.kafka.external_offset_reader import sources_of
from vouchline.streams.kafka.outputs import dead_letter_record
from vouchline.streams.kafka.reader import Reader, TopicPartitionKey, deleted
from vouchline.streams.kafka.topics import Topics

log = logging.getLogger("vouchline")


class OffsetBackup:
    """Each transaction copies its offsets to a compacted topic, where they do not expire."""

    def __init__(self, reader: Reader, topics: Topics, group: str) -> None:
        self._reader, self._topics, self._group = reader, topics, group
        self._keys: dict[TopicPartitionKey, bytes] = {}
        self._gaps: dict[TopicPartitionKey, range] = {}

    def resume(
        self, committed: Mapping[TopicPartitionKey, int], out_of_range: Collection[TopicPartitionKey]
    ) -> dict[TopicPartitionKey, int]:
        """Where to read each partition from. `committed` is negative where the group has no offset."""
        forgotten = [place for place, offset in committed.items() if offset < 0]
        if forgotten or out_of_range or committed.keys() - self._keys.keys():
            # With the topic's id, so that one that was created again is read from its start.
            for topic, id, partition in sources_of(self._reader, {topic for topic, _ in committed}):
                self._keys[topic, partition] = f"{self._group}/{topic}/{id}/{partition}".encode()
        known = {place: offset for place, offset in committed.items() if offset >= 0} | self._kept(forgotten)
        starts, ends, self._gaps = self._reader.beginnings(committed), self._reader.ends(out_of_range), {}
        for place, offset in known.items():
            if offset > ends.get(place, offset):
                # An event or a label that is read again is a repeat. A case between stages would be decided twice.
                starts[place] = ends[place] if place[0] in self._topics.written else starts[place]
                log.error("%s/%d has lost records below offset %d; going on from %d", *place, offset, starts[place])
            elif offset >= starts[place]:
                starts[place] = offset
            elif starts[place] - offset > 1 or place[0] not in self._topics.written:
                self._gaps[place] = range(offset, starts[place])  # on our own topics, one is a transaction's marker
                log.error("%s", deleted(place, self._gaps[place]))
        return starts

    def _kept(self, places: Collection[TopicPartitionKey]) -> dict[TopicPartitionKey, int]:
        stored = self._reader.latest(self._topics["_offsets"]) if places else {}
        kept = {place: parse(stored[key])["offset"] for place in places if (key := self._keys[place]) in stored}
        if kept:
            log.warning("Kafka has forgotten offsets of %s; going on from %s", self._group, self._topics["_offsets"])
        return kept

    def note(
        self, offsets: Mapping[TopicPartitionKey, int], first: Collection[TopicPartitionKey], batch: Batch
    ) -> None:
        """A gap's dead letter goes in the transaction that makes the `first` commit past it."""
        for place in self._gaps.keys() & first:
            origin = KafkaRecord(*place, self._gaps[place].start, batch.at, None, None, {})
            letter = DeadLetter(origin, "gap", deleted(place, self._gaps[place]))
            batch.records.append(dead_letter_record(self._topics, letter, batch.at))
        topic = self._topics["_offsets"]
        for place, offset in offsets.items():
            batch.records.append((topic, dump({"format": FORMAT, "offset": offset}), self._keys[place], 0, None))
