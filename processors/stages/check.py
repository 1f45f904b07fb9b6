"""The check stage: judge each proposal against its question's type and hard checks."""

from collections.abc import Sequence
from typing import Any

from vouchline.processors.cases.case import Case, Verdict
from vouchline.processors.catalog.plan import Plan, PlannedQuestion
from vouchline.processors.checks.answer_checks import objection
from vouchline.processors.checks.constraints import repair_constraints
from vouchline.processors.checks.evidence import REJECTED, UNCITED, is_steered, rejected, rejection
from vouchline.processors.checks.hard_checks import all_pass, refusal, resolve_failed_checks
from vouchline.processors.checks.proposal_verdicts import verdict_on_proposal
from vouchline.processors.execution.context import StageContext
from vouchline.processors.execution.executor import why_not
from vouchline.processors.quoting.prompt_injection import STEERED
from vouchline.schemas.quotes import Cited
from vouchline.schemas.values import dump, plain


def judge(plan: Plan, cases: Sequence[Case], _context: StageContext) -> None:
    for case in cases:
        statuses: dict[str, str] = {}
        found: dict[str, Any] = {"verdicts": statuses}
        for question in plan.questions:
            verdict = (
                _proposal(plan, question, case)
                if all_pass(question, case)
                else resolve_failed_checks(plan, question, case)
            )
            if question.cites and verdict.status == "ok":
                verdict = _grounded(plan, question, case, verdict, found)
            if question.on_answer and verdict.status != "abstain":
                verdict = _upheld(verdict, objection(plan, question, case, verdict.value, found))
            case.verdicts[question.name], statuses[question.name] = verdict, verdict.status
        if plan.constraints:
            repair_constraints(plan, case)
        if "facts" in found:
            hard = (check.name for question in plan.questions for check in question.all_checks)
            case.refused = [name for name in hard if found["facts"].get(name) is False]
        if plan.quotes:
            readings = [case.facts[one.reading] for one in plan.extractions.values() if one.reading in case.facts]
            if count := found.pop(REJECTED, 0) + rejected(
                [*readings, *(run.proposal for run in case.model_runs.values())]
            ):
                found["rejected quotes"], case.refused = count, [*case.refused, *[REJECTED] * count]
        case.pending_links.append(("check", dump(found)))


def _grounded(plan: Plan, question: PlannedQuestion, case: Case, verdict: Verdict, found: dict[str, Any]) -> Verdict:
    proposal = case.model_runs[question.name].proposal if question.learns else None
    if why := rejection(plan, question, case, verdict.value, proposal):
        found[REJECTED] = found.get(REJECTED, 0) + (why != UNCITED)
    elif is_steered(plan, question, case):
        why = STEERED
    return Verdict("abstain", None, [f"the answer is refused: {why}", *verdict.reasons]) if why else verdict


def _proposal(plan: Plan, question: PlannedQuestion, case: Case) -> Verdict:
    rule, facts = question.rule, case.facts
    if rule.name not in facts:
        return Verdict("abstain", None, [why_not(plan, case, rule.name)])
    if question.learns:
        return verdict_on_proposal(question, case.model_runs[question.name].proposal)
    reasons = []
    for name in rule.reads:
        reasons.append(plan.mask.said(facts, name))
    if question.searches:
        return _first_to_pass(plan, question, case, reasons)
    if isinstance(given := facts[rule.name], Cited):
        given = given.value
    if given is None:
        return Verdict("abstain", None, [f"{rule.part.label} gave no answer", *reasons])
    try:
        value = question.type.admit(given)
    except ValueError as error:
        why = refusal(question, plain(given), error)
        return Verdict("abstain", None, [f"{rule.part.label} was refused: {why}", *reasons])
    return Verdict("ok", value, reasons or [f"{rule.part.label} reads no facts"])


def _first_to_pass(plan: Plan, question: PlannedQuestion, case: Case, reasons: list[str]) -> Verdict:
    label, candidates, why = question.rule.part.label, case.facts[question.rule.name], ["there is none"]
    for number, candidate in enumerate(candidates, 1):
        try:
            value = question.type.admit(candidate)
        except ValueError as error:
            why = [refusal(question, case.trace_values[question.rule.name][number - 1], error)]
        else:
            if not (objected := objection(plan, question, case, value, {})):
                return Verdict("ok", value, [f"candidate {number} of {label} is the first to pass", *reasons])
            why = objected.reasons
    return Verdict(
        "abstain", None, [f"none of the {len(candidates)} candidates of {label} passes; the last: {why[0]}", *reasons]
    )


def _upheld(verdict: Verdict, objected: Verdict | None) -> Verdict:
    if objected is None:
        return verdict
    reasons = [*objected.reasons, *verdict.reasons]
    if verdict.status == "ok" or (objected.status == "forced" and objected.value == verdict.value):
        return objected._replace(reasons=reasons)
    # One check forces an answer that another refuses.
    return Verdict("abstain", None, reasons, [verdict.value, *([objected.value] * (objected.status == "forced"))])
