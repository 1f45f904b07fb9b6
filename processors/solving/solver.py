"""clingo as the decider of a slow path. Each round of the repair loop is one program, and one typed failure."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

from vouchline.processors.learning.declaration import Budget
from vouchline.processors.models.chat import Chat, load_dspy
from vouchline.processors.models.protocol import Objection, Proposal, Row, Spent, Task, fingerprint_of
from vouchline.processors.solving import sandbox
from vouchline.processors.solving.writing import WORDING, covers, locate, signatures
from vouchline.schemas.masks import MASK
from vouchline.schemas.solutions import Conflicting, Solution
from vouchline.schemas.values import clip, plain

MAX_WORDS = 20_000
"""Characters of a problem."""

_ONE_EACH = "{ assign(V, X) : domain(V, X) } = 1 :- variable(V). % each variable takes one value of its domain"
_CHOICE = {"code": _ONE_EACH, "trusted": True, "own": True}
_RAW = {"unsat": "UNSATISFIABLE", "ambiguous": "SATISFIABLE; Models: 2+"}
_RAW |= dict.fromkeys(("empty", "not one value"), "SATISFIABLE")
_DOUBTS: dict[str, Any] = {"infeasible": "unsat", "ambiguous": "ambiguous", "solved": "dropped requirement"}


class Deferring:
    """System 1 of a question that only the slow path can answer."""

    fingerprint = "fast path:"

    def propose(self, task: Task, rows: Sequence[Row]) -> list[Proposal]:
        return [Proposal(failure=Objection("declined", "it is for the solver"))] * len(rows)


class _Ended(Exception):
    """A round is over before its program was solved. The argument is an `Objection` or a `Solution`."""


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
        if self.rules and (found := sandbox.run({"parse": self.rules, "seconds": self.seconds}).get("failure")):
            raise ValueError(f"rules=, {found[1]}")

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
        return [_Round(self, task, row).play() for row in rows]

    def confirms(self, row: Row, value: Mapping[str, Any]) -> bool:
        """On replay. It asks no model."""
        written = self.is_in_words(row)
        if value["status"] not in ("solved", "ambiguous", "infeasible"):
            return written and value["status"] != "error" and not (value["assignment"] or value["rows"])
        job = self.job(row, value["draft"] if written else None) | {"stored": value, "seconds": 3 * self.seconds}
        return bool(sandbox.run(job).get("confirmed"))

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


def own_budget(solver: Solver, stated: Sequence[Budget]) -> list[Budget]:
    """With room for every round, in whatever the app has not limited itself."""
    calls = solver.rounds + 4
    seconds = solver.rounds * sandbox.patience(solver.seconds) + (calls * solver.chat.timeout if solver.chat else 0)
    limited = {name for budget in stated if not budget.per for name in budget.limits}
    room: dict[str, Any] = {
        name: most for name, most in (("calls", calls), ("seconds", seconds)) if name not in limited
    }
    return [Budget(**room), *stated]


class _Round:
    def __init__(self, solver: Solver, task: Task, row: Row) -> None:
        self._solver, self._task, self._row, self._spent = solver, task, row, Spent()
        self._shown = task.masked or row
        self._text: str = (solver.problem and self._shown[solver.problem]) or ""
        self._earlier = [(value, why) for value, why in task.feedback if value and value.get("draft")]
        self._programs: list[Any] = [value["draft"] for value, _ in self._earlier if "setup" in value["draft"]]
        self._draft: dict[str, Any] | None = None
        self._core: list[Conflicting] = []

    def play(self) -> Proposal:
        try:
            ended = self._write_and_run() if self._solver.is_in_words(self._row) else self._run_own()
        except _Ended as early:
            ended = early.args[0]
        solution, failure = (
            (Solution(status="error", core=self._core), ended) if isinstance(ended, Objection) else (ended, None)
        )
        doubted = solution.status in _DOUBTS and (solution.status != "solved" or solution.message)
        if doubted and self._draft and self._may_be_a_mistake():
            failure = Objection(_DOUBTS[solution.status], _account(solution))
        value = plain(solution) | {"draft": self._draft}
        return Proposal(value, 1.0, why=_account(solution), failure=failure, spent=self._spent)

    def _may_be_a_mistake(self) -> bool:
        """A model stands by its program when it gives it again."""
        return not self._unchanged() and len(self._task.feedback) + 1 < self._solver.rounds

    def _unchanged(self) -> set[str]:
        """The kinds of failure that this same program has had before."""
        return {why.kind for value, why in self._earlier if _code(value["draft"]) == _code(self._draft) != []}

    def _run_own(self) -> Solution | Objection:
        """Nobody is there to mend it, so a failure ends the loop."""
        if self._task.feedback:
            return Objection("declined", ": ".join(self._task.feedback[-1][1]))
        outcome = sandbox.run(self._solver.job(self._row, None))
        message = ": ".join(outcome.pop("failure", ()))
        # A program that comes alone is all that is known of its problem, so its conflict stands beside its fault.
        if message and (self._solver.rules or "core" not in outcome):
            return Objection("declined", message)
        return Solution(**outcome, message=message)

    def _write_and_run(self) -> Solution | Objection:
        if self._text == MASK:
            return Objection("declined", f"{self._solver.problem} is sensitive, so no model may read it")
        if not 0 < len(self._text.strip()) <= MAX_WORDS:
            return Objection("declined", f"a problem has from 1 to {MAX_WORDS:,} characters")
        last = self._earlier[-1][0]["draft"] if self._earlier else self._judge()
        self._draft = draft = {"analysis": last.get("analysis"), "required": last.get("required", [])}
        draft["analysis"] = draft["analysis"] or self._analyse()
        draft |= plain(self._ask("write", analysis=draft["analysis"], failed=self._failed()))
        for encoding in draft["constraints"]:
            encoding["quote"] = self._quoted(encoding["quote"])
        requirements = draft["analysis"]["requirements"]
        self._require(requirements, [one["quote"] for one in draft["constraints"]], "has no constraint")
        had_objective = any(earlier["objective"].strip() for earlier in self._programs)
        if had_objective and draft["analysis"]["goal"].strip() and not draft["objective"].strip():
            return self._unless_repeated(Objection("dropped requirement", "the goal has no objective any more"))

        outcome = sandbox.run(self._solver.job(self._row, draft))
        if "failure" in outcome:
            self._core = [Conflicting(**one) for one in outcome.get("core", ())]
            return self._unless_repeated(Objection(*outcome["failure"]))
        binding = outcome.pop("binding")
        self._require(requirements, outcome.pop("encoded"), "has no constraint")
        if outcome["status"] != "infeasible":  # a conflict stands, whatever else was left out
            self._require(draft["required"], binding, "ruled something out before, and now does not")
            rewritten = [one["quote"] for one in draft["constraints"] if self._is_rewritten(one)]
            self._require(rewritten, binding, "was rewritten, and rules nothing out")
        draft["required"] = list(dict.fromkeys([*draft["required"], *binding]))
        if "failed check" in self._unchanged():
            return Objection("declined", "the program is unchanged, and its solution was refused")
        # A name spelt in two ways makes a constraint idle. So does a requirement that every assignment meets.
        idle = [repr(words) for words in requirements if not covers(binding, words, self._text)]
        if idle and outcome["status"] == "solved":
            outcome["message"] = f"no assignment could break {'; '.join(idle)}, as it is written"
        return Solution(**outcome)

    def _is_rewritten(self, encoding: Mapping[str, str]) -> bool:
        return bool(self._programs) and encoding["code"] not in [
            one["code"] for one in self._programs[0]["constraints"]
        ]

    def _unless_repeated(self, failure: Objection) -> Objection:
        return (
            Objection("declined", f"the program is unchanged; {': '.join(failure)}") if self._unchanged() else failure
        )

    def _judge(self) -> dict[str, Any]:
        judged = self._ask("judge")
        if not judged["suitable"]:
            raise _Ended(Solution(status="not_suitable", message=judged["better_tool"]))
        if questions := [question for question in judged["questions"] if question.strip()]:
            raise _Ended(Solution(status="needs_info", questions=questions))
        return {}

    def _analyse(self) -> dict[str, Any]:
        analysis = self._ask("analyse", failed=self._failed())
        return analysis | {"requirements": list(map(self._quoted, analysis["requirements"]))}

    def _quoted(self, quote: str) -> str:
        """The problem's own characters."""
        if span := locate(quote, self._text):
            return self._text[slice(*span)]
        raise _Ended(self._unless_repeated(Objection("no such quote", f"the problem does not say {clip(quote)!r}")))

    def _require(self, required: Sequence[str], quotes: list[str], complaint: str) -> None:
        if dropped := [words for words in required if not covers(quotes, words, self._text)]:
            detail = f"the requirement {clip(dropped[0])!r} {complaint}"
            raise _Ended(self._unless_repeated(Objection("dropped requirement", detail)))

    def _failed(self) -> dict[str, Any] | None:
        if not self._task.feedback:
            return None
        value, why = self._task.feedback[-1]
        # A round whose reply could not be read leaves no program, so the one before it stands.
        draft = self._programs[-1] if self._programs else {}
        failed = {name: draft[name] for name in ("setup", "constraints", "objective") if name in draft}
        if self._solver.feedback == "generic":
            return failed | {"message": _RAW.get(why.kind, why.detail)}
        found = {name: value[name] for name in ("core", "witnesses") if value and value[name]}
        if any(self._shown[name] != self._row[name] for name in self._solver.data):
            # Witnesses and ground instances are made of the true data.
            found = {"core": [{"words": one["words"], "code": one["code"]} for one in found.get("core", ())]}
        return failed | {"failure": why.kind, "detail": why.detail} | found

    def _ask(self, step: str, **inputs: Any) -> dict[str, Any]:
        solver, whole, spent = self._solver, self._task.allowance, self._spent
        if solver.chat is None:
            raise _Ended(Objection("unavailable", "a problem in words needs a model; name one with VOUCHLINE_MODEL"))
        left = whole and Spent(whole.calls - spent.calls, 0, whole.cost - spent.cost, whole.seconds - spent.seconds)
        if left and min(left.calls, left.cost, left.seconds) <= 0:
            raise _Ended(Objection("unavailable", "its budget is spent"))
        facts = {
            name: _shape(self._row[name]) if self._shown[name] == MASK else self._shown[name] for name in solver.data
        }
        given = {"rules": solver.rules, "facts": facts}
        signature = getattr(signatures(solver.instructions), step)
        reply = solver.chat.call(signature, {"problem": self._text, "given": given, **inputs}, left)
        self._spent += replace(reply.spent, calls=reply.spent.calls or 1)
        if reply.failure:
            raise _Ended(reply.failure)
        return dict(reply.outputs)


def _shape(data: Any) -> Any:
    """Masked data that still shows how many arguments its predicate has."""
    if isinstance(data, dict):
        return {MASK: MASK}
    if not isinstance(data, list):
        return MASK
    return [[MASK] * len(item) if isinstance(item, dict | list) else MASK for item in data[:1]]


def _code(draft: Mapping[str, Any] | None) -> list[str]:
    """A program without its layout."""
    if not draft or "setup" not in draft:
        return []
    pieces = [draft["setup"], *(one["quote"] + one["code"] for one in draft["constraints"]), draft["objective"], "."]
    return re.findall(r'"[^"\n]*"|%.*|\w+|\S', "\n".join(pieces))


def _account(solution: Solution) -> str:
    if solution.status == "infeasible":
        named = "; ".join(repr(one.words or one.code) for one in solution.core)
        return f"these cannot all hold: {named}" if named else "its rules contradict each other"
    if solution.status == "ambiguous":
        return "it has at least two solutions, and one was expected"
    if solution.cost and not solution.message:
        return f"its cost is {', '.join(map(str, solution.cost))}, {'' if solution.optimal else 'not '}proved optimal"
    return solution.message or " ".join(solution.questions)
