"""Deciders made of other deciders: one after another, all together, or one for each kind of row."""

from collections.abc import Mapping, Sequence
from copy import copy
from dataclasses import replace
from typing import Any, Self

from vouchline.processors.protocols.decider import (
    Decider,
    Lesson,
    Objection,
    Proposal,
    Row,
    State,
    Task,
    Teachable,
    fingerprint_of,
    in_order,
    is_decider,
    is_remote,
    remainder,
    restore,
    spent_by,
    train,
    warm,
)
from vouchline.schemas.errors import CatalogError
from vouchline.schemas.stable_names import hashed_name, stable_name
from vouchline.schemas.values import dump, plain

_NOTHING_LEFT = Proposal(failure=Objection("declined", "no call or time is left for it"))
_NO_ROUTE = Proposal(failure=Objection("declined", "no route takes it, and there is no `otherwise`"))


@stable_name("Ensemble")
class Ensemble:
    """Each kind says which members a row is for, when enough have answered, and what their answer is."""

    _kind: str

    def __init__(self, members: Sequence[Decider], *settings: Any) -> None:
        name = type(self).__name__
        if not members:
            raise CatalogError(f"{name} has no deciders; give it at least one")
        for member in members:
            if not is_decider(member):
                raise CatalogError(f"{name} was given {member!r}; give it objects with `propose` and `fingerprint`")
        self.members, self._settings = tuple(members), settings

    def _serving(self, task: Task, row: Row) -> Sequence[int]:
        """The places of the members that a row is for."""
        return range(len(self.members))

    def _settled(self, parts: Sequence[Proposal]) -> bool:
        return False

    def _answer(self, parts: Sequence[Proposal]) -> Proposal:
        """From the parts that have a value, of which there is at least one."""
        return parts[-1]

    @property
    def fingerprint(self) -> str:
        return fingerprint_of(self._kind, self._settings, [member.fingerprint for member in self.members])

    @property
    def remote(self) -> bool:
        return any(map(is_remote, self.members))

    def warm(self) -> None:
        warm(*self.members)

    def propose(self, task: Task, rows: Sequence[Row]) -> list[Proposal]:
        serving, heard = [self._serving(task, row) for row in rows], [list[Proposal]() for _ in rows]
        for place, member in enumerate(self.members):
            waiting = [at for at, parts in enumerate(heard) if place in serving[at] and not self._settled(parts)]
            # An allowance is for one row, and each row has its own remainder.
            for batch in [waiting] if task.allowance is None else [[at] for at in waiting]:
                if batch and (rest := _task_after(task, heard[batch[0]])):
                    proposals, by = member.propose(rest, [rows[at] for at in batch]), member.fingerprint
                    for at, proposal in zip(batch, proposals, strict=True):
                        heard[at].append(replace(proposal, by=by))
        return [self._join(parts) if places else _NO_ROUTE for places, parts in zip(serving, heard, strict=True)]

    def _join(self, parts: Sequence[Proposal]) -> Proposal:
        answered = [part for part in parts if part.failure is None]
        novelty = next((part.novelty for part in parts if part.novelty is not None), None)
        chosen = self._answer(answered) if answered else parts[-1] if parts else _NOTHING_LEFT
        return replace(chosen, novelty=novelty, spent=spent_by(parts), parts=tuple(parts))

    def train(self, task: Task, rows: Sequence[Row], answers: Sequence[Any]) -> State:
        """A member that no row is for stays untrained."""
        serving, states = [self._serving(task, row) for row in rows], list[State | None]()
        for place, member in enumerate(self.members):
            own = [at for at, places in enumerate(serving) if place in places]
            states.append(train(member, task, [rows[at] for at in own], [answers[at] for at in own]) if own else None)
        return {"members": states}

    def restore(self, task: Task, state: State) -> Self:
        if len(state.get("members", ())) != len(self.members):
            raise CatalogError(
                f"the {self._kind} of {task.question} was fitted with other members; run `vouchline fit`"
            )
        trained, pairs = copy(self), zip(self.members, state["members"], strict=True)
        trained.members = tuple(member if own is None else restore(member, task, own) for member, own in pairs)
        return trained

    def _learners(self) -> dict[str, Teachable]:
        """Named by place and class, so that none gets a digest that another made under an earlier model."""
        named = {f"{place}:{hashed_name(type(member))}": member for place, member in enumerate(self.members)}
        return {name: member for name, member in named.items() if isinstance(member, Teachable)}

    def _is_for(self, learner: object, task: Task, row: Row) -> bool:
        return any(self.members[place] is learner for place in self._serving(task, row))

    def digest(self, task: Task, row: Row) -> Any:
        return {name: one.digest(task, row) for name, one in self._learners().items() if self._is_for(one, task, row)}

    def teach(self, task: Task, lessons: Mapping[str, Lesson | None]) -> None:
        for name, learner in self._learners().items():
            # A lesson for another member still takes back the one that it replaces.
            own: dict[str, Lesson | None] = dict.fromkeys(lessons)
            for key, lesson in lessons.items():
                if lesson and self._is_for(learner, task, lesson.row):
                    own[key] = lesson._replace(digest=lesson.digest.get(name) if type(lesson.digest) is dict else None)
            learner.teach(task, own)


