"""The extraction stage: compute the facts that the questions need, hard checks first."""

import json
from collections.abc import Sequence
from typing import Any

from vouchline.processors.cases.case import Case
from vouchline.processors.catalog.plan import Plan
from vouchline.processors.checks.hard_checks import all_pass, could_matter, unmet_checks
from vouchline.processors.execution.context import StageContext
from vouchline.processors.execution.executor import evaluate, evaluate_each
from vouchline.processors.quoting.extracted_fact import CONTEXT
from vouchline.schemas.values import dump

_OPENING = b'{"event":'


def extract(plan: Plan, cases: Sequence[Case], context: StageContext) -> None:
    for case in cases if plan.extractions else ():
        case.facts[CONTEXT] = context
    evaluate(plan, plan.cheap_checks, cases)
    if plan.any_costly:
        evaluate_each(plan, cases, _costly_checks)
    evaluate_each(plan, cases, _answer_inputs)
    record(cases)


def record(cases: Sequence[Case]) -> None:
    for case in cases:
        found: dict[str, Any] = {"id": case.event_id, "time": case.time, "facts": case.trace_values}
        if case.origin:
            found["origin"] = case.origin
        if case.failed:
            found["failed"], found["via"] = case.failed, case.fallback_used
        case.pending_links.append(("extraction", b"".join((_OPENING, case.event, b",", dump(found)[1:]))))


def event_in(payload: bytes) -> bytes:
    """The event in this stage's payload, byte for byte."""
    text = payload.decode()
    return text[len(_OPENING) : json.JSONDecoder().raw_decode(text, len(_OPENING))[1]].encode()


def _costly_checks(plan: Plan, case: Case) -> tuple[str, ...]:
    return tuple(c.name for q in plan.questions for c in q.costly if could_matter(q, c, case))


def _answer_inputs(plan: Plan, case: Case) -> tuple[str, ...]:
    """What the rule reads where all hard checks passed. Elsewhere, only what says which answer is forced."""
    wanted: tuple[str, ...] = ()
    for question in plan.questions:
        if all_pass(question, case):
            wanted += question.rule.reads + question.extra_inputs
            continue
        unmet = unmet_checks(question, case)
        if any(check.name in case.facts for check in unmet):
            wanted += tuple(c.otherwise for c in unmet if c.otherwise and could_matter(question, c, case))
            wanted += question.extra_inputs
    return wanted
