"""The dispatch stage: choose who answers: System 1, the slow path, or a person."""

from collections.abc import Sequence
from typing import Any

from vouchline.processors.cases.answers import AnswerRecord, Evidence
from vouchline.processors.cases.case import Case
from vouchline.processors.cases.model_runs import GateVisit, ModelRun
from vouchline.processors.catalog.plan import Plan, PlannedQuestion
from vouchline.processors.checks.constraints import enforce
from vouchline.processors.checks.evidence import own_evidence, read_evidence
from vouchline.processors.execution.context import StageContext
from vouchline.processors.stages.dispatch.quotas import apply_quotas
from vouchline.processors.stages.dispatch.risk_gate import GateDecision
from vouchline.schemas.masks import MASK
from vouchline.schemas.values import dump


def dispatch(plan: Plan, cases: Sequence[Case], context: StageContext) -> None:
    """A case that leaves `referred` goes to the repair stage, and then comes here again."""
    founds: dict[Case, dict[str, Any]] = {}
    for case in cases:
        gates = {"gates": _pass_gates(plan, case, context)} if case.model_runs else {}
        if case.referred:
            case.pending_links.append(("referral", dump(gates)))
        else:
            founds[case] = {"answers": case.answers, **gates}
    for question in plan.limited:
        for case, told in apply_quotas(plan, question, list(founds), context).items():
            founds[case].setdefault("limits", {})[question.name] = told
    for case, found in founds.items():
        if plan.constraints:
            enforce(plan, case)
        for name, (status, value, reasons, _) in case.verdicts.items():
            answered = status != "abstain"
            if plan.mask.names:
                reasons[:] = plan.mask.within(case.facts, reasons)
            case.answers[name] = {
                "value": value,
                "status": status,
                "by": "s1" if answered else None,
                "confidence": 1.0 if answered else 0.0,
                "reasons": reasons,
            }
            if run := case.model_runs.get(name):
                _add_model_fields(case.answers[name], run)
        for question in plan.citing:
            if evidence := _evidence(plan, question, case):
                case.answers[question.name]["evidence"] = evidence
        case.pending_links.append(("dispatch", dump(found)))


def _add_model_fields(answer: AnswerRecord, run: ModelRun) -> None:
    if run.answer:
        answer["by"] = run.answer["by"]
        answer["confidence"] = run.answer["confidence"]
        if "promise" in run.answer:
            answer["promise"] = run.answer["promise"]
    if run.calibration is not None:
        answer["calibration"] = run.calibration


def _evidence(plan: Plan, question: PlannedQuestion, case: Case) -> list[Evidence]:
    """An abstention has what was read for it, and a forced answer what its failed checks read."""
    answer, run, names = case.answers[question.name], case.model_runs.get(question.name), question.quoted
    quotes: list[Evidence] = []
    if answer["status"] == "forced":
        behind = plan.dependencies(check.name for check in question.checks if case.facts.get(check.name) is False)
        names = tuple(name for name in names if name in behind)
    elif answer["status"] == "ok":
        proposal = run.proposal if run else None
        if run and run.rounds and answer["by"] == "s2":
            proposal = run.rounds[-1].proposal
        quotes = own_evidence(question, case, answer["value"], proposal)
    named = [(quote["of"], quote) for quote in quotes]
    named += [(name, quote) for name in names for quote in read_evidence(plan, case, [name])]
    shown: list[Evidence] = []
    for name, quote in named:
        hidden = not plan.mask.names.isdisjoint((name, quote["of"]))
        quote = quote | {"text": MASK if hidden else plan.mask.within(case.facts, quote["text"])}
        shown += [quote] * (quote not in shown)
    return shown


def _pass_gates(plan: Plan, case: Case, context: StageContext) -> dict[str, GateVisit]:
    due = [question for question in plan.learned if question.name in case.model_runs]
    if case.referred:
        due = [question for question in due if case.model_runs[question.name].referral]
    with context.lock:
        visits = {question.name: GateDecision(question, case, context).decide() for question in due}
    case.referred = any("grant" in visit for visit in visits.values())
    return visits
