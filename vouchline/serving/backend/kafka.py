"""The backend on Kafka: requests are produced to the topics, and a thread reads their outcomes into the index."""

import logging
import sqlite3
import threading
import time
from collections.abc import Sequence
from concurrent.futures import Future
from contextlib import closing, suppress
from datetime import datetime
from typing import Any

from confluent_kafka import KafkaException

from vouchline.processors.app.runtime import AppRuntime
from vouchline.processors.engine.inputs import RequestInput
from vouchline.processors.engine.revisions.orders import Tally
from vouchline.schemas import avro, chain
from vouchline.schemas.chain import Trace
from vouchline.schemas.errors import InvalidEvent, Unavailable, VouchlineError
from vouchline.schemas.formats import FORMAT_OF
from vouchline.schemas.framing import Framer
from vouchline.schemas.records import FORMAT, KafkaRecord, Label
from vouchline.schemas.review_briefs import with_briefs
from vouchline.schemas.values import dump, millis, now, show
from vouchline.serving.backend.dead_letters import DeadLetters
from vouchline.serving.backend.kafka_on_demand import KafkaOnDemand
from vouchline.serving.backend.protocol import Backend, Conflict, NotFound, Sent
from vouchline.serving.desk.kafka_store import KafkaDeskStore
from vouchline.serving.trace_context import event_headers, ticket_in
from vouchline.streams.client.case_reader import CaseReader
from vouchline.streams.client.merkle_log_reader import MerkleLogReader
from vouchline.streams.client.redeciding import note_record, send_orders, send_requests
from vouchline.streams.kafka.connection import REQUEST_TIMEOUT
from vouchline.streams.kafka.external_offset_reader import ExternalOffsetReader, sources_of
from vouchline.streams.kafka.reader import CASE_HEADER, Reader, TopicPartitionKey
from vouchline.streams.kafka.schema_registry import registry_at
from vouchline.streams.kafka.topics import prepare

_FOLLOWED = ("decisions", "reviews", "erasures", "_skips", "dead", "calibration", "drift")
_UNREADABLE = (
    InvalidEvent,
    ValueError,
    OverflowError,
    LookupError,
    TypeError,
    AttributeError,
    sqlite3.ProgrammingError,
)
_ON_THE_WAY = 3_600_000
"""Milliseconds before its decision within which a case is first looked for on the trace."""
_UNLISTED = "the workers refused it, and its dead letter is no longer listed"

log = logging.getLogger("vouchline")


def _place_of(origin: dict[str, Any]) -> str:
    """It has the record's time, since a topic that is created again uses the same offsets."""
    return "{topic}/{partition}/{offset}@{timestamp}".format(**origin)


