"""Running one stored case under the present catalog and model, with its recorded results in place of lookups."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from copy import copy
from functools import cached_property
from typing import Any, NamedTuple, Self

from vouchline.processors.audit.payloads import results_in
from vouchline.processors.audit.recounting import CAME_LATE
from vouchline.processors.audit.reruns import reopen, revisions_in
from vouchline.processors.audit.runs import decided_in
from vouchline.processors.audit.verify import last_run, read_chain
from vouchline.processors.cases.answers import AnswerRecord
from vouchline.processors.cases.case import Case
from vouchline.processors.cases.course import Course
from vouchline.processors.cases.failures import NOT_RECORDED, FailureKind
from vouchline.processors.cases.model_runs import Grant, QuotaOutcome, grant_of
from vouchline.processors.cases.reasons import BudgetSpent, read_reason
from vouchline.processors.catalog.constraint_groups import tied_to
from vouchline.processors.catalog.plan import PlannedQuestion
from vouchline.processors.changes.event_changes import OTHER_MODEL
from vouchline.processors.changes.own_share import Shares, change_shares, shares_of
from vouchline.processors.changes.present_names import renamed_entry, renames_among
from vouchline.processors.checks.hard_checks import all_pass
from vouchline.processors.engine.live_context import SHORTEST_REVIEW
from vouchline.processors.engine.pipeline import Pipeline
from vouchline.processors.execution.context import NO_RECORD, Claim, Feedback, ReplayContext
from vouchline.processors.learning.registry import ModelRegistry
from vouchline.processors.protocols.decider import Spent, is_remote
from vouchline.processors.protocols.proposals import ProposalRecord
from vouchline.processors.tables.joins import Tables, join
from vouchline.schemas.chain import Trace

ABSENT: Any = object()
"""Stands for a result or an answer that is not known. None would mean an abstention."""

DoubtClaim = Callable[[PlannedQuestion, Claim, QuotaOutcome | None], str | None]
"""Why a claim on a limited answer may not have the outcome that the trace has of it, if it may not."""


class RecordedModels(NamedTuple):
    """In place of an app's models, where none may be loaded or asked. An answer that needs one is then unknown."""

    version: str | None
    """That of the app's fitted model."""


class RerunResult(NamedTuple):
    """The case after it has been run again."""

    case: Case
    unknown: dict[str, str]
    """By question, why the trace cannot tell what its answer would be."""
    proposed: set[str]
    """The questions whose model was asked again."""
    claims: dict[str, Claim]
    """By question, its claim on a limited answer."""
    other_claims: set[str]
    """The questions whose limits read a value that is not what it was."""

    def value(self, question: str) -> Any:
        """The question's answer, or `ABSENT` if it is unknown."""
        is_known = question in self.case.answers and question not in self.unknown
        return self.case.answers[question]["value"] if is_known else ABSENT

    @property
    def timed_out(self) -> Sequence[str]:
        """The parts that ran out of time in this run."""
        return self.case.rerun.timed_out if self.case.rerun else ()


