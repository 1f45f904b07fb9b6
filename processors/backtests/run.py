"""Running a history through one version of an app, on the engine, with the clock set back."""

from collections import Counter
from collections.abc import Callable, Collection
from contextlib import closing
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any, NamedTuple

from vouchline.processors.aggregates.totals import UNKNOWN
from vouchline.processors.backtests import limits
from vouchline.processors.backtests.context import BacktestContext, Models
from vouchline.processors.backtests.history import History, PastEvent, PastLabel, Period, Runs, Side
from vouchline.processors.backtests.limits import Limits
from vouchline.processors.backtests.outcomes import Outcome
from vouchline.processors.backtests.recall import Calls, Recall
from vouchline.processors.backtests.records import Likeness, RecordedRun
from vouchline.processors.backtests.scratch import ScratchFile, WatchedPipeline
from vouchline.processors.backtests.tables import PastTables
from vouchline.processors.backtests.unknowns import spread
from vouchline.processors.backtests.windows import Windows
from vouchline.processors.cases.case import Case
from vouchline.processors.catalog.measures import Answered
from vouchline.processors.catalog.renames import Renames
from vouchline.processors.drivers.local import LocalDriver, local_record
from vouchline.processors.engine.compiled_app import CompiledApp
from vouchline.processors.engine.decoding import CHANGE_HEADER
from vouchline.processors.engine.effects import Effects
from vouchline.processors.engine.engine import Engine
from vouchline.processors.engine.inputs import EventInput, Input, LabelInput, MessageInput
from vouchline.processors.engine.known_labels import KnownLabel, as_counted
from vouchline.processors.engine.ordering.messages import SEQUENCER, Change, Edit, LabelNote
from vouchline.processors.execution.context import StageContext
from vouchline.processors.learning.registry import ModelRegistry
from vouchline.processors.scoring.tally import Gap
from vouchline.processors.state.partitioned import SinglePartition
from vouchline.processors.tables.in_memory import MemoryTables
from vouchline.schemas.masks import Mask
from vouchline.schemas.values import dump, parse


class Version(NamedTuple):
    """An app, with all that it is run with."""

    app: CompiledApp
    models: ModelRegistry
    tables: MemoryTables
    given: Collection[str] = ()
    """The tables and parameters that are read from `tables`, whatever the stored cases had."""
    calls: Calls = Calls()


@dataclass
class Remarks:
    """What a run has noticed that bears on its results."""

    differing: Counter[str] = field(default_factory=Counter)
    """See `Windows.differing`."""
    without_row: Counter[str] = field(default_factory=Counter)
    """See `PastTables.without_row`."""
    called: Counter[str] = field(default_factory=Counter)
    """By part or slow path, for how many cases it was called."""
    uncalled: set[str] = field(default_factory=set)
    """Those that would have had to be called."""
    fitted: Collection[str] = ()
    """The questions whose fitted model was asked."""
    refused_labels: int = 0


class _Deciding(NamedTuple):
    place: int
    recall: Recall
    payloads: list[bytes]
    """Those of its run so far."""


