"""The JSON that a worker sends to its clingo child process, and the JSON that comes back."""

from collections.abc import Mapping
from typing import Any, Literal, NotRequired, TypedDict


class Piece(TypedDict):
    """A part of a program that comes from one author."""

    code: str
    trusted: NotRequired[bool]
    """It is the app's or ours. An untrusted piece may not derive the predicates that a trusted one depends on."""
    own: NotRequired[bool]
    """It is our rule that chooses one value per variable. It is trusted, but protects no predicate."""
    written: NotRequired[bool]
    """A language model wrote it."""
    quote: NotRequired[str]
    """The words of the problem that it encodes."""


class Job(TypedDict):
    """One program to solve, or a stored result to check against it."""

    pieces: list[Piece]
    data: dict[str, Any]
    """The values to add as facts, by predicate."""
    decides: tuple[str, int]
    """The name and arity of the predicate whose atoms are the answer."""
    unique: bool
    """Whether a second solution makes the answer ambiguous."""
    seconds: float
    patience: NotRequired[int]
    """The conflicts after which a search that has no model gives way to counting."""
    task: NotRequired[Literal["count", "count plainly", "read objectives"]]
    """What to do instead of searching. The last needs a `stored` solution."""
    stored: NotRequired[Mapping[str, Any]]
    """A `Solution` to confirm, instead of searching for one."""
    wraps: NotRequired[bool]
    """Whether to confirm it even if numbers overflow, as version 0.1.0 did."""


JobResult = dict[str, Any]
"""One of these:

- The fields of a `Solution`. For a program that a model wrote, `encoded` and `binding` list the quotes that have
  a constraint, and those whose constraint rules something out.
- `failure`, a pair of a kind and a sentence, perhaps with the fields of a conflict that was found too.
  With `undecided`, a job with `patience` found neither a model nor a conflict. That is "paused" or "out of time".
- `confirmed`, for a job with a `stored` solution; or `objectives`, if that was its task.
- Nothing, if the task was to count and there is no counting argument.
"""


def over_limit(detail: str) -> JobResult:
    """The result of a job that needed too much time, memory or space."""
    return {"failure": ["over limit", detail]}
