"""The check stage: judge each proposal against its question's type and hard checks."""

from collections.abc import Sequence
from typing import Any

from vouchline.processors.around import Around
from vouchline.processors.case import Case, Verdict
from vouchline.processors.catalog.plan import Plan, PlannedQuestion
from vouchline.processors.check.agreement import mend
from vouchline.processors.check.answers import objection
from vouchline.processors.check.hard import all_pass, refusal, settle
from vouchline.processors.evaluation import why_not
from vouchline.schemas.values import dump, show


def judge(plan: Plan, cases: Sequence[Case], _around: Around) -> None:
    for case in cases:
        statuses: dict[str, str] = {}
        found: dict[str, Any] = {"verdicts": statuses}
        for question in plan.questions:
            verdict = _proposal(plan, question, case) if all_pass(question, case) else settle(plan, question, case)
            if question.on_answer and verdict.status != "abstain":
                verdict = _upheld(verdict, objection(plan, question, case, verdict.value, found))
            case.verdicts[question.name], statuses[question.name] = verdict, verdict.status
        if plan.constraints:
            mend(plan, case)
        if "facts" in found:
            hard = (check.name for question in plan.questions for check in question.all_checks)
            case.refused = [name for name in hard if found["facts"].get(name) is False]
        case.steps.append(("check", dump(found)))


def _proposal(plan: Plan, question: PlannedQuestion, case: Case) -> Verdict:
    rule, facts = question.rule, case.facts
    if rule.name not in facts:
        return Verdict("abstain", None, [why_not(plan, case, rule.name)])
    if question.learns:
        return of_model(question, case.learned[question.name]["s1"])
    reasons = [plan.mask.said(facts, name) for name in rule.reads]
    if question.searches:
        return _first_to_pass(plan, question, case, reasons)
    if facts[rule.name] is None:
        return Verdict("abstain", None, [f"{rule.part.label} gave no answer", *reasons])
    try:
        value = question.type.admit(facts[rule.name])
    except ValueError as error:
        why = refusal(question, case.noted[rule.name], error)
        return Verdict("abstain", None, [f"{rule.part.label} was refused: {why}", *reasons])
    return Verdict("ok", value, reasons or [f"{rule.part.label} reads no facts"])


def _first_to_pass(plan: Plan, question: PlannedQuestion, case: Case, reasons: list[str]) -> Verdict:
    label, candidates, why = question.rule.part.label, case.facts[question.rule.name], ["there is none"]
    for number, candidate in enumerate(candidates, 1):
        try:
            value = question.type.admit(candidate)
        except ValueError as error:
            why = [refusal(question, case.noted[question.rule.name][number - 1], error)]
        else:
            if not (objected := objection(plan, question, case, value, {})):
                return Verdict("ok", value, [f"candidate {number} of {label} is the first to pass", *reasons])
            why = objected.reasons
    return Verdict(
        "abstain", None, [f"none of the {len(candidates)} candidates of {label} passes; the last: {why[0]}", *reasons]
    )


def of_model(question: PlannedQuestion, record: dict[str, Any]) -> Verdict:
    name = record["by"].partition(":")[0] or "the model"
    if "failure" in record:
        return Verdict("abstain", None, [f"{name} gave no answer ({record['failure'][0]}): {record['failure'][1]}"])
    try:
        value = question.type.admit(record["value"])
    except ValueError as error:
        return Verdict("abstain", None, [f"{name} was refused: {error}"])
    said = f"finds it {value['status']}" if question.type.name == "solution" else f"proposes {show(value)}"
    why = record.get("why") if question.mask.names.isdisjoint(question.inputs) else None
    return Verdict("ok", value, [f"{name} {said}" + (f": {why}" if why else "")])


def _upheld(verdict: Verdict, objected: Verdict | None) -> Verdict:
    if objected is None:
        return verdict
    reasons = [*objected.reasons, *verdict.reasons]
    if verdict.status == "ok" or (objected.status == "forced" and objected.value == verdict.value):
        return objected._replace(reasons=reasons)
    # One check forces an answer that another refuses.
    return Verdict("abstain", None, reasons, [verdict.value, *([objected.value] * (objected.status == "forced"))])
