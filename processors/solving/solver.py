"""clingo as the decider of a slow path: what `Question.solve` declares, and the jobs that it makes of a row."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from vouchline.processors.catalog.learning import Budget
from vouchline.processors.llm.chat import Chat, load_dspy
from vouchline.processors.protocols.decider import Objection, Proposal, Row, Task, fingerprint_of
from vouchline.processors.solving import sandbox
from vouchline.processors.solving.llm_program_writer import WORDING
from vouchline.processors.solving.rounds import Round

_ONE_EACH = "{ assign(V, X) : domain(V, X) } = 1 :- variable(V). % each variable takes one value of its domain"
_CHOICE = {"code": _ONE_EACH, "trusted": True, "own": True}


class Deferring:
    """System 1 of a question that only the slow path can answer."""

    fingerprint = "fast path:"

    def propose(self, task: Task, rows: Sequence[Row]) -> list[Proposal]:
        return [Proposal(failure=Objection("declined", "it is for the solver"))] * len(rows)


@dataclass(frozen=True, kw_only=True)
class Solver:
    """`problem` and `program` name the facts that hold them. `rules` are the app's own."""

    problem: str | None
    program: str | None
    rules: str
    data: tuple[str, ...]
    decides: str
    unique: bool | str
    seconds: float
    rounds: int
    feedback: Literal["typed", "generic"]
    chat: Chat | None
    instructions: str

    remote = masks = True

    def __post_init__(self) -> None:
        for holds, rule in (
            (self.problem or self.program or self.rules.strip(), "give a problem, program= or rules="),
            (self.reads, "it reads nothing of an event; name fields or facts in data="),
            (re.fullmatch(r"[a-z]\w*/\d+", self.decides), "decides= is a predicate and its arity, such as shift/3"),
            (all(re.fullmatch(r"[a-z]\w*", name, re.ASCII) for name in self.data), "data= names start in lower case"),
            (type(self.seconds) in (int, float) and 0 < self.seconds <= 120, "seconds= is over 0 and up to 120"),
            (self.feedback in ("typed", "generic"), "feedback= is typed or generic"),
        ):
            if not holds:
                raise ValueError(rule)
        if self.rules:
            _require_readable(self.rules)

    @property
    def reads(self) -> list[str]:
        return [name for name in (self.problem, self.program, self.unique, *self.data) if isinstance(name, str)]

    @property
    def terms(self) -> tuple[Any, ...]:
        """What a stored solution is checked against, and so a part of the catalog."""
        return self.problem, self.program, self.rules, self.data, self.decides, self.unique

    @property
    def fingerprint(self) -> str:
        return fingerprint_of("clingo", self.terms, self.chat and (self.chat.fingerprint, self.instructions, WORDING))

    def warm(self) -> None:
        if self.chat:
            load_dspy()

    def propose(self, task: Task, rows: Sequence[Row]) -> list[Proposal]:
        return [Round(self, task, row).play() for row in rows]

    def confirms(self, row: Row, value: Mapping[str, Any]) -> bool:
        """On replay. It asks no model."""
        written = self.is_in_words(row)
        if value["status"] not in ("solved", "ambiguous", "infeasible"):
            return written and value["status"] != "error" and not (value["assignment"] or value["rows"])
        job = self.job(row, value["draft"] if written else None) | {"stored": value, "seconds": 3 * self.seconds}
        outcome = sandbox.run(job)
        if "failure" in outcome and outcome["failure"][0] == "over limit":
            raise TimeoutError(outcome["failure"][1])  # which says nothing about the stored value
        return bool(outcome.get("confirmed"))

    def is_in_words(self, row: Row) -> bool:
        return bool(self.problem) and not (self.program and row[self.program])

    def job(self, row: Row, draft: Mapping[str, Any] | None) -> dict[str, Any]:
        pieces: list[Any] = [{"code": row[self.program]}] if self.program and row[self.program] else []
        if draft:
            written = [{"code": draft["setup"]}, *draft["constraints"], {"code": draft["objective"]}]
            pieces = [*(piece | {"written": True} for piece in written), _CHOICE]
        name, arity = ("assign/2" if draft else self.decides).split("/")
        return {
            "pieces": [*pieces, {"code": self.rules, "trusted": True}],
            "data": {name: row[name] for name in self.data},
            "decides": [name, int(arity)],
            "unique": bool(row[self.unique] if isinstance(self.unique, str) else self.unique),
            "seconds": self.seconds,
        }


def _require_readable(rules: str) -> None:
    """They are the app's own and are only parsed, so this needs no sandbox."""
    from vouchline.processors.solving.program import Failure, Program  # only an app with rules pays for clingo

    try:
        Program([{"code": rules, "trusted": True}], ())
    except Failure as failure:
        raise ValueError(f"rules=, {failure.args[1]}") from None


def own_budget(solver: Solver, stated: Sequence[Budget]) -> list[Budget]:
    """With room for every round, in whatever the app has not limited itself."""
    calls = solver.rounds + 4
    seconds = solver.rounds * sandbox.patience(solver.seconds) + (calls * solver.chat.timeout if solver.chat else 0)
    limited = {name for budget in stated if not budget.per for name in budget.limits}
    room: dict[str, Any] = {
        name: most for name, most in (("calls", calls), ("seconds", seconds)) if name not in limited
    }
    return [Budget(**room), *stated]
