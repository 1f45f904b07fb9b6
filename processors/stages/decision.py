"""The decision stage: propose an answer to each question that its hard checks leave open."""

from collections.abc import Sequence
from typing import Any

from vouchline.processors.cases.case import Case
from vouchline.processors.cases.model_runs import ModelRun
from vouchline.processors.catalog.plan import Plan
from vouchline.processors.checks.hard_checks import all_pass
from vouchline.processors.execution.context import StageContext
from vouchline.processors.execution.executor import evaluate_each
from vouchline.schemas.values import dump


def propose(plan: Plan, cases: Sequence[Case], context: StageContext) -> None:
    evaluate_each(plan, cases, open_rules)
    for question in plan.learned:
        if ready := [case for case in cases if question.rule.name in case.facts]:
            for case, record in zip(ready, context.propose(question, ready), strict=True):
                case.model_runs[question.name] = ModelRun(record)
    for case in cases:
        proposals: dict[str, Any] = {}
        found = {"proposals": proposals}
        for question in plan.questions:
            rule = question.rule.name
            if question.name in case.model_runs:
                record = found.setdefault("models", {})[question.name] = case.model_runs[question.name].proposal
                proposals[question.name] = record["value"]
            elif rule in case.trace_values:
                proposals[question.name] = case.trace_values[rule]
            elif rule in case.failed:
                found.setdefault("failed", {})[rule] = case.failed[rule]
        case.pending_links.append(("decision", dump(found)))


def open_rules(plan: Plan, case: Case) -> tuple[str, ...]:
    """The rule of a learned question gives the row for its model."""
    rules: tuple[str, ...] = ()
    for question in plan.questions:
        if all_pass(question, case):
            rules += (question.rule.name,)
    return rules
