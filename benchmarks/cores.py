"""A minimal conflict among 200 and 1,000 constraints: our search, against deletion with re-grounding.

The program colours a ring with chords, one constraint for each edge, and hides a clique that is one too large.
Both run in this process. Deletion has clingo parse, ground and solve the text once for each constraint.
`search` starts from our parsed program, grounds it once and shrinks the core. `whole job` is all that the child does
for an infeasible program: it screens and parses the text, solves it, searches, and finds the ground instances.
"""

import argparse
import itertools
import random
import time
from collections.abc import Callable
from statistics import median
from typing import Any

import clingo

from benchmarks import report
from vouchline.processors.solving import clingo_process, unsat_cores


def program(size: int) -> tuple[str, list[str], set[int]]:
    """Its rules, its constraints, and the places of the only minimal conflict."""
    clique, ring = list(itertools.combinations(range(-4, 0), 2)), size // 6 * 3
    edges = [(node, (node + step) % ring) for step in (1, 2) for node in range(ring)]  # node % 3 colours these
    edges = clique + edges[: size - len(clique)]
    random.Random(size).shuffle(edges)
    constraints = [f":- assign({a}, C), assign({b}, C)." for a, b in edges]
    return f"{{ assign(V, 1..3) }} = 1 :- V = -4..{ring - 1}.", constraints, set(map(edges.index, clique))


def deletion(rules: str, constraints: list[str]) -> set[int]:
    kept = set(range(len(constraints)))
    for tried in range(len(constraints)):
        control = clingo.Control()
        control.add("\n".join([rules, *(constraints[number] for number in kept - {tried})]))
        control.ground()
        if control.solve().unsatisfiable:
            kept.remove(tried)
    return kept


def measure(size: int, repeats: int) -> dict[str, float]:
    rules, constraints, planted = program(size)
    pieces = [{"code": "\n".join([*constraints, rules])}]
    job: dict[str, Any] = {"pieces": pieces, "data": {}, "decides": ["assign", 2], "unique": False, "seconds": 3600}
    parsed = clingo_process.JobSolver(job)

    def milliseconds(find: Callable[[], set[int]]) -> float:
        start, found = time.process_time(), find()
        assert found == planted
        return 1000 * (time.process_time() - start)

    ways = {
        "deletion": lambda: deletion(rules, constraints),
        "search": lambda: set(
            unsat_cores.shrink(*unsat_cores.switchable(parsed.ground, parsed.program.constraints))[0]
        ),
        "whole job": lambda: {one["line"] - 1 for one in clingo_process.run(job)["core"]},
    }
    return {way: round(median(milliseconds(find) for _ in range(repeats)), 1) for way, find in ways.items()}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", type=int, nargs="+", default=[200, 1000])
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    figures = {size: measure(size, arguments.repeats) for size in arguments.sizes}
    for ms in figures.values():
        ms |= {f"{way}, times faster": round(ms["deletion"] / ms[way], 1) for way in ("search", "whole job")}
    header = ["constraints", "deletion, CPU ms", *list(figures[arguments.sizes[0]])[1:]]
    report([header, *([size, *ms.values()] for size, ms in figures.items())], figures)
