"""Reading the cases that a backfill counts, from the trace topic and from archives."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from datetime import datetime
from enum import StrEnum
from functools import cache
from itertools import chain as chained
from typing import Any

from vouchline.operations.backfill.spool import Spool, StoredCase
from vouchline.processors.audit.grouping import Piece, PieceKind, Stored, grouped
from vouchline.processors.audit.verify import Broken, ChainEntry, last_run, read_chain
from vouchline.processors.engine.compiled_app import CompiledApp
from vouchline.processors.engine.ordering.sequencer import FURTHEST_AHEAD
from vouchline.processors.engine.ordering.uncounted import CLOCK_SKEW
from vouchline.processors.engine.renaming import renamed_answers
from vouchline.processors.stages.extraction import event_in
from vouchline.schemas import chain
from vouchline.schemas.chain import Trace
from vouchline.schemas.errors import InvalidEvent
from vouchline.schemas.records import KafkaRecord
from vouchline.schemas.values import millis, now, parse
from vouchline.sinks.parquet.archive import Archive
from vouchline.streams.admin.erasure import erased_cases
from vouchline.streams.admin.resolutions import seen_resolutions
from vouchline.streams.client.case_reader import CaseReader
from vouchline.streams.kafka.reader import Reader, TopicPartitionKey
from vouchline.streams.kafka.topics import Topics
from vouchline.terminal.progress import Progress


class LeftOut(StrEnum):
    """Why a stored case is not counted."""

    ERASED = "erased"
    DEAD = "dead"
    EXPIRED = "expired"
    ARCHIVED = "archived"
    NOT_ARCHIVED = "not_archived"
    DAMAGED = "damaged"
    REFUSED = "refused"
    TOO_LARGE = "too_large"
    WAITING = "waiting"


class StoredCases:
    """Adds an app's stored cases to a spool, and keeps account of those that it leaves out."""

    def __init__(self, app: CompiledApp, reader: Reader, topics: Topics, spool: Spool) -> None:
        self._app = app
        self._reader = reader
        self._topics = topics
        self._spool = spool
        self._kept_for = app.horizon + max(series.reach for series in app.plan.series)
        self._read_to: dict[TopicPartitionKey, int] = {}
        self._manifests: dict[str, bytes] = {}
        self._erased: Collection[str] = ()
        self._unchanged = cache(self._unchanged_sources)
        self._torn: dict[str, Trace] = {}
        """The traces that lack a record. Reading may have stopped in the middle of a transaction."""
        self._unfinished: dict[str, tuple[Trace, StoredCase]] = {}
        self._latest_time: int | None = None
        self._latest_unread: int | None = None
        """When the last case was begun whose event cannot be read, at the latest."""
        self._is_dated_ahead = False
        self.left_out = Counter[LeftOut]()

    @property
    def lacks_until(self) -> int | None:
        """The latest time that an event may have which should count, and is left out."""
        unread = self._latest_unread
        if unread is not None and self._is_dated_ahead:
            unread += FURTHEST_AHEAD
        return max((time for time in (self._latest_time, unread) if time is not None), default=None)

    def leave_out(self, why: LeftOut, time: int) -> None:
        """Note a case that should count, with its event's time."""
        self.left_out[why] += 1
        self._latest_time = time if self._latest_time is None else max(self._latest_time, time)

    def read(self, archives: Iterable[Archive], shown: Progress) -> None:
        """Add every case that is stored by now."""
        self._erased = erased_cases(self._reader, self._topics)  # an archive may still have their values
        self._manifests |= CaseReader(self._reader, self._app).manifests()
        sources = []
        for archive in archives:
            self._manifests |= archive.manifests()
            sources.append(archive.pieces())
        for stored in grouped(chained(*sources, self._noting_starts(self._new_pieces(), shown)), self._manifests):
            self._take(stored)
        for _ in range(2):  # each read completes what the last one tore, and may tear others
            if self._torn:
                self.read_on()

    def read_on(self) -> None:
        """Follow up the cases that were not whole or not finished."""
        traces = self._torn | {case: trace for case, (trace, _) in self._unfinished.items()}
        changed = set()
        for case, _, key, value in self._new_pieces():
            if case in traces:
                traces[case].records[key] = value
                changed.add(case)
            else:
                self._note_revision(case, key, value)
        for case in changed:
            self._torn.pop(case, None)
            self._unfinished.pop(case, None)
            self._spool.remove(case)
            self._take(Stored(traces[case]))

    def read_revisions(self) -> None:
        """Follow up the answers that timers, orders and rulings have given since. Only a ruling leaves a label."""
        for case, _, key, value in self._new_pieces():
            self._note_revision(case, key, value)

    def _note_revision(self, case: str, key: str, value: bytes | None) -> None:
        if value and "/v" in key and not key.endswith("/v0") and self._app.plan.counted_outcomes:
            with suppress(ValueError, LookupError, TypeError):  # such as from a stage that gives no answers
                payload = parse(chain.read_values(value)[1][-1])
                self._spool.revise(case, self._answers(payload))
                self._spool.note_rulings(case, self._answers(payload, by="human"))

    def in_flight(self) -> list[StoredCase]:
        """The cases that are on their way to a decision."""
        return [case for _, case in self._unfinished.values()]

    def began_under_another_version(self) -> bool:
        """Whether another version of the app has begun one of the cases in flight."""
        return any(
            read_chain(trace)[0].link.version.hex() != self._app.version for trace, _ in self._unfinished.values()
        )

    def drop_dead(self) -> list[StoredCase]:
        """Leave out the unfinished cases that have become dead letters, re-driven or not. Returns them."""
        origins = self._dead_origins({case.origin for case in self.in_flight()}) if self._unfinished else ()
        dead = [case for case in self.in_flight() if case.origin in origins or self._spool.came_again(case)]
        for case in dead:
            del self._unfinished[case.case]
            self._spool.remove(case.case)
            self.left_out[LeftOut.DEAD] += 1
        return dead

    def note_lost(self, moment: int) -> None:
        """Note that the cases which were begun before that moment may be stored nowhere."""
        self._latest_unread = max(self._latest_unread or 0, moment)

    def give_up_torn(self) -> None:
        """Leave out the cases that still lack a record."""
        for trace in self._torn.values():
            self._leave_out_unread(LeftOut.DAMAGED, begun_by(trace))
        self._torn.clear()

    def _dead_origins(self, wanted: Collection[str | None]) -> set[str]:
        """Those of the `wanted` records that have ever been dead letters."""
        latest = dead_letter_times(self._reader, self._topics, wanted)
        # The letter of a re-driven event is older than the case that it began then.
        return {case.origin for case in self.in_flight() if case.origin and latest.get(case.origin, -1) >= case.begun}

    def _new_pieces(self) -> Iterator[Piece]:
        starts, self._read_to = self._read_to, self._reader.ends(self._reader.places(self._topics["trace"]))
        for record in self._reader.between(starts, self._read_to):
            key = (record.key or b"").decode(errors="replace")
            yield key.partition("/")[0], PieceKind.TRACE, key, record.value

    def _noting_starts(self, pieces: Iterable[Piece], shown: Progress) -> Iterator[Piece]:
        for piece in pieces:
            case, _, key, _ = piece
            if key.endswith("/0"):
                shown.done += 1
                self._spool.note_begun(case, shown.done)
            yield piece

    def _take(self, stored: Stored) -> None:
        trace = stored.trace
        if not chain.is_case(trace.case):
            return
        if trace.case in self._erased:
            self.left_out[LeftOut.ERASED] += 1
        elif stored.archive and not trace.records:
            self._leave_out_unread(LeftOut.ARCHIVED, archived_by(stored.archive))
        else:
            try:
                self._take_chain(trace, read_chain(trace))
            except Broken:
                self._torn[trace.case] = trace
            except (ValueError, LookupError, TypeError):
                self._leave_out_unread(LeftOut.DAMAGED, begun_by(trace))

    def _take_chain(self, trace: Trace, entries: list[ChainEntry]) -> None:
        if any(entry.payload is None for entry in entries):
            self.left_out[LeftOut.ERASED] += 1
            return
        if not all(entry.intact for entry in entries):
            raise ValueError("its values do not match their digest")
        first = last_run(entries)[0]
        opening, event, begun = first.values(), event_in(first.payload or b""), entries[0].link.at
        try:
            time = self._app.reader.read_stored(event, opening["id"], opening["time"]).time
        except InvalidEvent:
            self.leave_out(LeftOut.REFUSED, opening["time"])
            return
        self._is_dated_ahead = self._is_dated_ahead or CLOCK_SKEW < time - begun <= FURTHEST_AHEAD
        if max(begun, time) + self._kept_for <= now():
            self.leave_out(LeftOut.EXPIRED, time)
            return

        answering = [entry for entry in entries if entry.link.stage in ("dispatch", "review")]
        case = StoredCase(
            case=trace.case,
            event_id=opening["id"],
            origin=opening.get("origin"),
            event=event.decode(),
            time=time,
            recorded_time=opening["time"],
            begun=begun,
            dispatched=answering[0].link.at if answering else None,
            joined=self._joined(opening, first.link.version.hex()),
            answers=self._answers(answering[-1].values() if self._app.plan.counted_outcomes else {})
            if answering
            else None,
        )
        self._spool.add(case)
        for revision in answering[1:]:
            self._spool.note_rulings(trace.case, self._answers(revision.values(), by="human"))
        if not answering:
            self._unfinished[trace.case] = trace, case

    def _answers(self, payload: dict[str, Any], by: str | None = None) -> dict[str, Any]:
        """The payload's answers that aggregates count: all, or those that were given `by` one source."""
        counted = self._app.plan.counted_outcomes
        answers = renamed_answers(self._app.plan.renames, payload["answers"]) if counted else {}
        return {name: one["value"] for name, one in answers.items() if name in counted and by in (None, one["by"])}

    def _joined(self, opening: dict[str, Any], version: str) -> dict[str, Any]:
        """The rows and parameters that the case recorded. The sequencer reads any others as of the event's time."""
        facts, failed = opening["facts"], opening.get("failed", ())
        return {name: facts[name] for name in self._unchanged(version) if name in facts and name not in failed}

    def _unchanged_sources(self, version: str) -> list[str]:
        """What the aggregates read that meant the same in that catalog. A parameter may have had another default."""
        plan = self._app.plan
        then = parse(self._manifests[version])["parts"] if version in self._manifests else {}
        present = parse(self._app.manifest)["parts"]
        needed = plan.dependencies(plan.counted_facts)
        compared = {name: "fingerprint" if name in plan.tables else "kind" for name in plan.joined if name in needed}
        return [name for name, what in compared.items() if name in then and then[name][what] == present[name][what]]

    def _leave_out_unread(self, why: LeftOut, moment: int) -> None:
        self.left_out[why] += 1
        self.note_lost(moment)


def dead_letter_times(reader: Reader, topics: Topics, wanted: Collection[str | None]) -> dict[str, int]:
    """By the place of each `wanted` record that has been a dead letter, when it last became one."""
    letters = (parse(record.value) for record in reader.whole(topics["dead"]) if record.value)
    resolved = [one["was"] for one in seen_resolutions(reader, topics["dead"].removesuffix(".dead"))]  # these stay
    latest: dict[str, int] = {}
    for letter in chained(letters, resolved):
        place = KafkaRecord(**letter["origin"], key=None, value=None, headers={}).place
        if place in wanted:
            latest[place] = max(latest.get(place, 0), millis(datetime.fromisoformat(letter["at"])))
    return latest


def begun_by(trace: Trace) -> int:
    """When a damaged case was begun, at the latest."""
    with suppress(ValueError):
        return chain.read_link(trace.records.get(f"{trace.case}/0") or b"").at
    return now()


def archived_by(file: str) -> int:
    """When an archive's file was written, at the latest. Its name has the second."""
    with suppress(ValueError):
        if named := re.search(r"-(\d{8}T\d{6})-\w+\.parquet$", file):
            return millis(datetime.fromisoformat(named[1])) + 1000
    return now()
