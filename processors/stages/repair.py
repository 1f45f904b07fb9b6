"""The repair stage: ask the slow path, check its answer, and feed back why it was refused."""

from collections.abc import Sequence

from vouchline.processors.cases.case import Case
from vouchline.processors.cases.model_runs import SlowRound, allowance_of, spent_on
from vouchline.processors.catalog.plan import Plan, PlannedQuestion
from vouchline.processors.checks.answer_checks import objection
from vouchline.processors.checks.evidence import rejection
from vouchline.processors.checks.proposal_verdicts import verdict_on_proposal
from vouchline.processors.execution.context import Feedback, StageContext
from vouchline.processors.protocols.decider import Objection, Spent, remainder
from vouchline.processors.protocols.proposals import ProposalRecord
from vouchline.schemas.values import dump


def repair(plan: Plan, cases: Sequence[Case], context: StageContext) -> None:
    for case in cases:
        rounds = {}
        for question in plan.learned:
            run = case.model_runs.get(question.name)
            if run and run.referral:
                run.rounds = run_slow_rounds(plan, question, case, allowance_of(run.referral.grant), context)
                rounds[question.name] = run.rounds
        case.pending_links.append(("repair", dump({"rounds": rounds})))


def run_slow_rounds(
    plan: Plan, question: PlannedQuestion, case: Case, granted: Spent, context: StageContext
) -> list[SlowRound]:
    """Each round's proposal and the objection to it. Only the last can have none."""
    rounds: list[SlowRound] = []
    feedback: Feedback = ()
    while len(rounds) < question.learning.rounds and (allowance := remainder(granted, spent_on(rounds))):
        proposal = context.ask_slow_model(question, case, feedback, allowance)
        refused = _objection(plan, question, case, proposal)
        rounds.append(SlowRound(proposal, refused))
        if refused is None or refused.kind in ("unavailable", "declined", "steered"):
            break
        feedback += ((proposal["value"], refused),)
    return rounds


def _objection(plan: Plan, question: PlannedQuestion, case: Case, proposal: ProposalRecord) -> Objection | None:
    if "failure" in proposal:
        return Objection(*proposal["failure"])
    verdict = verdict_on_proposal(question, proposal)
    if verdict.status != "ok":
        return Objection("no such option", verdict.reasons[0])
    if question.cites and (why := rejection(plan, question, case, verdict.value, proposal)):
        return Objection("no such quote", why)
    confirms = getattr(question.learning.slow, "confirms", None) if case.past_failures is not None else None
    if confirms and not confirms(case.trace_values[question.rule.name], verdict.value):
        return Objection("failed check", "clingo does not confirm the stored solution or conflict")
    objected = objection(plan, question, case, verdict.value, {})
    return objected and Objection("failed check", "; ".join(objected.reasons))
