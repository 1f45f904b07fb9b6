"""Generated problems in English, on a model that you name: no repair, generic and typed repair, and the LLM alone.

An answer is right if plain Python accepts its assignment, or if it says infeasible and no assignment exists.
"""

import argparse
from collections import Counter
from collections.abc import Iterable
from typing import Any

from benchmarks import report
from benchmarks.problems import LEVELS, Puzzle, puzzles
from vouchline import solve
from vouchline.deciders import LLM
from vouchline.processors.llm.chat import load_dspy
from vouchline.solver import writer

WAYS = {"no repair": {"rounds": 1}, "generic": {"feedback": "generic"}, "typed": {}, "LLM alone": None}


def answer(llm: LLM, text: str, options: dict[str, Any] | None) -> tuple[str, dict[str, Any]]:
    if options is not None:
        solution = solve(text, llm=llm, **options)
        return solution.status, solution.assignment
    signature = load_dspy().Signature(
        "problem: str -> reasoning: str, possible: bool, assignment: list[str]",
        "Solve the problem, or find that it is not possible. Each item of the assignment is name=value.",
    )
    reply = llm.chat.call(signature, {"problem": text})
    if reply.failure:
        return "error", {}
    pairs = dict(item.partition("=")[::2] for item in reply.outputs["assignment"])
    return "solved" if reply.outputs["possible"] else "infeasible", pairs


def compare(llm: LLM, problems: Iterable[tuple[str, str, Puzzle]]) -> dict[str, Counter[str]]:
    """For each way, how many it got right at each level, and how many were wrong or had no answer."""
    counts = {way: Counter[str]() for way in WAYS}
    for _, level, puzzle in problems:
        for way, options in WAYS.items():
            status, assignment = answer(llm, puzzle.text, options)
            right = {"solved": puzzle.accepts(assignment), "infeasible": level == "infeasible"}.get(status)
            counts[way][{True: level, False: "wrong", None: "no answer"}[right]] += 1
    return counts


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", required=True)
    parser.add_argument("--url", help="of an OpenAI-compatible server; default: OPENAI_BASE_URL")
    parser.add_argument("--seeds", type=int, default=2, help="each gives 21 problems")
    arguments = parser.parse_args()
    problems = [one for seed in range(arguments.seeds) for one in puzzles(seed)]
    counts, columns = compare(writer(arguments.model, arguments.url), problems), [*LEVELS, "wrong", "no answer"]
    header = ["way", *(f"{level}, right of {len(problems) // 3}" for level in LEVELS), *columns[3:]]
    table = [header, *([way, *(count[column] for column in columns)] for way, count in counts.items())]
    report(table, {"model": arguments.model, "problems": len(problems), **counts})
