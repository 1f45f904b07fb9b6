"""The dispatch stage: choose who answers. What passed its checks is System 1's; the rest is a person's."""

from collections.abc import Sequence

from vouchline.processors.case import Case
from vouchline.processors.catalog.plan import Plan
from vouchline.schemas.values import dump


def dispatch(_plan: Plan, cases: Sequence[Case]) -> None:
    for case in cases:
        for name, (status, value, reasons, _) in case.verdicts.items():
            answered = status != "abstain"
            case.answers[name] = {
                "value": value,
                "status": status,
                "by": "s1" if answered else None,
                "confidence": 1.0 if answered else 0.0,
                "reasons": reasons,
            }
        case.steps.append(("dispatch", dump({"answers": case.answers})))
