"""Solving one job, or checking a stored result of it. `python -m` runs it as the limited child of a worker."""

import json
import math
import resource
import sys
import time
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from clingo import Symbol

from vouchline.processors.solving import symbols, unsat_cores
from vouchline.processors.solving.grounding import Ground, Result
from vouchline.processors.solving.program import Constraint, Failure, Program

MAX_ATOMS = 10_000
MEMORY = 1 << 30

Outcome = dict[str, Any]
"""The fields of a `Solution`; or a `failure` with its kind and sentence, and what was found with it."""


class Engine:
    """A job has `pieces`, `data`, the predicate that it `decides`, whether the solution is `unique`, and `seconds`."""

    def __init__(self, job: Mapping[str, Any]) -> None:
        self._job, self._deadline = job, time.monotonic() + job["seconds"]
        self._name, self._arity = job["decides"]
        self.program = Program(job["pieces"], list(job["data"]))
        given = {name: list(symbols.facts(name, value)) for name, value in job["data"].items()}
        self._facts = [fact for facts in given.values() for fact in facts]
        # An empty list says nothing of its facts' arity. Of any other, a rule with the wrong arity is reported.
        arities = {name: {len(fact.arguments) for fact in facts} or range(1, 13) for name, facts in given.items()}
        self._defined = "".join(f"#defined {name}/{arity}." for name in given for arity in arities[name])

    def ground(self, text: str = "", constraints: Sequence[Constraint] = ()) -> Ground:
        kept = [statement for constraint in constraints for statement in constraint.statements]
        return Ground(self.program, self.program.rules + kept, self._defined + text, self._facts, self._deadline)

    def _unbounded(self, text: str) -> Ground:
        return Ground(self.program, self.program.unbounded(), self._defined + text, self._facts, self._deadline)

    def _suspects(self) -> list[tuple[unsat_cores.Grounder, list[Constraint]]]:
        """A conflict is among the constraints or, where it stands without any of them, among the bounds of choices."""
        return [(self.ground, self.program.constraints), (self._unbounded, self.program.bounds)]

    def solve(self) -> Outcome:
        ground = self.ground("", self.program.constraints)
        if ground.losses:
            failure = {"failure": ("undefined", self.program.explained(ground.losses))}
            return failure | self._conflict() if ground.solve().impossible else failure
        result = ground.solve(optimise="opt", read=True)
        if result.model is None:
            if not result.finished:
                raise Failure("over limit", f"the search did not end in {self._job['seconds']:g} s")
            return self._conflict()
        outcome = self._read(ground, result) | {"optimal": result.finished if result.cost else None}
        if self._job["unique"] and (other := self._another(ground, result)):
            return outcome | {"status": "ambiguous", "witnesses": [outcome["rows"], self._read(ground, other)["rows"]]}
        return outcome

    def _read(self, ground: Ground, result: Result) -> Outcome:
        model = result.model or []
        chosen = sorted(atom for atom in model if atom.match(self._name, self._arity))
        if len(chosen) > MAX_ATOMS:
            raise Failure("over limit", f"the solution has {len(chosen):,} atoms; the limit is {MAX_ATOMS:,}")
        assigns = (self._name, self._arity) == ("assign", 2)
        if not ground.atoms(self._name, self._arity) or (assigns and not chosen):
            raise Failure("empty", f"the program has a model, with no {self._name}/{self._arity} in it")
        pairs = [atom.arguments for atom in chosen] if assigns else []
        if assigns:
            _require_one_value_each(ground, model, pairs)
        edges = sorted(atom for atom in model if atom.match("edge", 2))
        return {
            "status": "solved",
            "assignment": {symbols.key(variable): symbols.plain(value) for variable, value in pairs},
            "rows": [list(map(symbols.plain, atom.arguments)) for atom in chosen],
            "cost": result.cost,
            "edges": [list(map(symbols.key, edge.arguments)) for edge in edges] if len(edges) <= 500 else [],
        }

    def _literals(self, ground: Ground, true: Any) -> list[int]:
        return [literal if true(atom) else -literal for atom, literal in ground.atoms(self._name, self._arity).items()]

    def _another(self, ground: Ground, first: Result) -> Result | None:
        """One that decides otherwise, and costs no more."""
        with ground.control.backend() as backend:
            backend.add_rule([], self._literals(ground, set(first.model or ()).__contains__))
        other = ground.solve(optimise=",".join(["enum", *map(str, first.cost)]) if first.cost else "ignore", read=True)
        if (other.model is None and not other.finished) or (first.cost and not first.finished):
            raise Failure("over limit", f"{self._job['seconds']:g} s did not show whether the solution is the only one")
        return other if other.model is not None else None

    def _conflict(self) -> Outcome:
        for ground, suspects in self._suspects():
            numbers, minimal = unsat_cores.shrink(*unsat_cores.switchable(ground, suspects))
            if guilty := [suspects[number] for number in numbers]:
                bindings = (
                    unsat_cores.instances(ground, guilty) if time.monotonic() < self._deadline else [[]] * len(guilty)
                )
                core = [one.described() | {"instances": some} for one, some in zip(guilty, bindings, strict=True)]
                return {"status": "infeasible", "core": core, "minimal": minimal}
        return {"status": "infeasible", "core": [], "minimal": True}

    def binding(self) -> list[str]:
        """The words of each quoted requirement that rules something out."""
        quoted = [constraint for constraint in self.program.constraints if not constraint.trusted]
        ground, broken = unsat_cores.switchable(self.ground, quoted)
        return [quoted[n].words for n, literal in sorted(broken.items()) if not ground.solve([literal]).impossible]

    def is_out_of_time(self) -> bool:
        return bool(time.monotonic() >= self._deadline)

    def confirms(self, stored: Mapping[str, Any]) -> bool:
        """Solutions and cores are not unique, so the stored one is checked and no other is looked for."""
        if stored["status"] == "infeasible":
            return not (stored["rows"] or stored["assignment"]) and self._confirms_core(stored)
        if stored["status"] == "ambiguous" and len(set(map(json.dumps, stored["witnesses"]))) < 2:
            return False
        ground = self.ground("", self.program.constraints)
        for place, rows in enumerate([stored["rows"], *stored["witnesses"]]):
            wanted = set(map(json.dumps, rows))
            literals = self._literals(ground, lambda a: json.dumps(list(map(symbols.plain, a.arguments))) in wanted)  # noqa: B023
            bound = ",".join(["enum", *map(str, stored["cost"])])
            if (result := ground.solve(literals, bound if stored["cost"] else "opt", read=True)).model is None:
                return False
            found = self._read(ground, result)
            if found["rows"] != rows or (not place and found["assignment"] != stored["assignment"]):
                return False
            if len(result.cost) != len(stored["cost"]) or (stored["optimal"] and result.cost != stored["cost"]):
                return False
        return True

    def _confirms_core(self, stored: Mapping[str, Any]) -> bool:
        core = [{name: one[name] for name in ("words", "code", "line", "trusted")} for one in stored["core"]]
        for grounder, suspects in self._suspects():
            described = [suspect.described() for suspect in suspects]
            if all(one in described for one in core):
                ground, broken = unsat_cores.switchable(grounder, [suspects[described.index(one)] for one in core])
                held = [-literal for literal in broken.values()]
                needed = (not ground.solve(held[:at] + held[at + 1 :]).impossible for at in range(len(held)))
                stands = ground.solve(held).impossible
                return stands and (not stored["minimal"] or (len(held) == len(core) and all(needed)))
        return False


