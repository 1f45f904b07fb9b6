"""One round of the solver's repair loop: a program is written and run, and gives a solution or one typed failure.

After a failure the slow path starts another round, whose task has the earlier rounds as its feedback.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple, TypedDict

from vouchline.processors.protocols.decider import Objection, Proposal, Row, Spent, Task, remainder
from vouchline.processors.quoting.prompt_injection import has_concealed_text
from vouchline.processors.solving import sandbox
from vouchline.processors.solving.lexing import code_of
from vouchline.processors.solving.llm_program_writer import covers, locate, signatures
from vouchline.processors.solving.settings import without_settings
from vouchline.schemas.masks import MASK
from vouchline.schemas.solutions import Conflicting, Solution
from vouchline.schemas.values import clip, plain

if TYPE_CHECKING:
    from vouchline.processors.solving.solver import Solver

MAX_CHARACTERS = 20_000
"""The longest problem in words."""

_AS_CLINGO_SAYS = {
    "unsat": "UNSATISFIABLE",
    "ambiguous": "SATISFIABLE; Models: 2+",
    "empty": "SATISFIABLE",
    "not one value": "SATISFIABLE",
}
"""What the model is told of these failures under `feedback="generic"`: only what clingo would print."""
_FAILURE_OF_STATUS: dict[str, Any] = {"infeasible": "unsat", "ambiguous": "ambiguous", "solved": "dropped requirement"}
"""The statuses that may come from a mistake in a model's program, each with the failure that the model is told."""


class _Encoding(TypedDict):
    """One requirement of the problem, and the constraints that a model wrote for it."""

    quote: str
    code: str


class _Draft(TypedDict, total=False):
    """What a model has written for a problem, as `Solution.draft` stores it."""

    analysis: Any
    """The problem's `variables`, `requirements` and `goal`, or None if the model has not given them."""
    required: list[str]
    """The quotes whose constraints ruled something out in some round, and so must go on doing that."""
    setup: str
    """This and the next two are the program. They are absent if the round ended before one was written."""
    constraints: list[_Encoding]
    objective: str


class _Attempt(NamedTuple):
    """An earlier round in which the model wrote something."""

    draft: _Draft
    objection: Objection


class _RoundEnded(Exception):
    """Ends a round before its program is solved."""

    def __init__(self, result: Objection | Solution) -> None:
        self.result = result


