"""What is legal in a catalog, and probably not meant."""

import re
from collections.abc import Iterator
from inspect import isfunction, unwrap
from itertools import combinations
from typing import Any, NamedTuple

from vouchline.processors.catalog.hints import members
from vouchline.processors.catalog.plan import Plan, PlannedQuestion
from vouchline.processors.catalog.source import nested
from vouchline.schemas.values import show

_IMPURE = {
    "the clock": ({"datetime", "date", "time"}, {"now", "utcnow", "today", "time_ns", "monotonic", "time"}),
    "chance": (
        {"random", "secrets", "uuid", "numpy"},
        {"random", "choice", "randint", "uniform", "shuffle", "sample", "uuid4"},
    ),
    "a service": (
        {"requests", "httpx", "urllib", "aiohttp", "socket"},
        {"get", "post", "request", "urlopen", "connect"},
    ),
}
"""A call is suspected where code names both a module or class of the first set, and a name of the second."""
_PERSONAL = re.compile(
    r"(^|_)(iban|ssn|e?mail|phone|passport|birth|dob|address|card_number|(first|last|full)_name)(_|$)"
)
_MONEY = re.compile(r"(^|_)(amount|price|total|balance|cost|fee|paid)s?(_|$)")


class Remark(NamedTuple):
    severe: bool
    about: str
    text: str


def lint(plan: Plan) -> Iterator[Remark]:
    needed = set().union(*plan.needs.values())
    for name, step in plan.steps.items():
        part = step.part
        if name not in needed:
            advice = "; to enforce it, use @question.require" * (part.kind == "check")
            yield Remark(True, str(part), f"no question needs it, so it never runs{advice}")
        elif not part.recorded and (source := next(_impurities(part.function, set()), None)):
            yield Remark(
                True, str(part), f"it seems to use {source}, so replay would fail; move that to a recorded=True fact"
            )
        if part.kind == "fact" and step.returns.hint is Any and isfunction(part.function):
            yield Remark(False, str(part), "it has no return type, so nothing that reads it is checked")
        if part.recorded and part.timeout is None and part.kind != "history":
            yield Remark(False, str(part), "it is recorded and has no timeout=, so a hang costs the event its decision")
    for question in plan.questions:
        yield from _of_question(question)
    for name, hint in plan.fields.items():
        if _PERSONAL.search(name) and name not in plan.mask.names:
            yield Remark(False, f"the field {name}", "it looks personal, and is not in sensitive=")
        if _MONEY.search(name) and float in members(hint) and name in needed:
            yield Remark(False, f"the field {name}", "it looks like money, and a float rounds; use Decimal")


def _of_question(question: PlannedQuestion) -> Iterator[Remark]:
    about, forcing = f"the question {question.name}", [check for check in question.checks if check.answer is not None]
    for one, other in combinations(forcing, 2):
        if one.answer != other.answer and one.answer not in question.severity and other.answer not in question.severity:
            both = f"{one.name} forces {show(one.answer)} and {other.name} forces {show(other.answer)}"
            yield Remark(False, about, f"{both}; where both fail a person decides, unless severity= settles it")
            break
    if question.learns and question.learning.promise and not question.learning.audit:
        yield Remark(False, about, "with audit=0, only outcomes that you send can show its promise broken")


def _impurities(function: Any, seen: set[Any]) -> Iterator[str]:
    """Also of the functions of its own module that it calls."""
    function = unwrap(function)
    if not isfunction(function) or function in seen:
        return
    seen.add(function)
    names = {name for code in nested(function.__code__) for name in code.co_names}
    reached = {name: function.__globals__[name] for name in names & function.__globals__.keys()}
    homes = names | {getattr(getattr(thing, "__self__", thing), "__module__", None) for thing in reached.values()}
    homes |= {getattr(getattr(thing, "__self__", thing), "__name__", None) for thing in reached.values()}
    for source, (modules, calls) in _IMPURE.items():
        # `time` alone may be the class, or a datetime's method.
        clock = getattr(reached.get("time"), "__name__", "") == "time" and not isinstance(reached.get("time"), type)
        if homes & modules and (names - (set() if clock else {"time"})) & calls:
            yield source
    for thing in reached.values():
        if getattr(thing, "__module__", None) == function.__module__:
            yield from _impurities(thing, seen)
