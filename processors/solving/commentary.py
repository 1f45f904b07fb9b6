"""What helps a person to read a solution. It is worked out when that is shown, and is not stored."""

from vouchline.processors.protocols.decider import Row
from vouchline.processors.solving import sandbox
from vouchline.processors.solving.jobs import Job
from vouchline.processors.solving.solver import Solver
from vouchline.schemas.solutions import Commentary, Objective, Solution

_COUNTING_SECONDS = 3


def commentary(solver: Solver, row: Row, solution: Solution) -> Commentary:
    """The commentary on the solution that a solver gave for a row. What is not found in time is left out."""
    is_written = solver.is_in_words(row)
    if is_written and "setup" not in (solution.draft or {}):
        return Commentary()
    job = solver.job(row, solution.draft if is_written else None)
    return Commentary(_objectives(job, solution), _counting(job, solution), _listing(job) if is_written else "")


def _objectives(job: Job, solution: Solution) -> list[Objective]:
    may_maximise = any("#maximi" in piece["code"] for piece in job["pieces"])
    if not solution.cost or (len(solution.cost) == 1 and not may_maximise):
        return []
    stored = {"rows": solution.rows, "cost": solution.cost}
    return [
        Objective(**one)
        for one in sandbox.run(job | {"task": "read objectives", "stored": stored}).get("objectives", ())
    ]


def _counting(job: Job, solution: Solution) -> str:
    """A conflict that the search found at once has no counting argument stored, though there may be one."""
    if any(one.proof for one in solution.core):
        return solution.message
    if solution.status != "infeasible" or solution.message or not solution.core:
        return ""
    return str(sandbox.run(job | {"task": "count plainly", "seconds": _COUNTING_SECONDS}).get("message", ""))


def _listing(job: Job) -> str:
    """The whole program, with the line numbers that a conflict gives. Each quote stands beside its code."""
    lines = []
    for piece in job["pieces"]:
        first, *rest = piece["code"].split("\n")
        lines += [f"{first} % {' '.join(piece['quote'].split())}" if "quote" in piece else first, *rest]
    return "\n".join(lines).rstrip()
