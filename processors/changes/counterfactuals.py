"""The smallest changes of an event that would flip an answer. It is a search, so it may miss a smaller one."""

import time
from collections.abc import Callable, Collection, Iterator, Mapping
from itertools import combinations, product
from typing import Any

from vouchline.processors.audit.explain import Change, WhatIf
from vouchline.processors.changes.perturbations import Axis, axes_of
from vouchline.processors.changes.rerun import ABSENT, Rerun
from vouchline.processors.execution.threads import NoFreeThread, TimedOut, threads_of
from vouchline.processors.stages.extraction import event_in
from vouchline.schemas.errors import InvalidEvent
from vouchline.schemas.events import to_json
from vouchline.schemas.field_paths import json_paths, overlaps
from vouchline.schemas.masks import MASK, Mask
from vouchline.schemas.values import dump, parse

_SECONDS = 5.0
"""The CPU time for all of a case's questions."""
_SHOWN = 3
_MAX_SEARCHES = 8
"""How many searches of one app can run, or hang, at once."""

Moves = Mapping[Axis, int]
"""A change of the event: how many steps it moves along each axis."""


def nearest_in_time(rerun: Rerun, fixed: Collection[str | None], unmasked: bool) -> dict[str, list[WhatIf]]:
    """By question, the smallest changes that flip the answer that stands. The `fixed` fields are not varied.

    The app's code is run on inputs that no event ever had, and may hang on one. The result is then empty.
    """
    threads = threads_of(rerun.pipeline, "what-if", _MAX_SEARCHES)
    found, error = threads.run(lambda: _nearest(rerun, fixed, unmasked), 3 * _SECONDS)
    if isinstance(error, TimedOut | NoFreeThread):
        return {}
    if error:
        raise error
    return dict(found)


def _nearest(rerun: Rerun, fixed: Collection[str | None], unmasked: bool) -> dict[str, list[WhatIf]]:
    """For each question, changes of one field that flip it, or else of two together. The smallest come first."""
    found = {}
    unchanged = rerun.run()
    # Each question's share is of CPU time, so that a busy machine finds what an idle one does.
    cpu_deadline = time.thread_time() + _SECONDS
    deadline = time.monotonic() + 2 * _SECONDS
    for question in (one for one in rerun.pipeline.plan.questions if one.name in rerun.answers):
        reproduced = unchanged.value(question.name) == rerun.answers[question.name]["value"]
        if not (reproduced and question.type.has_counterfactuals):
            continue
        # Most searches end early, so an even share alone would cut a long one short with time to spare.
        seconds = max(_SECONDS / len(rerun.answers), (cpu_deadline - time.thread_time()) / 2)
        search = _Search(rerun, question.name, fixed, seconds, deadline)
        smallest: dict[tuple[str, ...], Moves] = {}  # by the values that they change
        for moves in sorted(list(search.singles()) or search.pairs(), key=_size):
            smallest.setdefault(tuple(axis.name for axis in moves), moves)
        found[question.name] = [search.describe(moves, unmasked) for moves in list(smallest.values())[:_SHOWN]]
    return found


def _no_flips(rerun: Rerun, question: str) -> list[Any]:
    """The answers that are no flip: the one that stands, and the first, which led to it.

    Where a person or a default has answered, an abstention is none either, as it would end with them again.
    """
    first = rerun.answers[question]
    standing = rerun.last_answers.get(question, first)
    values = [first["value"], standing["value"]]
    return [*values, None] if standing["by"] in ("human", "timeout") else values


def _size(moves: Moves) -> float:
    return sum(axis.size(steps) for axis, steps in moves.items())


def _bisect(near: int, far: int, holds: Callable[[int], bool]) -> int:
    """A step at which `holds` becomes true, given that it is false at `near` and true at `far`."""
    while far - near > 1:
        middle = (near + far) // 2
        if holds(middle):
            far = middle
        else:
            near = middle
    return far


