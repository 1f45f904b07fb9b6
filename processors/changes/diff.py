"""Which stored answers the present catalog and model would flip, and which part is responsible for each."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from typing import Any, Literal, NamedTuple

from vouchline.processors.aggregates.contributions import contributions_of
from vouchline.processors.audit.grouping import Stored
from vouchline.processors.audit.recounting import (
    COUNTS_OTHER_ANSWERS,
    counting_answers_to,
)
from vouchline.processors.audit.runs import roots_of
from vouchline.processors.audit.verify import manifest_of, verify
from vouchline.processors.cases.answers import AnswerRecord
from vouchline.processors.cases.model_runs import QuotaOutcome
from vouchline.processors.catalog.constraint_groups import tied_to
from vouchline.processors.catalog.plan import PlannedQuestion
from vouchline.processors.catalog.waves import dependents_of
from vouchline.processors.changes.blame import EVENT_MODEL, Blame, gives, is_same
from vouchline.processors.changes.catalog_change import CatalogChange
from vouchline.processors.changes.event_changes import EventChange
from vouchline.processors.changes.knock_on import KnockOn
from vouchline.processors.changes.limit_claims import ShiftedClaims
from vouchline.processors.changes.other_clocks import unknown_by_clocks
from vouchline.processors.changes.present_names import renamed_manifest, renames_among
from vouchline.processors.changes.rerun import ABSENT, RecordedModels, Rerun, RerunResult
from vouchline.processors.engine.pipeline import Pipeline
from vouchline.processors.execution.context import Claim
from vouchline.processors.execution.executor import evaluate
from vouchline.processors.learning.registry import ModelRegistry
from vouchline.processors.stages.extraction import event_in
from vouchline.processors.tables.in_memory import MemoryTables
from vouchline.schemas.chain import Trace
from vouchline.schemas.errors import InvalidEvent
from vouchline.schemas.masks import Mask
from vouchline.schemas.values import parse

FlipKind = Literal["flip", "unknown", "dead letter"]


@dataclass(frozen=True)
class Flip:
    """A stored answer that would not be the same today, or may not be."""

    case: str
    id: str
    question: str
    part: str
    """What is responsible."""
    kind: FlipKind
    was: Any
    """None is an abstention."""
    now: Any
    reasons: list[str]
    ruled: Any
    """The ruling that a person has given on it, if any."""
    revision: int = 0
    """The first in which it would differ."""


class Comparison(NamedTuple):
    """One stored case beside what the present catalog would make of it."""

    flips: list[Flip]
    removed: list[str]
    """The questions that it was asked and the catalog does not have. Nothing is compared for them."""
    added: list[str]
    """The catalog's questions of which it has no answer. Nor for these."""
    rests_on_models: bool
    """Whether the trace has anything that a model proposed or read."""
    shares_a_question: bool


class _Differing(NamedTuple):
    """A flip, with the answer that was stored, and the one that would be given, if that is known."""

    flip: Flip
    was: AnswerRecord
    now: AnswerRecord | None


