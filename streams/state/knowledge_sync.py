"""Knowledge that follows an app's topic, and writes to it."""

import logging
import threading
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property

from pydantic import ValidationError

from vouchline.processors.knowledge.item_index import Change
from vouchline.processors.knowledge.store import Knowledge, storage_of
from vouchline.schemas.errors import InvalidEvent
from vouchline.schemas.framing import MAX_BYTES, too_large
from vouchline.schemas.knowledge import Item
from vouchline.schemas.records import KafkaRecord
from vouchline.schemas.strict_json import describe, read_object
from vouchline.schemas.values import dump
from vouchline.streams.kafka.reader import Reader
from vouchline.streams.kafka.topic_tailer import TopicTailer
from vouchline.streams.kafka.topics import Topics
from vouchline.streams.kafka.transaction import Transactions, one_off

log = logging.getLogger("vouchline")


class KnowledgeSync:
    """Where it is `fresh`, each read first catches up with the topic. A worker polls between batches instead."""

    def __init__(self, knowledge: Knowledge, reader: Reader, topics: Topics, app: str, fresh: bool) -> None:
        self._storage, self._reader, self._topics, self._app = storage_of(knowledge), reader, topics, app
        self._tail, self._turn = TopicTailer(reader, topics["knowledge"]), threading.RLock()
        self._storage.write = self._write
        if fresh:
            self._storage.catch_up = self._catch_up
        self._catch_up()

    def refresh(self) -> None:
        self._storage.index.apply(list(_changes(self._tail.poll())))

    def _catch_up(self) -> None:
        with self._turn:
            self._storage.index.apply(list(_changes(self._tail.catch_up())))

    @cached_property
    def _transactions(self) -> Transactions:
        self._reader.require("Write", [self._topics["knowledge"]])
        return one_off(self._reader.connection, self._topics, f"{self._app}.knowledge")

    def _write(self, changes: Sequence[Change]) -> None:
        values = {id.encode(): dump(item) if item else None for id, item in changes}
        if (largest := max((len(value or b"") for value in values.values()), default=0)) > MAX_BYTES:
            raise too_large(largest)
        with self._turn:
            self._transactions.commit((self._topics["knowledge"], value, key, 0, None) for key, value in values.items())
            self._catch_up()


def _changes(records: Iterable[KafkaRecord]) -> Iterator[Change]:
    for record in records:
        id = (record.key or b"").decode(errors="backslashreplace")
        try:
            yield id, None if record.value is None else Item.model_validate(read_object(record.value))
        except (InvalidEvent, ValidationError) as error:
            why = describe(error, ["value", "about"]) if isinstance(error, ValidationError) else error
            log.warning("%s is no item of knowledge: %s", record.place, why)
            yield id, None  # compaction will drop what it replaces
