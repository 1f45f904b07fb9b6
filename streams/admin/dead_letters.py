"""Reading an app's dead letters."""

from typing import Any

from vouchline.schemas.errors import VouchlineError
from vouchline.schemas.record_json import record_from_json
from vouchline.schemas.records import KafkaRecord
from vouchline.schemas.values import parse
from vouchline.streams.kafka.reader import Reader

Letter = dict[str, Any]
"""A record of the dead-letter topic, as `dead.avsc` describes it."""


def dead_letters(reader: Reader, topic: str) -> list[Letter]:
    """The dead letters on `topic` that have not been re-driven or dismissed, oldest first."""
    letters = map(parse, reader.latest(topic).values())
    return sorted(letters, key=lambda letter: (letter["at"], letter["origin"]["offset"]))


def whole_record(reader: Reader, letter: Letter, needs_value: bool = True) -> KafkaRecord:
    """The record that a letter is about. If the letter has only its start, it is read from its topic.

    Raises VouchlineError if that has it no more, unless only the value was cut and nobody `needs_value`.
    """
    kept = record_from_json(letter)
    if not letter["cut"]:
        return kept
    place = kept.topic, kept.partition
    if place in reader.places(kept.topic) and reader.ends([place])[place] > kept.offset:
        for record in reader.between({place: kept.offset}, {place: kept.offset + 1}):
            if record.place == kept.place:  # the timestamp too, as the topic may have been created again
                return record._replace(headers=kept.headers | record.headers)  # the app's chosen ones are not read
    if not needs_value and _only_value_was_cut(kept, letter["size"]):
        return kept._replace(value=b"")
    raise VouchlineError(f"only a prefix of it was kept, and {kept.topic} has it no more")


def _only_value_was_cut(kept: KafkaRecord, size: int) -> bool:
    """A letter has sixteen times as much room for the value as for the key or a header."""
    length = len(kept.value or b"")
    return length < size and all(16 * len(part) < length for part in (kept.key or b"", *kept.headers.values()))