class KafkaBackend(Backend):
    on_kafka = True

    def __init__(self, runtime: AppRuntime, reader: Reader) -> None:
        super().__init__(runtime)
        self._reader = reader
        self._topics = prepare(reader, self.app)
        self.on_demand = KafkaOnDemand(runtime, self.index, reader, self._topics)
        registry = registry_at(reader.connection)
        self._short_names = {self._topics[short]: short for short in _FOLLOWED}
        self._framers = {short: Framer(FORMAT_OF[short], short, False, registry) for short in _FOLLOWED}
        reader.require("Write", [self._topics["events"], self._topics["labels"]])
        self._producer = reader.connection.producer(
            {"message.max.bytes": 4 << 20, "message.timeout.ms": 10_000, "linger.ms": 1}
        )
        self.desk = KafkaDeskStore(reader, self.app.name)
        self._problem: str | None = "it is reading the topics"
        self._started = now()
        self._server_id = chain.fresh().hex()[:16]
        """It starts the ticket of each event that this server sends."""
        self._warned_of_later_format = set[str]()
        self.dead_letters: DeadLetters = DeadLetters(self.index, reader, self._topics, self.app.name)
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._follow, name="follower", daemon=True)
        self._thread.start()

    def unready(self) -> str | None:
        return self._problem

    @property
    def reader(self) -> Reader:
        return self._reader

    def close(self) -> None:
        self.on_demand.close()
        self._stopping.set()
        self.desk.close()
        self._thread.join(5)

    def _follow(self) -> None:
        """Read the topics until the server stops. After an outage it goes on where it was."""
        offsets: dict[Any, int] = {}
        while not self._stopping.is_set():
            try:
                sources = sources_of(self._reader, self._short_names)
                with closing(ExternalOffsetReader(self._reader, sources, offsets, prompt=True)) as feed:
                    self._keep_up(feed, offsets)
            except (KafkaException, VouchlineError) as error:
                self._problem = "Kafka does not answer"
                log.warning("cannot follow the topics: %s", error)
                self._stopping.wait(1)

    def _keep_up(self, feed: ExternalOffsetReader, offsets: dict[Any, int]) -> None:
        ends = self._reader.ends((topic, partition) for topic, _, partition in feed.offsets)
        last_probe = time.monotonic()
        while not self._stopping.is_set():
            for record in feed.poll():
                with suppress(*_UNREADABLE):  # `verify` reports those
                    self._take(self._short_names[record.topic], record)
            offsets |= feed.offsets
            if self._problem and all(at >= ends[topic, part] for (topic, _, part), at in feed.offsets.items()):
                self._problem = None
            if time.monotonic() - last_probe > 5:  # a consumer says nothing of a broker that has gone
                last_probe = time.monotonic()
                self._reader.admin.list_topics(self._topics["decisions"], timeout=REQUEST_TIMEOUT / 2)

    def _take(self, short: str, record: KafkaRecord) -> None:
        """Put one record of a followed topic into the index."""
        key = (record.key or b"").decode(errors="replace")
        if not record.value:
            if short == "dead":
                self._unlist(key)
            else:
                self.index.put(short, key, None)
            return
        found = with_briefs(self._framers[short].decode(record.value), record.headers)
        if found.get("format", FORMAT) > FORMAT:
            if short not in self._warned_of_later_format:
                log.warning("%s has records of a later release, which are left out; upgrade this one", record.topic)
                self._warned_of_later_format.add(short)
        elif short == "decisions":
            self.index.add(found)
            ticket = ticket_in(record.headers)
            if ticket.startswith(self._server_id):
                self.index.note_decision(ticket, found)
        elif short == "_skips":
            if place := self._recent_place(found["origin"]):
                self.index.note_skip(place, found["at"], record.headers.get(CASE_HEADER, b"").decode() or None)
        elif short == "dead":
            # A label may have been sent by another server, or before this one started.
            if place := _place_of(found["origin"]) if found["kind"] == "label" else self._recent_place(found["origin"]):
                self.index.note_refusal(place, found["at"], found["reason"])
            self.dead_letters.take(key, found)
        elif short == "calibration":
            self.promises.add(found)
        elif short == "erasures":
            self.index.forget(found["cases"])
        elif not (short == "reviews" and self.index.get("erased", found["case"])):
            self.index.put(short, key, found)
        for tally in self._tallies:
            note_record(tally, short, found)

    def _unlist(self, name: str) -> None:
        """A dead letter may have been erased, so its reason goes with it."""
        if (letter := self.index.get("dead", name)) and letter["kind"] == "label":
            self.index.note_refusal(_place_of(letter["origin"]), letter["at"], _UNLISTED)
        self.dead_letters.take(name, None)

    def _recent_place(self, origin: dict[str, Any]) -> str | None:
        """The place of a record, unless it is too old to be one that this server sent."""
        return _place_of(origin) if origin["timestamp"] >= self._started else None

    def _produce(self, short: str, raw: bytes, key: str, headers: dict[str, str]) -> str:
        """Send one record, and return its place once the broker has it."""
        delivery: Future[tuple[Any, Any]] = Future()
        self._producer.produce(
            self._topics[short],
            raw,
            key.encode(),
            on_delivery=lambda error, message: delivery.set_result((error, message)),
            headers=[*headers.items()],
        )
        while not delivery.done():
            self._producer.poll(0.005)
        error, message = delivery.result()
        if error:
            raise Unavailable(f"it did not reach {self._topics[short]}: {error.str()}")
        return f"{message.topic()}/{message.partition()}/{message.offset()}@{message.timestamp()[1]}"

    def _send(self, raw: bytes, id: str, key: str) -> Sent:
        ticket = self._server_id + chain.fresh().hex()
        headers = {"ce_id": id, **event_headers(ticket)}  # ce_id names an event that has no id of its own
        return Sent(id, key, self._produce("events", raw, key, headers), ticket)

    def label(self, label: Label) -> str:
        return self._produce("labels", dump(label), label.id, {})

    def request(self, requests: Sequence[RequestInput]) -> None:
        send_requests(self._reader, self._topics, requests)

    def _order(self, tally: Tally) -> None:
        send_orders(self._reader, self._topics, tally)

    def _place(self, short: str, case: str) -> TopicPartitionKey:
        """The partition of a topic that holds a case's records."""
        self.require_case(case)
        place = self._topics[short], chain.partition_of(case)
        if place not in self._reader.places(self._topics[short]):
            raise NotFound(f"there is no case {show(case)}")
        return place

    def _starts(self, place: TopicPartitionKey, case: str) -> list[dict[TopicPartitionKey, int]]:
        """Offsets from which to look for a case's records: shortly before its decision, and then from the start."""
        times = [millis(datetime.fromisoformat(one["at"])) for one in self.index.revisions(case)[:1]]
        return [*(self._reader.since([place], at - _ON_THE_WAY) for at in times), {}]

    def logged(self, case: str) -> list[bytes]:
        if not MerkleLogReader(self._reader, self._topics.names).has_logs():
            return []
        place, links = self._place("_leaves", case), list[bytes]()
        for record in self._reader.between(self._starts(place, case)[0], self._reader.ends([place])):
            if record.value and case.encode() in record.value:
                with suppress(ValueError):  # `verify` reports those
                    some = avro.published("leaves").decode(record.value)["links"]
                    links += [link for link in some if chain.read_link(link).case == case]
        return links

    def trace(self, case: str) -> Trace:
        for starts in self._starts(self._place("trace", case), case):
            with suppress(VouchlineError):
                (trace,) = CaseReader(self._reader, self.app, starts).traces([case])
                if not starts or {f"{case}/0", f"{case}/v0"} <= trace.records.keys():
                    return trace
        raise NotFound(f"there is no case {show(case)}")

    def receipt(self, case: str) -> bytes:
        try:
            return dump(MerkleLogReader(self._reader, self._topics.names).receipt(self.trace(case)))
        except (NotFound, Unavailable):
            raise
        except VouchlineError as error:
            raise Conflict(str(error)) from None
