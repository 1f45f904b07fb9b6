"""300 programs that real LLMs wrote for logic grid puzzles: which does the harness catch, with no gold answer?

Each core is then checked with clingo alone, by deleting the other constraints from the program and grounding again.
"""

import json
import re
from collections import Counter
from typing import Any

import clingo
from clingo import ast

from benchmarks import DATA, report
from vouchline import solve
from vouchline.processors.solving.program import conditions


def satisfiable(program: str, lines: set[int], bounds: bool = False) -> bool:
    """With only the constraints that begin on these lines; and with `bounds`, only the bounds of choices that do."""
    control = clingo.Control(logger=lambda *_: None)

    def add(statement: ast.AST) -> None:
        is_constraint = statement.ast_type is ast.ASTType.Rule and conditions(statement.head) is not None
        if statement.location.begin.line in lines:
            builder.add(statement)
        elif not is_constraint:
            loosen = bounds and statement.ast_type is ast.ASTType.Rule and "left_guard" in statement.head.keys()  # noqa: SIM118
            free = loosen and statement.head.update(left_guard=None, right_guard=None)
            builder.add(statement.update(head=free) if loosen else statement)

    with ast.ProgramBuilder(control) as builder:
        ast.parse_string(program, add)
    control.ground()
    return bool(control.solve().satisfiable)


def judge(row: dict[str, Any]) -> tuple[str, str, bool | None]:
    program = f"{row['search_space']}\n\n{row['constraints']}"
    name, arguments = re.search(r"\{\s*(\w+)\(([^)]*)\)", row["search_space"]).groups()
    solution = solve(program=program, unique=True, decides=f"{name}/{arguments.count(',') + 1}")
    truth = {True: "right", False: "wrong", None: "not compared"}[row["matches_gold"]]
    truth = truth if row["clingo_status"] == "unique" else row["clingo_status"]
    found = solution.message.partition(":")[0] or solution.status
    if solution.status != "infeasible":
        return truth, found, None
    core, bounds = {one.line for one in solution.core}, not satisfiable(program, set())
    needed = all(satisfiable(program, core - {line}, bounds) for line in core)
    return truth, found, bool(core) and needed and not satisfiable(program, core, bounds)


if __name__ == "__main__":
    with (DATA / "logic_grid" / "llm_asp_programs.jsonl").open(encoding="utf-8") as file:
        results = [judge(json.loads(line)) for line in file]
    bad = [found for truth, found, _ in results if truth not in ("right", "not compared")]
    figures = {
        "bad": len(bad),
        "caught": sum(found != "solved" for found in bad),
        "right": sum(truth == "right" for truth, _, _ in results),
        "right_refused": sum(truth == "right" and found != "solved" for truth, found, _ in results),
        "unsat": sum(truth == "unsat" for truth, _, _ in results),
        "cores": sum(minimal is not None for *_, minimal in results),
        "cores_minimal": sum(bool(minimal) for *_, minimal in results),
    }
    counts = Counter(result[:2] for result in results)
    report(
        [["the program is", "the harness says", "programs"], *([*pair, n] for pair, n in sorted(counts.items()))],
        figures,
    )