def _require_one_value_each(ground: Ground, model: Sequence[Symbol], pairs: Sequence[Sequence[Symbol]]) -> None:
    """Where a program declares no `variable` or `domain`, they are what it could assign."""
    domain = {tuple(atom.arguments) for atom in model if atom.match("domain", 2)}
    named = ground.atoms("variable", 1)
    variables = {atom.arguments[0] for atom in (*named, *ground.atoms("assign", 2))}
    counts, declared = Counter(variable for variable, _ in pairs), {variable for variable, _ in domain}
    for variable in sorted(variables):
        if counts[variable] != 1:
            raise Failure("not one value", f"the variable {variable} has {counts[variable]} values, and must have one")
    for variable, value in pairs:
        if (variable in declared or (domain and named)) and (variable, value) not in domain:
            raise Failure("not one value", f"the variable {variable} has the value {value}, which is not in its domain")
    if len(set(map(symbols.key, variables))) < len(variables):
        raise Failure("not one value", "two variables differ only in their quotation marks")


def run(job: Mapping[str, Any]) -> Outcome:
    try:
        engine = Engine(job)
        if "stored" in job:
            confirmed = engine.confirms(job["stored"])
            if not confirmed and engine.is_out_of_time():
                return {"failure": ["over limit", f"it was not confirmed in {job['seconds']:g} s"]}
            return {"confirmed": confirmed}
        outcome = engine.solve()
        if "failure" in outcome or not any(piece.get("written") for piece in job["pieces"]):
            return outcome
        encoded = [constraint.words for constraint in engine.program.constraints if not constraint.trusted]
        return outcome | {"encoded": encoded, "binding": engine.binding()}
    except Failure as failure:
        return {"failure": failure.args}
    except MemoryError:
        return {"failure": ["over limit", f"it needs over {MEMORY >> 20:,} MB"]}
    except RecursionError:
        return {"failure": ["over limit", "its terms are nested too deeply"]}


if __name__ == "__main__":
    given = json.load(sys.stdin)
    limits = {"CPU": math.ceil(given["seconds"]) + 2, "AS": MEMORY, "CORE": 0, "FSIZE": 0, "NOFILE": 0}
    for limit, most in limits.items():
        with suppress(*[ValueError] * (limit == "AS" and sys.platform == "darwin")):  # macOS has no such limit
            resource.setrlimit(getattr(resource, f"RLIMIT_{limit}"), (most, most))
    json.dump(run(given), sys.stdout)
