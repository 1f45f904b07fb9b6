"""What can be asked of the partition of an event's id about one of its cases. Each is stored as a JSON array."""

from typing import Any, NamedTuple


class Park(NamedTuple):
    """Keep a case in flight until its failing parts are to be tried again, or until a deadline."""

    until: int
    packed: str
    token: str | None
    """That of the revision which the case is making, if it has been decided before."""
    is_copy: bool = False
    """Whether it is the copy of a revision that has gone to the slow path."""


class Due(NamedTuple):
    """The case's timers on one clock have run out, up to a time."""

    clock: str
    until: int


class Again(NamedTuple):
    """An order to decide these questions anew, if they are still open."""

    questions: list[str]
    by: str
    note: str | None = None
    drops_removed: bool = False
    """Whether it is only for those that the app no longer has, which are closed with no answer."""


class Revised(NamedTuple):
    """The result of a run that makes a revision. Its links join the chain only where the case's entry is."""

    token: str
    links: list[tuple[str, str]]
    """Each stage with its payload."""
    decided: list[str]
    """The questions that were decided anew."""
    entry: dict[str, Any]
    """The `CaseEntry` that the run alone gives."""


class Abandon(NamedTuple):
    """The run that was to make a revision has become a dead letter."""

    token: str
    may_run_code: bool = True
    """False once this request has itself failed, as when an emit's `when` kills the worker."""


class Taught(NamedTuple):
    """The case is in a theme, and what it teaches the model has changed. Every partition is told."""

    question: str
    """Its first name."""
    theme: str
    partition: int
    is_retracted: bool = False
    wrong: Any = None
    """If a correction has replaced the case's answer: the first name of the option that this had taught."""


class Revisit(NamedTuple):
    """It is time to go on with the reviews that a partition has of a theme. It is about no one case."""

    question: str
    theme: str
    partition: int


class SetApart(NamedTuple):
    """Take an open question out of its theme, so that no ruling on another case answers it."""

    question: str


Request = Park | Due | Again | Revised | Abandon | Taught | Revisit | SetApart
