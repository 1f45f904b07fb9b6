"""Solves one job, or checks a stored result against it.

`sandbox` runs this module as a child process, which reads the job from stdin and writes the result to stdout.
"""

import json
import math
import resource
import sys
import time
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from ctypes import c_int32
from typing import Any, NamedTuple

from clingo import Observer, Symbol
from clingo.ast import AST

from vouchline.processors.solving import objectives, symbols, unsat_cores
from vouchline.processors.solving.counting import certificate
from vouchline.processors.solving.counting.proof import Counting
from vouchline.processors.solving.grounding import GroundProgram, SearchResult
from vouchline.processors.solving.jobs import Job, JobResult, over_limit
from vouchline.processors.solving.overflow import first_overflow
from vouchline.processors.solving.program import LARGEST, Program, ProgramConstraint, ProgramError
from vouchline.processors.solving.shown import SHOWN, shown_row, shown_rules

MAX_ATOMS = 10_000
MEMORY = 1 << 30

_MAX_EDGES = 500  # a larger graph is not drawn
_ANY_ARITY = range(1, 13)


class _Suspects(NamedTuple):
    """Statements among which a conflict is looked for, and how to ground the program without them."""

    ground: unsat_cores.Grounder
    constraints: list[ProgramConstraint]


class JobSolver:
    """Parses one job's program, and then solves it or confirms a stored result. The job's time runs from creation."""

    def __init__(self, job: Job) -> None:
        self._job = job
        self._deadline = time.monotonic() + job["seconds"]
        self._name, self._arity = job["decides"]
        self.program = Program(job["pieces"], list(job["data"]))
        if self.program.shows and (self._name, self._arity) == ("assign", 2) and not self.program.mentions("assign"):
            self.program.rules += shown_rules(self.program.shows)
            self._name, self._arity = SHOWN, 1
        given = {name: list(symbols.facts(name, value)) for name, value in job["data"].items()}
        self._facts = [fact for facts in given.values() for fact in facts]
        # Declaring only the arities that the data has makes clingo report a rule that uses another.
        # An empty list does not tell its arity, so then any is allowed.
        arities = {name: {len(fact.arguments) for fact in facts} or _ANY_ARITY for name, facts in given.items()}
        self._defined = "".join(f"#defined {name}/{arity}." for name in given for arity in arities[name])

    def ground(self, text: str = "", constraints: Sequence[ProgramConstraint] = ()) -> GroundProgram:
        """Ground the program's rules and facts, with extra `text` and only the given `constraints`."""
        kept = [statement for constraint in constraints for statement in constraint.statements]
        return self._ground(self.program.rules + kept, text)

    def _ground(self, statements: Sequence[AST], text: str, observer: Observer | None = None) -> GroundProgram:
        return GroundProgram(self.program, statements, self._defined + text, self._facts, self._deadline, observer)

    def _unbounded(self, text: str) -> GroundProgram:
        """Ground the program with no constraints, and with no bounds on its choice rules."""
        return self._ground(self.program.unbounded(), text)

    def _suspects(self) -> list[_Suspects]:
        """Where to look for a conflict, in order: the constraints, and then the bounds of the choice rules."""
        return [_Suspects(self.ground, self.program.constraints), _Suspects(self._unbounded, self.program.bounds)]

    def _require_no_overflow(self) -> None:
        if overflow := first_overflow(self.program.statements(), self.ground):
            problem = f"line {overflow.line}: {overflow.term:.200} can overflow, as clingo's numbers end at {LARGEST}"
            raise ProgramError("undefined", self.program.explained([f"{problem}; use a larger unit"]))

    def solve(self) -> JobResult:
        """Find the best solution, or else a conflict. Raises `ProgramError` if there is no usable result."""
        ground = self.ground("", self.program.constraints)
        self._require_no_overflow()
        if ground.losses:
            failure = {"failure": ("undefined", self.program.explained(ground.losses))}
            return failure | self._conflict() if ground.solve().impossible else failure
        result = ground.solve(optimise="opt", read=True, patience=self._job.get("patience"))
        if result.impossible:
            return self._conflict()
        if result.model is None or result.paused:
            failure = {"failure": ("over limit", f"the search did not end in {self._job['seconds']:g} s")}
            if "patience" in self._job:
                return failure | {"undecided": "paused" if result.paused else "out of time"}
            return failure
        solution = self._read(ground, result) | {"optimal": result.finished if result.cost else None}
        if self._job["unique"] and (other := self._another(ground, result)):
            return solution | {
                "status": "ambiguous",
                "witnesses": [solution["rows"], self._read(ground, other)["rows"]],
            }
        return solution

    def _read(self, ground: GroundProgram, result: SearchResult) -> JobResult:
        """The fields of a `Solution` for a model. Raises `ProgramError` if it holds no valid answer."""
        model = result.model or []
        chosen = sorted(atom for atom in model if atom.match(self._name, self._arity))
        if len(chosen) > MAX_ATOMS:
            raise ProgramError("over limit", f"the solution has {len(chosen):,} atoms; the limit is {MAX_ATOMS:,}")
        assigns = (self._name, self._arity) == ("assign", 2)
        if not ground.atoms(self._name, self._arity) or (assigns and not chosen):
            wanted = "atom that it shows" if self._name == SHOWN else f"{self._name}/{self._arity}"
            raise ProgramError("empty", f"the program has a model, with no {wanted} in it")
        pairs = []
        if assigns:
            pairs = [atom.arguments for atom in chosen]
            _require_one_value_each(ground, model, pairs)
        edges = sorted(atom for atom in model if atom.match("edge", 2))
        return {
            "status": "solved",
            "assignment": {symbols.key(variable): symbols.plain(value) for variable, value in pairs},
            "rows": list(map(self._row, chosen)),
            "cost": result.cost,
            "edges": [list(map(symbols.key, edge.arguments)) for edge in edges] if len(edges) <= _MAX_EDGES else [],
        }

    def _row(self, atom: Symbol) -> list[Any]:
        if self._name == SHOWN:
            return shown_row(atom, is_named=len(self.program.shows) > 1)
        return list(map(symbols.plain, atom.arguments))

    def _literals(self, ground: GroundProgram, is_true: Callable[[Symbol], bool]) -> list[int]:
        """Literals that fix every atom of the answer's predicate as true or false."""
        atoms = ground.atoms(self._name, self._arity)
        return [literal if is_true(atom) else -literal for atom, literal in atoms.items()]

    def _fixing(self, ground: GroundProgram, rows: list[Any]) -> list[int]:
        """Literals under which the answer has exactly these rows."""
        wanted = set(map(json.dumps, rows))
        return self._literals(ground, lambda atom: json.dumps(self._row(atom)) in wanted)

    def _another(self, ground: GroundProgram, first: SearchResult) -> SearchResult | None:
        """A second model with another answer and no higher cost, or None if there is none."""
        with ground.control.backend() as backend:
            backend.add_rule([], self._literals(ground, set(first.model or ()).__contains__))  # forbids the first
        other = ground.solve(optimise=_at_most(first.cost) if first.cost else "ignore", read=True)
        if (other.model is None and not other.finished) or (first.cost and not first.finished):
            raise ProgramError(
                "over limit", f"{self._job['seconds']:g} s did not show whether the solution is the only one"
            )
        return other if other.model is not None else None

    def _conflict(self) -> JobResult:
        """Explain why there is no solution. The core is empty if the rules alone contradict each other."""
        for ground, suspects in self._suspects():
            indexes, minimal = unsat_cores.shrink(*unsat_cores.switchable(ground, suspects))
            conflicting = [suspects[index] for index in indexes]
            if not conflicting:
                continue
            instances: list[list[str]] = [[] for _ in conflicting]
            if not self.is_out_of_time():
                instances = unsat_cores.instances(ground, conflicting)
            core = [one.described() | {"instances": some} for one, some in zip(conflicting, instances, strict=True)]
            return {"status": "infeasible", "core": core, "minimal": minimal}
        return {"status": "infeasible", "core": [], "minimal": True}

    def count(self) -> JobResult:
        """A conflict with its counting argument, or nothing if there is none."""
        return Counting(self.program, self._ground).prove(only_plain=self._job["task"] == "count plainly") or {}

    def read_objectives(self, stored: Mapping[str, Any]) -> JobResult:
        """What a stored solution gains and costs at each priority."""
        priorities = objectives.Priorities()
        ground = self._ground(self.program.statements(), objectives.term_rules(self.program), priorities)
        # The priorities are handed to the solver, and so observed, only when a search starts.
        result = ground.solve(self._fixing(ground, stored["rows"]), _at_most(stored["cost"]), read=True)
        if result.model is None or len(priorities.found) != len(stored["cost"]):
            return {}
        return {"objectives": objectives.objectives(stored["cost"], priorities, ground.atoms, result.model)}

    def binding(self) -> list[str]:
        """The words of each quoted requirement that rules something out."""
        quoted = [constraint for constraint in self.program.constraints if not constraint.trusted]
        ground, broken = unsat_cores.switchable(self.ground, quoted)
        return [quoted[n].words for n, literal in sorted(broken.items()) if not ground.solve([literal]).impossible]

    def is_out_of_time(self) -> bool:
        return bool(time.monotonic() >= self._deadline)

    def confirms(self, stored: Mapping[str, Any]) -> bool:
        """Whether a stored `Solution` is valid for this program.

        Solutions and cores are not unique, so the stored one is checked, and no new one is searched for.
        """
        if not self._job.get("wraps"):
            self._require_no_overflow()
        if stored["status"] == "infeasible":
            return not (stored["rows"] or stored["assignment"]) and self._confirms_core(stored)
        if stored["status"] == "ambiguous" and len(set(map(json.dumps, stored["witnesses"]))) < 2:
            return False
        ground = self.ground("", self.program.constraints)
        solution = self._solution_with(ground, stored["rows"], stored)
        if solution is None or solution["assignment"] != stored["assignment"]:
            return False
        return all(self._solution_with(ground, rows, stored) for rows in stored["witnesses"])

    def _solution_with(self, ground: GroundProgram, rows: list[Any], stored: Mapping[str, Any]) -> JobResult | None:
        """The solution that has exactly these `rows` and the stored cost, or None if there is none."""
        literals = self._fixing(ground, rows)
        if self._job.get("wraps"):
            cheapest = ground.solve(literals, "opt")
            if [c_int32(cost).value for cost in cheapest.cost] == stored["cost"]:
                stored = {**stored, "cost": cheapest.cost}
        result = ground.solve(literals, _at_most(stored["cost"]) if stored["cost"] else "opt", read=True)
        if result.model is None:
            return None
        solution = self._read(ground, result)
        if solution["rows"] != rows or len(result.cost) != len(stored["cost"]):
            return None
        if stored["optimal"] and result.cost != stored["cost"]:
            return None
        return solution

    def _confirms_core(self, stored: Mapping[str, Any]) -> bool:
        """Whether the stored constraints are in the program, conflict, and if said to be minimal, are each needed."""
        core = stored["core"]
        if any(one.get("proof") for one in core):
            return not stored["minimal"] and Counting(self.program, self._ground).confirms(core)
        for grounder, suspects in self._suspects():
            named = [[suspect for suspect in suspects if suspect.is_stored_as(one)] for one in core]
            if not all(named):
                continue
            ground, broken = unsat_cores.switchable(grounder, [alike[0] for alike in named])
            all_hold = [-literal for literal in broken.values()]
            if not ground.solve(all_hold).impossible:
                return False
            if not stored["minimal"]:
                return True
            all_but_one = (all_hold[:at] + all_hold[at + 1 :] for at in range(len(all_hold)))
            return len(all_hold) == len(core) and not any(ground.solve(rest).impossible for rest in all_but_one)
        return False


