"""Has a decider that chooses one option answer a form or a list of labels, as one question for each field and label."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from vouchline.processors.models.head import Head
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
    restore,
    spent_by,
    train,
    trains,
    warm,
)
from vouchline.processors.protocols.proposals import field_proposal
from vouchline.schemas.answers import AnswerType, answer_type
from vouchline.schemas.answers.base import FormField

_NONE = "none of these"
"""The option that stands for None, which no decider can propose."""


@dataclass(frozen=True)
class _Part:
    """One choice that goes into the answer."""

    field: FormField | None
    """None where the answer is a list of labels."""
    kind: AnswerType
    label: Any = None
    """If set, the choice is whether this label is in the list."""

    @property
    def name(self) -> str:
        return ".".join(str(one) for one in (self.field and self.field.name, self.label) if one is not None)

    def within(self, answer: Any) -> Any:
        """The option that a whole answer has for this part."""
        value = answer[self.field.name] if self.field else answer
        if self.label is not None:
            return self.label in (value or ())
        return _NONE if value is None else value

    def task(self, whole: Task, seen: Sequence[Any]) -> Task:
        """`seen` are the options of a field of free text."""
        about = self.field.wording if self.field else whole.about or whole.question.replace("_", " ")
        options, meanings = self.kind.options or seen, {}
        if self.label is not None:
            meaning = whole.meaning(self.label)
            about, meanings = f"{about}: {meaning}", {True: meaning, False: f"not {meaning}"}
        elif self.field and self.field.nullable:
            options = (*options, _NONE)
        name = f"{whole.question}.{self.name}"
        own = replace(whole, question=name, options=in_order(set(options)), about=about, meanings=meanings)
        return replace(own, kind=self.kind, meets_gate=False)  # the whole answer does, and no part


def _parts_of(kind: AnswerType) -> Iterator[_Part]:
    for field in kind.fields or (None,):
        inner = field.kind if field else kind
        if inner and inner.is_composite and not inner.optional and not (field and field.nullable):
            yield from (_Part(field, answer_type(bool), label) for label in inner.options)
        elif inner and (inner.is_one_option or inner.is_free_text) and _NONE not in inner.options:
            yield _Part(field, inner)
        else:
            assert field
            raise ValueError(
                f"a local model chooses among options, so it cannot fill in the field {field.name}; "
                "make that a Literal, an Enum, a bool, a str or a list of a Literal or Enum, or give using=LLM(...)"
            )


class FieldByField:
    """Trains, teaches and asks one copy of `decider` for each part of the answer.

    The confidence is the product of the parts', which `fit` calibrates like any other.
    """

    def __init__(
        self, decider: Decider, kind: AnswerType, members: Sequence[Decider] = (), seen: Sequence[Sequence[Any]] = ()
    ) -> None:
        """Once it is trained, each part has one of the `members`, and the options that were `seen` for free text."""
        self._parts = tuple(_parts_of(kind))
        self._decider = decider
        self._members = members or [decider] * len(self._parts)
        self._seen = seen or [()] * len(self._parts)
        self.trains = trains(decider)

    @property
    def fingerprint(self) -> str:
        """It starts with the members' kind, by which reasons name the model."""
        members = [member.fingerprint for member in self._members]
        return fingerprint_of(members[0].partition(":")[0], "field by field", members)

    def warm(self) -> None:
        warm(*self._members)

    def _tasks(self, task: Task, seen: Sequence[Sequence[Any]] = ()) -> list[Task]:
        """Heads share a memo, so that a text is embedded once. Another decider's memo may hold for one task only."""
        memo = {} if task.memo is None else task.memo
        tasks = [part.task(task, own) for part, own in zip(self._parts, seen or self._seen, strict=True)]
        if isinstance(self._decider, Head):
            return [replace(one, memo=memo) for one in tasks]
        return [replace(one, memo=memo.setdefault(one.question, {})) for one in tasks]

    def propose(self, task: Task, rows: Sequence[Row]) -> list[Proposal]:
        by_part = [member.propose(own, rows) for member, own in zip(self._members, self._tasks(task), strict=True)]
        return [self._join(task.kind, proposals) for proposals in zip(*by_part, strict=True)]

    def _join(self, kind: AnswerType, proposals: Sequence[Proposal]) -> Proposal:
        pairs, spent = list(zip(self._parts, proposals, strict=True)), spent_by(proposals)
        for part, proposal in pairs:
            if failure := proposal.failure:
                is_general = all(other.failure == failure for other in proposals)
                detail = failure.detail if is_general else f"{part.name}: {failure.detail}"
                return Proposal(failure=Objection(failure.kind, detail), spent=spent)
        try:
            value = kind.admit(self._value(pairs))
        except ValueError as error:  # the fields are chosen apart, and a validator may refuse them together
            return Proposal(failure=Objection("declined", str(error)), spent=spent)
        confidences = [proposal.confidence for proposal in proposals if proposal.confidence is not None]
        has_confidence = len(confidences) == len(proposals)
        weakest = self._parts[confidences.index(min(confidences))] if has_confidence else None
        return Proposal(
            kind.typed(value) if kind.form else value,
            math.prod(confidences) if has_confidence else None,
            novelty=max((one.novelty for one in proposals if one.novelty is not None), default=None),
            why=f"it is least sure of {weakest.name}" if weakest else "",
            spent=spent,
            parts=tuple(field_proposal(part.name, one.value, one.confidence, one.scores) for part, one in pairs),
            evidence=[quote for proposal in proposals for quote in proposal.evidence],
            sections=sorted({section for proposal in proposals for section in proposal.sections}),
        )

    def _value(self, pairs: Sequence[tuple[_Part, Proposal]]) -> Any:
        values: dict[str | None, Any] = {}
        for part, proposal in pairs:
            name = part.field.name if part.field else None
            if part.label is None:
                is_none = part.field and part.field.nullable and proposal.value == _NONE
                values[name] = None if is_none else proposal.value
            else:
                values.setdefault(name, [])
                if proposal.value:
                    values[name].append(part.label)
        return values.get(None, values)

    def train(self, task: Task, rows: Sequence[Row], answers: Sequence[Any]) -> State:
        by_part = [[part.within(answer) for answer in answers] for part in self._parts]
        seen = [
            list(in_order(set(own))) if part.kind.is_free_text else []
            for part, own in zip(self._parts, by_part, strict=True)
        ]
        tasks = self._tasks(task, seen)
        states = [train(self._decider, own, rows, options) for own, options in zip(tasks, by_part, strict=True)]
        return {"seen": seen, "states": [_without_repeats(state, states[0]) for state in states]}

    def restore(self, task: Task, state: State) -> "FieldByField":
        first = state["states"][0]["own"]
        states = [{**one["own"], **{key: first[key] for key in one["as_first"]}} for one in state["states"]]
        pairs = zip(self._tasks(task, state["seen"]), states, strict=True)
        members = [restore(self._decider, own, trained) for own, trained in pairs]
        return FieldByField(self._decider, task.kind, members, state["seen"])

    def _learners(self, task: Task) -> Iterator[tuple[_Part, Teachable, Task]]:
        for part, member, own in zip(self._parts, self._members, self._tasks(task), strict=True):
            if isinstance(member, Teachable):
                yield part, member, own

    def digest(self, task: Task, row: Row) -> Any:
        """The parts' distinct digests, of which there is mostly one, and by part the place of its own."""
        digests, places = [], {}
        for part, learner, own in self._learners(task):
            digest = learner.digest(own, row)
            if digest not in digests:
                digests.append(digest)
            places[part.name] = digests.index(digest)
        return {"digests": digests, "places": places}

    def teach(self, task: Task, lessons: Mapping[str, Lesson | None]) -> None:
        for part, learner, own in self._learners(task):
            learner.teach(own, {name: lesson and _lesson_for(part, lesson) for name, lesson in lessons.items()})


def _lesson_for(part: _Part, lesson: Lesson) -> Lesson | None:
    if part.field and part.field.name not in lesson.answer:
        return None  # the field was added after the ruling
    place = lesson.digest.get("places", {}).get(part.name) if type(lesson.digest) is dict else None
    digest = None if place is None else lesson.digest["digests"][place]
    return lesson._replace(answer=part.within(lesson.answer), digest=digest)


def _without_repeats(state: State, first: State) -> State:
    """Each part's state has the vectors of the same examples, which the model file needs only once."""
    repeated = [
        key
        for key, value in state.items()
        if state is not first and isinstance(value, np.ndarray) and _is_same_array(value, first.get(key))
    ]
    return {"own": {key: value for key, value in state.items() if key not in repeated}, "as_first": repeated}


def _is_same_array(array: Any, other: Any) -> bool:
    return isinstance(other, np.ndarray) and array.dtype == other.dtype and np.array_equal(array, other)
