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

from vouchline.processors.solving import cores, symbols
from vouchline.processors.solving.grounding import Ground, Result
from vouchline.processors.solving.program import Failure, Program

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
        self._facts = [fact for name, value in job["data"].items() for fact in symbols.facts(name, value)]
        # An empty list says nothing of its facts' arity.
        self._defined = "".join(f"#defined {name}/{arity}." for name in job["data"] for arity in range(1, 13))

    def ground(self, text: str = "", constraints: Sequence[int] = ()) -> Ground:
        kept = [statement for number in constraints for statement in self.program.constraints[number].statements]
        return Ground(self.program, self.program.rules + kept, self._defined + text, self._facts, self._deadline)

    def _whole(self) -> Ground:
        return self.ground("", range(len(self.program.constraints)))

    def solve(self) -> Outcome:
        ground = self._whole()
        if ground.losses:
            raise Failure("undefined", self.program.explained(ground.losses))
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
            _require_one_value_each(ground, pairs)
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
        numbers, minimal = cores.shrink(*cores.switchable(self.ground, self.program.constraints))
        constraints = [self.program.constraints[number] for number in numbers]
        bindings = (
            cores.instances(self.ground, constraints) if time.monotonic() < self._deadline else [[]] * len(numbers)
        )
        core = [one.described() | {"instances": some} for one, some in zip(constraints, bindings, strict=True)]
        return {"status": "infeasible", "core": core, "minimal": minimal}

    def binding(self) -> list[str]:
        """The words of each constraint that rules something out."""
        ground, broken = cores.switchable(self.ground, self.program.constraints)
        results = ((number, ground.solve([literal])) for number, literal in sorted(broken.items()))
        return [
            self.program.constraints[n].words
            for n, result in results
            if result.model is not None or not result.finished
        ]

    def confirms(self, stored: Mapping[str, Any]) -> bool:
        """Solutions and cores are not unique, so the stored one is checked and no other is looked for."""
        if stored["status"] == "infeasible":
            described = [constraint.described() for constraint in self.program.constraints]
            core = [{name: one[name] for name in ("words", "code", "line", "trusted")} for one in stored["core"]]
            if any(one not in described for one in core):
                return False
            return self.ground("", list(map(described.index, core))).solve().model is None
        ground = self._whole()
        for place, rows in enumerate([stored["rows"], *stored["witnesses"]]):
            wanted = set(map(json.dumps, rows))
            literals = self._literals(ground, lambda a: json.dumps(list(map(symbols.plain, a.arguments))) in wanted)  # noqa: B023
            bound = ",".join(["enum", *map(str, stored["cost"])])
            if (result := ground.solve(literals, bound if stored["cost"] else "opt", read=True)).model is None:
                return False
            found = self._read(ground, result)
            if found["rows"] != rows or (not place and found["assignment"] != stored["assignment"]):
                return False
            if stored["optimal"] and found["cost"] != stored["cost"]:
                return False
        return True


def _require_one_value_each(ground: Ground, pairs: Sequence[Sequence[Symbol]]) -> None:
    """Where a program declares no `variable` or `domain`, they are what it could assign."""
    domain = {tuple(atom.arguments) for atom in ground.atoms("domain", 2)}
    variables = {atom.arguments[0] for atom in (*ground.atoms("variable", 1), *ground.atoms("assign", 2))}
    counts, declared = Counter(variable for variable, _ in pairs), {variable for variable, _ in domain}
    for variable in sorted(variables):
        if counts[variable] != 1:
            raise Failure("not one value", f"the variable {variable} has {counts[variable]} values, and must have one")
    for variable, value in pairs:
        if (variable in declared or (domain and ground.atoms("variable", 1))) and (variable, value) not in domain:
            raise Failure("not one value", f"the variable {variable} has the value {value}, which is not in its domain")
    if len(set(map(symbols.key, variables))) < len(variables):
        raise Failure("not one value", "two variables differ only in their quotation marks")


def run(job: Mapping[str, Any]) -> Outcome:
    try:
        if "parse" in job:
            return {"constraints": len(Program([{"code": job["parse"], "trusted": True}], ()).constraints)}
        engine = Engine(job)
        if "stored" in job:
            return {"confirmed": engine.confirms(job["stored"])}
        outcome = engine.solve()
        return outcome | {"binding": engine.binding() if any("quote" in piece for piece in job["pieces"]) else []}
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
