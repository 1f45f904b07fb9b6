"""The repair stage: ask the slow path, check its answer, and feed back why it was refused."""

import math
from collections.abc import Sequence

from vouchline.processors.around import Around, Feedback, Record
from vouchline.processors.case import Case
from vouchline.processors.catalog.plan import Plan, PlannedQuestion
from vouchline.processors.check import of_model
from vouchline.processors.check.answers import objection
from vouchline.processors.check.quotes import rejection
from vouchline.processors.learning.proposals import spent_on
from vouchline.processors.models.protocol import Objection, Spent, remainder
from vouchline.schemas.values import dump


def repair(plan: Plan, cases: Sequence[Case], around: Around) -> None:
    for case in cases:
        rounds = {}
        for question in plan.learned:
            if referral := case.learned.get(question.name, {}).get("referral"):
                rounds[question.name] = rethink(plan, question, case, referral["grant"], around)
                case.learned[question.name]["rounds"] = rounds[question.name]
        case.steps.append(("repair", dump({"rounds": rounds})))


def rethink(plan: Plan, question: PlannedQuestion, case: Case, grant: Record, around: Around) -> list[Record]:
    """Each round's proposal and the objection to it. Only the last can have none."""
    rounds: list[Record] = []
    feedback: Feedback = ()
    granted = Spent(int(grant["calls"]), 0, grant.get("cost", math.inf), grant["seconds"])
    while len(rounds) < question.learning.rounds and (allowance := remainder(granted, spent_on(rounds))):
        proposal = around.consult(question, case, feedback, allowance)
        refused = _objection(plan, question, case, proposal)
        rounds.append({"proposal": proposal, "objection": refused})
        if refused is None or refused.kind in ("unavailable", "declined", "steered"):
            break
        feedback += ((proposal["value"], refused),)
    return rounds


def _objection(plan: Plan, question: PlannedQuestion, case: Case, proposal: Record) -> Objection | None:
    if "failure" in proposal:
        return Objection(*proposal["failure"])
    verdict = of_model(question, proposal)
    if verdict.status != "ok":
        return Objection("no such option", verdict.reasons[0])
    if question.cites and (why := rejection(plan, question, case, verdict.value, proposal)):
        return Objection("no such quote", why)
    confirms = getattr(question.learning.slow, "confirms", None) if case.past_failures is not None else None
    if confirms and not confirms(case.noted[question.rule.name], verdict.value):
        return Objection("failed check", "clingo does not confirm the stored solution or conflict")
    objected = objection(plan, question, case, verdict.value, {})
    return objected and Objection("failed check", "; ".join(objected.reasons))