class SolverRound:
    """One attempt to solve one row."""

    def __init__(self, solver: "Solver", task: Task, row: Row) -> None:
        self._solver = solver
        self._task = task
        self._row = row
        self._masked_row = task.masked or row  # all that a language model may see
        self._text = ""
        if solver.problem:
            self._text = self._masked_row[solver.problem] or ""
            if solver.max_seconds:
                self._text = without_settings(self._text)
        self._earlier = [_Attempt(value["draft"], why) for value, why in task.feedback if value and value.get("draft")]
        self._earlier_programs = [attempt.draft for attempt in self._earlier if "setup" in attempt.draft]
        self._spent = Spent()
        self._draft: _Draft | None = None
        self._core: list[Conflicting] = []

    def run(self) -> Proposal:
        """Run the round. The proposal's value is a `Solution` as JSON, even if it also has a `failure`."""
        try:
            self._require_valid_settings()
            result = self._write_and_run() if self._solver.is_in_words(self._row) else self._run_given_program()
        except _RoundEnded as ended:
            result = ended.result
        failure = None
        if isinstance(result, Objection):
            failure = result
            solution = Solution(status="error", core=self._core)
        else:
            solution = result
            if _is_suspicious(solution) and self._draft and self._deserves_another_round():
                failure = Objection(_FAILURE_OF_STATUS[solution.status], _summary(solution))
        value = plain(solution) | {"draft": self._draft}
        return Proposal(
            value, 1.0, why=_summary(solution, self._only_maximises(solution)), failure=failure, spent=self._spent
        )

    def _only_maximises(self, solution: Solution) -> bool:
        """Whether every objective of the program is a `#maximize`, which clingo counts as a negative cost."""
        if not solution.cost:
            return False
        code = "\n".join(code_of(piece["code"]) for piece in self._solver.job(self._row, self._draft)["pieces"])
        return not re.search("#minimi[sz]e|:~", code)

    def _require_valid_settings(self) -> None:
        try:
            self._solver.settings(self._row)
        except ValueError as error:
            raise _RoundEnded(Objection("declined", str(error))) from None

    def _deserves_another_round(self) -> bool:
        """Whether a suspicious result goes back to the model. It does not if the model repeated its program."""
        return not self._earlier_failures() and len(self._task.feedback) + 1 < self._solver.rounds

    def _earlier_failures(self) -> set[str]:
        """The kinds of failure that this same program had in earlier rounds."""
        tokens = _tokens(self._draft)
        return {attempt.objection.kind for attempt in self._earlier if tokens and _tokens(attempt.draft) == tokens}

    def _run_given_program(self) -> Solution | Objection:
        """Run a program that no model wrote. Nobody can mend it, so a failure ends the loop."""
        if self._task.feedback:
            return Objection("declined", ": ".join(self._task.feedback[-1][1]))
        outcome = sandbox.solve(self._solver.job(self._row, None))
        message = ": ".join(outcome.pop("failure", ()))
        # With no rules of the app's, the program is the whole problem, so its conflict is reported despite the fault.
        if message and (self._solver.rules or "core" not in outcome):
            return Objection("declined", message)
        return Solution.model_validate({"message": message} | outcome)

    def _write_and_run(self) -> Solution | Objection:
        """Have the model write a program for a problem in words, and solve it."""
        if self._text == MASK:
            return Objection("declined", f"{self._solver.problem} is sensitive, so no model may read it")
        if not 0 < len(self._text.strip()) <= MAX_CHARACTERS:
            return Objection("declined", f"a problem has from 1 to {MAX_CHARACTERS:,} characters")
        if has_concealed_text(self._text):
            return Objection("declined", "the problem has text that people cannot see, or that is shown backwards")
        return self._run(self._write())

    def _write(self) -> _Draft:
        """Have the model write a program with a constraint for each requirement.

        The problem is judged and analysed once; later rounds reuse the analysis.
        """
        last = _Draft()
        if self._earlier:
            last = self._earlier[-1].draft
        else:
            self._require_solvable()
        # The draft is kept from the start, so that a round that ends early still passes on what it has.
        draft = self._draft = _Draft(analysis=last.get("analysis"), required=last.get("required", []))
        if not draft["analysis"]:
            draft["analysis"] = self._analyse()
        draft.update(plain(self._ask("write", analysis=draft["analysis"], failed=self._feedback())))
        for encoding in draft["constraints"]:
            encoding["quote"] = self._exact_quote(encoding["quote"])
        requirements = draft["analysis"]["requirements"]
        self._require_covered(requirements, [one["quote"] for one in draft["constraints"]], "has no constraint")
        had_objective = any(earlier["objective"].strip() for earlier in self._earlier_programs)
        if had_objective and draft["analysis"]["goal"].strip() and not draft["objective"].strip():
            raise _RoundEnded(
                self._unless_repeated(Objection("dropped requirement", "the goal has no objective any more"))
            )
        return draft

    def _run(self, draft: _Draft) -> Solution | Objection:
        """Solve a model's program. A solution counts only if no requirement was dropped or weakened to reach it."""
        requirements = draft["analysis"]["requirements"]
        outcome = sandbox.solve(self._solver.job(self._row, draft))
        if "failure" in outcome:
            self._core = [Conflicting(**one) for one in outcome.get("core", ())]
            return self._unless_repeated(Objection(*outcome["failure"]))
        binding = outcome.pop("binding")
        self._require_covered(requirements, outcome.pop("encoded"), "has no constraint")
        if outcome["status"] != "infeasible":  # a conflict stands, whatever else was left out
            self._require_covered(draft["required"], binding, "ruled something out before, and now does not")
            rewritten = [one["quote"] for one in draft["constraints"] if self._is_rewritten(one)]
            self._require_covered(rewritten, binding, "was rewritten, and rules nothing out")
        draft["required"] = list(dict.fromkeys([*draft["required"], *binding]))
        if "failed check" in self._earlier_failures():
            return Objection("declined", "the program is unchanged, and its solution was refused")
        # A constraint rules nothing out if a name in it is misspelt, but also if every assignment meets it.
        ineffective = [repr(words) for words in requirements if not covers(binding, words, self._text)]
        if ineffective and outcome["status"] == "solved":
            outcome["message"] = f"no assignment could break {'; '.join(ineffective)}, as it is written"
        return Solution(**outcome)

    def _is_rewritten(self, encoding: _Encoding) -> bool:
        """Whether its code is not in the model's first program."""
        if not self._earlier_programs:
            return False
        return all(one["code"] != encoding["code"] for one in self._earlier_programs[0]["constraints"])

    def _unless_repeated(self, failure: Objection) -> Objection:
        """The failure, or one that ends the loop if this same program has failed before."""
        if self._earlier_failures():
            return Objection("declined", f"the program is unchanged; {': '.join(failure)}")
        return failure

    def _require_solvable(self) -> None:
        """End the round if the model finds the problem unsuitable, or has questions about it."""
        judged = self._ask("judge")
        if not judged["suitable"]:
            raise _RoundEnded(Solution(status="not_suitable", message=judged["better_tool"]))
        if questions := [question for question in judged["questions"] if question.strip()]:
            raise _RoundEnded(Solution(status="needs_info", questions=questions))

    def _analyse(self) -> dict[str, Any]:
        """Have the model list the problem's variables, requirements and goal."""
        analysis = self._ask("analyse", failed=self._feedback())
        return analysis | {"requirements": list(map(self._exact_quote, analysis["requirements"]))}

    def _exact_quote(self, quote: str) -> str:
        """A model's quote, as the problem spells it. Ends the round if the problem does not say that."""
        if span := locate(quote, self._text):
            return self._text[slice(*span)]
        raise _RoundEnded(
            self._unless_repeated(Objection("no such quote", f"the problem does not say {clip(quote)!r}"))
        )

    def _require_covered(self, required: Sequence[str], quotes: list[str], complaint: str) -> None:
        """End the round with `complaint` if some `required` quote is not covered by `quotes`."""
        if dropped := [words for words in required if not covers(quotes, words, self._text)]:
            detail = f"the requirement {clip(dropped[0])!r} {complaint}"
            raise _RoundEnded(self._unless_repeated(Objection("dropped requirement", detail)))

    def _feedback(self) -> dict[str, Any] | None:
        """What the model is told of its last program and why that failed. None in the first round."""
        if not self._task.feedback:
            return None
        value, why = self._task.feedback[-1]
        # A round whose reply could not be read has no program, so the latest one that exists is shown.
        draft: Mapping[str, Any] = self._earlier_programs[-1] if self._earlier_programs else {}
        program = {name: draft[name] for name in ("setup", "constraints", "objective") if name in draft}
        if self._solver.feedback == "generic":
            return program | {"message": _AS_CLINGO_SAYS.get(why.kind, why.detail)}
        findings = {name: value[name] for name in ("core", "witnesses") if value and value[name]}
        if any("proof" in one for one in findings.get("core", ())):  # a model can read the sentence, but not the proof
            core = [{name: one[name] for name in one if name != "proof"} for one in findings["core"]]
            findings = {"core": core, "counting": value["message"]}
        if any(self._masked_row[name] != self._row[name] for name in self._solver.data):
            # Some data is sensitive, and witnesses and ground instances would reveal it.
            findings = {"core": [{"words": one["words"], "code": one["code"]} for one in findings.get("core", ())]}
        return program | {"failure": why.kind, "detail": why.detail} | findings

    def _ask(self, step: str, **inputs: Any) -> dict[str, Any]:
        """Ask the model one `step` of `Signatures`, and return its outputs. Ends the round if there are none."""
        solver = self._solver
        allowance = self._task.allowance
        if solver.chat is None:
            raise _RoundEnded(
                Objection("unavailable", "a problem in words needs a model; name one with VOUCHLINE_MODEL")
            )
        left = allowance and remainder(allowance, self._spent)
        if allowance and not left:
            raise _RoundEnded(Objection("unavailable", "its budget is spent"))
        facts = {
            predicate: _masked_shape(self._row[name]) if self._masked_row[name] == MASK else self._masked_row[name]
            for predicate, name in solver.predicates.items()
        }
        given = {"rules": solver.rules, "facts": facts}
        signature = getattr(signatures(solver.instructions), step)
        reply = solver.chat.call(signature, {"problem": self._text, "given": given, **inputs}, left)
        self._spent += replace(reply.spent, calls=reply.spent.calls or 1)
        if reply.failure:
            raise _RoundEnded(reply.failure)
        return dict(reply.outputs)