class Run:
    """It saves each event's outcome in the history, under `side`. The history's labels go by `renames`."""

    def __init__(self, version: Version, history: History, side: Side, period: Period, renames: Renames) -> None:
        self._version = version
        self._history = history
        self._side = side
        self._period = period
        self._renames = renames
        app = version.app
        self._plan = plan = app.plan
        self._own_names = {renames.question(name): name for name in plan.types}
        self._builds_on = {question.name: question.builds_on for question in plan.questions}
        self._mask = Mask(plan.mask.names)
        self._likeness = lru_cache(maxsize=64)(self._likeness_to)
        self._remarks = Remarks()
        self._now = 0
        self._state = ScratchFile(limits.TABLES)
        self._limits = Limits(plan, self._state)
        self._windows = Windows(plan, version.given)
        self._tables = PastTables(plan, version.tables, version.given)
        self._models = Models(version.models)
        self._arriving: _Deciding | None = None
        self._contexts: dict[str, tuple[_Deciding, BacktestContext]] = {}
        """By case, while it is in the stages or with the slow path."""
        self._to_unsettle: list[Change] = []
        watched = replace(app, pipeline=WatchedPipeline(app.pipeline, self._run_stages))
        engine = Engine(watched, version.models, SinglePartition(), tables=self._tables, clock=lambda: self._now)
        self._driver = LocalDriver(engine, self._state, self._hear)
        history.describe(app)
        self._counts_answers = any(isinstance(series.outcome, Answered) for series in plan.series)
        self._needs_earlier_answers = self._counts_answers or bool(plan.limited or plan.learned)

    def run(self, advance: Callable[[], None]) -> Remarks:
        """`advance` is called after each event."""
        history, reach = self._history, max((series.reach for series in self._plan.series), default=0)
        labels, missing = history.labels(), history.missing()
        label, gap = next(labels, None), next(missing, None)
        if history.labels_lost_until is not None:
            self._windows.note_lost_labels(history.labels_lost_until)
        with closing(self._state):
            for place, event in history.events(history.last_place(self._period)):
                while gap and gap.begun <= event.begun:
                    self._windows.note_missing(gap.until, gap.why)
                    self._limits.note_missing(gap.until, gap.why)
                    gap = next(missing, None)
                if self._needs_earlier_answers or event.time >= self._period.since - reach:
                    self._decide(place, event)
                while label and label[0] <= place:
                    self._label(*label[1:])
                    label = next(labels, None)
                advance()
            if self._plan.read_answers:  # a later ruling or default lets the questions that build on it be decided
                while label:
                    self._label(*label[1:])
                    label = next(labels, None)
                self._set_clock(history.ends_at)
        self._remarks.differing, self._remarks.without_row = self._windows.differing, self._tables.without_row
        self._remarks.fitted = sorted(self._models.asked)
        return self._remarks

    def _set_clock(self, time: int) -> None:
        if time > self._now:
            self._now = time
            self._driver.catch_up()
            self._deliver()

    def _deliver(self, *inputs: Input) -> list[Effects]:
        """An aggregate must not take an unknown answer for none, nor for the ruling or the default that followed it."""
        steps = self._driver.run(*inputs) if inputs else []
        if changes := self._to_unsettle:
            self._to_unsettle = []
            self._driver.run(MessageInput(SEQUENCER, Edit(changes)))
        return steps

    def _decide(self, place: int, event: PastEvent) -> None:
        self._set_clock(event.begun)
        outcome = Outcome.of(self._plan.types)
        self._arriving = _Deciding(place, self._recall(place, event, outcome), [])
        self._tables.turn_to(next(iter(self._arriving.recall.stored), None))
        record = local_record(event.json, event.sent, place, event.id)
        if event.runs and (envelope := self._version.app.event.envelope):  # the trace has none to tell cases apart by
            record.headers["ce_source" if envelope == "cloudevents" else CHANGE_HEADER] = b"%d" % place
        steps = self._deliver(EventInput(record, 0))
        if not outcome.case:
            letters = [letter.reason for effects in steps for letter in effects.dead_letters if letter.kind == "event"]
            outcome = Outcome.of(self._plan.types, Gap.DEAD_LETTER if letters else Gap.SKIPPED)
            outcome.refusal = "".join(letters[:1])
            outcome.add_secrets(Mask(self._version.app.reader.hidden), parse(event.json))
            self._history.save(self._side, place, outcome)

    def _recall(self, place: int, event: PastEvent, outcome: Outcome) -> Recall:
        """An event that only warms the aggregates up needs no answer, and so no call."""
        calls = self._version.calls if self._needs_earlier_answers or self._period.has(event.time) else Calls()
        further = self._history.further_runs(place) if calls.if_needed else []
        return Recall(self._plan, self._recorded(event.runs), self._recorded(further), calls, outcome)

    def _recorded(self, runs: Runs) -> list[RecordedRun]:
        return [RecordedRun(self._plan, self._likeness(version), payloads) for version, payloads in runs]

    def _likeness_to(self, version: str) -> Likeness:
        return Likeness(self._version.app, version, self._history.manifests[version], self._history.supplements)

    def _label(self, place: int, past: PastLabel) -> None:
        question = self._own_names.get(past.label.question)
        plan = self._plan
        if question is None or not (
            question in plan.counted_outcomes or plan.learned or plan.read_answers or plan.limited
        ):
            return  # it could change no answer
        outcome = self._history.outcome(self._side, place)
        if not (outcome and outcome.case):
            return
        label, event_id = self._in_own_names(question, past.label), outcome.event_id
        if past.sent is not None:
            self._set_clock(past.sent)
            if label.value is None and label.kind == "correction":
                return  # the engine has taken rulings back by itself, and does so again if this version has cause
            is_taken = self._send_label(label, outcome)
            if label.kind == "correction" and not is_taken:  # this version may have answered without a person
                is_taken = self._send_label(label._replace(kind="ruling"), outcome)
            self._remarks.refused_labels += not is_taken
        elif question in plan.counted_outcomes:
            try:
                label = label._replace(value=plan.types[question].read(label.value))
            except ValueError:
                self._remarks.refused_labels += 1
            else:
                note = LabelNote("sent", event_id, outcome.case, [*as_counted(plan.renames, label)])
                self._deliver(MessageInput(SEQUENCER, note))

    def _send_label(self, label: KnownLabel, outcome: Outcome) -> bool:
        """Returns whether it is no dead letter. A note tells it from an earlier correction to the same answer."""
        note = {"note": str(self._now)} if label.kind == "correction" else {}
        record = local_record(dump(label._asdict() | {"id": outcome.event_id, "case": outcome.case} | note), self._now)
        steps = self._deliver(LabelInput(record, 0))
        return not any(letter.kind == "label" for effects in steps for letter in effects.dead_letters)

    def _in_own_names(self, question: str, label: KnownLabel) -> KnownLabel:
        options = self._plan.types[question].options

        def own(value: Any) -> Any:
            return next((one for one in options if self._renames.answer(question, one) == value), value)

        if self._renames.options:
            label = label._replace(value=list(map(own, label.value)) if type(label.value) is list else own(label.value))
        return label._replace(question=question)

    def _run_stages(self, case: Case, live: StageContext, run: Callable[[StageContext], None]) -> None:
        if case.id not in self._contexts:
            deciding = self._take_up_again(case) if case.course and case.course.revises else self._take_up(case)
            case.recall = deciding.recall
            self._contexts[case.id] = deciding, BacktestContext(deciding.recall, self._models, self._limits, case, live)
        deciding, context = self._contexts[case.id]
        context.live = live
        earlier_links = len(case.pending_links)
        run(context)
        deciding.payloads.extend(payload for _, payload in case.pending_links[earlier_links:])
        if not case.referred:
            del self._contexts[case.id]
            self._conclude(case, deciding, context)

    def _take_up(self, case: Case) -> _Deciding:
        assert self._arriving
        recall, is_compared = self._arriving.recall, self._period.has(case.time)
        recall.outcome.case, recall.outcome.event_id = case.id, case.event_id
        recall.outcome.awaited = case.awaited
        for name, why in self._tables.review(is_compared).items():
            recall.outcome.doubts[name] = why
            self._windows.note_unknown_row(name, case.time)
        recall.outcome.doubts |= self._windows.review(case, next(iter(recall.stored), None), is_compared)
        return self._arriving

    def _take_up_again(self, case: Case) -> _Deciding:
        place, outcome = self._history.outcome_of_case(self._side, case.id)
        return _Deciding(place, self._recall(place, self._history.event(place), outcome), [])

    def _conclude(self, case: Case, deciding: _Deciding, context: BacktestContext) -> None:
        """Note the answers of a case that has been through its last wave, and which of them are unknown."""
        plan, (place, recall, payloads) = self._plan, deciding
        outcome, is_first = recall.outcome, not (case.course and case.course.revises)
        decided = case.course.decided if case.course else plan.types
        recall.note_failures(case)
        outcome.unknown = context.unknown | outcome.unknown
        spread(plan, case, decided, outcome.doubts, outcome.unknown)
        for question in sorted(plan.limited, key=lambda question: question.wave):
            if question.name in decided:
                is_unknown, doubted = question.name in outcome.unknown, {*outcome.doubts, *outcome.unknown}
                if why := self._limits.review(question, case, recall.stored, is_unknown, doubted):
                    outcome.unknown[question.name] = why
                    spread(plan, case, decided, outcome.doubts, outcome.unknown)
        for question in plan.learned:
            if is_first and question.name not in case.model_runs:
                context.note_unasked(question)
        for name in outcome.unknown:
            self._windows.note_unknown_answer(name, case.time)
        outcome.add_revision(case.answers, self._builds_on, case.course.postponed if case.course else ())
        outcome.add_secrets(self._mask, case.facts)
        self._history.save(self._side, place, outcome)
        self._remarks.called.update(recall.called)
        if self._needs_earlier_answers or self._period.has(case.time):
            self._remarks.uncalled |= recall.uncalled
        if recall.called and self._side == "old":
            self._history.add_runs(place, [(self._version.app.version, payloads)])

    def _hear(self, effects: Effects) -> None:
        for decided in effects.decisions if self._counts_answers else ():
            _, outcome = self._history.outcome_of_case(self._side, decided.decision["case"])
            self._to_unsettle += [
                Change(one.slot, UNKNOWN) for one in outcome.awaited if one.question in outcome.unknown
            ]
