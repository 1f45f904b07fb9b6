"""A desk on Kafka: requests go through the topics, and a thread follows what comes of them."""

import logging
import sqlite3
import threading
import time
from contextlib import closing, suppress
from datetime import datetime
from typing import Any

from confluent_kafka import KafkaException

from vouchline.processors.app.runtime import AppRuntime
from vouchline.schemas import avro, chain
from vouchline.schemas.chain import Trace
from vouchline.schemas.errors import InvalidEvent, Unavailable, VouchlineError
from vouchline.schemas.formats import FORMAT_OF
from vouchline.schemas.framing import Framer
from vouchline.schemas.records import FORMAT, KafkaRecord, Label
from vouchline.schemas.values import dump, millis, now, show
from vouchline.serving.backend import index
from vouchline.serving.backend.protocol import Backend, Conflict, NotFound, Sent
from vouchline.streams.admin import dead_letters
from vouchline.streams.client.case_reader import CaseReader
from vouchline.streams.client.merkle_log_reader import MerkleLogReader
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

log = logging.getLogger("vouchline")


class KafkaBackend(Backend):
    on_kafka = True

    def __init__(self, runtime: AppRuntime, reader: Reader) -> None:
        super().__init__(runtime)
        self._reader, self._topics = reader, prepare(reader, self.app)
        registry, self._short = registry_at(reader.connection.registry), {self._topics[s]: s for s in _FOLLOWED}
        self._framers = {short: Framer(FORMAT_OF[short], short, False, registry) for short in _FOLLOWED}
        reader.require("Write", [self._topics["events"], self._topics["labels"]])
        self._producer = reader.connection.producer(
            {"message.max.bytes": 4 << 20, "message.timeout.ms": 10_000, "linger.ms": 1}
        )
        self._problem: str | None = "it is reading the topics"
        self._since, self._stopping, self._redriving = now(), threading.Event(), threading.Lock()
        self._later = set[str]()
        self._span = chain.fresh().hex()[:16]
        self._thread = threading.Thread(target=self._follow, name="follower", daemon=True)
        self._thread.start()

    def unready(self) -> str | None:
        return self._problem

    def close(self) -> None:
        self._stopping.set()
        self._thread.join(5)

    def _follow(self) -> None:
        offsets: dict[Any, int] = {}
        while not self._stopping.is_set():
            try:
                with closing(
                    ExternalOffsetReader(self._reader, sources_of(self._reader, self._short), offsets, prompt=True)
                ) as feed:
                    self._keep_up(feed, offsets)
            except (KafkaException, VouchlineError) as error:
                self._problem = "Kafka does not answer"
                log.warning("cannot follow the topics: %s", error)
                self._stopping.wait(1)

    def _keep_up(self, feed: ExternalOffsetReader, offsets: dict[Any, int]) -> None:
        ends, asked = self._reader.ends((topic, partition) for topic, _, partition in feed.offsets), time.monotonic()
        while not self._stopping.is_set():
            for record in feed.poll():
                with suppress(*_UNREADABLE):  # `verify` tells of those
                    self._take(self._short[record.topic], record)
            offsets |= feed.offsets
            if self._problem and all(offsets[source] >= ends[source[0], source[2]] for source in feed.offsets):
                self._problem = None
            if time.monotonic() - asked > 5:  # a consumer says nothing of a broker that has gone
                asked = time.monotonic()
                self._reader.admin.list_topics(self._topics["decisions"], timeout=REQUEST_TIMEOUT / 2)

    def _take(self, short: str, record: KafkaRecord) -> None:
        key = (record.key or b"").decode(errors="replace")
        if not record.value:
            return self.index.put(short, key, None)
        found = self._framers[short].decode(record.value)
        if found.get("format", FORMAT) > FORMAT:
            if short not in self._later:
                log.warning("%s has records of a later release, which are left out; upgrade this one", record.topic)
            return self._later.add(short)
        if short in ("dead", "_skips") and found["origin"]["timestamp"] >= self._since:
            place = "{topic}/{partition}/{offset}".format(**found["origin"])
            if short == "dead":
                self.index.note_refusal(place, found["at"], found["reason"])
            else:
                self.index.note_skip(place, found["at"], record.headers.get(CASE_HEADER, b"").decode() or None)
        if short == "reviews" and self.index.get("erased", found["case"]):
            return None
        if short == "decisions":
            self.index.add(found)
            if self._span in (ticket := record.headers.get("traceparent", b"").decode(errors="replace")):
                self.index.note_decision(ticket, found)
        elif short == "erasures":
            self.index.forget(found["cases"])
        elif short != "_skips":
            self.index.put(short, key, found)
        return None

    def _produce(self, short: str, raw: bytes, key: str, headers: dict[str, str]) -> str:
        outcome, delivered = list[Any](), threading.Event()

        def heard(error: Any, message: Any) -> None:
            outcome.extend([error, f"{message.topic()}/{message.partition()}/{message.offset()}"])
            delivered.set()

        self._producer.produce(self._topics[short], raw, key.encode(), on_delivery=heard, headers=[*headers.items()])
        while not delivered.is_set():
            self._producer.poll(0.005)
        if outcome[0]:
            raise Unavailable(f"it did not reach {self._topics[short]}: {outcome[0].str()}")
        return str(outcome[1])

    def _send(self, raw: bytes, id: str, key: str) -> Sent:
        # A decision echoes its event's traceparent, and ce_id names an event that has no id of its own.
        ticket = f"00-{chain.fresh().hex()}-{self._span}-00"
        return Sent(id, key, self._produce("events", raw, key, {"ce_id": id, "traceparent": ticket}), ticket)

    def _label(self, label: Label) -> str:
        return self._produce("labels", dump(label), label.id, {})

    def _place(self, short: str, case: str) -> TopicPartitionKey:
        self.require_case(case)
        if (place := (self._topics[short], chain.partition_of(case))) not in self._reader.places(place[0]):
            raise NotFound(f"there is no case {show(case)}")
        return place

    def _starts(self, place: TopicPartitionKey, case: str) -> list[dict[TopicPartitionKey, int]]:
        """Where its records probably begin, and where they surely do."""
        times = [millis(datetime.fromisoformat(one["at"])) for one in self.index.revisions(case)[:1]]
        return [*(self._reader.since([place], at - _ON_THE_WAY) for at in times), {}]

    def logged(self, case: str) -> list[bytes]:
        if not MerkleLogReader(self._reader, self._topics.names).has_logs():
            return []
        place, links = self._place("_leaves", case), list[bytes]()
        for record in self._reader.between(self._starts(place, case)[0], self._reader.ends([place])):
            if record.value and case.encode() in record.value:
                with suppress(ValueError):  # `verify` tells of those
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

    def redrive(self, letter: index.JsonRecord) -> None:
        with self._redriving:
            if self.index.get("dead", letter["letter"]) != letter:
                raise Conflict("it has been re-driven already")
            if not dead_letters.redrive(self._reader, self._topics, self.app.name, [letter]):
                raise Conflict("it cannot be re-driven: it is no event or label, or only a part of it was kept")
            # One that fails again comes back under the same name, so only the follower may take it off the list.
            deadline = time.monotonic() + REQUEST_TIMEOUT
            while self.index.get("dead", letter["letter"]) == letter and time.monotonic() < deadline:
                time.sleep(0.01)
