"""What the stages of a learned question ask of the world around a case. On replay the trace answers instead."""

from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any, NamedTuple, Protocol

from vouchline.processors.cases.case import Case
from vouchline.processors.cases.model_runs import (
    CalibrationOrder,
    GateVisit,
    Grant,
    QuotaOutcome,
)
from vouchline.processors.catalog.plan import PlannedQuestion
from vouchline.processors.protocols.decider import Objection, Spent
from vouchline.processors.protocols.proposals import ProposalRecord
from vouchline.processors.quoting.extracted_fact import Extraction
from vouchline.processors.quoting.extractor_chain import Chain

Feedback = tuple[tuple[Any, Objection], ...]


class Ledger(NamedTuple):
    """One count that a claim would add to."""

    key: bytes
    most: int
    uses: int
    until: int | None
    """The end of the window that it is counted in. None is for ever."""


class Claim(NamedTuple):
    """A case's claim on a limited answer. It adds to all its ledgers, or to none."""

    ledgers: dict[str, Ledger]
    worth: float


class StageContext(Protocol):
    @property
    def lock(self) -> AbstractContextManager[Any]:
        """Held while a case is at the gate."""

    def chain(self, extraction: Extraction) -> Chain:
        """Its extractors, as they were fitted."""

    def propose(self, question: PlannedQuestion, cases: Sequence[Case]) -> list[ProposalRecord]:
        """System 1's proposals."""

    def ask_slow_model(
        self, question: PlannedQuestion, case: Case, feedback: Feedback, allowance: Spent
    ) -> ProposalRecord:
        """One proposal of the slow path."""

    def gate(self, question: PlannedQuestion, case: Case) -> list[float] | None:
        """The state of the case's gate, or None for a new one."""

    def save_gate_state(self, question: PlannedQuestion, case: Case, state: list[float]) -> None: ...

    def calibration(self, question: PlannedQuestion, case: Case) -> CalibrationOrder | None:
        """The latest order of the slow loop: its `version`, `threshold`, and whether it is `stopped` or `stale`."""

    def grant(self, question: PlannedQuestion) -> Grant | None:
        """Set aside what the slow path may spend on one case. None if the period's budget is spent."""

    def refund(self, question: PlannedQuestion, grant: Grant, spent: Spent) -> None: ...

    def allocate_quota(self, question: PlannedQuestion, claims: Sequence[Claim]) -> list[QuotaOutcome]:
        """For each, which of its ledgers are `full`."""


NO_RECORD: ProposalRecord = {"value": None, "by": "", "failure": ["declined", "the trace has no record of it"]}


class ReplayContext:
    """`payloads` are those of one case's links."""

    lock = nullcontext()

    def __init__(self, payloads: Sequence[Mapping[str, Any]]) -> None:
        self._payloads = payloads

    def chain(self, extraction: Extraction) -> Chain:
        return extraction.chain

    def _all(self, section: str, question: PlannedQuestion) -> list[Any]:
        return [found[section][question.name] for found in self._payloads if question.name in found.get(section, ())]

    def propose(self, question: PlannedQuestion, cases: Sequence[Case]) -> list[ProposalRecord]:
        return self._all("models", question)[:1] or [NO_RECORD]

    def ask_slow_model(
        self, question: PlannedQuestion, case: Case, feedback: Feedback, allowance: Spent
    ) -> ProposalRecord:
        rounds = [one["proposal"] for rounds in self._all("rounds", question) for one in rounds]
        record: ProposalRecord = [*rounds[len(feedback) :], NO_RECORD][0]
        return record

    def gate(self, question: PlannedQuestion, case: Case) -> list[float] | None:
        return self._visit(question, case).get("state")

    def calibration(self, question: PlannedQuestion, case: Case) -> CalibrationOrder | None:
        return self._visit(question, case).get("calibration")

    def _visit(self, question: PlannedQuestion, case: Case) -> GateVisit:
        visits: list[GateVisit] = self._all("gates", question)
        place = 1 if case.referred else 0
        return visits[place] if place < len(visits) else {}

    def save_gate_state(self, question: PlannedQuestion, case: Case, state: list[float]) -> None:
        pass

    def grant(self, question: PlannedQuestion) -> Grant | None:
        return next((visit.get("grant") for visit in self._all("gates", question)), None)

    def refund(self, question: PlannedQuestion, grant: Grant, spent: Spent) -> None:
        pass

    def allocate_quota(self, question: PlannedQuestion, claims: Sequence[Claim]) -> list[QuotaOutcome]:
        return [*self._all("limits", question), QuotaOutcome(full=[""], among=0)][: len(claims)]
