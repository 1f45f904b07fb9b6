"""The answer to a question that clingo solves."""

from collections.abc import Generator, Sequence
from typing import Any, Literal, NamedTuple

from pydantic import BaseModel, ConfigDict, Field

from vouchline.schemas.stable_names import stable_name


@stable_name("Conflicting", by_value=True)
class Conflicting(BaseModel):
    """One of the constraints that cannot all hold."""

    words: str
    """What it encodes: a quote of the problem, or its own comment. It may be empty."""
    code: str
    line: int
    """Where it stands in the program."""
    trusted: bool
    """Whether it is one of the app's own."""
    instances: list[str] = []
    """The bindings of its variables under which it takes part."""
    proof: dict[str, int] = Field({}, repr=False, exclude_if=lambda proof: not proof)
    """Its share of a counting argument, for replay: how many times each of its inequalities is taken."""

    def __iter__(self) -> Generator[tuple[str, Any], None, None]:
        """An empty `proof` is left out of whatever is stored or hashed, as version 0.1.0 has none."""
        yield from ((name, value) for name, value in super().__iter__() if value or name != "proof")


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
    """Why it is not suitable, and what would be; what went wrong; what to doubt in the program; or, in a
    conflict, the counting argument."""
    edges: list[list[str]] = []
    """The program's `edge/2`, for drawing."""
    draft: dict[str, Any] | None = None
    """What a model wrote: its `analysis`, and the program's `setup`, `constraints` and `objective`."""


class Objective(NamedTuple):
    """One priority of a solution's `cost`, as the program states it. What it does not state is None."""

    priority: int
    gain: int | None
    """The sum that it maximises."""
    cost: int | None
    """The sum that it minimises."""


class Commentary(NamedTuple):
    """What helps a person to read a solution, beyond what is stored."""

    objectives: Sequence[Objective] = ()
    """One for each number of its `cost`, or none if that is one plain cost."""
    counting: str = ""
    """For a conflict, the counting argument if there is one."""
    listing: str = ""
    """The program that a model wrote, with the line numbers that a conflict gives."""
