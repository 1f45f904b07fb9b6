"""The decider behind `Question.solve`: it turns a row into a clingo job, and confirms stored solutions on replay."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Literal

from vouchline.processors.catalog.learning import Budget
from vouchline.processors.llm.chat import Chat, load_dspy
from vouchline.processors.protocols.decider import Objection, Proposal, Row, Task, fingerprint_of
from vouchline.processors.solving import sandbox
from vouchline.processors.solving.jobs import Job, Piece
from vouchline.processors.solving.llm_program_writer import WORDING
from vouchline.processors.solving.rounds import SolverRound
from vouchline.processors.solving.settings import MAX_SECONDS, Settings, settings_in, without_settings
from vouchline.schemas.readings import reads_as_released

_ONE_EACH = "{ assign(V, X) : domain(V, X) } = 1 :- variable(V). % each variable takes one value of its domain"
_CHOICE = Piece(code=_ONE_EACH, trusted=True, own=True)


class Deferring:
    """The fast decider of a question that only the slow path can answer. It declines every row."""

    fingerprint = "fast path:"

    def propose(self, task: Task, rows: Sequence[Row]) -> list[Proposal]:
        return [Proposal(failure=Objection("declined", "it is for the solver"))] * len(rows)


@dataclass(frozen=True, kw_only=True)
class Solver:
    """A slow-path decider that runs clingo. The fields are the arguments of `Question.solve`, which describes them.

    `problem` and `program` are the names of the facts that hold a problem in words and a ready program. `rules` is
    the app's own program text. Raises ValueError for arguments that cannot work.
    """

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
    max_seconds: float | None = None

    remote = True
    masks = True  # it gets the true row for clingo, and shows a language model only `task.masked`

    def __post_init__(self) -> None:
        for holds, rule in (
            (self.problem or self.program or self.rules.strip(), "give a problem, program= or rules="),
            (self.reads, "it reads nothing of an event; name fields or facts in data="),
            (re.fullmatch(r"[a-z]\w*/\d+", self.decides), "decides= is a predicate and its arity, such as shift/3"),
            (
                all(re.fullmatch(r"[a-z][\w.]*", name, re.ASCII) for name in self.data),
                "data= names start in lower case",
            ),
            (len(self.predicates) == len(set(self.data)), "two of data= would be the same predicate"),
            (_is_time(self.seconds), f"seconds= is over 0 and up to {MAX_SECONDS}"),
            (self.max_seconds is None or _is_time(self.max_seconds), f"max_seconds= is over 0 and up to {MAX_SECONDS}"),
            (self.feedback in ("typed", "generic"), "feedback= is typed or generic"),
        ):
            if not holds:
                raise ValueError(rule)
        if self.rules:
            _require_readable(self.rules)

    @property
    def reads(self) -> list[str]:
        """The names of the facts that it needs."""
        return [name for name in (self.problem, self.program, self.unique, *self.data) if isinstance(name, str)]

    @property
    def predicates(self) -> dict[str, str]:
        """By predicate, the field or fact of `data` that fills it. A dot in a path becomes an underscore."""
        return {name.replace(".", "_"): name for name in self.data}

    @property
    def terms(self) -> tuple[Any, ...]:
        """The settings that a stored solution is checked against. They are part of the catalog version."""
        return self.problem, self.program, self.rules, self.data, self.decides, self.unique

    @property
    def fingerprint(self) -> str:
        """A digest of `terms` and, if there is a language model, of that and its prompts."""
        return fingerprint_of("clingo", self.terms, self.chat and (self.chat.fingerprint, self.instructions, WORDING))

    def warm(self) -> None:
        """Do the language model's slow imports ahead of the first case."""
        if self.chat:
            load_dspy()

    def propose(self, task: Task, rows: Sequence[Row]) -> list[Proposal]:
        """Run one round for each row. The slow path calls again, with feedback, after a round that fails."""
        return [SolverRound(self, task, row).run() for row in rows]

    def confirms(self, row: Row, value: Mapping[str, Any]) -> bool:
        """Whether a stored solution is valid for the row. Replay uses it, and it asks no language model.

        Raises TimeoutError if the check exceeds a limit.
        """
        written = self.is_in_words(row)
        if value["status"] not in ("solved", "ambiguous", "infeasible"):
            return written and value["status"] != "error" and not (value["assignment"] or value["rows"])
        job = self.job(row, value["draft"] if written else None)
        job["stored"] = value
        job["wraps"] = reads_as_released()
        job["seconds"] = 3 * max(job["seconds"], self.seconds)
        outcome = sandbox.run(job)
        if "failure" in outcome and outcome["failure"][0] == "over limit":
            raise TimeoutError(outcome["failure"][1])  # which says nothing about the stored value
        return bool(outcome.get("confirmed"))

    def is_in_words(self, row: Row) -> bool:
        """Whether a language model must write the program, because the row brings none."""
        return bool(self.problem) and not (self.program and row[self.program])

    def settings(self, row: Row) -> Settings:
        """What the row chooses, if the app lets it. Raises ValueError for a choice that it may not make."""
        source = self.problem if self.is_in_words(row) else self.program
        if not (self.max_seconds and source):
            return Settings()
        chosen = settings_in(row[source] or "")
        if chosen.seconds and chosen.seconds > (most := max(self.max_seconds, self.seconds)):
            raise ValueError(f"a problem may take up to {most:g} s here, not {chosen.seconds:g}")
        if chosen.decides and (self.rules or self.is_in_words(row)):
            raise ValueError("only a program that stands alone may name its result")
        return chosen

    def job(self, row: Row, draft: Mapping[str, Any] | None) -> Job:
        """The job for a row: a model's `draft` or else the row's own program, with the app's rules and the data."""
        pieces = []
        if draft:
            pieces.append(Piece(code=draft["setup"], written=True))
            pieces += [Piece(quote=one["quote"], code=one["code"], written=True) for one in draft["constraints"]]
            pieces += [Piece(code=draft["objective"], written=True), _CHOICE]
        elif self.program and row[self.program]:
            pieces.append(Piece(code=without_settings(row[self.program]) if self.max_seconds else row[self.program]))
        chosen = Settings()
        with suppress(ValueError):  # a round refuses such a row, but to version 0.1.0 the line was a comment
            chosen = self.settings(row)
        predicate, arity = ("assign/2" if draft else chosen.decides or self.decides).split("/")
        return Job(
            pieces=[*pieces, Piece(code=self.rules, trusted=True)],
            data={given: row[name] for given, name in self.predicates.items()},
            decides=(predicate, int(arity)),
            unique=bool(row[self.unique] if isinstance(self.unique, str) else self.unique),
            seconds=chosen.seconds or self.seconds,
        )


def _is_time(seconds: object) -> bool:
    return isinstance(seconds, int | float) and not isinstance(seconds, bool) and 0 < seconds <= MAX_SECONDS


def _require_readable(rules: str) -> None:
    """Raise ValueError if the app's rules do not parse. They are trusted and only parsed, so this needs no sandbox."""
    from vouchline.processors.solving.program import Program, ProgramError  # only an app with rules pays for clingo

    try:
        Program([Piece(code=rules, trusted=True)], ())
    except ProgramError as failure:
        raise ValueError(f"rules=, {failure.detail}") from None


def own_budget(solver: Solver, stated: Sequence[Budget]) -> list[Budget]:
    """The app's `stated` budgets, after a default that allows enough calls and time for every round.

    The default leaves out whatever the app limits per case itself.
    """
    calls = solver.rounds + 4
    model_seconds = calls * solver.chat.timeout if solver.chat else 0
    seconds = solver.rounds * sandbox.wall_clock_limit(solver.seconds) + model_seconds
    limited = {name for budget in stated if not budget.per for name in budget.limits}
    defaults: dict[str, Any] = {"calls": calls, "seconds": seconds}
    return [Budget(**{name: most for name, most in defaults.items() if name not in limited}), *stated]