def _masked_shape(data: Any) -> Any:
    """Mask data, but keep enough of its shape to show how many arguments its predicate has."""
    if isinstance(data, dict):
        return {MASK: MASK}
    if not isinstance(data, list):
        return MASK
    return [[MASK] * len(item) if isinstance(item, dict | list) else MASK for item in data[:1]]


def _tokens(draft: _Draft | None) -> list[str]:
    """A draft's program as tokens, so that two compare equal whatever their layout. Empty if it has no program."""
    if not draft or "setup" not in draft:
        return []
    pieces = [draft["setup"], *(one["quote"] + one["code"] for one in draft["constraints"]), draft["objective"], "."]
    return re.findall(r'"[^"\n]*"|%.*|\w+|\S', "\n".join(pieces))


def _is_suspicious(solution: Solution) -> bool:
    """Whether a mistake in the program could explain it. A solution has a message if a constraint has no effect."""
    if solution.status == "solved":
        return bool(solution.message)
    return solution.status in _FAILURE_OF_STATUS


def _summary(solution: Solution, maximises: bool = False) -> str:
    """A solution in one sentence, for the proposal's reason and the model's feedback."""
    if solution.status == "infeasible":
        named = "; ".join(repr(one.words or one.code) for one in solution.core)
        return f"these cannot all hold: {named}" if named else "its rules contradict each other"
    if solution.status == "ambiguous":
        return "it has at least two solutions, and one was expected"
    if solution.cost and not solution.message:
        measure, numbers = ("value", [-one for one in solution.cost]) if maximises else ("cost", solution.cost)
        return f"its {measure} is {', '.join(map(str, numbers))}, {'' if solution.optimal else 'not '}proved optimal"
    return solution.message or " ".join(solution.questions)
