"""The decision stage: propose an answer to each question that its hard checks leave open."""

from collections.abc import Sequence
from typing import Any

from vouchline.processors.case import Case
from vouchline.processors.catalog.plan import Plan
from vouchline.processors.check.hard import all_pass
from vouchline.processors.evaluation import evaluate_each
from vouchline.schemas.values import dump


def propose(plan: Plan, cases: Sequence[Case]) -> None:
    evaluate_each(plan, cases, _open_rules)
    for case in cases:
        proposals: dict[str, Any] = {}
        found = {"proposals": proposals}
        for question in plan.questions:
            rule = question.rule.name
            if rule in case.noted:
                proposals[question.name] = case.noted[rule]
            elif rule in case.failed:
                found.setdefault("failed", {})[rule] = case.failed[rule]
        case.steps.append(("decision", dump(found)))


def _open_rules(plan: Plan, case: Case) -> tuple[str, ...]:
    return tuple([question.rule.name for question in plan.questions if all_pass(question, case)])
