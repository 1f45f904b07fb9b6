"""The check stage: judge each proposal against its question's type and hard checks."""

from collections.abc import Sequence

from vouchline.processors.case import Case, Verdict
from vouchline.processors.catalog.plan import Plan, PlannedQuestion
from vouchline.processors.check.hard import all_pass, refusal, settle
from vouchline.processors.evaluation import why_not
from vouchline.schemas.values import dump, show


def judge(plan: Plan, cases: Sequence[Case]) -> None:
    for case in cases:
        statuses = {}
        for question in plan.questions:
            verdict = _proposal(plan, question, case) if all_pass(question, case) else settle(plan, question, case)
            case.verdicts[question.name], statuses[question.name] = verdict, verdict.status
        case.steps.append(("check", dump({"verdicts": statuses})))


def _proposal(plan: Plan, question: PlannedQuestion, case: Case) -> Verdict:
    rule, facts = question.rule, case.facts
    if rule.name not in facts:
        return Verdict("abstain", None, [why_not(plan, case, rule.name)])
    reasons = [f"{name} = {show(facts[name])}" for name in rule.reads]
    if facts[rule.name] is None:
        return Verdict("abstain", None, [f"{rule.part.label} gave no answer", *reasons])
    try:
        value = question.type.admit(facts[rule.name])
    except ValueError as error:
        why = refusal(question, case.noted[rule.name], error)
        return Verdict("abstain", None, [f"{rule.part.label} was refused: {why}", *reasons])
    return Verdict("ok", value, reasons or [f"{rule.part.label} reads no facts"])
