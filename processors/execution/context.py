"""What the stages need from outside a case: models, gate state, budgets and quotas. On replay the trace supplies it."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any, NamedTuple, Protocol

from vouchline.processors.cases.case import Case
from vouchline.processors.cases.model_runs import CalibrationOrder, GateVisit, Grant, QuotaOutcome
from vouchline.processors.cases.themes import ThemeMark
from vouchline.processors.catalog.plan import PlannedQuestion
from vouchline.processors.protocols.decider import Objection, Spent
from vouchline.processors.protocols.proposals import ProposalRecord
from vouchline.processors.quoting.extracted_fact import Extraction
from vouchline.processors.quoting.extractor_chain import Chain

Feedback = tuple[tuple[Any, Objection], ...]
"""The slow path's earlier answers to a case, each with why it was refused."""


class QuotaCounter(NamedTuple):
    """One stored count that a claim would add to."""

    key: bytes
    limit: int
    uses: int
    """How much the claim would add."""
    until: int | None
    """The end of the window that it is counted in. None is for ever."""


class Claim(NamedTuple):
    """A case's claim on a limited answer. It adds to all its counters, or to none."""

    counters: dict[str, QuotaCounter]
    worth: float


class StageContext(Protocol):
    """Everything that a stage reads or writes outside its cases."""

    @property
    def lock(self) -> AbstractContextManager[Any]:
        """Held while the state of risk gates, budgets or quotas is read and changed."""

    @property
    def clock(self) -> Callable[[], int] | None:
        """None if nothing may be waited for, or cut short."""

    @property
    def has_timers(self) -> bool:
        """Whether a case that is parked is woken by a timer, while others go on."""

    def is_past_deadline(self, question: PlannedQuestion, case: Case) -> bool:
        """Whether too little is left of the question's deadline to ask a person."""

    def chain(self, extraction: Extraction) -> Chain:
        """An extracted fact's extractors, as they were fitted."""

    def propose(self, question: PlannedQuestion, cases: Sequence[Case]) -> list[ProposalRecord]:
        """System 1's proposal for each case."""

    def ask_slow_model(
        self, question: PlannedQuestion, case: Case, feedback: Feedback, allowance: Spent
    ) -> ProposalRecord:
        """One proposal of the slow path."""

    def gate(self, question: PlannedQuestion, case: Case) -> list[float] | None:
        """The state of the risk gate for the case's group, or None if it has none yet."""

    def save_gate_state(self, question: PlannedQuestion, case: Case, state: list[float]) -> None:
        """Store that state for the next case."""

    def meet_ring(self, question: PlannedQuestion, case: Case, share: float) -> float | None:
        """Add the case to the question's recent inputs, and give the chance by those that it is of an unseen class.

        It is None if they have no say. `share` is the gate's estimate of how many inputs are unfamiliar.
        """

    def theme(self, question: PlannedQuestion, case: Case) -> ThemeMark | None:
        """The theme that the case has joined on meeting the ring, if any."""

    def calibration(self, question: PlannedQuestion, case: Case) -> CalibrationOrder | None:
        """The latest calibration order for the case's group, if there is one."""

    def grant(self, question: PlannedQuestion) -> Grant | None:
        """Set aside what the slow path may spend on one case. None if the period's budget is spent."""

    def refund(self, question: PlannedQuestion, grant: Grant, spent: Spent) -> None:
        """Return to the budget what was granted and not spent."""

    def allocate_quota(self, question: PlannedQuestion, claims: Sequence[Claim]) -> list[QuotaOutcome]:
        """Grant the claims that there is room for, and count them. Returns the outcome of each."""


NO_RECORD: ProposalRecord = {"value": None, "by": "", "failure": ["declined", "the trace has no record of it"]}
"""Stands in for a proposal that the trace does not hold."""


class ReplayContext:
    """A `StageContext` that answers from the payloads of one stored case, and changes nothing."""

    lock = nullcontext()
    clock = None
    has_timers = False

    def __init__(self, payloads: Sequence[Mapping[str, Any]]) -> None:
        self._payloads = payloads

    def _stored(self, section: str, question: PlannedQuestion) -> list[Any]:
        """The question's entry in that section of each payload that has one."""
        sections = (payload.get(section, ()) for payload in self._payloads)
        return [entries[question.name] for entries in sections if question.name in entries]

    def is_past_deadline(self, question: PlannedQuestion, case: Case) -> bool:
        return any(question.name in payload.get("deadlines", ()) for payload in self._payloads)

    def chain(self, extraction: Extraction) -> Chain:
        return extraction.chain

    def propose(self, question: PlannedQuestion, cases: Sequence[Case]) -> list[ProposalRecord]:
        return self._stored("models", question)[:1] or [NO_RECORD]

    def ask_slow_model(
        self, question: PlannedQuestion, case: Case, feedback: Feedback, allowance: Spent
    ) -> ProposalRecord:
        proposals: list[ProposalRecord] = [
            one["proposal"] for rounds in self._stored("rounds", question) for one in rounds
        ]
        return proposals[len(feedback)] if len(feedback) < len(proposals) else NO_RECORD

    def gate(self, question: PlannedQuestion, case: Case) -> list[float] | None:
        return self._visit(question, case).get("state")

    def calibration(self, question: PlannedQuestion, case: Case) -> CalibrationOrder | None:
        return self._visit(question, case).get("calibration")

    def meet_ring(self, question: PlannedQuestion, case: Case, share: float) -> float | None:
        return self._visit(question, case).get("unfamiliar")

    def theme(self, question: PlannedQuestion, case: Case) -> ThemeMark | None:
        return self._visit(question, case).get("theme")

    def _visit(self, question: PlannedQuestion, case: Case) -> GateVisit:
        """A case that is back from the slow path is on its second visit to the risk gate."""
        visits: list[GateVisit] = self._stored("gates", question)
        place = 1 if case.referred else 0
        return visits[place] if place < len(visits) else {}

    def save_gate_state(self, question: PlannedQuestion, case: Case, state: list[float]) -> None:
        pass

    def grant(self, question: PlannedQuestion) -> Grant | None:
        visits: list[GateVisit] = self._stored("gates", question)
        return visits[0].get("grant") if visits else None

    def refund(self, question: PlannedQuestion, grant: Grant, spent: Spent) -> None:
        pass

    def allocate_quota(self, question: PlannedQuestion, claims: Sequence[Claim]) -> list[QuotaOutcome]:
        """A claim that the trace does not hold is refused."""
        return self._stored_outcomes(question, claims, default=QuotaOutcome(full=[""], among=0))

    def _stored_outcomes(
        self, question: PlannedQuestion, claims: Sequence[Claim], default: QuotaOutcome
    ) -> list[QuotaOutcome]:
        """The stored outcome of the case's claim, or else the `default`. One case makes at most one claim."""
        if not claims:
            return []
        return self._stored("limits", question)[:1] or [default]
