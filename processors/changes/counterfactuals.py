"""The smallest changes of an event that would flip an answer. It is a search, so it may miss a smaller one."""

import time
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from itertools import combinations, product
from typing import Any

from vouchline.processors.audit.explain import Change, WhatIf
from vouchline.processors.changes.perturbations import Axis, axes_of
from vouchline.processors.changes.rerun import ABSENT, Rerun
from vouchline.processors.execution.async_calls import in_thread
from vouchline.processors.stages.extraction import event_in
from vouchline.schemas.errors import InvalidEvent
from vouchline.schemas.events import to_json
from vouchline.schemas.masks import MASK, Mask
from vouchline.schemas.values import dump, parse

_SECONDS, _SHOWN = 5.0, 3

Moves = Mapping[Axis, int]
"""How many steps along each."""


def nearest_in_time(rerun: Rerun, fixed: Collection[str | None], unmasked: bool) -> dict[str, list[WhatIf]]:
    """The app's code meets inputs that no event ever had, so it may hang on one. Then nothing is told."""
    with suppress(TimeoutError):
        found, error = in_thread(lambda: _nearest(rerun, fixed, unmasked), "what-if").result(3 * _SECONDS)
        if error:
            raise error
        return dict(found)
    return {}


def _nearest(rerun: Rerun, fixed: Collection[str | None], unmasked: bool) -> dict[str, list[WhatIf]]:
    """By question, for each field that can flip it alone; or else for two together. The smallest come first."""
    found, same = {}, rerun.run()
    # Shares are of CPU time, so that a busy machine finds what an idle one does.
    spent, deadline = time.thread_time() + _SECONDS, time.monotonic() + 2 * _SECONDS
    for question in rerun.pipeline.plan.questions:
        if same.value(question.name) == rerun.answers[question.name]["value"] and question.type.has_counterfactuals:
            # Most searches end early, so an even share alone would cut a long one short with time to spare.
            seconds = max(_SECONDS / len(rerun.answers), (spent - time.thread_time()) / 2)
            search = _Search(rerun, question.name, fixed, seconds, deadline)
            moves = sorted(
                list(search.singles()) or search.pairs(), key=lambda one: sum(a.size(n) for a, n in one.items())
            )
            best = {tuple(axis.name for axis in one): one for one in reversed(moves)}
            shown = [one for one in moves if one in best.values()][:_SHOWN]
            found[question.name] = [search.told(one, unmasked) for one in shown]
    return found


class _Search:
    def __init__(
        self, rerun: Rerun, question: str, fixed: Collection[str | None], seconds: float, deadline: float
    ) -> None:
        plan, self._rerun, self._question = rerun.pipeline.plan, rerun, question
        self._model = rerun.pipeline.reader.validate(event_in(rerun.entries[0].payload or b""))
        self._event, self._was = to_json(self._model), rerun.answers[question]["value"]
        needs = plan.needs[question]
        readers = {
            name: [s.part.function for s in plan.steps.values() if name in s.reads and s.name in needs]
            for name in plan.fields
        }
        self._axes = list(
            axes_of(self._model, {name: code for name, code in readers.items() if code and name not in fixed})
        )
        self._spent, self._deadline = time.thread_time() + seconds, deadline

    def _answer(self, moves: Moves) -> Any:
        event = parse(self._event)
        try:
            for axis, steps in moves.items():
                axis.move(event, steps)
            return self._rerun.run(dump(event), {axis.field for axis in moves}).value(self._question)
        except (InvalidEvent, OverflowError, LookupError, TypeError):  # the last two: it lies in what the other removes
            return ABSENT

    def _flips(self, moves: Moves) -> bool:
        return self._answer(moves) not in (ABSENT, self._was)

    def _in_time(self) -> bool:
        return time.thread_time() < self._spent and time.monotonic() < self._deadline

    def _least(self, axis: Axis, others: Moves) -> int | None:
        """The fewest steps along `axis` that flip it."""
        near = 0
        for far in axis.stops:
            if not self._in_time():
                break
            if axis.ordered and self._answer({**others, axis: far}) != self._was:
                while far - near > 1:
                    middle = (near + far) // 2
                    near, far = (middle, far) if self._answer({**others, axis: middle}) == self._was else (near, middle)
                return far if self._flips({**others, axis: far}) else None
            if not axis.ordered and self._flips({**others, axis: far}):
                return far
            near = far
        return None

    def singles(self) -> Iterator[Moves]:
        return ({axis: steps} for axis in self._axes if (steps := self._least(axis, {})))

    def pairs(self) -> Iterator[Moves]:
        for one, other in combinations(self._axes, 2):
            for far, farther in product(one.samples, other.samples) if one.name != other.name else ():
                if self._in_time() and self._flips({one: far, other: farther}):
                    far = self._least(one, {other: farther}) or far
                    yield {one: far, other: self._least(other, {one: far}) or farther}
                    break

    def _meets_a_secret(self, field: str) -> bool:
        """Then the point at which it flips may be the sensitive value itself, as a balance is to an amount."""
        plan = self._rerun.pipeline.plan
        reads = {step.name: step.reads for step in plan.steps.values() if step.name in plan.needs[self._question]}
        return not Mask([field], reads).resting.isdisjoint(plan.mask.resting)

    def told(self, moves: Moves, unmasked: bool) -> WhatIf:
        mask, facts, changes = self._rerun.pipeline.plan.mask, self._rerun.results | self._model.__dict__, []
        for axis, steps in moves.items():
            values = [axis.value(0), axis.value(steps)]
            if not unmasked:
                values = [MASK, MASK] if axis.field in mask.names else mask.within(facts, values)
                if axis.ordered and self._meets_a_secret(axis.field):
                    values[1] = MASK
            changes.append(Change(axis.name, *values))
        answer = self._answer(moves)
        return WhatIf(changes, answer if unmasked else mask.within(facts, answer))
