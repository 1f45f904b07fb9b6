"""Running the planned steps over a batch of cases, each part at most once per case."""

import re
from asyncio import CancelledError
from collections.abc import Callable, Sequence
from typing import Any

from vouchline.processors.cases.case import Case, Missing
from vouchline.processors.catalog.plan import Plan
from vouchline.processors.catalog.steps import Step
from vouchline.processors.execution.async_calls import TimedOut, run_all
from vouchline.schemas.errors import Abstain, Refuse
from vouchline.schemas.values import clip, dump, plain

TIMED_OUT, UNRECORDED = "timed out", "the trace has no record of it"
REFUSES, _LACKS = "refuses: ", "lacks "
FAILURES = (Exception, SystemExit, CancelledError, BaseExceptionGroup)
"""What a part may raise. An interrupt is meant for the process, and passes."""
_ADDRESS = re.compile(r" at 0x[0-9a-f]+")


def evaluate_each(plan: Plan, cases: Sequence[Case], wanted: Callable[[Plan, Case], tuple[str, ...]]) -> None:
    """Evaluate for each case the targets that it wants."""
    if len(cases) == 1:
        return evaluate(plan, wanted(plan, cases[0]), cases)
    groups: dict[tuple[str, ...], list[Case]] = {}
    for case in cases:
        groups.setdefault(wanted(plan, case), []).append(case)
    for targets, group in groups.items():
        evaluate(plan, targets, group)
    return None


def evaluate(plan: Plan, targets: tuple[str, ...], cases: Sequence[Case]) -> None:
    """Give every target and all that it rests on either a place in `case.facts` or one in `case.failed`."""
    for quick, outside in plan.layers(targets):
        for step in quick:
            name = step.name
            for case in cases:
                facts = case.facts
                if name in facts or name in case.failed:
                    continue
                try:
                    value = step.call(*step.arguments(facts))
                except FAILURES as error:
                    fail(step, case, error)
                else:
                    if type(value) is step.exact or (step.takes_text and type(value) is str and value.isascii()):
                        facts[name] = case.trace_values[name] = value
                    else:
                        keep(step, case, value)
            if step.fallbacks:
                _fall_back(plan, step, cases)
        if outside:
            _go_outside(outside, cases)
            for step in outside:
                _fall_back(plan, step, cases)


def _go_outside(steps: Sequence[Step], cases: Sequence[Case]) -> None:
    """Results are kept in plan order, whichever came first."""
    todo = [(s, case) for s in steps for case in cases if s.name not in case.facts and s.name not in case.failed]
    outcomes: dict[int, tuple[Any, BaseException | None]] = {}
    calls: dict[int, tuple[Step, tuple[Any, ...]]] = {}
    for index, (step, case) in enumerate(todo):
        if step.name in case.injected_values:
            continue
        try:
            arguments = step.arguments(case.facts)
            if step.part.recorded and case.past_failures is not None:
                raise Abstain(UNRECORDED)
            if step.part.timeout is None:
                outcomes[index] = step.call(*arguments), None
            else:
                calls[index] = step, arguments
        except FAILURES as error:
            outcomes[index] = None, error
    if calls:
        outcomes |= zip(calls, run_all(list(calls.values())), strict=True)
    for index, (step, case) in enumerate(todo):
        if index not in outcomes:
            _take(step, case, case.injected_values[step.name])
        elif (failure := outcomes[index][1]) is not None:
            fail(step, case, failure)
        else:
            keep(step, case, outcomes[index][0])


def _fall_back(plan: Plan, step: Step, cases: Sequence[Case]) -> None:
    for fallback in step.fallbacks:
        cases = [case for case in cases if step.name not in case.facts]
        if cases:
            evaluate(plan, (fallback,), cases)
        for case in cases:
            if fallback in case.facts:
                case.facts[step.name], case.trace_values[step.name] = case.facts[fallback], case.trace_values[fallback]
                case.fallback_used[step.name] = fallback


def keep(step: Step, case: Case, value: Any) -> None:
    try:
        if type(value).__module__ == "numpy" and getattr(value, "shape", None) == ():
            value = value.item()
        value = step.returns.admit(value)
        noted = plain(value)
        if type(noted) in (list, dict) or (type(noted) is str and not noted.isascii()):
            dump(noted)  # a lone surrogate must fail this part, not the writing of the trace
        if step.part.recorded:
            # Replay will have only the record, so the decision must rest on nothing more.
            restored = step.returns.restore(noted)
            if restored != value:
                raise ValueError("it does not survive being stored; give the function a precise return type")
            value = restored
    except Exception as error:
        _note_failure(step, case, f"gave a result that cannot be used: {error}")
    else:
        case.facts[step.name], case.trace_values[step.name] = value, noted


def _take(step: Step, case: Case, given: Any) -> None:
    if isinstance(given, Missing):
        case.failed[step.name] = given.why
        if given.why.startswith(REFUSES):
            case.facts[step.name] = case.trace_values[step.name] = False
        return
    try:
        case.facts[step.name] = step.returns.restore(given)
        case.trace_values[step.name] = given
    except ValueError:
        case.failed[step.name] = "was stored with another type than it has now"


def fail(step: Step, case: Case, error: BaseException) -> None:
    lacking = next((read for read in step.reads if read not in case.facts), None)
    if lacking:
        why = _LACKS + lacking
    elif isinstance(error, TimedOut):
        why = f"{TIMED_OUT} after {step.part.timeout:g} s"
    elif isinstance(error, Refuse) and step.returns.hint is bool:
        case.facts[step.name] = case.trace_values[step.name] = False
        why = f"{REFUSES}{error}"
    elif isinstance(error, Abstain):
        why = f"has no result: {error}"
    else:
        why = f"raised {type(error).__name__}: {_message(error)}"
    _note_failure(step, case, why)


def _message(error: BaseException) -> str:
    try:
        return str(error)
    except Exception:
        return "(its message cannot be shown)"


def _note_failure(step: Step, case: Case, why: str) -> None:
    why = clip(_ADDRESS.sub("", why), 300).encode(errors="backslashreplace").decode()
    # The wording of an error changes between versions of Python and of libraries. Its kind must not.
    past = (case.past_failures or {}).get(step.name, "")
    case.failed[step.name] = past if past.partition(":")[0] == why.partition(":")[0] else why


def why_not(plan: Plan, case: Case, name: str) -> str:
    """The failure at the root of a part's having no result."""
    label, root = plan.steps[name].part.label, name
    while case.failed[root].startswith(_LACKS):
        root = case.failed[root].removeprefix(_LACKS)
    why = plan.mask.failure(root, case.failed[root])
    return f"{label} {why}" if root == name else f"{label} cannot be evaluated: {root} {why}"