def _at_most(cost: Sequence[int]) -> str:
    """clasp's mode that accepts any model of at most this cost."""
    return ",".join(["enum", *map(str, cost)])


def _require_one_value_each(ground: GroundProgram, model: Sequence[Symbol], pairs: Sequence[Sequence[Symbol]]) -> None:
    """Raise unless each variable is assigned exactly one value of its domain.

    A program need not declare `variable` or `domain`. Whatever it could assign then counts as declared.
    """
    domain = {tuple(atom.arguments) for atom in model if atom.match("domain", 2)}
    named = ground.atoms("variable", 1)
    variables = {atom.arguments[0] for atom in (*named, *ground.atoms("assign", 2))}
    counts = Counter(variable for variable, _ in pairs)
    with_domain = {variable for variable, _ in domain}
    for variable in sorted(variables):
        if counts[variable] != 1:
            raise ProgramError(
                "not one value", f"the variable {variable} has {counts[variable]} values, and must have one"
            )
    for variable, value in pairs:
        if (variable in with_domain or (domain and named)) and (variable, value) not in domain:
            raise ProgramError(
                "not one value", f"the variable {variable} has the value {value}, which is not in its domain"
            )
    if len(set(map(symbols.key, variables))) < len(variables):
        raise ProgramError("not one value", "two variables differ only in their quotation marks")


