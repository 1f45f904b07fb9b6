"""The models, risk gates and limits that a case meets in a backtest."""

from collections.abc import Sequence
from typing import Any

from vouchline.processors.backtests.limits import Limits
from vouchline.processors.backtests.recall import Recall
from vouchline.processors.backtests.records import RecordedRun, is_by, is_unavailable
from vouchline.processors.cases.case import Case
from vouchline.processors.cases.model_runs import CalibrationOrder, GateVisit, QuotaOutcome, SlowRound
from vouchline.processors.catalog.plan import PlannedQuestion
from vouchline.processors.execution.context import NO_RECORD, Claim, Feedback, StageContext
from vouchline.processors.learning.registry import ModelRegistry
from vouchline.processors.protocols.decider import Spent
from vouchline.processors.protocols.proposals import ProposalRecord


class Models:
    """What a run knows of its models. A risk gate has its stored states for as long as it gets its stored proposals."""

    def __init__(self, registry: ModelRegistry) -> None:
        self.registry = registry
        self.gates_as_stored = set(registry.of)
        self.asked: set[str] = set()
        """The questions whose fitted model has been asked."""

    def made(self, question: PlannedQuestion, proposal: ProposalRecord) -> bool:
        """Whether a stored proposal is of the model that is tried. With no model file, that is the one that ran."""
        model = self.registry.of[question.name]
        if "fit" in proposal:
            return self.registry.version in (None, proposal["fit"])
        return bool(model.unfit and (question.learning.promise or proposal["by"] == model.using.fingerprint))


class BacktestContext:
    """The `StageContext` of one case. It answers from the case's records where they apply, and otherwise as `live`."""

    def __init__(self, recall: Recall, models: Models, limits: Limits, case: Case, live: StageContext) -> None:
        self._recall = recall
        self._models = models
        self._limits = limits
        self._case = case
        self.live = live
        self._proposed_in: dict[str, RecordedRun] = {}
        """By question, the run whose proposal it has."""
        self.unknown: dict[str, str] = {}
        """By question, why a model's part in its answer is not known."""

    def __getattr__(self, name: str) -> Any:
        return getattr(self.live, name)

    def propose(self, question: PlannedQuestion, cases: Sequence[Case]) -> list[ProposalRecord]:
        name, (case,) = question.name, cases
        for run in self._recall.runs_like(question.rule, case):
            proposals = run.entries("models", name)[:1] if run in self._recall.stored else []
            if proposals and name in run.same.questions & run.same.tasks and self._models.made(question, proposals[0]):
                self._proposed_in[name] = run
                return proposals
        self._models.gates_as_stored.discard(name)
        if not self._models.registry.of[name].unfit:
            self._models.asked.add(name)
        elif question.learning.promise:
            self.unknown[name] = "it needs a fitted model that suits it"
        return self.live.propose(question, cases)

    def note_unasked(self, question: PlannedQuestion) -> None:
        """The case has its first answer with no proposal. If it had one then, the gate has missed a visit."""
        if any(run.entries("models", question.name) for run in self._recall.stored[:1]):
            self._models.gates_as_stored.discard(question.name)

    def gate(self, question: PlannedQuestion, case: Case) -> list[float] | None:
        visit = self._visit(question, case) if question.name in self._models.gates_as_stored else {}
        return visit.get("state") or self.live.gate(question, case)

    def meet_ring(self, question: PlannedQuestion, case: Case, share: float) -> float | None:
        """A stored proposal has no vector to compare, so it keeps its stored chance."""
        stored = self._visit(question, case).get("unfamiliar")
        return self.live.meet_ring(question, case, share) if stored is None else stored

    def calibration(self, question: PlannedQuestion, case: Case) -> CalibrationOrder | None:
        """The orders of the windows role are about one model, and are not made anew for another."""
        return self._visit(question, case).get("calibration")

    def _visit(self, question: PlannedQuestion, case: Case) -> GateVisit:
        run = self._proposed_in.get(question.name)
        visits: list[GateVisit] = run.entries("gates", question.name)[case.referred :] if run else []
        return visits[0] if visits else {}

    def ask_slow_model(
        self, question: PlannedQuestion, case: Case, feedback: Feedback, allowance: Spent
    ) -> ProposalRecord:
        name = question.name
        if stored := self._stored_round(question, case, feedback):
            return stored
        if name not in self._recall.calls.if_needed:
            self._recall.uncalled.add(name)
            self.unknown[name] = "it would go to the slow path"
            return NO_RECORD
        self._recall.called.add(name)
        proposal = self.live.ask_slow_model(question, case, feedback, allowance)
        if is_unavailable(proposal):
            self.unknown[name] = "its slow path failed when it was called"
        return proposal

    def _stored_round(self, question: PlannedQuestion, case: Case, feedback: Feedback) -> ProposalRecord | None:
        """What the same decider proposed for the same row, options and objections."""
        slow = self._models.registry.of[question.name].slow
        for run in self._recall.runs_like(question.rule, case):
            rounds = [SlowRound.from_stored(one) for stored in run.entries("rounds", question.name) for one in stored]
            earlier = tuple((one.proposal["value"], one.objection) for one in rounds[: len(feedback)])
            if len(rounds) <= len(feedback) or earlier != feedback or question.name not in run.same.tasks:
                continue
            if not run.same.has_the_time:
                continue
            proposal = rounds[len(feedback)].proposal
            if is_unavailable(proposal):
                if run in self._recall.stored and not run.same.had_deadlines:  # one of which may have cut it short
                    return proposal
            elif slow and is_by(slow, proposal):
                return proposal
        return None

    def allocate_quota(self, question: PlannedQuestion, claims: Sequence[Claim]) -> list[QuotaOutcome]:
        return [self._limits.allocate(question, self._case, claim, self._recall.stored, self.live) for claim in claims]