class Cascade(Ensemble):
    """Asks each in turn until one is at least `sure`. If none is, the last that gave a value stands."""

    _kind = "cascade"

    def __init__(self, *deciders: Decider, sure: float = 0.9) -> None:
        if not isinstance(sure, int | float) or not 0 <= sure <= 1:
            raise CatalogError(f"Cascade has sure={sure!r}; give a confidence from 0 to 1")
        super().__init__(deciders, float(sure))
        self.sure = sure

    def _settled(self, parts: Sequence[Proposal]) -> bool:
        return any(not part.failure and part.confidence is not None and part.confidence >= self.sure for part in parts)


class Vote(Ensemble):
    """The mean of the members' scores. One with no scores gives its value 1, and one that fails gives nothing."""

    _kind = "vote"

    def __init__(self, *deciders: Decider) -> None:
        super().__init__(deciders)

    def _answer(self, parts: Sequence[Proposal]) -> Proposal:
        ballots, voters = [part.scores or {part.value: 1.0} for part in parts], len(self.members)
        options = in_order({option for ballot in ballots for option in ballot})
        mean = Proposal.best_of({one: sum(ballot.get(one, 0.0) for ballot in ballots) / voters for one in options})
        known, backers = any(part.confidence is not None for part in parts), sum(p.value == mean.value for p in parts)
        return replace(mean, confidence=mean.confidence if known else None, why=f"{backers} of {voters} chose it")


class Route(Ensemble):
    """Gives each row to the decider for its value of the input `by`. Each learns from its own rows."""

    _kind = "route"

    def __init__(self, by: str, routes: Mapping[Any, Decider], otherwise: Decider | None = None) -> None:
        if not isinstance(by, str) or not isinstance(routes, Mapping) or not routes:
            raise CatalogError("Route needs the name of an input and its routes; write Route(name, {value: decider})")
        ordered = sorted(((plain(value), one) for value, one in routes.items()), key=lambda route: dump(route[0]))
        self.by, self._values = by, [value for value, _ in ordered]
        super().__init__([one for _, one in ordered] + ([] if otherwise is None else [otherwise]), by, self._values)

    def _serving(self, task: Task, row: Row) -> Sequence[int]:
        if self.by not in task.inputs:
            raise CatalogError(
                f"{task.question} is routed by {self.by}; name one of its inputs: {', '.join(task.inputs)}"
            )
        if (value := row.get(self.by)) in self._values:
            return [self._values.index(value)]
        return range(len(self._values), len(self.members))


def _task_after(task: Task, parts: Sequence[Proposal]) -> Task | None:
    """With what `parts` left of its allowance. A member that costs nothing can go on when the money is spent."""
    if task.allowance is None:
        return task
    left = remainder(task.allowance, spent_by(parts), needs_money=False)
    return replace(task, allowance=left) if left else None