def run(job: Job) -> JobResult:
    """Do one job in this process, with no sandbox."""
    try:
        solver = JobSolver(job)
        if job.get("task") == "read objectives":
            return solver.read_objectives(job["stored"])
        if "stored" in job:
            confirmed = solver.confirms(job["stored"])
            if not confirmed and solver.is_out_of_time():
                return over_limit(f"it was not confirmed in {job['seconds']:g} s")
            return {"confirmed": confirmed}
        result = solver.count() if "task" in job else solver.solve()
        if "status" not in result or "failure" in result or not any(piece.get("written") for piece in job["pieces"]):
            return result
        encoded = [constraint.words for constraint in solver.program.constraints if not constraint.trusted]
        return result | {"encoded": encoded, "binding": solver.binding()}
    except ProgramError as failure:
        return {"failure": (failure.kind, failure.detail)}
    except MemoryError:
        return over_limit(f"it needs over {MEMORY >> 20:,} MB")
    except RecursionError:
        return over_limit("its terms are nested too deeply")


def _limit_this_process(seconds: float) -> None:
    """Bound its CPU time and memory, and forbid it to write or open any file."""
    limits = {
        resource.RLIMIT_CPU: math.ceil(seconds) + 2 + int(time.process_time()),
        resource.RLIMIT_AS: MEMORY,
        resource.RLIMIT_CORE: 0,
        resource.RLIMIT_FSIZE: 0,
        resource.RLIMIT_NOFILE: 0,
    }
    for limit, most in limits.items():
        try:
            resource.setrlimit(limit, (most, most))
        except ValueError:
            if limit != resource.RLIMIT_AS or sys.platform != "darwin":  # macOS cannot limit the address space
                raise


if __name__ == "__main__":
    given = json.load(sys.stdin)
    if given.get("task", "").startswith("count"):
        certificate.load()
    _limit_this_process(given["seconds"])
    json.dump(run(given), sys.stdout)
