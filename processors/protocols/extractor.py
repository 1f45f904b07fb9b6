"""What an extractor is asked, and what it gives."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol, runtime_checkable

from vouchline.processors.protocols.decider import NOT_FITTED, Objection, Spent, State
from vouchline.schemas.quote_values import parse_as
from vouchline.schemas.quotes import Quote, Span


@dataclass(frozen=True)
class Wanted:
    """The value to be read from a text."""

    name: str
    about: str
    """In words, as a description or a question."""
    type: Any = str
    """str, int, float, Decimal, date, bool, a Literal or an Enum."""
    locale: str = "en"
    feedback: tuple[tuple[Any, Objection], ...] = ()
    """On the slow path, each earlier answer, and why it was refused."""
    allowance: Spent | None = None

    def parse(self, quoted: str) -> Any:
        """Raises ValueError for a text that is no such value."""
        return parse_as(self.type, quoted, self.locale)


@dataclass(frozen=True, slots=True)
class Reading:
    quote: Quote[Any] | None = None
    """None says that it is not stated, unless there is a `failure`."""
    confidence: float | None = None
    """That the quote is right, or that it is not stated: from 0 to 1, or None if that is not known."""
    sections: Sequence[Span] = ()
    """What was read, where that was not the whole text."""
    failure: Objection | None = None
    spent: Spent = field(default_factory=Spent)


@runtime_checkable
class Extractor(Protocol):
    """One that waits on a service also has `remote = True`. One that loads a model may have `warm()`."""

    @property
    def fingerprint(self) -> str:
        """Changes whenever its readings could, and is the same in every process."""

    def extract(self, wanted: Wanted, text: str) -> Reading: ...


class Marked(NamedTuple):
    """A labelled text."""

    text: str
    answers: list[str]
    """Each is right. With none, it is not stated."""
    spans: list[Span]
    """Every place where the text has one of them. A label that is spelt otherwise has none."""


@runtime_checkable
class Learner(Protocol):
    def train(self, wanted: Wanted, examples: Sequence[Marked]) -> State: ...

    def restore(self, wanted: Wanted, state: State) -> Extractor:
        """A trained extractor. This one stays as it is."""


UNTRAINED = Reading(failure=NOT_FITTED)
