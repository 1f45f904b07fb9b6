"""The planner: checks a whole app once, and orders the steps that its questions need."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from graphlib import CycleError, TopologicalSorter
from types import GenericAlias
from typing import Any, Literal, get_args, get_origin

from pydantic import BaseModel

from vouchline.processors.catalog.hints import NONE, Fit, fit, members, spell
from vouchline.processors.catalog.parts import History, Part
from vouchline.processors.catalog.questions import HardCheck, Question
from vouchline.processors.catalog.steps import Step, wire
from vouchline.schemas.answers import AnswerType
from vouchline.schemas.errors import CatalogError

Layer = tuple[list[Step], list[Step]]
"""Steps to call in order, then steps that may wait and can all run at once."""


@dataclass(frozen=True, slots=True)
class PlannedQuestion:
    name: str
    type: AnswerType
    severity: list[Any]
    checks: tuple[HardCheck, ...]
    costly: tuple[HardCheck, ...]
    """The checks that rest on a slow or recorded part."""
    rule: Step
    off_limits: tuple[str, ...]

    @property
    def parts(self) -> list[str]:
        choosers = [check.otherwise for check in self.checks if check.otherwise]
        return [*(check.name for check in self.checks), *choosers, self.rule.name]


class Plan:
    def __init__(
        self,
        model: type[BaseModel],
        parts: Mapping[str, Part],
        histories: Sequence[History],
        questions: Iterable[Question],
    ) -> None:
        self.fields = {name: field.annotation for name, field in model.model_fields.items()}
        hints = self.fields | {name: _returns(part) for name, part in parts.items()}
        hints |= {history.name: GenericAlias(list, self.fields[history.of]) for history in histories}
        for part in parts.values():
            hints |= {fallback.name: _stands_in(fallback, part, hints) for fallback in part.fallbacks}
        self.steps = {name: wire(part, hints) for name, part in parts.items()}
        self._inputs = {name: (*step.reads, *step.fallbacks) for name, step in self.steps.items()}
        self._inputs |= {history.name: (history.of,) for history in histories}
        self._rank = self._sort()

        self.questions = [self._question(question) for question in questions]
        if not self.questions:
            raise CatalogError("the app has no question; declare one with app.question(name, type)")
        self.types = {question.name: question.type for question in self.questions}
        self.needs = {question.name: self._reach(question.parts) for question in self.questions}
        for question in self.questions:
            self._respect_limits(question)

        needed = set().union(*self.needs.values())
        self.histories = [history for history in histories if history.name in needed]
        self.timeouts = sum(step.part.timeout or 0 for step in self.steps.values() if step.name in needed)
        self.first = tuple(c.name for q in self.questions for c in q.checks if c not in q.costly)
        self.any_costly = any(question.costly for question in self.questions)
        self.recorded = {name for name, part in parts.items() if part.recorded}
        self.layers = lru_cache(maxsize=1024)(self._layers)

    def _sort(self) -> dict[str, int]:
        try:
            return {name: rank for rank, name in enumerate(TopologicalSorter(self._inputs).static_order())}
        except CycleError as error:
            raise CatalogError("the parts form a cycle: " + " reads ".join(reversed(error.args[1]))) from None

    def _reach(self, targets: Iterable[str], fallbacks: bool = True) -> dict[str, str | None]:
        """Every name that `targets` rest on, each with one part that reads it."""
        reached: dict[str, str | None] = dict.fromkeys(targets)
        for name in (queue := list(reached)):
            if name in self.steps:
                for read in self._inputs[name] if fallbacks else self.steps[name].reads:
                    if read not in reached:
                        reached[read] = name
                        queue.append(read)
        return reached

    def _question(self, question: Question) -> PlannedQuestion:
        if question._rule is None:
            raise CatalogError(f"the question {question.name} has no rule; declare one with @{question.name}.rule")
        answering = [question._rule.name, *(check.otherwise for check in question._checks if check.otherwise)]
        for name in answering:
            _check_answers(self.steps[name].part, question)
        costly = tuple(check for check in question._checks if self._is_costly(check.name))
        return PlannedQuestion(
            question.name,
            question._type,
            question._severity,
            tuple(question._checks),
            costly,
            self.steps[question._rule.name],
            question._off_limits,
        )

    def _is_costly(self, name: str) -> bool:
        steps = (self.steps[read] for read in self._reach([name]) if read in self.steps)
        return any(step.outside and step.part.kind != "history" for step in steps)

    def _respect_limits(self, question: PlannedQuestion) -> None:
        needs = self.needs[question.name]
        for name in question.off_limits:
            if name not in self.fields and name not in self.steps:
                raise CatalogError(f"off_limits of the question {question.name} names {name}, which is no field")
            if name in needs:
                path, reader = [name], needs[name]
                while reader:
                    path.append(self.steps[reader].part.label)
                    reader = needs[reader]
                route = " reads ".join(reversed(path))
                raise CatalogError(f"{name} is off limits to the question {question.name}, but {route}")

    def _layers(self, targets: tuple[str, ...]) -> list[Layer]:
        names = sorted(self._reach(targets, fallbacks=False).keys() & self.steps, key=self._rank.__getitem__)
        layers: list[Layer] = []
        ready: dict[str, int] = {}
        for step in map(self.steps.__getitem__, names):
            depth = max((ready.get(read, 0) for read in step.reads), default=0)
            if depth == len(layers):
                layers.append(([], []))
            layers[depth][step.outside].append(step)
            ready[step.name] = depth + step.outside
        return layers


def _returns(part: Part) -> Any:
    """The type that a part's result is held to. Answers are judged by the check stage instead."""
    declared = part.signature()[1].get("return", Any)
    if part.kind in ("check", "hard check"):
        if fit(declared, bool) is Fit.NO:
            raise CatalogError(f"{part} returns {spell(declared)}; a check returns bool")
        return bool
    return Any if part.kind in ("rule", "otherwise") else declared


def _stands_in(fallback: Part, part: Part, hints: Mapping[str, Any]) -> Any:
    given, wanted = hints[fallback.name], hints[part.name]
    if fit(given, wanted) is Fit.NO:
        raise CatalogError(f"{fallback} returns {spell(given)}, but {part.name} is of type {spell(wanted)}")
    return given if wanted is Any else wanted


def _check_answers(part: Part, question: Question) -> None:
    for declared in members(part.signature()[1].get("return", Any)):
        if declared is not NONE and not _can_answer(declared, question._type):
            options = ", ".join(map(repr, question._type.options)) or "text"
            raise CatalogError(f"{part} returns {spell(declared)}, but the question {question.name} takes {options}")


def _can_answer(declared: Any, wanted: AnswerType) -> bool:
    origin = get_origin(declared) or declared
    if (not isinstance(origin, type) and origin is not Literal) or origin in (Any, object):
        return True
    if wanted.name == "labels":
        one = AnswerType("choice", wanted.options)
        inner = [member for item in get_args(declared)[:1] for member in members(item)]
        return origin is not str and hasattr(origin, "__iter__") and all(_can_answer(m, one) for m in inner)
    if declared in (str, int, float, bool):
        return declared in map(type, wanted.options or ("",))
    try:
        for option in AnswerType.of(declared).options:
            wanted.admit(option)
    except ValueError:
        return False
    return origin not in (list, set, frozenset)
