"""Carrying out an order on dead letters, so that each leaves the list exactly once, whoever else acts on it.

All who act use one transactional id. Taking it fences the one before, and only then is the list read to its end. So
either we see what the other has committed, or the other's commit fails.
"""

import logging
import random
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from confluent_kafka import KafkaException

from vouchline.processors.dead_letters.causes import is_lost
from vouchline.processors.dead_letters.contents import SENDABLE, Contents
from vouchline.processors.dead_letters.edits import Edited, edited
from vouchline.processors.dead_letters.orders import Order
from vouchline.schemas.errors import InvalidEvent, Unavailable, VouchlineError
from vouchline.schemas.values import dump, now, parse
from vouchline.streams.admin import resolutions
from vouchline.streams.admin.dead_letters import Letter, whole_record
from vouchline.streams.kafka.acl_errors import Denied
from vouchline.streams.kafka.batch import Batch, Outgoing
from vouchline.streams.kafka.parcels import parcel
from vouchline.streams.kafka.reader import Reader, TopicPartitionKey
from vouchline.streams.kafka.topics import Topics
from vouchline.streams.kafka.transaction import Aborted, Transactions

GONE = "it has left the list: somebody has re-driven, dismissed or erased it"

_PER_TRANSACTION = 200
_TRIES = 12
log = logging.getLogger("vouchline")


@dataclass
class Outcome:
    """What came of an order, or in a dry run what would."""

    done: list[str] = field(default_factory=list)
    refused: dict[str, VouchlineError] = field(default_factory=dict)
    """The letters that stay on the list, each with the reason."""
    gone: list[str] = field(default_factory=list)
    """Those that somebody else took off it first."""


class _Ready(NamedTuple):
    """A letter, and the records that resolve it."""

    letter: Letter
    records: list[Outgoing]


class _OpenLetters:
    """Which of some letters are on the list. Each `catch_up` reads only what is new."""

    def __init__(self, reader: Reader, topics: Topics, letters: Sequence[Letter]) -> None:
        self._reader = reader
        self._places = {(topics["dead"], topics.partition_for(letter["letter"])) for letter in letters}
        self._times: dict[bytes | None, str | None] = {letter["letter"].encode(): None for letter in letters}
        self._read_to: dict[TopicPartitionKey, int] = {}

    def catch_up(self) -> None:
        ends = self._reader.ends(self._places)
        for record in self._reader.between(self._read_to, ends):
            if record.key in self._times:
                self._times[record.key] = parse(record.value)["at"] if record.value else None
        self._read_to = ends

    def has(self, letter: Letter) -> bool:
        """One that was re-driven and has failed again has the same name, and is another letter."""
        return bool(self._times[letter["letter"].encode()] == letter["at"])


