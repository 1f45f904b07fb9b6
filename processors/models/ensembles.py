"""Deciders made of other deciders: one after another, all together, or one for each kind of row."""

from collections.abc import Mapping, Sequence
from copy import copy
from dataclasses import replace
from typing import Any, Literal, Self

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
    trains,
    warm,
)
from vouchline.schemas.errors import CatalogError
from vouchline.schemas.stable_names import hashed_name, stable_name
from vouchline.schemas.values import clip, dump, plain, show

_NOTHING_LEFT = Proposal(failure=Objection("declined", "no call or time is left for it"))
_NO_ROUTE = Proposal(failure=Objection("declined", "no route takes it, and there is no `otherwise`"))


@stable_name("Ensemble")
class Ensemble:
    """The base of deciders that combine other deciders, called their members.

    It asks, trains and teaches the members. A subclass overrides `_members_for` to say which members get a row,
    `_is_settled` to stop asking early, and `_combine` to make one answer of theirs.
    """

    _kind: str
    """The ensemble's name in its fingerprint."""

    def __init__(self, members: Sequence[Decider], *settings: Any) -> None:
        name = type(self).__name__
        if not members:
            raise CatalogError(f"{name} has no deciders; give it at least one")
        for member in members:
            if not is_decider(member):
                raise CatalogError(f"{name} was given {member!r}; give it objects with `propose` and `fingerprint`")
        self.members = tuple(members)
        self._settings = settings

    def _members_for(self, task: Task, row: Row) -> Sequence[int]:
        """The indexes of the members that get this row."""
        return range(len(self.members))

    def _is_settled(self, parts: Sequence[Proposal]) -> bool:
        """Whether the proposals so far are enough, so that no further member is asked."""
        return False

    def _combine(self, parts: Sequence[Proposal]) -> Proposal:
        """Make one proposal from those that have a value. There is at least one."""
        return parts[-1]

    @property
    def fingerprint(self) -> str:
        """A digest of the ensemble's settings and its members' fingerprints."""
        return fingerprint_of(self._kind, self._settings, [member.fingerprint for member in self.members])

    @property
    def remote(self) -> bool:
        """Whether any member calls a service. If so, the whole ensemble runs on the slow path."""
        return any(map(is_remote, self.members))

    def warm(self) -> None:
        """Have each member load its model, so that the first case is not slow."""
        warm(*self.members)

    def propose(self, task: Task, rows: Sequence[Row]) -> list[Proposal]:
        """Ask the members in order, and combine their proposals.

        A member is not asked about a row that is already settled, or whose allowance of calls or time is used up.

        Returns:
            One proposal per row. Its `parts` are the members' own proposals, and `spent` is their total. It has
            a `failure` if no member gave a value.
        """
        members_by_row = [self._members_for(task, row) for row in rows]
        parts_by_row: list[list[Proposal]] = [[] for _ in rows]
        for index, member in enumerate(self.members):
            pending = [
                at
                for at, parts in enumerate(parts_by_row)
                if index in members_by_row[at] and not self._is_settled(parts)
            ]
            if not pending:
                continue
            # An allowance is per row, so rows that have one are asked one at a time, each with what it has left.
            batches = [pending] if task.allowance is None else [[at] for at in pending]
            for batch in batches:
                remaining = _task_after(task, parts_by_row[batch[0]])
                if remaining is None:
                    continue
                proposals = member.propose(remaining, [rows[at] for at in batch])
                fingerprint = member.fingerprint
                for at, proposal in zip(batch, proposals, strict=True):
                    parts_by_row[at].append(replace(proposal, by=fingerprint))
        return [
            self._join(parts) if members else _NO_ROUTE
            for members, parts in zip(members_by_row, parts_by_row, strict=True)
        ]

    def _join(self, parts: Sequence[Proposal]) -> Proposal:
        """The ensemble's proposal for one row. If every member failed, it has the last failure."""
        answered = [part for part in parts if part.failure is None]
        if answered:
            chosen = self._combine(answered)
        elif parts:
            chosen = parts[-1]
        else:
            chosen = _NOTHING_LEFT
        novelty, sighting = next(
            ((one.novelty, one.sighting) for one in parts if one.novelty is not None), (None, None)
        )
        return replace(chosen, novelty=novelty, sighting=sighting, spent=spent_by(parts), parts=tuple(parts))

    def train(self, task: Task, rows: Sequence[Row], answers: Sequence[Any]) -> State:
        """Train each member on the rows that it gets. A member that gets none stays untrained.

        Returns:
            The members' states, for `restore`.
        """
        members_by_row = [self._members_for(task, row) for row in rows]
        states: list[State | None] = []
        for index, member in enumerate(self.members):
            own = [at for at, members in enumerate(members_by_row) if index in members]
            sample = task.sample and [row for row in task.sample if index in self._members_for(task, row)]
            examples = [rows[at] for at in own], [answers[at] for at in own]
            is_trained = own or (sample and not trains(member))
            states.append(train(member, replace(task, sample=sample), *examples) if is_trained else None)
        return {"members": states}

    def restore(self, task: Task, state: State) -> Self:
        """Return a copy whose members are restored from the `state` that `train` returned.

        Raises:
            CatalogError: The state is of an ensemble with another number of members.
        """
        if len(state.get("members", ())) != len(self.members):
            raise CatalogError(
                f"the {self._kind} of {task.question} was fitted with other members; run `vouchline fit`"
            )
        pairs = zip(self.members, state["members"], strict=True)
        trained = copy(self)
        trained.members = tuple(member if own is None else restore(member, task, own) for member, own in pairs)
        return trained

    def _learners(self) -> dict[str, Teachable]:
        """The members that learn from labels, by the key of their digests.

        The key holds a member's index and class, so that after a refit it never gets another kind's digest.
        """
        named = {f"{index}:{hashed_name(type(member))}": member for index, member in enumerate(self.members)}
        return {name: member for name, member in named.items() if isinstance(member, Teachable)}

    def _gets_row(self, learner: object, task: Task, row: Row) -> bool:
        return any(self.members[index] is learner for index in self._members_for(task, row))

    def digest(self, task: Task, row: Row) -> Any:
        """Return, as JSON, the digest that each member that learns from labels makes of a row that it gets."""
        return {name: one.digest(task, row) for name, one in self._learners().items() if self._gets_row(one, task, row)}

    def teach(self, task: Task, lessons: Mapping[str, Lesson | None]) -> None:
        """Pass each lesson on to the members that get its row and learn from labels.

        Args:
            task: The question.
            lessons: By name. Each replaces the earlier lesson of that name, and None removes it.
        """
        for name, learner in self._learners().items():
            # A lesson that goes to another member must still remove the one that it replaces from this member.
            own: dict[str, Lesson | None] = dict.fromkeys(lessons)
            for key, lesson in lessons.items():
                if lesson and self._gets_row(learner, task, lesson.row):
                    digest = lesson.digest.get(name) if type(lesson.digest) is dict else None
                    own[key] = lesson._replace(digest=digest)
            learner.teach(task, own)


