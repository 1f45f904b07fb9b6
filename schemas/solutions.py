"""The answer to a question that clingo solves."""

from typing import Any, Literal

from pydantic import BaseModel, ConfigDict

from vouchline.schemas.stable_names import stable_name


@stable_name("Conflicting", by_value=True)
class Conflicting(BaseModel):
    """One of the constraints that cannot all hold."""

    words: str
    """What it encodes: a quote of the problem, or the comment beside it."""
    code: str
    line: int
    """Where it stands in the program."""
    trusted: bool
    """Whether it is one of the app's own."""
    instances: list[str] = []
    """The bindings of its variables under which it takes part."""


@stable_name("Solution", by_value=True)
class Solution(BaseModel):
    """What clingo found for a problem. The `status` says which of the other fields are filled in."""

    model_config = ConfigDict(extra="forbid")

    status: Literal["solved", "infeasible", "ambiguous", "needs_info", "not_suitable", "error"]
    """Read `rows` if solved, `core` if infeasible, `witnesses` if ambiguous, `questions` if it needs info,
    and otherwise `message`."""
    assignment: dict[str, Any] = {}
    """For `assign/2`, each variable's value."""
    rows: list[list[Any]] = []
    """The arguments of each true atom of the decision predicate."""
    cost: list[int] = []
    """By priority, the highest first. What is maximised counts as negative."""
    optimal: bool | None = None
    """Whether no solution costs less. None where nothing is optimised."""
    core: list[Conflicting] = []
    """Constraints that cannot all hold; or, where the conflict needs none, choice rules whose bounds cannot."""
    minimal: bool | None = None
    """Whether each of them was shown to be needed."""
    witnesses: list[list[list[Any]]] = []
    """The rows of two solutions, where one was expected."""
    questions: list[str] = []
    """What the model needs to know before it can write a program."""
    message: str = ""
    """Why it is not suitable, and what would be; what went wrong; or what to doubt in the program."""
    edges: list[list[str]] = []
    """The program's `edge/2`, for drawing."""
    draft: dict[str, Any] | None = None
    """What a model wrote: its `analysis`, and the program's `setup`, `constraints` and `objective`."""
