"""Generating straight-line code that does what `evaluate` does, whose loops cost more than most parts."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from vouchline.processors.cases.case import Case
from vouchline.processors.catalog.plan import Plan
from vouchline.processors.catalog.steps import Step
from vouchline.processors.execution.executor import PART_ERRORS, evaluate, record_error, record_result

Evaluation = Callable[[Sequence[Case]], None]

_OPENING = """
def evaluate(cases):
    for case in cases:
        facts, trace_values = case.facts, case.trace_values
"""
_STEP = """
        if {name!r} not in facts:
            try:
                value = call{n}({arguments})
            except PART_ERRORS as error:
                record_error(step{n}, case, error)
            else:
                if type(value) is exact{n}{or_text}:
                    facts[{name!r}] = trace_values[{name!r}] = value
                else:
                    record_result(step{n}, case, value)
"""
_OR_TEXT = " or (type(value) is str and value.isascii())"


def unrolled(plan: Plan, *phases: tuple[str, ...]) -> list[Evaluation]:
    """For each phase, a function that evaluates its targets. Call them in order, on cases that nothing else has run on.

    If any part is slow or recorded or has a fallback, no code is generated and each function just calls `evaluate`.
    """
    if not all(_is_straight_line(plan, targets) for targets in phases):
        return [partial(evaluate, plan, targets) for targets in phases]
    evaluations = []
    done: set[str] = set()
    for targets in phases:
        steps = [step for quick, _ in plan.layers(targets) for step in quick if step.name not in done]
        done.update(step.name for step in steps)
        evaluations.append(_compiled(steps))
    return evaluations


def _is_straight_line(plan: Plan, targets: tuple[str, ...]) -> bool:
    for quick, slow_or_recorded in plan.layers(targets):
        if slow_or_recorded or any(step.fallbacks for step in quick):
            return False
    return True


def _compiled(steps: Sequence[Step]) -> Evaluation:
    source = _OPENING
    scope: dict[str, Any] = {"PART_ERRORS": PART_ERRORS, "record_error": record_error, "record_result": record_result}
    for n, step in enumerate(steps):
        scope |= {f"step{n}": step, f"call{n}": step.call, f"exact{n}": step.exact}
        reads = ", ".join(f"facts[{read!r}]" for read in step.reads)
        source += _STEP.format(
            n=n,
            name=step.name,
            arguments=f"*step{n}.arguments(facts)" if step.guarded else reads,
            or_text=_OR_TEXT if step.takes_text else "",
        )
    exec(compile(source, "<the app's steps>", "exec"), scope)
    evaluation: Evaluation = scope["evaluate"]
    return evaluation
