"""One erasure, through every place that keeps values, and the record of it."""

import glob
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from vouchline.processors.audit.erasure import Selection
from vouchline.processors.audit.grouping import Piece
from vouchline.processors.engine.compiled_app import CompiledApp
from vouchline.processors.knowledge.store import Knowledge, storage_of
from vouchline.schemas import chain
from vouchline.schemas.errors import VouchlineError
from vouchline.schemas.records import FORMAT
from vouchline.schemas.values import iso, now, parse
from vouchline.sinks.duckdb.database import opened, retry_for, wal_of
from vouchline.sinks.duckdb.loader import Load
from vouchline.sinks.parquet.archive import Archive
from vouchline.sinks.render.terminal import counted, duration
from vouchline.streams.admin import compaction
from vouchline.streams.admin.dead_letters import dead_letters
from vouchline.streams.admin.erasure import Eraser
from vouchline.streams.client.case_reader import CaseReader
from vouchline.streams.kafka.reader import Reader
from vouchline.streams.kafka.topics import prepare
from vouchline.streams.state.knowledge_sync import KnowledgeSync
from vouchline.streams.state.rocksdb import drop_idle_copies

_BY_RETENTION = (
    "events",
    "labels",
    "decisions",
    "_joined",
    "_inbox",
    "_decision",
    "_check",
    "_dispatch",
    "_gate",
    "_repair",
)
_WORKERS_PATIENCE = 15.0
_STORE_TIMEOUT = 60.0


@dataclass
class ErasureRecord:
    """It names no subject. `removed` and `left` say, by place, what was done and when the rest clears."""

    format: int
    erasure: str
    app: str
    at: str
    reference: str | None
    cases: list[str] = field(default_factory=list)
    letters: list[str] = field(default_factory=list)
    not_found: list[str] = field(default_factory=list)
    """The flags of which nothing was left: erased before, or misspelled."""
    removed: dict[str, str] = field(default_factory=dict)
    left: dict[str, str] = field(default_factory=dict)
    to_do: list[str] = field(default_factory=list)
    """What the operator must still see to."""


