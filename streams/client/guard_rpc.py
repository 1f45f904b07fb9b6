"""A guard over Kafka: request and reply, and the journal of runs as a topic."""

import threading
import time
from collections import OrderedDict
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from vouchline.processors.systems.guard.journal import Run
from vouchline.schemas.errors import InvalidEvent, Unavailable
from vouchline.schemas.formats import refuse_if_later
from vouchline.schemas.records import Decision, KafkaRecord
from vouchline.schemas.values import dump
from vouchline.streams.client.app_connection import AppConnection, KeyedValue
from vouchline.streams.kafka.topic_tailer import TopicTailer

_REMEMBERED = 100_000


class Replies:
    """The latest revision for each recent id, so that a call that is made again finds its answer, or its ruling."""

    def __init__(self, kafka: AppConnection) -> None:
        topic = kafka.topics["decisions"]
        self._kafka, self._tail, self._turn = kafka, TopicTailer(kafka.reader, topic), threading.Lock()
        self._latest = OrderedDict[str, bytes]()

    def _take(self, records: Iterable[KafkaRecord]) -> None:
        for record in records:
            with suppress(InvalidEvent, ValueError, LookupError, TypeError):
                self._latest[id := self._kafka.id_of_decision(record.value)] = record.value or b""
                self._latest.move_to_end(id)
            if len(self._latest) > _REMEMBERED:
                self._latest.popitem(last=False)

    def ask(self, event: dict[str, Any], timeout: float, for_a_person: float) -> Decision:
        """It waits so many seconds for the workers, and then so many for a ruling on an abstention."""
        with self._turn:
            self._take(self._tail.catch_up())
        if event["id"] not in self._latest:
            self._kafka.produce("events", [self._kafka.keyed_event(event)])
        started = time.monotonic()
        while True:
            waited, found = time.monotonic() - started, self._latest.get(event["id"])
            if found:
                decision = self._kafka.decision(found)
                if decision["verdict"].status != "abstain" or waited >= for_a_person:
                    return decision
            elif waited > timeout:
                raise Unavailable(
                    f"no worker of {self._kafka.app.name} answered in {timeout:g} s; `vouchline run` starts them"
                )
            with self._turn:
                self._take(self._tail.poll(0.02))


class TopicJournal:
    """The topic has one partition, so all who start a key agree on who was first."""

    def __init__(self, kafka: AppConnection) -> None:
        self._kafka, self._tail, self._turn = (
            kafka,
            TopicTailer(kafka.reader, kafka.topics["runs"]),
            threading.Lock(),
        )
        self._started, self._finished = dict[str, Run](), dict[str, int]()
        self._keys, self._unread = dict[str, str](), dict[str, bytes]()

    def _catch_up(self) -> None:
        with self._turn:
            for record in self._tail.catch_up():
                own, _, rest = (record.key or b"").decode(errors="replace").partition("/")
                if rest == "result":
                    self._finished[own] = record.offset
                elif record.value and own not in self._started:
                    try:
                        self._started[own] = run = Run.model_validate_json(record.value)
                        self._keys.setdefault(run.call, own)
                    except ValueError:
                        self._unread[own] = record.value

    def of_call(self, call: str) -> Run | None:
        self._catch_up()
        return self.find(self._keys[call]) if call in self._keys else None

    def find(self, key: str) -> Run | None:
        self._catch_up()
        if key in self._unread:
            refuse_if_later(self._unread[key], "the record of this call")  # or it would run again
        if key not in self._finished:
            return self._started.get(key)
        place, offset = (self._kafka.topics["runs"], 0), self._finished[key]  # results may be large, so none is held
        stored = [record.value for record in self._kafka.reader.between({place: offset}, {place: offset + 1})]
        if stored and stored[0]:
            return Run.model_validate_json(stored[0])
        return self._started[key].model_copy(
            update={"state": "failed", "result": "it has run, and its result was erased"}
        )

    def begin(self, run: Run) -> Run:
        self._kafka.produce("runs", [KeyedValue(f"{run.key}/{run.attempt}".encode(), dump(run))])
        return self.find(run.key) or run

    def finish(self, run: Run) -> None:
        self._kafka.produce("runs", [KeyedValue(f"{run.key}/result".encode(), dump(run))])