class Rerun:
    """The run that made one revision of a stored case, which can be made again any number of times.

    The trace must be intact, and have reached dispatch.
    """

    def __init__(
        self,
        pipeline: Pipeline,
        models: ModelRegistry | RecordedModels,
        trace: Trace,
        tables: Tables | None = None,
        revision: int = 0,
    ) -> None:
        self.tables = tables
        self.pipeline = pipeline
        self.models = models
        self.case = trace.case
        self._trace = trace
        entries = last_run(read_chain(trace))
        versions = {entry.link.version.hex() for entry in entries}
        renames = renames_among(pipeline.plan, (trace.manifests.get(version, b"") for version in sorted(versions)))
        self._revisions = list(revisions_in([renamed_entry(renames, one) for one in entries] if renames else entries))
        self.revision = revision
        self.entries = self._revisions[revision]
        self.payloads = [entry.values() for entry in self.entries]
        self.at = self.entries[-1].link.at
        results = results_in(self.payloads)
        self.results = results.values
        """What each part gave in this run."""
        self.ran = results.ran
        self.answers = self.payloads[-1]["answers"]
        """As the run dispatched them."""
        self.last_answers = self._answers_of(-1) if self._revisions[1:] else self.answers
        """After all revisions."""
        self.decided = decided_in(self.payloads)
        """The questions that it decided. A later run takes the other answers over."""
        self.before = self._answers_of(revision - 1) if revision else {}
        """The answers that it starts from."""
        self.doubted: Collection[str] = ()
        """Those of them that are not known."""

    def _answers_of(self, revision: int) -> dict[str, AnswerRecord]:
        answers: dict[str, AnswerRecord] = self._revisions[revision][-1].values()["answers"]
        return answers

    def history(self) -> Iterator[tuple[int, dict[str, AnswerRecord]]]:
        """The time and the answers of each of the case's revisions."""
        return ((entries[-1].link.at, self._answers_of(number)) for number, entries in enumerate(self._revisions))

    def outcome_of_claim(self, question: str) -> QuotaOutcome | None:
        """None if this run made no claim on the question's limited answer."""
        return next((one["limits"][question] for one in self.payloads if question in one.get("limits", ())), None)

    def later_runs(self) -> Iterator["Rerun"]:
        """The runs that made the later revisions, each on the ruling, timer or order that caused it."""
        for revision, entries in enumerate(self._revisions):
            if revision and entries[-1].link.stage == "dispatch":
                yield Rerun(self.pipeline, self.models, self._trace, self.tables, revision)

    def starting_from(self, answers: Mapping[str, AnswerRecord], doubted: Collection[str]) -> Self:
        """This later run, had these been the answers before it."""
        other = copy(self)
        other.before, other.doubted = {**self.before, **answers}, doubted
        return other

    def run(
        self,
        event: bytes | None = None,
        changed: Collection[str] = (),
        pinned: Mapping[str, Any] = {},
        rewritten: Collection[str] = (),
        rejoined: Collection[str] = (),
        stored_as: Mapping[str, str] = {},
        doubts: Mapping[str, str] = {},
        reread: Collection[str] = (),
        doubt_claim: DoubtClaim | None = None,
    ) -> RerunResult:
        """Run the case with its own event, or with another. Raises InvalidEvent if the event is not valid.

        `changed` names the fields in which `event` differs, and the parts and questions whose records no longer apply.
        The `pinned` parts are not run, but give these results. The `rewritten` parts have new code, so one that timed
        out when the case was decided is tried again. The `rejoined` tables and parameters are read from `tables`.
        `stored_as` has the names that aggregates have in the trace, and `doubts` why some of them may not hold.
        The event model may give the fields in `reread` other values than it did. Without `doubt_claim`, a claim has its
        stored outcome, or else is granted.
        """
        plan = self.pipeline.plan
        case = reopen(self.pipeline, self.case, self.entries, event, patient=False, stored_as=stored_as)
        if self.revision:
            cause = self.payloads[0]["cause"]
            case.course = Course(revises={"cause": cause, "before": self.before, "allowed": {}, "token": ""})
        for name in rewritten:
            if name not in plan.recorded:
                case.injected_values.pop(name, None)
        if self.tables and rejoined:
            for name in rejoined:
                case.injected_values.pop(name, None)
            join(plan, rejoined, case, self.tables)
        if event and plan.aggregates:
            stale = change_shares(plan, case, self._shares)
            doubts = {**doubts, **dict.fromkeys(stale, "was recorded for other inputs")}
        for name, stored in pinned.items():
            if plan.steps[name].part.kind != "model":
                with suppress(ValueError):  # its type has changed
                    case.facts[name] = plan.steps[name].returns.restore(stored)
                    case.trace_values[name] = stored
        context = WhatIfContext(self, {*changed, *reread} - pinned.keys(), pinned, doubt_claim)
        self.pipeline.finish(case, context)

        reads = {one.name: [name for quota in one.quotas for name in quota.reads] for one in plan.limited}
        other_claims = {name for name in context.claims if context.any_differs(reads[name], case)}
        for name in other_claims if doubt_claim else ():
            context.unknown.setdefault(name, "its limit would count other values")
        result = RerunResult(case, context.unknown, context.proposed, context.claims, other_claims)
        asked = [question for question in plan.questions if not case.course or question.name in case.course.decided]
        ran = {*case.trace_values, *case.failed}
        not_computed = ran & {*plan.recorded, *case.injected_values} - pinned.keys()
        if case.late:
            self._note_lateness(result, asked, {*changed, *rewritten} - pinned.keys())
        for name in sorted({*not_computed, *result.timed_out}):
            if why := self._why_unreliable(name, result, changed, context, reread) or doubts.get(name):
                for question in asked:
                    if name in self.rested_on(question, case):
                        result.unknown[question.name] = f"it needs {name}, which {why}"
        self._spread_unknowns(result, asked)
        return result

    def _spread_unknowns(self, result: RerunResult, asked: Sequence[PlannedQuestion]) -> None:
        """An answer is unknown if one is that it reads, or that a constraint ties it to."""
        plan, unknown = self.pipeline.plan, result.unknown
        for question in sorted(asked, key=lambda question: question.wave):
            for root in question.builds_on:
                if (root in unknown or root in self.doubted) and self._reads_answer(question, root, result.case):
                    unknown.setdefault(question.name, f"it builds on {root}, which is unknown")
            if question.name in unknown and (plan.series or plan.read_answers) and plan.constraints:
                for tied in tied_to(plan, question.name):
                    unknown.setdefault(tied, f"a constraint ties it to {question.name}, and {unknown[question.name]}")

    def _reads_answer(self, question: PlannedQuestion, root: str, case: Case) -> bool:
        return all_pass(question, case) or root in self.rested_on(question, case)

    @cached_property
    def _shares(self) -> Shares:
        """What the case's own event added to its aggregates."""
        return shares_of(self.pipeline.plan, reopen(self.pipeline, self.case, self.entries))

    def _note_lateness(self, result: RerunResult, asked: Sequence[PlannedQuestion], changed: set[str]) -> None:
        """A late event's limits were also tried with later events, of which the trace has nothing."""
        plan = self.pipeline.plan
        for question in asked:
            if not changed.isdisjoint(plan.needs[question.name]):
                for name in sorted({*result.case.late} & {*self.rested_on(question, result.case)}):
                    result.unknown[question.name] = f"it needs {name}, which {CAME_LATE}"

    def _why_unreliable(
        self,
        name: str,
        result: RerunResult,
        changed: Collection[str],
        context: "WhatIfContext",
        reread: Collection[str],
    ) -> str | None:
        """Why a part's result in this run may not be what it would give live, if it may not."""
        plan = self.pipeline.plan
        if name in result.timed_out:
            return "did not finish in time"
        if result.case.failed.get(name) == NOT_RECORDED:
            return "was not recorded"
        failure = result.case.failed.get(name)
        if failure and failure.kind is FailureKind.CUT_SHORT and not plan.has_deadlines:
            return "was cut short by a deadline that is gone"
        if name in changed:
            is_series = plan.steps[name].part.kind in ("history", "aggregate")
            return "was not recorded as it is declared now" if is_series else "was recorded by other code"
        if name in plan.recorded and not set(reread).isdisjoint(plan.steps[name].reads):
            return OTHER_MODEL
        if name not in plan.aggregates and context.any_differs(plan.steps[name].reads, result.case):
            return "was recorded for other inputs" if name in plan.recorded else "timed out on other inputs"
        return None

    def rested_on(self, question: PlannedQuestion, case: Case) -> Collection[str]:
        """The parts that the question's answer depends on. If a hard check did not pass, only the checks count."""
        plan = self.pipeline.plan
        if all_pass(question, case):
            return plan.needs[question.name]
        return plan.dependencies(name for name in question.check_parts if name in case.failed or name in case.facts)


