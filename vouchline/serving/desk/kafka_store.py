"""The desk's store on Kafka. While its topic cannot be used, it works in memory, and says so."""

import logging
import threading
import time
from collections.abc import Callable, Iterable
from contextlib import closing, suppress
from itertools import count

from confluent_kafka import KafkaException

from vouchline.schemas.chain import fresh
from vouchline.schemas.errors import Unavailable, VouchlineError
from vouchline.schemas.records import KafkaRecord
from vouchline.schemas.values import now
from vouchline.serving.desk.ledger import Ledger
from vouchline.serving.desk.store import DeskStore
from vouchline.streams.kafka.connection import REQUEST_TIMEOUT
from vouchline.streams.kafka.desk_topic import prepare_desk
from vouchline.streams.kafka.external_offset_reader import ExternalOffsetReader, Source, sources_of
from vouchline.streams.kafka.reader import Reader

_CLOCK = "/clock/"
"""It starts the key of a tombstone that a server writes to learn the broker's time, and that it may write and read."""
_PROBE_SECONDS = 5
_RETRY_SECONDS = 30

log = logging.getLogger("vouchline")


class KafkaDeskStore(DeskStore):
    """Its clock is the broker's, as that stamps the records. So a lease lasts equally long on every server."""

    def __init__(self, reader: Reader, app: str) -> None:
        super().__init__()
        self._reader = reader
        self._app = app
        self._topic = ""
        self._producer = reader.connection.producer(
            {"message.timeout.ms": 10_000, "linger.ms": 0, "allow.auto.create.topics": False}
        )
        self._is_shared = False
        self._source: Source | None = None
        self._read_to = 0
        self._awaited: dict[str, bool | None] = {}
        """By the key of each record that a thread here has written and waits for, whether it stood."""
        self._epoch = now() - _steady()
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._follow, name="desk", daemon=True)
        self._thread.start()

    def now(self) -> int:
        return self._epoch + _steady()

    def close(self) -> None:
        self._stopping.set()
        self._thread.join(5)
        self._producer.flush(1)

    def catch_up(self) -> None:
        self._wait_for(lambda: self._is_shared or self.warning)
        if self._is_shared:
            (end,) = self._reader.ends([(self._topic, 0)]).values()
            self._wait_for(lambda: self._read_to >= end or not self._is_shared)

    def _wait_for(self, condition: Callable[[], object]) -> None:
        with self._lock:
            if not self._lock.wait_for(condition, REQUEST_TIMEOUT):
                raise Unavailable("the desk's topic has not been read yet")

    def _append(self, key: str, value: bytes) -> bool:
        with self._lock:
            if not self._is_shared:
                return super()._append(key, value)
            self._awaited[key] = None
        try:
            self._producer.produce(self._topic, value, key.encode(), 0)
            self._wait_for(lambda: self._awaited.get(key, False) is not None or not self._is_shared)
            return bool(self._awaited.get(key))
        finally:
            with self._lock:
                self._awaited.pop(key, None)

    def _remove(self, keys: Iterable[str]) -> None:
        with self._lock:
            if not self._is_shared:
                super()._remove(keys)
                return
        with suppress(BufferError):
            for key in keys:
                self._producer.produce(self._topic, None, key.encode(), 0)

    def _follow(self) -> None:
        while not self._stopping.is_set():
            try:
                self._topic = prepare_desk(self._reader, self._app)
                self._keep_up()
            except (KafkaException, Unavailable) as error:  # rulings cannot be sent either
                log.warning("cannot follow the desk's topic: %s", error)
                self._stopping.wait(1)
            except VouchlineError as error:
                self._go_on_alone(f"leases, skips and hand-overs hold only on this server, until it stops: {error}")
                self._stopping.wait(_RETRY_SECONDS)

    def _go_on_alone(self, warning: str) -> None:
        if warning != self.warning:
            log.warning("%s", warning)
        with self._lock:
            if self._is_shared:
                self._offsets = count(self._read_to)
            self._is_shared, self._source, self.warning = False, None, warning
            self._lock.notify_all()

    def _keep_up(self) -> None:
        """Read the topic until it is replaced. What was stored in memory gives way once it has been read to its end."""
        source = self._first_partition()
        is_known = source == self._source
        ledger = self._ledger if is_known else Ledger()
        with closing(ExternalOffsetReader(self._reader, {source}, {source: self._read_to * is_known}, True)) as feed:
            clock = f"{_CLOCK}{fresh().hex()[:16]}"
            probed, is_read = -float(_PROBE_SECONDS), is_known
            while not self._stopping.is_set():
                records = list(feed.poll())
                self._producer.poll(0)
                with self._lock:
                    for record in records:
                        is_read = self._take(ledger, record, clock) or is_read
                    if is_read:
                        self._ledger, self._source, self._read_to = ledger, source, feed.offsets[source]
                        self._is_shared, self.warning = True, None
                        self._lock.notify_all()
                if time.monotonic() - probed > _PROBE_SECONDS:
                    probed = time.monotonic()
                    if not self._probe(ledger, source):
                        return
                    if not is_read:
                        self._producer.produce(self._topic, None, clock.encode(), 0)

    def _take(self, ledger: Ledger, record: KafkaRecord, clock: str) -> bool:
        """Returns whether it is this server's own `clock` record."""
        key = (record.key or b"").decode(errors="replace")
        stood = False
        with suppress(ValueError):  # a clock record, or one of a later release
            stood = ledger.take(record.offset, key, record.value)
        if key == clock or key in self._awaited:
            self._epoch = record.timestamp - _steady()
        if key in self._awaited:
            self._awaited[key] = stood
        return key == clock

    def _probe(self, ledger: Ledger, source: Source) -> bool:
        """Follow deletions from the topic's start. Returns whether it is still the same topic."""
        self._reader.require("Write", [self._topic])
        if not self._reader.existing([self._topic]) or self._first_partition() != source:
            return False
        (start,) = self._reader.beginnings([(self._topic, 0)]).values()
        with self._lock:
            ledger.forget_before(start)
        return True

    def _first_partition(self) -> Source:
        """Only it is used, also if partitions were added."""
        return min(sources_of(self._reader, [self._topic]))


def _steady() -> int:
    return time.monotonic_ns() // 1_000_000
