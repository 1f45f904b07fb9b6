"""The dead letters that a server lists, and what its reviewers do about them."""

import threading
import time
from collections.abc import Sequence
from typing import Any

from vouchline.processors.dead_letters.causes import Entry
from vouchline.processors.dead_letters.contents import Contents
from vouchline.processors.dead_letters.orders import Order
from vouchline.serving.backend.index import Index, JsonRecord
from vouchline.streams.admin.event_edits import EventEdits
from vouchline.streams.admin.resolutions import resolutions
from vouchline.streams.admin.resolving import Outcome, Resolver
from vouchline.streams.kafka.connection import REQUEST_TIMEOUT
from vouchline.streams.kafka.reader import Reader
from vouchline.streams.kafka.schema_registry import registry_at
from vouchline.streams.kafka.topics import Topics


class DeadLetters:
    """The letters themselves are in the `index`. It holds an entry for each, so that a list reads only one page."""

    def __init__(self, index: Index, reader: Reader, topics: Topics, app: str) -> None:
        self._index = index
        self._reader = reader
        self._topics = topics
        self._app = app
        self.edits = EventEdits(reader, app)
        self.registry = registry_at(reader.connection)
        self._entries: dict[str, Entry] = {}
        self._acting = threading.Lock()
        """This server's reviewers take turns, rather than fence each other."""

    def take(self, name: str, letter: JsonRecord | None) -> None:
        """Note a record of the dead-letter topic. None is a tombstone."""
        entry = Entry.of(letter) if letter else None
        self._index.put("dead", name, letter)
        if entry:
            self._entries[name] = entry
        else:
            self._entries.pop(name, None)

    def entries(self) -> list[Entry]:
        """Oldest first."""
        return sorted(self._entries.copy().values())

    def letters(self, entries: Sequence[Entry]) -> list[JsonRecord]:
        """Those that are still on the list."""
        found = ((entry, self._index.get("dead", entry.letter)) for entry in entries)
        return [letter for entry, letter in found if letter and Entry.of(letter) == entry]

    def resolve(self, contents: Contents, order: Order, letters: Sequence[JsonRecord]) -> Outcome:
        """Carry out an order, and wait a little until the list shows it."""
        resolver = Resolver(self._reader, self._topics, contents, order)
        if order.dry_run:
            return resolver.resolve(letters)
        with self._acting:
            outcome = resolver.resolve(letters)
        # One that fails again comes back under the same name, so only the follower may take it off the list.
        deadline, done = time.monotonic() + REQUEST_TIMEOUT, set(outcome.done)
        for entry in (Entry.of(letter) for letter in letters if letter["letter"] in done):
            while self._entries.get(entry.letter) == entry and time.monotonic() < deadline:
                time.sleep(0.01)
        return outcome

    def resolved(self) -> list[dict[str, Any]]:
        """Newest first. They are read from their topic each time, so that nothing erased stays here."""
        return resolutions(self._reader, self._app)[::-1]