class Erasure:
    def __init__(self, app: CompiledApp, reader: Reader, archives: Collection[Archive], reference: str | None) -> None:
        self._app, self._reader, self._archives, self._topics = app, reader, archives, prepare(reader, app)
        self._casebook, self._eraser = CaseReader(reader, app), Eraser(reader, self._topics, app.name)
        self.record = ErasureRecord(FORMAT, chain.fresh().hex(), app.name, iso(now()), reference)

    def remove(self, selection: Selection) -> None:
        """Order the workers first: the tombstones take away what the cases can be found by."""
        record, casebook, asked, before = self.record, self._casebook, selection.unmet(), self._erased()
        for archive in self._archives:
            selection.search(archive.pieces())
        moved: set[str] = set()
        selection.search(_noting_archives(casebook.pieces(), moved))
        traces, letters = casebook.traces(sorted(selection.cases)), dead_letters(self._reader, self._topics["dead"])
        if flying := selection.flying(traces, letters):
            record.to_do.append(f"{', '.join(flying)}: still on the way to a decision; erase again once it is made")
        selection.cases -= set(flying)
        record.cases = sorted(selection.cases)
        record.letters = selection.letters(letters)
        if known := self._retract(selection.subjects):
            record.removed[f"knowledge of the subject, {counted(known, 'item')}"] = "gone"
        record.not_found = selection.unmet()
        searched_for = selection.ids or selection.subjects or len(selection.found) < len(traces)
        if searched_for and (absent := moved - {file.name for archive in self._archives for file in archive.files()}):
            record.to_do.append(f"the archive with {min(absent)} was not searched; name its folder with --archive")

        parts = [item for manifest in casebook.manifests().values() for item in parse(manifest)["parts"].items()]
        histories = {(name, part["reads"][0]) for name, part in parts if part["kind"] == "history"}
        if histories and selection.found and (others := selection.remembering(casebook.pieces(), dict(histories))):
            fields = ", ".join(sorted({of for _, of in histories}))
            record.left[f"the history in {', '.join(others)}"] = (
                f"may hold an erased {fields}, until they are erased too"
            )

        live = [t for t in traces if t.case in selection.cases and f"{t.case}/{chain.ARCHIVED}" not in t.records]
        self._eraser.order(selection.orders(histories, {t.case: sum("/v" not in k for k in t.records) for t in live}))
        heading = {"erasure": record.erasure, "at": record.at, "reference": record.reference}
        self._eraser.tombstone(live, record.cases, record.letters, heading)
        if before >= selection.cases and not (record.letters or known or flying):
            record.cases, record.not_found = [], asked or record.not_found  # until compaction, they can still be found

    def _erased(self) -> set[str]:
        lots = self._reader.latest(self._topics["erasures"]).values()
        return {case for lot in lots for case in parse(lot).get("cases", ())}

    def _retract(self, subjects: Collection[str]) -> int:
        KnowledgeSync(knowledge := Knowledge(), self._reader, self._topics, self._app.name, fresh=False)
        ids = [id for id, item in storage_of(knowledge).index.held().items() if item.about in subjects]
        return len(knowledge.retract(*ids)) if ids else 0

    def finish(self, store: Path, state: Path, seconds: float) -> None:
        """What follows from all erasures so far. It can be done again."""
        self._eraser.order(())
        self._clean_archives()
        self._clean_store(store)
        record, name = self.record, self._app.name
        obeyed = self._eraser.obeyed(min(seconds, _WORKERS_PATIENCE) or _WORKERS_PATIENCE)
        for directory in state.glob(f"{glob.escape(self._topics['_state'])}-*"):
            drop_idle_copies(directory)
        if obeyed:
            record.removed["the workers' state and learned memory"] = "gone"
        else:
            record.to_do.append(f"no worker has cleaned its state; start {name}, then `vouchline erase --finish`")
        done = compaction.compact(self._reader, self._topics, name, seconds) if seconds else set()
        settings = compaction.settings_of(self._reader, self._topics, [*compaction.HOLDING_VALUES, *_BY_RETENTION])
        for short in filter(settings.__contains__, compaction.HOLDING_VALUES):  # an app may lack some topics
            lag = _span(settings[short].get(compaction.DEADLINE))
            if short != "_state" or obeyed:
                record.removed[self._topics[short]] = (
                    "gone" if short in done else f"tombstoned; compaction's deadline is {lag}"
                )
        for short in filter(settings.__contains__, _BY_RETENTION):
            record.left[self._topics[short]] = (
                f"clears by its retention, which is {_span(settings[short].get('retention.ms'))}"
            )
        record.left["a hash of each id, to skip a repeat"] = f"expires within {_span(str(self._app.horizon))}"

    def _clean_archives(self) -> None:
        cases = self._erased()
        for archive in self._archives:
            try:
                archive.erase(cases)
            except (VouchlineError, OSError) as error:
                self._note_failure(archive.folder, error)
                continue
            if archive.files():
                self.record.removed[str(archive.folder)] = "gone"
            else:
                self.record.to_do.append(
                    f"{archive.folder} has no archive of {self._app.name}; check the folder's name"
                )

    def _clean_store(self, path: Path) -> None:
        """Load all erasures into the DuckDB file. It counts as clean only if it can then be read whole."""
        load = Load(None, "")
        for erasure in self._reader.whole(self._topics["erasures"]):
            load.take("erasures", erasure)
        try:
            if path.exists():
                with opened(path, self._app.name, retry_for(_STORE_TIMEOUT), write=True) as store:
                    load.commit(store, store.offsets())
                with opened(path, self._app.name, retry_for(_STORE_TIMEOUT)) as store:
                    store.read_whole()
                self.record.removed[str(path)] = "gone"
            elif wal_of(path).exists():
                self.record.to_do.append(f"{wal_of(path)} is left from a deleted store and may hold values; delete it")
        except (VouchlineError, OSError) as error:
            self._note_failure(path, error)
        self.record.left["the stores of other sinks"] = "each sink writes its file anew when it reads this erasure"

    def _note_failure(self, place: Path, error: Exception) -> None:
        """One file that cannot be cleaned must not keep the values in all the other places."""
        self.record.left[str(place)] = "could not be cleaned, so it may still hold the values"
        self.record.to_do.append(f"{error}. Then run `vouchline erase --finish`")


def _noting_archives(pieces: Iterator[Piece], files: set[str]) -> Iterator[Piece]:
    for piece in pieces:
        if piece[3] and piece[2].endswith(chain.ARCHIVED):
            files.add(piece[3].decode(errors="replace"))
        yield piece


def _span(millis: str | None) -> str:
    return (
        "unknown" if millis is None else "unlimited" if not 0 <= int(millis) < 2**62 else duration(int(millis) / 1000)
    )
