"""Asking a remote model about labelled cases, as the repair stage would: masked, checked, and asked again."""

import logging
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict

from vouchline.processors.cases.case import Case
from vouchline.processors.cases.model_runs import SlowRound, allowance_of, spent_on
from vouchline.processors.catalog.plan import Plan, PlannedQuestion
from vouchline.processors.execution.context import Feedback, ReplayContext
from vouchline.processors.learning.deferral import assessed
from vouchline.processors.learning.question_model import QuestionModel
from vouchline.processors.protocols.decider import Proposal, Spent
from vouchline.processors.protocols.proposals import ProposalRecord, RecordedProposal
from vouchline.processors.stages.repair import run_slow_rounds
from vouchline.schemas.errors import VouchlineError

_CALLS_AT_ONCE = 8
_MOST_UNAVAILABLE = 0.1
"""Beyond this share of the cases, a calibration would describe the outage and not the model."""

log = logging.getLogger("vouchline")


def remote_proposals(
    plan: Plan, question: PlannedQuestion, model: QuestionModel, cases: Sequence[Case]
) -> list[RecordedProposal]:
    """The last proposal for each case, with what all its rounds spent. One that was refused is a failure.

    Raises VouchlineError if the model is unavailable for many of the cases.
    """
    allowance, context = allowance_of(question.learning.per_decision), Consulting(model)
    outages: list[str] = []

    def ask(case: Case) -> RecordedProposal:
        rounds = run_slow_rounds(plan, question, case, allowance, context)
        if _outage(rounds):
            rounds += run_slow_rounds(plan, question, case, allowance, context)
        if outage := _outage(rounds):
            outages.append(outage)
            if len(outages) > _MOST_UNAVAILABLE * len(cases) + 1:
                raise VouchlineError(f"the model of {question.name} is unavailable: {outage}")
        record = _last_proposal(rounds)
        return RecordedProposal(Proposal(record["value"]), record)

    log.info("%s: asking its model about %d examples", question.name, len(cases))
    pool = ThreadPoolExecutor(_CALLS_AT_ONCE)
    try:
        return list(pool.map(ask, cases))
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


def assessed_proposals(
    plan: Plan, question: PlannedQuestion, model: QuestionModel, cases: Sequence[Case]
) -> list[ProposalRecord]:
    """Those proposals with what the model's fit says of each, as `QuestionModel.propose` gives a local model's."""
    pairs = zip(remote_proposals(plan, question, model, cases), model.propose(cases), strict=True)
    return [assessed(proposal.record, deferral) for proposal, deferral in pairs]


def _outage(rounds: Sequence[SlowRound]) -> str | None:
    objection = rounds[-1].objection
    return objection.detail if objection and objection.kind == "unavailable" else None


def _last_proposal(rounds: Sequence[SlowRound]) -> ProposalRecord:
    record = rounds[-1].proposal.copy()
    record["spent"] = asdict(spent_on(rounds))
    record.pop("novelty", None)  # the risk gate meets a case before a remote model does
    if objection := rounds[-1].objection:
        record["failure"] = list(objection)
    return record


class Consulting(ReplayContext):
    """A context in which only the slow path's rounds can run."""

    def __init__(self, model: QuestionModel) -> None:
        self._model = model

    def ask_slow_model(
        self, question: PlannedQuestion, case: Case, feedback: Feedback, allowance: Spent
    ) -> ProposalRecord:
        return self._model.consult(case, feedback, allowance)
