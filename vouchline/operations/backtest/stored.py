"""Making a backtest's history of an app's stored cases and their labels."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from contextlib import closing, suppress
from dataclasses import replace
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any, NamedTuple

from vouchline.operations.backfill.cases import LeftOut, archived_by, begun_by, dead_letter_times
from vouchline.operations.backfill.labels import StoredLabels, labels_in_store
from vouchline.operations.backtest.arrivals import Arrival, Arrivals
from vouchline.processors.audit.grouping import Stored
from vouchline.processors.audit.reruns import MALFORMED, revisions_in
from vouchline.processors.audit.verify import Broken, ChainEntry, check_entries, last_run, read_chain
from vouchline.processors.backtests.history import History, PastEvent
from vouchline.processors.backtests.outcomes import Outcome
from vouchline.processors.changes.present_names import renames_among
from vouchline.processors.engine.compiled_app import CompiledApp
from vouchline.processors.engine.decoding import InputDecoder
from vouchline.processors.engine.known_labels import KnownLabel
from vouchline.processors.engine.pipeline import Pipeline
from vouchline.processors.stages.extraction import event_in
from vouchline.schemas import chain
from vouchline.schemas.errors import InvalidEvent
from vouchline.schemas.masks import Mask
from vouchline.schemas.records import Label
from vouchline.schemas.values import now, parse
from vouchline.sinks.duckdb.database import Store, opened, retry_for
from vouchline.streams.admin.erasure import erased_cases
from vouchline.streams.kafka.layout import read_layout
from vouchline.streams.kafka.reader import Reader
from vouchline.streams.kafka.schema_registry import registry_at
from vouchline.streams.kafka.topics import Topics, names_of
from vouchline.terminal.progress import progress

_STORE_WAIT_SECONDS = 30.0
_MISSING = {
    LeftOut.ERASED: "an erased case",
    LeftOut.DAMAGED: "a case that fails `verify`",
    LeftOut.ARCHIVED: "archived cases",
    LeftOut.NOT_ARCHIVED: "a case that is in no archive here",
}
_BEGUN = """
select case_id, epoch_ms(coalesce(written_at, decided_at)) as begun
from decisions left join (select case_id, written_at from _links where seq = 0) using (case_id)
where revision = 0 and begun <= {}
"""


class Shortfall(NamedTuple):
    """What the history lacks."""

    left_out: Counter[LeftOut]
    """`WAITING` counts the cases in flight, which are run and have no stored answers."""
    without_labels: int
    """How many cases may have had labels that are gone."""
    trace_lost_at: int | None
    """When the trace topic was found deleted."""


class StoredHistory:
    """`app` is the new version. With no `reader`, all that there is to read is in archives and in the store.

    With `ignore_missing`, a case or a label that cannot be read is taken never to have been there.
    """

    def __init__(self, app: CompiledApp, reader: Reader | None, history: History, ignore_missing: bool) -> None:
        self._app = app
        self._reader = reader
        self._history = history
        self._topics = Topics(names_of(app), partitions=1, max_bytes=0)  # only its names are used
        self._arrivals = Arrivals()
        self._left_out = Counter[LeftOut]()
        self._unreadable: set[str] = set()
        """The cases that are erased or damaged."""
        self._ignore_missing = ignore_missing
        self._manifest = lru_cache(maxsize=64)(lambda version: parse(history.manifests[version]))

    @cached_property
    def _with_all_names(self) -> CompiledApp:
        """The app, knowing the names of a version that was rolled back too. Use it once a case has been read."""
        app = self._app
        plan = replace(app.plan, renames=renames_among(app.plan, self._history.manifests.values()))
        return replace(app, pipeline=Pipeline(app.name, app.reader, plan, app.manifest))

    def read(self, cases: Iterable[Stored], store: Path | None, counts_labels: bool) -> Shortfall:
        """If an aggregate `counts_labels`, it matters when each was sent."""
        reader, arrivals, topics = self._reader, self._arrivals, self._topics
        with closing(arrivals):
            layout = read_layout(reader, topics["_catalogs"]) if reader else None
            recreated = layout.recreated if layout else {}
            erased = erased_cases(reader, topics) if reader else ()  # an archive may still have their values
            with progress("Reading the stored cases", "cases") as shown:
                for stored in shown.track(cases):
                    self._take(stored, erased)
            self._history.ends_at = now()
            if "trace" in recreated and not self._ignore_missing:
                arrivals.add_missing(recreated["trace"], "the cases of a trace that was deleted", is_earlier=True)
            self._drop_dead()
            with progress("Reading the labels"):
                whole_from = max(self._read_labels(store, counts_labels), recreated.get("_joined", 0))
            without_labels, lost_until = arrivals.decided_before(whole_from)
            self._history.labels_lost_until = None if self._ignore_missing else lost_until
            with progress("Putting them in order", "cases", arrivals.count()) as shown:
                arrivals.arrange(self._history, shown.advance)
        return Shortfall(+self._left_out, without_labels, recreated.get("trace"))

    def _take(self, stored: Stored, erased: Collection[str]) -> None:
        trace = stored.trace
        if not chain.is_case(trace.case) or not (trace.records or stored.archive):
            return None  # a record of the decisions topic with no trace, which `verify` reports
        if not trace.records:
            why = LeftOut.ERASED if trace.case in erased else LeftOut.ARCHIVED
            return self._leave_out(why, archived_by(stored.archive or ""), is_earlier=True)
        try:
            entries = read_chain(trace)
            status = "erased" if trace.case in erased else check_entries(trace.case, entries, [], 0).status
            if status in ("ok", "unfinished"):
                self._history.manifests, self._history.supplements = trace.manifests, trace.supplements
                return self._add(trace.case, entries)
        except (Broken, *MALFORMED):
            status = "altered"
        self._unreadable.add(trace.case)
        return self._leave_out(LeftOut.ERASED if status == "erased" else LeftOut.DAMAGED, begun_by(trace))

    def _leave_out(self, why: LeftOut, begun: int, is_earlier: bool = False) -> None:
        self._left_out[why] += 1
        if not self._ignore_missing:
            self._arrivals.add_missing(begun, _MISSING[why], is_earlier)

    def _add(self, case: str, entries: list[ChainEntry]) -> None:
        revisions = list(revisions_in(last_run(entries)))
        first = revisions[0][0]
        opening, event, begun = first.values(), event_in(first.payload or b""), entries[0].link.at
        time, origin = opening["time"], opening.get("origin")
        sent = int(origin.rpartition("@")[2]) if origin else begun if self._app.event.time else time
        with suppress(InvalidEvent):  # the run reports it
            time = self._app.reader.read_stored(event, opening["id"], sent).time
        runs = [
            (version, [entry.payload or b"" for entry in run])
            for run in revisions
            if run[0].link.stage == "extraction" and (version := run[0].link.version.hex()) in self._history.manifests
        ]
        last = revisions[0][-1].link
        outcome = self._outcome(case, revisions, opening) if last.stage == "dispatch" else None
        past = PastEvent(opening["id"], event, time, sent, begun, runs)
        self._arrivals.add(Arrival(case, origin, past, outcome, last.at if outcome else None))

    def _outcome(self, case: str, revisions: list[list[ChainEntry]], opening: dict[str, Any]) -> Outcome:
        """It also adds the case's rulings."""
        manifest, renames = self._manifest(revisions[0][0].link.version.hex()), self._with_all_names.plan.renames
        outcome = Outcome.of(manifest["questions"])
        outcome.case = case
        later = [revision[0].values() for revision in revisions[1:]]
        causes = [payload.get("cause", payload) for payload in later]
        for place, revision in enumerate(revisions):
            if place and causes[place - 1].keys() & {"theme", "corrected"}:  # a backtest makes no such revision
                continue
            by_itself = (cause for cause in causes[place:] if "by" not in cause and "theme" not in cause)
            put_off = [name for cause in by_itself for name in cause.get("again", ())]
            answers = {
                name: one for name, one in revision[-1].values().get("answers", {}).items() if name in outcome.answers
            }
            outcome.add_revision(answers, manifest.get("builds_on", {}), put_off)
        for revision, cause in zip(revisions[1:], causes, strict=True):
            if label := cause.get("label"):
                question = renames.question(label["question"])
                ruling = KnownLabel(question, label.get("by"), label["kind"], renames.answer(question, label["value"]))
                self._arrivals.add_ruling(case, ruling, revision[0].link.at)
        if names := {
            *manifest.get("sensitive", ()),
            *self._app.plan.mask.names,
            *self._app.reader.hidden_in(opening["event"]),
        }:
            outcome.add_secrets(Mask(names), opening["event"] | opening["facts"])
        return outcome

    def _drop_dead(self) -> None:
        undecided = self._arrivals.undecided()
        letters = dead_letter_times(self._reader, self._topics, undecided) if self._reader and undecided else {}
        dead = (origin for origin, at in letters.items() if at >= undecided[origin])
        self._left_out[LeftOut.DEAD] += self._arrivals.drop_dead(dead)
        self._left_out[LeftOut.WAITING] += len(self._arrivals.undecided())

    def _leave_out_unarchived(self, store: Store) -> None:
        """`archive` leaves some cases on Kafka, such as open reviews. With no broker, only the store tells of them."""
        store.db.execute(_BEGUN.format(self._arrivals.last_begun()))
        while rows := store.db.fetchmany(5000):
            for case, begun in rows:
                if not (self._arrivals.has(case) or case in self._unreadable):
                    self._leave_out(LeftOut.NOT_ARCHIVED, begun)

    def _read_labels(self, store: Path | None, with_sendings: bool) -> int:
        """Returns the time before which labels may be gone."""
        if self._reader is None:
            if store is None:
                return now()
            with opened(store, self._app.name, retry_for(_STORE_WAIT_SECONDS)) as held:
                self._leave_out_unarchived(held)
                self._arrivals.add_labels(labels_in_store(held, self._with_all_names.plan))
                ((first_decision,),) = held.all("select epoch_ms(min(decided_at)) from decisions")
            return 0 if first_decision is None else first_decision
        labels = StoredLabels(self._with_all_names, self._reader, self._topics, self._arrivals, of_all_questions=True)
        labels.read(store)
        if with_sendings:
            self._arrivals.add_sendings(self._sendings(self._reader))
        return labels.whole_from

    def _sendings(self, reader: Reader) -> Iterator[tuple[Label, int]]:
        decoder = InputDecoder(self._with_all_names, registry_at(reader.connection))
        for record in reader.whole(self._topics["labels"]):
            with suppress(InvalidEvent):  # it has joined no case, or counts from when it did
                yield decoder.label(record.value or b""), record.timestamp