class Cascade(Ensemble):
    """A decider that asks its members in turn, and stops at the first that is confident enough.

    If none is, the answer is that of the last member that gave a value.

    Args:
        *deciders: The members, usually the cheapest first.
        sure: The confidence, from 0 to 1, at which no further member is asked.

    Raises:
        CatalogError: There are no members, one is not a decider, or `sure` is out of range.
    """

    _kind = "cascade"

    def __init__(self, *deciders: Decider, sure: float = 0.9) -> None:
        if not isinstance(sure, int | float) or not 0 <= sure <= 1:
            raise CatalogError(f"Cascade has sure={sure!r}; give a confidence from 0 to 1")
        super().__init__(deciders, float(sure))
        self.sure = sure

    def _is_settled(self, parts: Sequence[Proposal]) -> bool:
        return any(not part.failure and part.confidence is not None and part.confidence >= self.sure for part in parts)


class Vote(Ensemble):
    """A decider that asks its members, and proposes the option with the highest mean score or the one they agree on.

    Without `agree`, a member that gives no scores counts as a score of 1 for its value, and one that fails as 0 for
    every option. With it, the confidence is the lowest of the members that agree, and the scores are the mean of
    theirs. No further member is asked once agreement is out of reach. Either way, the confidence is None if no member
    gives one.

    Args:
        *deciders: The members.
        agree: "all" or "majority": how many of the members must propose the same answer. Otherwise there is none.
        sure: With `agree`, the confidence from 0 to 1 that a member needs for its answer to count. Above 0, a member
            that gives no confidence never counts.

    Raises:
        CatalogError: There are no members, one is not a decider, or `agree` or `sure` is not valid.
    """

    _kind = "vote"

    def __init__(self, *deciders: Decider, agree: Literal["all", "majority"] | None = None, sure: float = 0) -> None:
        if agree not in (None, "all", "majority"):
            raise CatalogError(f'Vote has agree={agree!r}; give "all" or "majority"')
        if not isinstance(sure, int | float) or not 0 <= sure <= 1:
            raise CatalogError(f"Vote has sure={sure!r}; give a confidence from 0 to 1")
        if sure and not agree:
            raise CatalogError('Vote has sure= without agree=; give agree="all" or agree="majority"')
        settings = (agree, float(sure)) if agree else ()
        super().__init__(deciders, *settings)
        self._needed = {None: 0, "all": len(deciders), "majority": len(deciders) // 2 + 1}[agree]
        self._sure = sure

    def _backers(self, parts: Sequence[Proposal]) -> list[Proposal]:
        """The largest group of proposals that have one value, and are each sure enough."""
        groups: list[list[Proposal]] = []
        for part in parts:
            if part.failure is None and (part.confidence or 0) >= self._sure:
                same = next((group for group in groups if plain(group[0].value) == plain(part.value)), None)
                if same is None:
                    groups.append([part])
                else:
                    same.append(part)
        return max(groups, key=len, default=[])

    def _is_settled(self, parts: Sequence[Proposal]) -> bool:
        if not self._needed:
            return False
        unasked = len(self.members) - len(parts)
        return len(self._backers(parts)) + unasked < self._needed

    def _join(self, parts: Sequence[Proposal]) -> Proposal:
        joined = super()._join(parts)
        failures = [part.failure for part in parts if part.failure]
        unasked = len(self.members) - len(parts)
        # If those that failed could have made up the agreement, an outage must not be reported as a disagreement.
        if joined.failure and failures and len(self._backers(parts)) + len(failures) + unasked >= self._needed > 0:
            return replace(joined, failure=failures[-1])
        return joined

    def _combine(self, parts: Sequence[Proposal]) -> Proposal:
        return self._agreed(parts) if self._needed else self._mean(parts)

    def _agreed(self, parts: Sequence[Proposal]) -> Proposal:
        backers = self._backers(parts)
        if len(backers) < self._needed:
            terms = f"{self._needed} of {len(self.members)} models must agree"
            if self._sure:
                terms += f", each with a confidence of {self._sure:g}"
            return Proposal(failure=Objection("declined", f"{terms}, and they gave {', '.join(map(_vote_of, parts))}"))
        confidence = min((part.confidence for part in backers if part.confidence is not None), default=None)
        ballots = [part.scores for part in backers if part.scores]
        options = in_order({option for ballot in ballots for option in ballot})
        scores = {one: sum(ballot.get(one, 0.0) for ballot in ballots) / len(ballots) for one in options}
        quoting = next((part for part in backers if part.evidence), backers[0])
        why = f"{len(backers)} of {len(self.members)} agree"
        return replace(quoting, confidence=confidence, scores=scores, why=why, by="")

    def _mean(self, parts: Sequence[Proposal]) -> Proposal:
        voters = len(self.members)
        ballots = [part.scores or {part.value: 1.0} for part in parts]
        options = in_order({option for ballot in ballots for option in ballot})
        mean = Proposal.best_of({one: sum(ballot.get(one, 0.0) for ballot in ballots) / voters for one in options})
        has_confidence = any(part.confidence is not None for part in parts)
        backers = sum(part.value == mean.value for part in parts)
        return replace(
            mean, confidence=mean.confidence if has_confidence else None, why=f"{backers} of {voters} chose it"
        )


class Route(Ensemble):
    """A decider that gives each row to one member, chosen by the value of an input.

    Each member is trained and taught on its own rows only.

    Args:
        by: The name of the input to route by. The question must read it.
        routes: The decider for each value of that input.
        otherwise: The decider for all other values. Without one, such a row gets no answer.

    Raises:
        CatalogError: `routes` is empty, or a member is not a decider.
    """

    _kind = "route"

    def __init__(self, by: str, routes: Mapping[Any, Decider], otherwise: Decider | None = None) -> None:
        if not isinstance(by, str) or not isinstance(routes, Mapping) or not routes:
            raise CatalogError("Route needs the name of an input and its routes; write Route(name, {value: decider})")
        ordered = sorted(((plain(value), one) for value, one in routes.items()), key=lambda route: dump(route[0]))
        self.by = by
        self._values = [value for value, _ in ordered]
        members = [member for _, member in ordered]
        if otherwise is not None:
            members.append(otherwise)
        super().__init__(members, by, self._values)

    def _members_for(self, task: Task, row: Row) -> Sequence[int]:
        if self.by not in task.inputs:
            raise CatalogError(
                f"{task.question} is routed by {self.by}; name one of its inputs: {', '.join(task.inputs)}"
            )
        value = row.get(self.by)
        if value in self._values:
            return [self._values.index(value)]
        return range(len(self._values), len(self.members))  # `otherwise`, if there is one


def _vote_of(part: Proposal) -> str:
    """A member's answer and confidence, in words."""
    value = clip(show(plain(part.value)))
    return value if part.confidence is None else f"{value} at {part.confidence:.3g}"


def _task_after(task: Task, parts: Sequence[Proposal]) -> Task | None:
    """The task with the allowance that `parts` left, or None if no call or time is left.

    Having no money left does not stop it, because the next member may cost nothing.
    """
    if task.allowance is None:
        return task
    left = remainder(task.allowance, spent_by(parts), needs_money=False)
    return replace(task, allowance=left) if left else None
