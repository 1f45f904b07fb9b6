"""The decision stage: have a rule or model propose an answer to each question whose hard checks passed."""

import time
from collections.abc import Collection, Sequence
from typing import Any

from vouchline.processors.cases.case import Case
from vouchline.processors.cases.failures import failures_to_text
from vouchline.processors.cases.model_runs import ModelRun
from vouchline.processors.cases.timing import Attributes
from vouchline.processors.catalog.plan import Plan
from vouchline.processors.checks.hard_checks import all_pass
from vouchline.processors.execution.context import StageContext
from vouchline.processors.execution.executor import evaluate_each
from vouchline.schemas.values import dump


def propose(plan: Plan, cases: Sequence[Case], context: StageContext) -> None:
    """Run the rules, then ask each learned question's System 1 about all the cases at once."""
    evaluate_each(plan, cases, open_rules)
    for question in plan.learned:
        ready = [case for case in cases if question.rule.name in case.facts]
        if ready:
            start = time.time_ns()
            for case, record in zip(ready, context.propose(question, ready), strict=True):
                case.model_runs[question.name] = ModelRun(record, sighting=record.pop("sighting", None))
                if case.timing:
                    attributes: Attributes = {"vouchline.question": question.name, "vouchline.batch_size": len(ready)}
                    case.timing.add(f"propose {question.name}", start, attributes)
    for case in cases:
        proposals: dict[str, Any] = {}
        payload: dict[str, Any] = {"proposals": proposals}
        if case.course and case.course.decided:
            payload |= _results_of_wave(plan, case, case.course.noted)
        for question in plan.questions:
            rule = question.rule.name
            if question.name in case.model_runs:
                record = case.model_runs[question.name].proposal
                payload.setdefault("models", {})[question.name] = record
                proposals[question.name] = record["value"]
            elif rule in case.trace_values:
                proposals[question.name] = case.trace_values[rule]
            elif rule in case.failed:
                payload.setdefault("failed", {})[rule] = str(case.failed[rule])
        case.pending_links.append(("decision", dump(payload)))


def _results_of_wave(plan: Plan, case: Case, noted: Collection[str]) -> dict[str, Any]:
    """What the extraction stage found for a later wave, under the keys that it has in that stage's link."""
    known = {*noted, *(question.rule.name for question in plan.questions)}
    results = {"facts": case.trace_values, "failed": failures_to_text(case.failed), "via": case.fallback_used}
    return {key: {name: one for name, one in found.items() if name not in known} for key, found in results.items()}


def open_rules(plan: Plan, case: Case) -> tuple[str, ...]:
    """The rules of the questions whose hard checks passed. A learned question's "rule" builds its model's input."""
    rules: tuple[str, ...] = ()
    for question in plan.questions:
        if all_pass(question, case):
            rules += (question.rule.name,)
    return rules
