"""What a decider is asked, and what it gives."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from hashlib import sha256
from typing import Any, Literal, NamedTuple, Protocol, runtime_checkable

from vouchline.schemas.answers import AnswerType, TextType
from vouchline.schemas.quotes import Quote, Span
from vouchline.schemas.values import dump

Row = Mapping[str, Any]
"""What a question reads of one case: text as a str, a number as a float, a category as JSON has it, or None."""

State = dict[str, Any]
"""What training found: numpy arrays and JSON values, in dicts and lists of any depth."""

InputKind = Literal["text", "number", "category"]


Fault = Literal["unavailable", "unreadable", "declined", "no such option", "no such quote", "steered", "failed check"]
SolverFault = Literal[
    "syntax", "undefined", "unsat", "empty", "not one value", "ambiguous", "over limit", "dropped requirement"
]


class Objection(NamedTuple):
    """Why a proposal was not taken."""

    kind: Fault | SolverFault
    """A model that is unavailable, declines or was steered is not asked again. The others are fed back to it."""
    detail: str


@dataclass(frozen=True, slots=True)
class Spent:
    """What a service was paid, or as an allowance, what it may still be paid."""

    calls: int = 0
    tokens: int = 0
    cost: float = 0.0
    seconds: float = 0.0

    def __add__(self, other: "Spent") -> "Spent":
        return Spent(
            self.calls + other.calls, self.tokens + other.tokens, self.cost + other.cost, self.seconds + other.seconds
        )


def remainder(allowance: Spent, used: Spent, *, needs_money: bool = True) -> Spent | None:
    """None if it leaves no room for another call. Tokens have no limit."""
    calls, cost, seconds = allowance.calls - used.calls, allowance.cost - used.cost, allowance.seconds - used.seconds
    if calls <= 0 or seconds <= 0 or (needs_money and cost <= 0):
        return None
    return Spent(calls, allowance.tokens, max(cost, 0.0), seconds)


@dataclass(frozen=True)
class Task:
    question: str
    options: tuple[Any, ...]
    """Sorted, whatever order they were declared in. For a `str` question, those seen so far; with none, any text."""
    inputs: Mapping[str, InputKind]
    about: str = ""
    """The question in words."""
    meanings: Mapping[Any, str] = field(default_factory=dict)
    kind: AnswerType = TextType()  # noqa: RUF009 (it is frozen)
    """A ranking is made from the scores of one option. An estimate has a number as its answer, and no options."""
    source: str | None = None
    """The input that is a document, of which a proposal may give quotes as evidence."""
    feedback: tuple[tuple[Any, Objection], ...] = ()
    """On the slow path, each earlier answer to this one row, and why it was refused."""
    allowance: Spent | None = None
    """On the slow path, what may still be spent on this one row. Tokens have no limit."""
    masked: Row | None = None
    """For a remote decider that has `masks = True`, and so gets the true row: that row as a service may see it."""
    memo: dict[Any, Any] | None = field(default=None, repr=False, compare=False)
    """During a fit, which shows each row several times, a place to keep what is costly to compute."""

    def meaning(self, option: Any) -> str:
        return self.meanings.get(option) or str(option).replace("_", " ")


@dataclass(frozen=True, slots=True)
class Proposal:
    value: Any = None
    """None where there is a `failure`."""
    confidence: float | None = None
    """From 0 to 1, or None if it is not known. It need not be calibrated; `fit` does that."""
    scores: Mapping[Any, float] = field(default_factory=dict)
    """By option, on about the same scale. An option that is left out is ruled out."""
    novelty: float | None = None
    """How many times likelier the row is from a class that the model has not seen than from one that it has."""
    why: str = ""
    failure: Objection | None = None
    spent: Spent = Spent()
    by: str = ""
    """Set by a decider that passes on another's proposal: the fingerprint of that one."""
    parts: tuple["Proposal", ...] = ()
    """The proposals that it was made from, each with its `by`."""
    evidence: Sequence[Quote[Any]] = ()
    """Of the task's `source`."""
    sections: Sequence[Span] = ()
    """What it read of that, if not all."""

    @classmethod
    def best_of(cls, scores: Mapping[Any, float], **rest: Any) -> "Proposal":
        """The option with the highest score, which is its confidence."""
        value = max(scores, key=scores.__getitem__)
        return cls(value, min(max(scores[value], 0.0), 1.0), scores, **rest)


@runtime_checkable
class Decider(Protocol):
    """One that waits on a service also has `remote = True`, and may then serve only on the slow path,
    where several threads call it at once."""

    @property
    def fingerprint(self) -> str:
        """Changes whenever its proposals could, and is the same in every process."""

    def propose(self, task: Task, rows: Sequence[Row]) -> Sequence[Proposal]:
        """One for each row, in order, and the same whatever the other rows are."""


@runtime_checkable
class Trainable(Protocol):
    def train(self, task: Task, rows: Sequence[Row], answers: Sequence[Any]) -> State: ...

    def restore(self, task: Task, state: State) -> Decider:
        """A trained decider. This one stays as it is."""


class Lesson(NamedTuple):
    row: Row
    answer: Any
    digest: Any = None
    """What `Teachable.digest` made of the row, perhaps under an earlier model."""


@runtime_checkable
class Teachable(Protocol):
    """A trained decider that goes on learning."""

    def digest(self, task: Task, row: Row) -> Any:
        """As JSON, work on a row that is done once, not by every worker that learns it."""

    def teach(self, task: Task, lessons: Mapping[str, Lesson | None]) -> None:
        """Each replaces the one of its name. None only takes that one back."""


def fingerprint_of(kind: str, *settings: Any) -> str:
    return f"{kind}:{sha256(dump(settings)).hexdigest()[:16]}"


def in_order(options: Iterable[Any]) -> tuple[Any, ...]:
    return tuple(sorted(options, key=dump))


def spent_by(proposals: Iterable[Proposal]) -> Spent:
    return sum((proposal.spent for proposal in proposals), Spent())


def is_decider(thing: object) -> bool:
    """`isinstance` would read the fingerprint on Python 3.11, and so load the decider's model."""
    return not isinstance(thing, type) and hasattr(thing, "propose") and "fingerprint" in dir(thing)


def warm(*models: object) -> None:
    """Have each decider or extractor load what it needs, if it has a way to."""
    for model in models:
        if load := getattr(model, "warm", None):
            load()


def is_remote(decider: Decider) -> bool:
    return bool(getattr(decider, "remote", False))


def trains(decider: object) -> bool:
    return isinstance(decider, Trainable) and getattr(decider, "trains", True)


def train(decider: Decider, task: Task, rows: Sequence[Row], answers: Sequence[Any]) -> State:
    return decider.train(task, rows, answers) if isinstance(decider, Trainable) else {}


def restore(decider: Decider, task: Task, state: State) -> Decider:
    return decider.restore(task, state) if isinstance(decider, Trainable) else decider


NOT_FITTED = Objection("declined", "it has not been fitted; run `vouchline fit`")
UNTRAINED = Proposal(failure=NOT_FITTED)
