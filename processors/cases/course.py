"""The course of a case that is not simply all questions, decided once, with no clock.

The field names of these records are their stored keys.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields
from typing import Any, NamedTuple, NotRequired, Self, TypedDict

from vouchline.processors.cases.answers import AnswerRecord

_NOT_STORED = ("clock", "retrying", "parked_for", "may_leave_calls", "still_running")


class Cause(TypedDict, total=False):
    """Why a decided case runs through the stages again. It stands in the trace."""

    label: dict[str, Any]
    """A ruling or a correction on a question that others build on."""
    timeouts: dict[str, str]
    """The questions that are due, each with "review" or "deadline"."""
    again: list[str]
    """Open questions to decide anew."""
    by: str
    """Who ordered that. With no such order and no `theme`, the engine is taking up questions that it had put off."""
    note: str
    drops_removed: bool
    """Whether those of `again` that the app no longer has leave the decision."""
    theme: str
    """The case's theme, if labels on others of it have taught the model, and the engine tries `again` for that."""
    teachers: list[str]
    """Those others."""
    reopened: list[str]
    """The questions that lose the answer which their theme gave them."""
    corrected: str
    """The case whose ruling had taught that answer, and has been corrected."""
    was: list[dict[str, Any]]
    """The renames that the last revision's answers have been through."""


class Revises(TypedDict):
    """What the run that makes a case's next revision starts from."""

    cause: Cause
    before: dict[str, AnswerRecord]
    """The answers of the last revision."""
    allowed: dict[str, list[Any] | None]
    """For each open question, the rulings that its hard checks leave."""
    token: str
    """Tells this attempt at a revision from any other."""
    until: NotRequired[int]
    """The case's first deadline that has yet to give its default. The run must not hold that up."""
    proposed: NotRequired[list[str]]
    """The questions whose model was asked in an earlier run."""
    was: NotRequired[dict[str, Any]]
    """As in the case's entry."""


class Failing(NamedTuple):
    """A part that has failed for one case, and has retries."""

    since: int
    tries: int
    was_called: bool
    """False while only its circuit breaker has refused."""


@dataclass(slots=True)
class Course:
    waves: list[list[str]] = field(default_factory=list)
    """The questions that are still to be decided. The first list is the present wave."""
    decided: list[str] = field(default_factory=list)
    """The questions of the waves that are over."""
    noted: list[str] = field(default_factory=list)
    """The parts whose results or failures belong to those waves."""
    only: list[str] | None = None
    """The questions that a caller has asked for."""
    revises: Revises | None = None

    began: int = 0
    """When the case was first taken up. Deadlines count from then."""
    cut_at: int | None = None
    """When its first deadline ends all waiting."""
    timed_out: list[str] = field(default_factory=list)
    """The questions that had no answer when their time was up."""
    postponed: list[str] = field(default_factory=list)
    """The questions that have no answer only because the waiting was ended."""

    failing: dict[str, Failing] = field(default_factory=dict)
    parked_until: int | None = None
    """Set while the case waits to try its failing parts again."""
    ticket: str | None = None
    """Set while it is with the slow path, and the gate keeps a copy of it for the deadline."""

    # These are not stored.
    clock: Callable[[], int] | None = None
    """None when a stored case is run again, and so nothing waits."""
    retrying: dict[str, int] = field(default_factory=dict)
    """The parts that have just failed and will be tried again, each with when."""
    parked_for: list[str] = field(default_factory=list)
    """The parts for which it has just been parked."""
    may_leave_calls: bool = False
    """Whether a slow call may go on in the background, with the case parked."""
    still_running: list[str] = field(default_factory=list)
    """Those in `retrying` that have not failed, but are such calls."""

    def seconds_left(self) -> float | None:
        """For how long the case may still wait, or None if no deadline bounds that."""
        return None if self.cut_at is None or self.clock is None else (self.cut_at - self.clock()) / 1000

    @property
    def cause(self) -> Cause:
        return self.revises["cause"] if self.revises else {}

    @property
    def may_park(self) -> bool:
        """A deadline's default cannot wait for a service. An order or a theme's run does not, as rulings would wait."""
        return not (self.is_for_deadline or "by" in self.cause or "theme" in self.cause)

    @property
    def is_for_deadline(self) -> bool:
        return "deadline" in self.cause.get("timeouts", {}).values()

    def is_for_theme(self, question: str) -> bool:
        """Whether the engine is trying this question again by itself, as labels have taught the case's theme."""
        return "theme" in self.cause and question in self.cause["again"]

    def to_stored(self) -> dict[str, Any]:
        stored = {one.name: getattr(self, one.name) for one in fields(self) if one.name not in _NOT_STORED}
        return {name: value for name, value in stored.items() if value}

    @classmethod
    def from_stored(cls, stored: Mapping[str, Any]) -> Self:
        failing = {name: Failing(*one) for name, one in stored.get("failing", {}).items()}
        return cls(**{**stored, "failing": failing})
