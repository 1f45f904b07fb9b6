"""One round of the repair loop: one program is written and run, and ends in a solution or in one typed failure."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from vouchline.processors.protocols.decider import Objection, Proposal, Row, Spent, Task, remainder
from vouchline.processors.solving import sandbox
from vouchline.processors.solving.llm_program_writer import covers, locate, signatures
from vouchline.schemas.masks import MASK
from vouchline.schemas.solutions import Conflicting, Solution
from vouchline.schemas.values import clip, plain

if TYPE_CHECKING:
    from vouchline.processors.solving.solver import Solver

MAX_CHARACTERS = 20_000
"""Of a problem in words."""

_AS_CLINGO_SAYS = {
    "unsat": "UNSATISFIABLE",
    "ambiguous": "SATISFIABLE; Models: 2+",
    "empty": "SATISFIABLE",
    "not one value": "SATISFIABLE",
}
"""All that generic feedback tells of these failures."""
_DOUBTS: dict[str, Any] = {"infeasible": "unsat", "ambiguous": "ambiguous", "solved": "dropped requirement"}
"""For a status that may be the fault of a model's program, the failure that it is told."""


class _Ended(Exception):
    """A round is over before its program was solved. The argument is an `Objection` or a `Solution`."""


class Round:
    def __init__(self, solver: "Solver", task: Task, row: Row) -> None:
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
        failure = ended if isinstance(ended, Objection) else None
        solution = ended if isinstance(ended, Solution) else Solution(status="error", core=self._core)
        doubted = solution.status in _DOUBTS and (solution.status != "solved" or solution.message)
        if doubted and self._draft and self._may_be_a_mistake():
            failure = Objection(_DOUBTS[solution.status], _account(solution))
        value = plain(solution) | {"draft": self._draft}
        return Proposal(value, 1.0, why=_account(solution), failure=failure, spent=self._spent)

    def _may_be_a_mistake(self) -> bool:
        """A model stands by its program when it gives it again."""
        return not self._earlier_failures() and len(self._task.feedback) + 1 < self._solver.rounds

    def _earlier_failures(self) -> set[str]:
        """The kinds of failure that this same program has had before."""
        return {why.kind for value, why in self._earlier if _tokens(value["draft"]) == _tokens(self._draft) != []}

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
        if not 0 < len(self._text.strip()) <= MAX_CHARACTERS:
            return Objection("declined", f"a problem has from 1 to {MAX_CHARACTERS:,} characters")
        return self._run(self._write())

    def _write(self) -> dict[str, Any]:
        """A program that has a constraint for each requirement. The problem is judged and analysed only once."""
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
            raise _Ended(self._unless_repeated(Objection("dropped requirement", "the goal has no objective any more")))
        return draft

    def _run(self, draft: dict[str, Any]) -> Solution | Objection:
        """A solution counts only if no requirement was dropped or weakened on the way to it."""
        requirements = draft["analysis"]["requirements"]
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
        if "failed check" in self._earlier_failures():
            return Objection("declined", "the program is unchanged, and its solution was refused")
        # A name spelt in two ways makes a constraint idle. So does a requirement that every assignment meets.
        idle = [repr(words) for words in requirements if not covers(binding, words, self._text)]
        if idle and outcome["status"] == "solved":
            outcome["message"] = f"no assignment could break {'; '.join(idle)}, as it is written"
        return Solution(**outcome)

    def _is_rewritten(self, encoding: Mapping[str, str]) -> bool:
        first = self._programs[0]["constraints"] if self._programs else [encoding]
        return all(one["code"] != encoding["code"] for one in first)

    def _unless_repeated(self, failure: Objection) -> Objection:
        if self._earlier_failures():
            return Objection("declined", f"the program is unchanged; {': '.join(failure)}")
        return failure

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
            return failed | {"message": _AS_CLINGO_SAYS.get(why.kind, why.detail)}
        found = {name: value[name] for name in ("core", "witnesses") if value and value[name]}
        if any(self._shown[name] != self._row[name] for name in self._solver.data):
            # Witnesses and ground instances are made of the true data.
            found = {"core": [{"words": one["words"], "code": one["code"]} for one in found.get("core", ())]}
        return failed | {"failure": why.kind, "detail": why.detail} | found

    def _ask(self, step: str, **inputs: Any) -> dict[str, Any]:
        solver, allowance = self._solver, self._task.allowance
        if solver.chat is None:
            raise _Ended(Objection("unavailable", "a problem in words needs a model; name one with VOUCHLINE_MODEL"))
        left = allowance and remainder(allowance, self._spent)
        if allowance and not left:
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


def _tokens(draft: Mapping[str, Any] | None) -> list[str]:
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