class WhatIfContext(ReplayContext):
    """Answers from the trace where its records still apply, and otherwise asks System 1 or notes an unknown."""

    def __init__(
        self, rerun: Rerun, changed: Collection[str], pinned: Collection[str], doubt_claim: DoubtClaim | None
    ) -> None:
        super().__init__(rerun.payloads)
        self._rerun = rerun
        self._changed = changed
        self._pinned = pinned
        self.unknown: dict[str, str] = {}
        self.proposed: set[str] = set()
        self._doubt_claim = doubt_claim
        self.claims: dict[str, Claim] = {}

    def any_differs(self, names: Sequence[str], case: Case) -> bool:
        """Whether any of these fields, facts or answers is not what it was when the case was decided."""
        return any(self._differs(name, case) for name in names)

    def _differs(self, name: str, case: Case) -> bool:
        stored = self._rerun
        if name in stored.pipeline.plan.read_answers:
            was, now = stored.answers.get(name), case.answers.get(name)
            return not (was and now and was["value"] == now["value"])
        return name in self._changed or case.trace_values.get(name, ABSENT) != stored.results.get(name, ABSENT)

    def is_past_deadline(self, question: PlannedQuestion, case: Case) -> bool:
        """A deadline that is too short to ask a person ends in the default, whatever the trace has."""
        assert question.deadline
        return question.deadline.within < SHORTEST_REVIEW or super().is_past_deadline(question, case)

    def _model_input_differs(self, question: PlannedQuestion, case: Case) -> bool:
        return question.rule.name in self._changed or self.any_differs(question.rule.reads, case)

    def propose(self, question: PlannedQuestion, cases: Sequence[Case]) -> list[ProposalRecord]:
        """The stored proposal is used wherever it still applies, since the model may have learned from labels since."""
        models, stored = self._rerun.models, self._stored("models", question)[:1]
        same_model = stored and (question.rule.name in self._pinned or self._is_of_this_model(question, stored[0]))
        if same_model and not self._model_input_differs(question, cases[0]):
            return stored
        if isinstance(models, RecordedModels):
            self.unknown[question.name] = "its model would be asked, which `vouchline diff` does"
            return super().propose(question, cases)
        if models.version is None and question.learning.promise:
            self.unknown[question.name] = "it needs the fitted model, which is not here"
            return super().propose(question, cases)
        self.proposed.add(question.name)
        return models.propose(question.name, cases)

    def meet_ring(self, question: PlannedQuestion, case: Case, share: float) -> float | None:
        """The stored chance is about the stored proposal. For another, the gate goes by the input alone."""
        return None if question.name in self.proposed else super().meet_ring(question, case, share)

    def _is_of_this_model(self, question: PlannedQuestion, proposal: ProposalRecord) -> bool:
        models, is_redeclared = self._rerun.models, question.name in self._changed
        if isinstance(models, RecordedModels):
            fit = proposal.get("fit") or (None if question.learning.promise else models.version)
            return models.version in (None, fit) and not is_redeclared
        model = models.of[question.name]
        if "fit" in proposal:
            if models.version is None:  # only the fit could show that it suits a question that is declared otherwise
                return not is_redeclared
            return models.version == proposal["fit"] and not model.unfit
        if not model.unfit or is_redeclared:
            return False
        return bool(question.learning.promise) or proposal["by"] == model.using.fingerprint

    def _is_of_another_slow_model(self, question: PlannedQuestion, proposal: ProposalRecord) -> bool:
        """As far as that can be told here. A local model's fingerprint may need its files, and a fit may change it."""
        models, slow = self._rerun.models, question.learning.slow
        is_fitted = any("fit" in one for one in self._stored("models", question))
        if isinstance(models, ModelRegistry) and (models.version or not is_fitted):
            slow = models.of[question.name].slow
        elif is_fitted or not (slow and is_remote(slow)):
            return False
        return bool(slow and proposal["by"] and proposal.get("within", proposal["by"]) != slow.fingerprint)

    def grant(self, question: PlannedQuestion) -> Grant | None:
        """The stored grant. A case that never asked for one gets a full one, and one that was refused gets none."""
        if stored := super().grant(question):
            return stored
        reasons = self._rerun.answers.get(question.name, {}).get("reasons", ())
        if any(isinstance(read_reason(text), BudgetSpent) for text in reasons):
            return None
        return grant_of(question.learning.per_decision, at=0)

    def ask_slow_model(
        self, question: PlannedQuestion, case: Case, feedback: Feedback, allowance: Spent
    ) -> ProposalRecord:
        """The stored proposal if it applies. The slow model is never asked, so otherwise the answer is unknown."""
        record = super().ask_slow_model(question, case, feedback, allowance)
        never_asked = record is NO_RECORD and (feedback or not super().grant(question))
        if never_asked or self._model_input_differs(question, case):
            self.unknown[question.name] = "it would go to the slow path"
            return NO_RECORD
        if self._is_of_another_slow_model(question, record):
            self.unknown[question.name] = "its slow path is not the one that answered"
        return record

    def allocate_quota(self, question: PlannedQuestion, claims: Sequence[Claim]) -> list[QuotaOutcome]:
        """A claim that was never made is taken as granted."""
        for claim in claims:
            self.claims[question.name] = claim
            outcome = self._rerun.outcome_of_claim(question.name)
            if self._doubt_claim and (why := self._doubt_claim(question, claim, outcome)):
                self.unknown.setdefault(question.name, why)
        return self._stored_outcomes(question, claims, default=QuotaOutcome(full=[], among=0))