class Differ:
    """Compares stored cases with what one catalog and model would decide, with the rows and values in `tables`.

    With `RecordedModels`, as for a replay, each case is taken by itself, and nothing is known of the others.
    """

    def __init__(
        self, pipeline: Pipeline, models: ModelRegistry | RecordedModels, tables: MemoryTables | None = None
    ) -> None:
        self._tables = tables or MemoryTables()
        self._pipeline = pipeline
        self._plan = pipeline.plan
        self._models = models
        self._manifest = parse(pipeline.manifest)
        self._blame = Blame(self._plan, self._manifest)
        self._change = lru_cache(maxsize=64)(self._change_from)
        self._event_changes: dict[str, EventChange] = {}
        self._counts_answers = bool(counting_answers_to(self._plan, self._plan.types))
        self.needs_survey = self._counts_answers or bool(self._plan.limited)
        """Whether an aggregate or a limit counts answers, so that one case's flip may bear on others."""
        self._surveyed: dict[str, set[str]] = {}
        self._shifted = ShiftedClaims()
        self._since = 0
        self._lacks_other_cases = isinstance(models, RecordedModels)

    def _change_from(self, manifest: bytes) -> CatalogChange:
        before = renamed_manifest(renames_among(self._plan, [manifest]), parse(manifest))
        return CatalogChange.between(before, self._manifest, self._plan)

    def _opened(self, trace: Trace) -> tuple[Rerun, CatalogChange]:
        stored = Rerun(self._pipeline, self._models, trace, self._tables)
        return stored, self._change_since(trace, stored)

    def _change_since(self, trace: Trace, stored: Rerun) -> CatalogChange:
        """Each of a case's runs may have had a catalog of its own."""
        change = self._change(manifest_of(trace, stored.entries[0]))
        if self._plan.joined:
            change = change.with_rejoined(self._plan, self._tables, stored)
        if change.event:
            version = stored.entries[0].link.version.hex()
            if version not in self._event_changes:
                self._event_changes[version] = EventChange(self._pipeline, version, trace.supplements)
            reread = self._event_changes[version].fields(event_in(stored.entries[0].payload or b""))
            change = replace(change, reread=reread, doubts=self._event_changes[version].doubts(reread))
        return change

    def _doubt_claim(
        self, change: CatalogChange, at: int, question: PlannedQuestion, claim: Claim, outcome: QuotaOutcome | None
    ) -> str | None:
        if outcome is None:
            return "it would get the limited answer if there was room, which the trace does not show"
        if question.name in change.marked:
            return "it has a limit, and is declared otherwise, so there may be more room or less"
        is_altered = not change.altered.isdisjoint(tied_to(self._plan, question.name))
        if (is_altered and self._lacks_other_cases) or self._shifted.bear_on(question, at, claim, outcome):
            return "earlier cases may have left its limit more room or less"
        return None

    def _note_claims(self, stored: Rerun, result: RerunResult | None) -> None:
        if stored.at >= self._since:
            self._shifted.note(stored, result)

    def survey(self, cases: Iterable[Stored], since: int = 0, lacks_earlier: bool = False) -> None:
        """Find which aggregates of answers and which limits would differ, given all the cases. Call it before `flips`.

        Without it, an aggregate is in doubt wherever its question's code has changed, and a limit from the first
        case on that has been seen to claim otherwise. Limits are taken as they stood at the time `since`.
        `lacks_earlier` says that the cases are only the newest.
        """
        self._since = since
        knock_on, is_altered, has_archived = KnockOn(self._plan), False, False
        for one in cases:
            trace = one.trace
            has_archived = has_archived or bool(one.archive and not trace.records)
            if verify(trace, []).status != "ok":
                continue
            stored, change = self._opened(trace)
            try:
                result = change.rerun(stored)
            except InvalidEvent:  # `flips` reports it
                self._note_claims(stored, None)
                continue
            with suppress(InvalidEvent):
                self._note_claims(stored, result)
                evaluate(self._plan, self._plan.counted_facts, [result.case])
                contributions = contributions_of(self._plan.series, result.case, 0, 0, lambda _: 0)
                was = {question: answer["value"] for question, answer in stored.answers.items()}
                now = {name: result.value(name) for name in self._plan.types}
                unsure = (name for name in result.claims if name in change.marked or not stored.outcome_of_claim(name))
                now |= dict.fromkeys(unsure, ABSENT)
                unasked = dict.fromkeys(self._plan.types.keys() - was.keys() - result.case.answers.keys())
                for later in stored.later_runs():
                    again = self._change_since(trace, later).rerun(later)
                    self._note_claims(later, again)
                    decided = self._plan.types.keys() & later.decided
                    now |= {name: ABSENT for name in decided if again.value(name) != later.answers[name]["value"]}
                if self._counts_answers:
                    knock_on.add(trace.case, contributions, was | unasked, now | unasked)
                is_altered = is_altered or bool(counting_answers_to(self._plan, change.altered | result.proposed))
        self._surveyed = knock_on.doubts(lacks_earlier=is_altered and (has_archived or lacks_earlier))
        self._lacks_other_cases = has_archived and not since

    def _with_doubts(self, change: CatalogChange, case: str, result: RerunResult) -> CatalogChange:
        """An aggregate of answers that may be different counts as a changed part, of which the result is not known."""
        doubted = self._surveyed.get(case)
        if doubted is None:
            doubted = counting_answers_to(self._plan, change.altered | result.proposed)
        parts = list(dict.fromkeys([*change.parts, *sorted(doubted)]))
        return replace(change, parts=parts, doubts={**change.doubts, **dict.fromkeys(doubted, COUNTS_OTHER_ANSWERS)})

    def flips(self, trace: Trace) -> Iterator[Flip]:
        """Those of `compare`."""
        return iter(self.compare(trace).flips)

    def compare(self, trace: Trace) -> Comparison:
        """The case's answers that would differ, or may. Its trace must be intact, and have reached dispatch.

        A later run is compared on the ruling, timer or order that caused it. A question flips at most once.
        """
        first, change = self._opened(trace)
        differing: dict[str, _Differing] = {}
        runs = (first, *first.later_runs())
        for stored in runs:
            differing |= {one.flip.question: one for one in self._differences(trace, stored, differing)}
        found = {question: one.flip for question, one in differing.items()}
        for flip in (*self._newly_waiting(change, first), *self._on_other_clocks(change, first)):
            found.setdefault(flip.question, flip)
        asked = dict.fromkeys(question for stored in runs for question in stored.answers)
        was_narrowed = self._plan.asks or "only" in first.payloads[0]
        known = {*asked, *(change.before["questions"] if was_narrowed else ())}
        return Comparison(
            flips=list(found.values()),
            removed=[question for question in asked if question not in self._plan.types],
            added=[question for question in self._plan.types if question not in known],
            rests_on_models=bool(self._plan.trainable) or any("models" in one for run in runs for one in run.payloads),
            shares_a_question=not self._plan.types.keys().isdisjoint(asked),
        )

    def _on_other_clocks(self, change: CatalogChange, first: Rerun) -> Iterator[Flip]:
        """The answers that a timer might give in place of a person or a service, or the other way round."""
        before, after = change.before.get("timing", {}), self._manifest.get("timing", {})
        for root, why in unknown_by_clocks(self._plan, before, after, first) if before != after else ():
            dependents = dict.fromkeys(dependents_of(self._plan, [root]), f"it builds on {root}, which is unknown")
            for question, reason in ({root: why} | dependents).items():
                if question in first.answers:
                    yield self._unknown(first, question, f"the question {root}", reason, first.last_answers)

    def _masked(self, stored: Rerun, value: Any) -> Any:
        """A stored event has its sensitive fields under their aliases, or under older names."""
        event = stored.payloads[0]["event"]
        mask = Mask(self._plan.mask.names | self._pipeline.reader.hidden_in(event))
        return mask.in_value(event | stored.results, value)

    def _unknown(self, first: Rerun, question: str, part: str, why: str, answers: Mapping[str, Any]) -> Flip:
        """For a question of which each run would give the same, and the outcome is in doubt all the same."""
        answer = answers.get(question, first.answers[question])
        was = self._masked(first, answer["value"])
        revision = next((number for number, (_, one) in enumerate(first.history()) if one.get(question) == answer), 0)
        ruled = was if answer["by"] == "human" else None
        return Flip(first.case, first.payloads[0]["id"], question, part, "unknown", was, None, [why], ruled, revision)

    def _newly_waiting(self, change: CatalogChange, first: Rerun) -> Iterator[Flip]:
        """The abstentions that would be decided after a ruling on an answer that they did not read then."""
        if not self._plan.read_answers or first.last_answers == first.answers:
            return
        built_on = change.before.get("builds_on", {})
        left_open = [name for name, answer in first.answers.items() if answer["value"] is None]
        for question in left_open:
            new_roots = [root for root in self._roots_of(question) if root not in roots_of(question, built_on)]
            if root := next((one for one in new_roots if one in left_open and first.last_answers[one]["by"]), None):
                why = f"it would be decided after {root}, which it did not read"
                part, event_id = f"the question {question}", first.payloads[0]["id"]
                yield Flip(first.case, event_id, question, part, "unknown", None, None, [why], None, 1)

    def _differences(self, trace: Trace, stored: Rerun, earlier: Mapping[str, _Differing]) -> Iterator[_Differing]:
        """Those of one run. It starts from the `earlier` ones, but for the answers that have been replaced since."""
        ruled = stored.payloads[0].get("cause", {}).get("label", {}).get("question")
        carried = {
            name: one
            for name, one in earlier.items()
            if stored.before.get(name) == one.was and name != ruled and name not in stored.decided
        }
        answers = {name: one.now for name, one in carried.items() if one.now}
        as_stored, change = stored, self._change_since(trace, stored)
        stored = stored.starting_from(answers, doubted=carried.keys() - answers.keys())
        questions = [
            name
            for name in stored.answers
            if name in stored.decided and name in self._plan.types and name not in earlier
        ]
        if not questions:
            return

        def flip(question: str, part: str, kind: FlipKind, now: Any, reasons: list[str]) -> _Differing:
            last = stored.last_answers.get(question, stored.answers[question])
            values = [stored.answers[question]["value"], now, last["value"] if last["by"] == "human" else None]
            was, now, ruled = self._masked(stored, values)
            event_id, answer = stored.payloads[0]["id"], result.case.answers[question] if kind == "flip" else None
            found = Flip(trace.case, event_id, question, part, kind, was, now, reasons, ruled, stored.revision)
            return _Differing(found, stored.answers[question], answer)

        try:
            result = change.rerun(stored)
        except InvalidEvent as error:
            self._note_claims(stored, None)
            yield from (flip(question, EVENT_MODEL, "dead letter", None, [str(error)]) for question in questions)
            return
        self._note_claims(stored, result)
        doubts = change.doubts
        if self._counts_answers:
            change = self._with_doubts(change, trace.case, result)
        if result.claims:
            change = replace(change, doubt_claim=partial(self._doubt_claim, change, stored.at))
        if change.doubts != doubts or change.doubt_claim:
            result = change.rerun(stored)
        for question in questions:
            now = result.value(question)
            if is_same(now, stored.answers[question]["value"]):
                if now is None and question in change.altered and self._refuses_ruling(stored, result, question):
                    yield flip(question, f"the question {question}", "unknown", None, ["its ruling would be refused"])
                continue
            if question not in result.case.answers:
                yield flip(question, "asks=", "unknown", None, ["it would not be asked"])
                continue
            roots = [root for root in self._roots_of(question) if root in carried]
            if roots and gives(as_stored, change, {}, question, stored.answers[question]["value"]):
                part = carried[roots[0]].flip.part
            else:
                part = self._blame.responsible(stored, change, result, question)
            if now is ABSENT:
                yield flip(question, part, "unknown", None, [result.unknown[question]])
            else:
                yield flip(question, part, "flip", now, result.case.answers[question]["reasons"])

    def _refuses_ruling(self, stored: Rerun, result: RerunResult, question: str) -> bool:
        """Whether a person gave an answer to the question as this run left it open, and could no longer give that."""
        last, kind = stored.last_answers.get(question), self._plan.types[question]
        if not last or last["by"] != "human":
            return False
        if any(run.revision > stored.revision and question in run.decided for run in stored.later_runs()):
            return False
        allowed = result.case.verdicts[question].allowed
        is_gone = kind.is_one_option and not kind.is_free_text and last["value"] not in kind.options
        return is_gone or (allowed is not None and last["value"] not in allowed)

    def _roots_of(self, question: str) -> list[str]:
        return roots_of(question, self._manifest.get("builds_on", {}))
