"""`evaluate` written out as straight-line code. Its loops cost more than most parts do."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from vouchline.processors.cases.case import Case
from vouchline.processors.catalog.plan import Plan
from vouchline.processors.catalog.steps import Step
from vouchline.processors.execution.executor import FAILURES, evaluate, fail, keep

Evaluation = Callable[[Sequence[Case]], None]

_OPENING = """
def evaluate(cases):
    for case in cases:
        facts, noted = case.facts, case.trace_values
"""
_STEP = """
        if {name!r} not in facts:
            try:
                value = call{n}({arguments})
            except FAILURES as error:
                fail(step{n}, case, error)
            else:
                if type(value) is exact{n}{or_text}:
                    facts[{name!r}] = noted[{name!r}] = value
                else:
                    keep(step{n}, case, value)
"""


def unrolled(plan: Plan, *phases: tuple[str, ...]) -> list[Evaluation]:
    """What evaluates each phase's targets, for cases in which no part has failed but in the earlier phases."""
    layers = [plan.layers(targets) for targets in phases]
    if any(outside or any(step.fallbacks for step in quick) for some in layers for quick, outside in some):
        return [partial(evaluate, plan, targets) for targets in phases]
    found, done = [], set[str]()
    for some in layers:
        steps = [step for quick, _ in some for step in quick if step.name not in done]
        done.update(step.name for step in steps)
        found.append(_compiled(steps))
    return found


def _compiled(steps: Sequence[Step]) -> Evaluation:
    source, scope = _OPENING, dict[str, Any](FAILURES=FAILURES, fail=fail, keep=keep)
    for n, step in enumerate(steps):
        scope |= {f"step{n}": step, f"call{n}": step.call, f"exact{n}": step.exact}
        reads = ", ".join(f"facts[{read!r}]" for read in step.reads)
        source += _STEP.format(
            n=n,
            name=step.name,
            arguments=f"*step{n}.arguments(facts)" if step.guarded else reads,
            or_text=" or (type(value) is str and value.isascii())" * step.takes_text,
        )
    exec(compile(source, "<the app's steps>", "exec"), scope)
    evaluation: Evaluation = scope["evaluate"]
    return evaluation
