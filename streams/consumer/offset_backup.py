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
    """Copies a group's offsets, in each transaction, to a compacted topic where they do not expire."""

    def __init__(self, reader: Reader, topics: Topics, group: str) -> None:
        self._reader = reader
        self._topics = topics
        self._group = group
        self._keys: dict[TopicPartitionKey, bytes] = {}
        self._gaps: dict[TopicPartitionKey, range] = {}  # offsets that Kafka deleted before they were read

    def resume(
        self, committed: Mapping[TopicPartitionKey, int], out_of_range: Collection[TopicPartitionKey]
    ) -> dict[TopicPartitionKey, int]:
        """The offset to read each partition from.

        `committed` is negative where the group has no offset. `out_of_range` are the partitions on which the broker
        has refused the consumer's offset.
        """
        forgotten = [place for place, offset in committed.items() if offset < 0]
        if forgotten or out_of_range or committed.keys() - self._keys.keys():
            # A key has the topic's id, so a topic that was created again is read from its start.
            for topic, topic_id, partition in sources_of(self._reader, {topic for topic, _ in committed}):
                self._keys[topic, partition] = f"{self._group}/{topic}/{topic_id}/{partition}".encode()
        known = {place: offset for place, offset in committed.items() if offset >= 0} | self._backed_up(forgotten)
        starts = self._reader.beginnings(committed)
        ends = self._reader.ends(out_of_range)
        self._gaps = {}
        for place, offset in known.items():
            is_ours = place[0] in self._topics.written
            if place in ends and offset > ends[place]:
                # An event or a label that is read again is a repeat. A case between stages would be decided twice.
                if is_ours:
                    starts[place] = ends[place]
                log.error("%s/%d has lost records below offset %d; going on from %d", *place, offset, starts[place])
            elif offset >= starts[place]:
                starts[place] = offset
            elif starts[place] - offset > 1 or not is_ours:  # on our topics, a gap of one is a transaction's marker
                self._gaps[place] = range(offset, starts[place])
                log.error("%s", deleted(place, self._gaps[place]))
        return starts

    def _backed_up(self, places: Collection[TopicPartitionKey]) -> dict[TopicPartitionKey, int]:
        """The offsets that the backup has for these partitions."""
        if not places:
            return {}
        stored = self._reader.latest(self._topics["_offsets"])
        found = {place: parse(stored[self._keys[place]])["offset"] for place in places if self._keys[place] in stored}
        if found:
            log.warning("Kafka has forgotten offsets of %s; going on from %s", self._group, self._topics["_offsets"])
        return found

    def add_to(
        self, batch: Batch, offsets: Mapping[TopicPartitionKey, int], first: Collection[TopicPartitionKey]
    ) -> None:
        """Add a copy of `offsets` to the batch.

        `first` are the partitions for which it is the first commit since `resume`. If that commit skips deleted
        records, a dead letter in the same transaction says so.
        """
        for place in self._gaps.keys() & first:
            origin = KafkaRecord(*place, self._gaps[place].start, batch.at, None, None, {})
            letter = DeadLetter(origin, "gap", deleted(place, self._gaps[place]))
            batch.records.append(dead_letter_record(self._topics, letter, batch.at))
        topic = self._topics["_offsets"]
        for place, offset in offsets.items():
            batch.records.append((topic, dump({"format": FORMAT, "offset": offset}), self._keys[place], 0, None))
