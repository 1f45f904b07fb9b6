"""The benchmark of problems in English scores what it says it does."""

import json
import random

from benchmarks.problems import latin_square, puzzles, seating, teams
from benchmarks.puzzles import compare
from tests.llm_server import says
from tests.processors.solving.writer import program, writes
from vouchline.solver import writer


def test_the_verifier_counts_what_combinatorics_does():
    counts = [len(family(random.Random(0))[0].solutions()) for family in (latin_square, seating, teams)]
    assert counts == [576, 720, 90]


def test_only_the_infeasible_puzzles_have_no_solution():
    assert [bool(puzzle.solutions()) for *_, puzzle in puzzles(0)] == [True, True, False] * 7


def test_each_way_is_scored_by_the_verifier(server, in_process):
    problem = *_, puzzle = next(puzzles(0))
    setup = " ".join(f"variable({name}). domain({name}, {value})." for name, value in puzzle.solutions()[0].items())

    def script(request):
        if "name=value" in request.prompt:
            all_red = [f"{name}=red" for name in puzzle.variables]
            return says(json.dumps({"reasoning": "", "possible": True, "assignment": all_red}))
        mends = "failure" in (request.input("failed") or {})
        return writes(program(quotes=[], setup=setup if mends else "oops("), requirements=[])(request)

    server.script = script
    assert compare(writer("any", server.url), [problem]) == {
        "no repair": {"no answer": 1},
        "generic": {"no answer": 1},
        "typed": {"feasible": 1},
        "LLM alone": {"wrong": 1},
    }