class _Search:
    """The search for one question, within `seconds` of CPU time and a `deadline` on the monotonic clock."""

    def __init__(
        self, rerun: Rerun, question: str, fixed: Collection[str | None], seconds: float, deadline: float
    ) -> None:
        plan = rerun.pipeline.plan
        self._rerun = rerun
        self._question = question
        self._model = rerun.pipeline.reader.validate(event_in(rerun.entries[0].payload or b""))
        self._event = to_json(self._model)
        self._no_flips = _no_flips(rerun, question)
        self._steps = [step for step in plan.steps.values() if step.name in plan.needs[question]]
        readers = {}
        for field in plan.fields:
            functions = [step.part.function for step in self._steps if field in step.reads]
            if functions and field not in fixed:
                readers[field] = functions
        kept = json_paths(type(self._model), [path for path in fixed if path and "." in path])
        axes = axes_of(self._model, readers)
        self._axes = [axis for axis in axes if not any(overlaps(axis.name, path) for path in kept)]
        self._cpu_deadline = time.thread_time() + seconds
        self._deadline = deadline

    def singles(self) -> Iterator[Moves]:
        """For each axis along which the answer flips, the smallest such move."""
        for axis in self._axes:
            if steps := self._fewest_steps(axis, {}):
                yield {axis: steps}

    def pairs(self) -> Iterator[Moves]:
        """For each pair of axes, a move along both that flips the answer: found by sampling, then made smaller."""
        for one, other in combinations(self._axes, 2):
            if one.name == other.name:  # the two directions of one value
                continue
            for steps, other_steps in product(one.samples, other.samples):
                if self._in_time() and self._flips({one: steps, other: other_steps}):
                    steps = self._fewest_steps(one, {other: other_steps}) or steps
                    yield {one: steps, other: self._fewest_steps(other, {one: steps}) or other_steps}
                    break

    def describe(self, moves: Moves, unmasked: bool) -> WhatIf:
        """The changes and the answer that they bring, with sensitive values masked unless `unmasked`."""
        mask = self._rerun.pipeline.plan.mask
        facts = self._rerun.results | self._model.__dict__
        changes = []
        for axis, steps in moves.items():
            was, now = axis.value(0), axis.value(steps)
            if not unmasked:
                was, now = mask.in_value(facts, [self._by_place(axis, was), self._by_place(axis, now)])
                if axis.ordered and self._is_compared_with_a_secret(axis.field):
                    now = MASK
            changes.append(Change(axis.name, was, now))
        answer = self._answer(moves)
        if unmasked:
            return WhatIf(changes, answer)
        kind = self._rerun.pipeline.plan.types[self._question]
        may_repeat = answer is not None and (kind.is_free_text or kind.is_quote)
        if may_repeat and any(mask.hides_some_of(axis.field) for axis in moves):
            return WhatIf(changes, MASK)  # a sensitive value with a small change is not recognised in a text
        return WhatIf(changes, mask.in_value(facts, answer))

    def _by_place(self, axis: Axis, value: Any) -> Any:
        """A value of an axis, masked where it is, or holds, a sensitive field."""
        mask = Mask(self._rerun.pipeline.reader.hidden)
        path = ".".join(key for key in axis.path if isinstance(key, str))
        return MASK if mask.hides_all_of(path) else mask.by_name({}, {path: value})[path]

    def _answer(self, moves: Moves) -> Any:
        """The answer after these moves. `ABSENT` if it is unknown, or the event is no longer valid."""
        event = parse(self._event)
        try:
            for axis, steps in moves.items():
                axis.move(event, steps)
            return self._rerun.run(dump(event), {axis.field for axis in moves}).value(self._question)
        except (InvalidEvent, OverflowError):
            return ABSENT
        except (LookupError, TypeError):  # one move removed the item in which the other lies
            return ABSENT

    def _flips(self, moves: Moves) -> bool:
        return self._answer(moves) not in (ABSENT, *self._no_flips)

    def _stays(self, moves: Moves) -> bool:
        return self._answer(moves) in self._no_flips

    def _in_time(self) -> bool:
        return time.thread_time() < self._cpu_deadline and time.monotonic() < self._deadline

    def _fewest_steps(self, axis: Axis, others: Moves) -> int | None:
        """The fewest steps along `axis` that flip the answer, on top of the `others`."""
        near, is_past_unknown = 0, False
        for far in axis.stops:
            if not self._in_time():
                break
            if is_past_unknown:
                if self._flips({**others, axis: far}):
                    return _bisect(near, far, lambda steps: self._flips({**others, axis: steps}))
            elif axis.ordered and not self._stays({**others, axis: far}):
                first = _bisect(near, far, lambda steps: not self._stays({**others, axis: steps}))
                if self._flips({**others, axis: first}):
                    return first
                if not self._rerun.pipeline.plan.aggregates:
                    return None
                far, is_past_unknown = first, True  # further on, a hard check may settle it with no aggregate
            if not axis.ordered and self._flips({**others, axis: far}):
                return far
            near = far
        return None

    def _is_compared_with_a_secret(self, field: str) -> bool:
        """If so, the value at which the answer flips may be the sensitive one, as a balance is for an amount."""
        reads = {step.name: step.reads for step in self._steps}
        return not Mask([field], reads).dependents.isdisjoint(self._rerun.pipeline.plan.mask.dependents)
