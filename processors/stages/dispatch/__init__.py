"""The dispatch stage: choose who answers (System 1, the slow path or a person), and write the answers."""

from collections.abc import Sequence
from typing import Any

from vouchline.processors.cases.answers import AnswerRecord
from vouchline.processors.cases.case import Case
from vouchline.processors.cases.model_runs import GateVisit, ModelRun
from vouchline.processors.catalog.plan import Plan
from vouchline.processors.checks.constraints import enforce
from vouchline.processors.execution.context import StageContext
from vouchline.processors.stages.dispatch.briefing import brief_for
from vouchline.processors.stages.dispatch.citations import citations
from vouchline.processors.stages.dispatch.joint_gate import visit_gate
from vouchline.processors.stages.dispatch.quotas import apply_quotas
from vouchline.processors.stages.dispatch.timeouts import give_defaults
from vouchline.processors.stages.dispatch.wave_end import close_wave
from vouchline.schemas.values import dump


def dispatch(plan: Plan, cases: Sequence[Case], context: StageContext) -> None:
    """Apply risk gates, defaults, limits and constraints, in that order, and fill in each case's `answers`.

    A case that leaves with `referred` set has none yet. It goes to the repair stage, and then comes here again.
    """
    payloads: dict[Case, dict[str, Any]] = {}
    for case in cases:
        gates = {"gates": _visit_gates(plan, case, context)} if case.model_runs else {}
        if case.referred:
            case.pending_links.append(("referral", dump(gates)))
        else:
            payloads[case] = {"answers": case.answers, **gates}
    if plan.limited:
        _give_defaults(plan, payloads, context, before_limits=True)
    for question in plan.limited:
        for case, outcome in apply_quotas(plan, question, list(payloads), context).items():
            payloads[case].setdefault("limits", {})[question.name] = outcome
    _give_defaults(plan, payloads, context, before_limits=False)
    for case, payload in payloads.items():
        if plan.constraints:
            enforce(plan, case)
        _write_answers(plan, case)
        if case.course:
            close_wave(plan, case, case.course, payload)
        else:
            case.pending_links.append(("dispatch", dump(payload)))


def _give_defaults(
    plan: Plan, payloads: dict[Case, dict[str, Any]], context: StageContext, before_limits: bool
) -> None:
    for case, payload in payloads.items():
        if case.course and (ended := give_defaults(plan, case, context, before_limits)):
            payload.setdefault("deadlines", []).extend(ended)


def _visit_gates(plan: Plan, case: Case, context: StageContext) -> dict[str, GateVisit]:
    """Take each model's proposal to its risk gate. Back from the slow path, only the referred questions go again."""
    due = [question for question in plan.learned if question.name in case.model_runs]
    if case.referred:
        due = [question for question in due if case.model_runs[question.name].referral]
    with context.lock:
        visits = {question.name: visit_gate(question, case, context, plan.renames) for question in due}
    case.referred = any("grant" in visit for visit in visits.values())
    return visits


def _write_answers(plan: Plan, case: Case) -> None:
    """Turn each verdict into an answer. This is where reasons become text, and are masked."""
    for question in plan.questions:
        name = question.name
        status, value, reasons, _ = case.verdicts[name]
        is_default = case.course and status == "ok" and name in case.course.timed_out
        answered = status != "abstain"
        if not answered:
            case.briefs = {**case.briefs, name: brief_for(plan, question, case)}
        texts = list(map(str, reasons))
        if plan.mask.names:
            texts = plan.mask.in_value(case.facts, texts)
        reasons[:] = texts  # the verdict may be packed with the case, so it keeps no unmasked reason
        case.answers[name] = {
            "value": value,
            "status": status,
            "by": "s1" if answered else None,
            "confidence": 1.0 if answered else 0.0,
            "reasons": texts,
        }
        if is_default:
            case.answers[name] |= {"by": "timeout", "confidence": None}
        elif name in case.model_runs:
            _add_model_fields(case.answers[name], case.model_runs[name])
    for question in plan.questions if plan.extractions or case.quotes else plan.citing:
        if evidence := citations(plan, question, case):
            case.answers[question.name]["evidence"] = evidence


def _add_model_fields(answer: AnswerRecord, run: ModelRun) -> None:
    if run.answer:
        answer["by"] = run.answer["by"]
        answer["confidence"] = run.answer["confidence"]
        if "promise" in run.answer:
            answer["promise"] = run.answer["promise"]
    if run.calibration is not None:
        answer["calibration"] = run.calibration
