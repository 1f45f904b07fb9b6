"""The sink role: an app's topics, loaded into its DuckDB file."""

import gc
import logging
import time
from collections import Counter
from collections.abc import Callable
from contextlib import AbstractContextManager, closing
from pathlib import Path
from threading import Event

from vouchline.processors.engine.compiled_app import CompiledApp
from vouchline.schemas.errors import Unavailable
from vouchline.sinks.duckdb.database import Held, Store, Unwritable, opened
from vouchline.sinks.duckdb.loader import TOPICS, Load
from vouchline.sinks.prometheus.recorder import Meter
from vouchline.streams.kafka.external_offset_reader import ExternalOffsetReader, sources_of
from vouchline.streams.kafka.reader import Reader, deleted
from vouchline.streams.kafka.schema_registry import registry_at
from vouchline.streams.kafka.topics import names_of

_EVERY = 2.0
_MOST = 20 << 20
"""The most bytes in one load, which bounds memory. A record counts as `_OVERHEAD` more than its value."""
_OVERHEAD = 200

log = logging.getLogger("vouchline")


def sink(app: CompiledApp, reader: Reader, store: Path, meter: Meter, stopping: Event) -> None:
    # A load is a great many small objects with no cycles, which the default thresholds would scan again and again.
    gc.freeze()
    gc.set_threshold(1_000_000)
    role = _Sink(app, reader, store, meter, stopping)
    try:
        while not stopping.is_set():
            role.follow()
    except Held:
        log.info("stopping without the last load; the next start reads it again")
    except (Unwritable, OSError) as error:
        raise Unavailable(
            f"cannot write the store ({error}). Check that there is room beside {store} and in the folder for "
            "temporary files. The sink then goes on where it was, and loses nothing that Kafka still keeps"
        ) from None


class _Sink:
    def __init__(self, app: CompiledApp, reader: Reader, path: Path, meter: Meter, stopping: Event) -> None:
        self._app, self._reader, self._path, self._meter, self._stopping = app.name, reader, path, meter, stopping
        self._names, self._registry = names_of(app), registry_at(reader.connection.registry)
        self._short = {self._names[short]: short for short in TOPICS}
        self._feed: ExternalOffsetReader | None = None

    def follow(self) -> None:
        """Until it is stopped, or what it has read no longer continues what the file holds."""
        with self._open() as store:
            stored = store.offsets()
        sources = sources_of(self._reader, self._short)
        trace_id = next(id for topic, id, _ in sources if topic == self._names["trace"])
        if not self._feed:
            log.info("ready, loading into %s", self._path)
        with closing(feed := ExternalOffsetReader(self._reader, sources, stored)):
            self._feed = feed
            while not self._stopping.is_set():
                load = Load(self._registry, trace_id)
                counts = self._read(feed, load)
                gaps, feed.gaps = feed.gaps, []
                for place, gap in gaps:
                    log.error("%s. %s lacks them; its table `unreadable` says so", deleted(place, gap), self._path)
                    load.unreadable(*place, gap.start, deleted(place, gap))
                if sources_of(self._reader, self._short) != sources:
                    return  # a topic was created again, or has more partitions
                if counts or gaps or not self._path.exists():
                    with self._open() as store:
                        if store.offsets() != stored:
                            return  # another sink has loaded into it, or it was replaced
                        load.commit(store, stored := stored | feed.offsets)
                for short in TOPICS:
                    self._meter.add("records", counts[short], short)
                self._measure()

    def _read(self, feed: ExternalOffsetReader, load: Load) -> Counter[str]:
        counts, size, due = Counter[str](), 0, time.monotonic() + _EVERY
        while size < _MOST and time.monotonic() < due and not self._stopping.is_set():
            for record in feed.poll():
                load.take(short := self._short[record.topic], record)
                counts[short] += 1
                size += len(record.value or b"") + _OVERHEAD
            self._meter.beat()
        return counts

    def _measure(self) -> None:
        for topic, lag in (self._feed.lags() if self._feed else {}).items():
            self._meter.set("lag", lag, self._short[topic])

    def _open(self) -> AbstractContextManager[Store]:
        return opened(self._path, self._app, self._waiting(), write=True)

    def _waiting(self) -> Callable[[], bool]:
        due, said = time.monotonic() + _EVERY, False

        def again() -> bool:
            nonlocal due, said
            self._meter.beat()
            if time.monotonic() < due:
                return True
            if not said:
                log.warning("waiting for another process to close %s; nothing is lost meanwhile", self._path)
            due, said = time.monotonic() + _EVERY, True
            self._measure()
            return not self._stopping.is_set()

        return again
