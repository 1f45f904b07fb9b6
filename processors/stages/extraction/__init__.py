"""The extraction stage: compute the facts that the questions need, hard checks first."""

import json
from collections.abc import Sequence
from typing import Any

from vouchline.processors.cases.case import Case
from vouchline.processors.cases.failures import NOT_RECORDED, Failure, failures_to_text
from vouchline.processors.catalog.plan import Plan
from vouchline.processors.checks.hard_checks import all_pass, could_matter, unmet_checks
from vouchline.processors.execution.context import StageContext
from vouchline.processors.execution.executor import evaluate, evaluate_each
from vouchline.processors.quoting.extracted_fact import CONTEXT, STORED
from vouchline.schemas.values import dump

_OPENING = b'{"event":'


def extract(plan: Plan, cases: Sequence[Case], context: StageContext) -> None:
    """Run the cheap hard checks, then the costly ones that can still matter, then what the answers need."""
    if plan.extractions:
        for case in cases:
            case.facts[CONTEXT] = context
            if case.rerun and case.rerun.stored:
                case.facts[STORED] = case.rerun.stored.result
    if plan.joined or plan.series:
        take_joined(plan, cases)
    evaluate(plan, plan.cheap_checks, cases)
    if plan.any_costly:
        evaluate_each(plan, cases, _costly_checks)
    evaluate_each(plan, cases, _answer_inputs)
    if plan.emit_facts:
        evaluate(plan, plan.emit_facts, cases)
    record(cases)


def take_joined(plan: Plan, cases: Sequence[Case]) -> None:
    """Record the rows, parameters and aggregates that were read, needed or not, so that `diff` has them."""
    evaluate_each(plan, cases, _joined)


def _joined(plan: Plan, case: Case) -> tuple[str, ...]:
    """One that failed is left until it is needed, as its fallback may be costly."""
    given = case.injected_values
    names = [name for name in plan.joined if name in given and not isinstance(given[name], Failure)]
    for name in plan.aggregates:
        if name in given and not (isinstance(given[name], Failure) and plan.steps[name].fallbacks):
            names.append(name)
    if plan.read_answers:  # a question that waits now will need them in a later revision
        names += [one.name for one in plan.histories if not isinstance(given.get(one.name, NOT_RECORDED), Failure)]
    return tuple(names)


def record(cases: Sequence[Case]) -> None:
    """Add this stage's link to each case. The event goes into its payload byte for byte.

    A later wave has no such link: the decision stage records its facts.
    """
    for case in cases:
        course = case.course
        if course and course.decided:
            continue
        payload: dict[str, Any] = {"id": case.event_id, "time": case.time, "facts": case.trace_values}
        if case.origin:
            payload["origin"] = case.origin
        if case.canary:
            payload["canary"] = case.canary
        if case.as_of:
            payload["as_of"] = case.as_of
        if case.late:
            payload["late"] = case.late
        if course and course.only:
            payload["only"] = course.only
        if course and course.revises:
            payload["cause"] = course.cause
        if case.failed:
            payload["failed"] = failures_to_text(case.failed)
            payload["via"] = case.fallback_used
        case.pending_links.append(("extraction", with_event(payload, case.event)))


def with_event(payload: dict[str, Any], event: bytes) -> bytes:
    """This stage's payload as JSON, given all of it but the event."""
    return b"".join((_OPENING, event, b",", dump(payload)[1:]))


def event_in(payload: bytes) -> bytes:
    """The event in this stage's payload, byte for byte."""
    text = payload.decode()
    _, end = json.JSONDecoder().raw_decode(text, len(_OPENING))
    return text[len(_OPENING) : end].encode()


def _costly_checks(plan: Plan, case: Case) -> tuple[str, ...]:
    return tuple(
        check.name for question in plan.questions for check in question.costly if could_matter(question, check, case)
    )


def _answer_inputs(plan: Plan, case: Case) -> tuple[str, ...]:
    """For a question whose hard checks passed, what its rule reads. For another, what gives its forced answer."""
    wanted: tuple[str, ...] = ()
    for question in plan.questions:
        if question.review:
            wanted += question.review.reads + question.review.condition
        if all_pass(question, case):
            wanted += question.rule.reads + question.extra_inputs
            continue
        unmet = unmet_checks(question, case)
        if any(check.name in case.facts for check in unmet):
            wanted += tuple(
                check.otherwise for check in unmet if check.otherwise and could_matter(question, check, case)
            )
            wanted += question.extra_inputs
    return wanted
