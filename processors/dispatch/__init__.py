"""The dispatch stage: choose who answers: System 1, the slow path, or a person."""

from collections.abc import Sequence
from typing import Any

from vouchline.processors.around import Around
from vouchline.processors.case import Case
from vouchline.processors.catalog.plan import Plan
from vouchline.processors.check.agreement import enforce
from vouchline.processors.dispatch.gating import Visit
from vouchline.processors.dispatch.sharing import share
from vouchline.schemas.values import dump


def dispatch(plan: Plan, cases: Sequence[Case], around: Around) -> None:
    """A case that leaves `referred` goes to the repair stage, and then comes here again."""
    founds: dict[Case, dict[str, Any]] = {}
    for case in cases:
        gates = {"gates": _pass_gates(plan, case, around)} if case.learned else {}
        if case.referred:
            case.steps.append(("referral", dump(gates)))
        else:
            founds[case] = {"answers": case.answers, **gates}
    for question in plan.limited:
        for case, told in share(plan, question, list(founds), around).items():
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
            if learned := case.learned.get(name):
                case.answers[name] |= learned.get("answer", ())
                if "calibration" in learned:
                    case.answers[name]["calibration"] = learned["calibration"]
        case.steps.append(("dispatch", dump(found)))


def _pass_gates(plan: Plan, case: Case, around: Around) -> dict[str, Any]:
    due = [q for q in plan.learned if ("referral" if case.referred else "s1") in case.learned.get(q.name, ())]
    with around.turn:
        visits = {question.name: Visit(question, case, around).decide() for question in due}
    case.referred = any("grant" in visit for visit in visits.values())
    return visits
