"""Who has edited the event of a case while it was a dead letter. Its trace has only the result."""

import threading
from typing import NamedTuple

from vouchline.schemas.record_json import record_from_json
from vouchline.schemas.values import parse
from vouchline.streams.admin import resolutions
from vouchline.streams.kafka.reader import Reader, TopicPartitionKey


class EventEdit(NamedTuple):
    """It has no value of the event, and not the note, which may quote one."""

    at: str
    by: str
    steps: list[str]
    letter: str


class EventEdits:
    """Each look-up reads only the resolutions that are new. Threads may share it."""

    def __init__(self, reader: Reader, app: str) -> None:
        self._reader = reader
        self._app = app
        self._edits: dict[bytes | None, tuple[str, EventEdit]] = {}
        """By its resolution's key, each with the place of the record that it changed."""
        self._read_to: dict[TopicPartitionKey, int] = {}
        self._lock = threading.Lock()

    def of(self, origin: str | None) -> list[EventEdit]:
        """The edits of the record at this place, oldest first. Raises Denied if the topic may be seen and not read."""
        if not (origin and resolutions.is_seen(self._reader, self._app)):
            return []
        with self._lock:
            self._catch_up()
            return sorted(edit for place, edit in self._edits.values() if place == origin)

    def _catch_up(self) -> None:
        ends = self._reader.ends(self._reader.places(resolutions.topic_of(self._app)))
        for record in self._reader.between(self._read_to, ends):
            if not record.value:
                self._edits.pop(record.key, None)
            elif (one := parse(record.value))["action"] == "edit":
                edit = EventEdit(one["at"], one["by"], one["steps"], one["letter"])
                self._edits[record.key] = record_from_json(one["was"]).place, edit
        self._read_to = ends