class Resolver:
    """Carries out one order."""

    def __init__(self, reader: Reader, topics: Topics, contents: Contents, order: Order) -> None:
        self._reader = reader
        self._topics = topics
        self._contents = contents
        self._order = order
        self._app = contents.app.name
        self._recorded_in: str | None = resolutions.topic_of(self._app)
        self._transactions: Transactions | None = None
        self._outcome = Outcome()

    def resolve(self, letters: Sequence[Letter]) -> Outcome:
        """For each letter, one transaction sends its record, takes it off the list, and records who did so."""
        self._order.require_fit_for(len(letters))
        if self._order.dry_run or not letters:
            self._outcome.done = [one.letter["letter"] for one in self._ready(letters)]
            return self._outcome
        self._reader.require("Write", [self._topics["_inbox"], self._topics["dead"]])
        self._provide_topic()
        listed = _OpenLetters(self._reader, self._topics, letters)
        listed.catch_up()  # the long read comes before our turn
        for start in range(0, len(letters), _PER_TRANSACTION):
            if ready := list(self._ready(letters[start : start + _PER_TRANSACTION])):
                self._commit(ready, listed)
        return self._outcome

    def _provide_topic(self) -> None:
        try:
            resolutions.provide(self._reader, self._app)
        except VouchlineError as error:
            if self._order.action != "redrive" or isinstance(error, Unavailable):
                raise
            log.warning("who re-drives is not recorded: %s", error)  # version 0.1.0 needed no such topic
            self._recorded_in = None

    def _ready(self, letters: Sequence[Letter]) -> Iterator[_Ready]:
        for letter in letters:
            try:
                yield _Ready(letter, self._records(letter))
            except Unavailable:
                raise
            except VouchlineError as error:
                self._outcome.refused[letter["letter"]] = error

    def _records(self, letter: Letter) -> list[Outgoing]:
        order, topics, kind = self._order, self._topics, letter["kind"]
        batch = Batch(lambda *_: None, frozenset())
        result: Edited | None = None
        if order.action != "dismiss" and is_lost(letter):  # it could answer a question that has been opened again since
            raise InvalidEvent("it came too late; dismiss it, and rule on its case or correct it if need be")
        if order.action == "edit":
            result = self._edited(letter)
            sent = parcel(kind, result.record)
            batch.records.append((topics["_inbox"], sent, None, topics.partition_for(result.key), None))
        elif order.action == "redrive" and kind == "internal":
            raise VouchlineError("it is no event or label, so it cannot be sent again; dismiss it")
        elif order.action == "redrive" and kind in SENDABLE:  # any other has nothing to send, and only leaves the list
            record = whole_record(self._reader, letter)
            partition = record.partition % topics.partitions
            batch.records.append((topics["_inbox"], parcel(kind, record), None, partition, None))
        batch.records.append(topics.tombstone("dead", letter["letter"]))
        if self._recorded_in:
            resolution = dump(order.record(letter, result, now()))
            batch.records.append((self._recorded_in, resolution, order.key(letter["letter"]).encode(), 0, None))
        batch.require_within(topics.max_bytes)
        return batch.records

    def _edited(self, letter: Letter) -> Edited:
        edit = self._order.edit
        if letter["kind"] not in SENDABLE:
            raise InvalidEvent("it is no event or label, so there is nothing to edit")
        record = whole_record(self._reader, letter, needs_value=edit.text is None)
        return edited(self._contents, letter, record, edit, self._order.by)

    def _commit(self, ready: list[_Ready], listed: _OpenLetters) -> None:
        """Commit those that are still on the list. If somebody fences us, take another turn."""
        has_tried = False
        for attempt in range(_TRIES):
            try:
                transactions = self._transactions or Transactions(
                    self._reader.connection, f"{self._app}.redrive.0", self._topics
                )
                self._transactions = transactions
                listed.catch_up()
                still_listed = [one for one in ready if listed.has(one.letter)]
                ours = self._recorded_keys() if has_tried and len(still_listed) < len(ready) else set()
                if still_listed:
                    has_tried = True
                    transactions.commit(record for one in still_listed for record in one.records)
            except (KafkaException, Aborted) as error:
                if not _is_fencing(error):
                    raise
                log.info("somebody else is acting on dead letters, and has fenced us; taking another turn")
                self._transactions = None
                time.sleep(random.uniform(0, min(0.2 * 2**attempt, 4)))
            else:
                return self._count(ready, still_listed, ours)
        raise Unavailable(f"others are acting on dead letters; {len(self._outcome.done):,} were done, so try again")

    def _recorded_keys(self) -> set[bytes]:
        """A commit may have gone through just before it was fenced."""
        with suppress(Denied):
            return set(self._reader.latest(self._recorded_in)) if self._recorded_in else set()
        return set()

    def _count(self, ready: list[_Ready], committed: list[_Ready], recorded: set[bytes]) -> None:
        names = {one.letter["letter"] for one in committed}
        for name in (one.letter["letter"] for one in ready):
            if name in names or self._order.key(name).encode() in recorded:
                self._outcome.done.append(name)
            else:
                self._outcome.gone.append(name)


def _is_fencing(error: Any) -> bool:
    """Being fenced is fatal to a producer, though it may hear only that its transaction has failed."""
    return isinstance(error, Aborted) or bool(error.args[0].fatal())
