"""Which open reviews a reviewer asks for, and how many there are of each sort."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

from vouchline.processors.cases.briefs import cause_of
from vouchline.serving.backend.scratch import JsonRecord


class Traits(NamedTuple):
    """What an open question can be filtered by."""

    question: str
    cause: str
    theme: str | None
    approval: bool

    @classmethod
    def of(cls, name: str, shown: Mapping[str, Any]) -> "Traits":
        theme = shown.get("theme")
        return cls(name, cause_of(shown), theme["id"] if theme else None, bool(shown.get("proposed")))


class Sort(NamedTuple):
    """Reviews that no filter but a search or a list of cases can tell apart."""

    questions: tuple[Traits, ...]
    overdue: bool


@dataclass(frozen=True)
class ReviewFilter:
    """None stands for any. The question, cause, theme and approval must hold of one and the same open question."""

    search: str = ""
    """Words that must each stand in the id, the case or the event's unmasked values."""
    question: str | None = None
    cause: str | None = None
    theme: str | None = None
    overdue: bool | None = None
    approval: bool | None = None
    """Whether a ruling waits for a second person."""
    only: frozenset[str] | None = None
    """The cases to choose from."""
    without: frozenset[str] = frozenset()
    """The cases to leave out."""

    def takes(self, sort: Sort) -> bool:
        return self.overdue in (None, sort.overdue) and any(not self.unmet(one) for one in sort.questions)

    def unmet(self, traits: Traits) -> set[str]:
        """The names of the terms that an open question fails."""
        return {
            name for name, value in zip(Traits._fields, traits, strict=True) if getattr(self, name) not in (None, value)
        }


@dataclass
class Counts:
    """Numbers of reviews. Each count by a term ignores the filter's own value for that term."""

    matching: int = 0
    overdue: int = 0
    approval: int = 0
    causes: Counter[str] = field(default_factory=Counter)
    questions: Counter[str] = field(default_factory=Counter)
    themes: Counter[tuple[str, str]] = field(default_factory=Counter)
    """By question and theme."""

    def add(self, chosen: ReviewFilter, sort: Sort, count: int) -> None:
        """Count so many reviews of one sort."""
        unmet = [(one, chosen.unmet(one)) for one in sort.questions]

        def but_for(term: str) -> list[Traits]:
            return [one for one, terms in unmet if terms <= {term}]

        self.overdue += count if sort.overdue and but_for("overdue") else 0
        if chosen.overdue not in (None, sort.overdue):
            return
        self.matching += count if but_for("overdue") else 0
        self.approval += count if any(one.approval for one in but_for("approval")) else 0
        for cause in {one.cause for one in but_for("cause")}:
            self.causes[cause] += count
        for one in but_for("question"):
            self.questions[one.question] += count
        for one in but_for("theme"):
            if one.theme:
                self.themes[one.question, one.theme] += count


class Desk(Protocol):
    """Who works on which case."""

    def about(self, case: str, caller: str) -> JsonRecord:
        """What a reviewer is told of the work on a case."""

    def cases(self, held_by: str | None, handed_to: str | None) -> frozenset[str]:
        """The cases that one reviewer holds, and that were handed to one. None stands for anybody or nobody."""
