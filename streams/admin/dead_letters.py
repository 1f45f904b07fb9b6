"""Dead letters: listing them, and sending them round again."""

import logging
from collections.abc import Sequence
from typing import Any

from vouchline.schemas.errors import VouchlineError
from vouchline.schemas.record_json import record_from_json
from vouchline.schemas.records import KafkaRecord
from vouchline.schemas.values import parse
from vouchline.streams.kafka.batch import Batch
from vouchline.streams.kafka.parcels import parcel
from vouchline.streams.kafka.reader import Reader
from vouchline.streams.kafka.topics import Topics
from vouchline.streams.kafka.transaction import one_off

Letter = dict[str, Any]
_AT_ONCE = 200
log = logging.getLogger("vouchline")


def dead_letters(reader: Reader, topic: str) -> list[Letter]:
    """Those that have not been re-driven, oldest first."""
    return sorted(map(parse, reader.latest(topic).values()), key=lambda d: (d["at"], d["origin"]["offset"]))


def redrive(reader: Reader, topics: Topics, app: str, letters: Sequence[Letter]) -> int:
    """Each goes to the inbox in the transaction that takes it off the list. Returns how many did."""
    transactions = one_off(reader.connection, topics, f"{app}.redrive")
    reader.require("Write", [topics["_inbox"], topics["dead"]])
    sent = 0
    for start in range(0, len(letters), _AT_ONCE):
        batch = Batch(lambda *_: None, frozenset())
        for letter in letters[start : start + _AT_ONCE]:
            draft = batch.draft()
            try:
                if letter["kind"] != "gap":  # that has nothing to send, and only leaves the list
                    record = _whole(reader, letter)
                    partition = record.partition % topics.partitions
                    draft.records.append((topics["_inbox"], parcel(letter["kind"], record), None, partition, None))
                draft.require_within(topics.max_bytes)
            except VouchlineError as error:
                log.warning("%s stays: %s", letter["letter"], error)
            else:
                batch.records += [*draft.records, topics.tombstone("dead", letter["letter"])]
                sent += 1
        transactions.commit(batch.records)
    return sent


def _whole(reader: Reader, letter: Letter) -> KafkaRecord:
    if letter["kind"] == "internal":
        raise VouchlineError("it is no event or label, but a record that did not belong on an internal topic")
    kept = record_from_json(letter)
    if not letter["cut"]:
        return kept
    place = kept.topic, kept.partition
    if place in reader.places(kept.topic) and reader.ends([place])[place] > kept.offset:
        for record in reader.between({place: kept.offset}, {place: kept.offset + 1}):
            if record.place == kept.place:
                return record
    raise VouchlineError(f"only a prefix of it was kept, and {kept.topic} has it no more")
