"""Which questions are tied to one another by constraints, directly or through other questions."""

from collections.abc import Iterable
from typing import NamedTuple

from vouchline.processors.catalog.plan import Plan


class Tie(NamedTuple):
    """Constraints that must be solved together, and the questions that they read."""

    constraints: list[str]
    questions: list[str]


def ties(plan: Plan, constraints: Iterable[str]) -> list[Tie]:
    """Split these constraints into groups that share no question."""
    groups: list[Tie] = []
    for name in constraints:
        read = {question.name for question in plan.constraints[name]}
        merged = [name]
        for overlapping in [group for group in groups if not read.isdisjoint(group.questions)]:
            groups.remove(overlapping)
            merged = overlapping.constraints + merged
        questions = dict.fromkeys(question.name for member in merged for question in plan.constraints[member])
        groups.append(Tie(merged, list(questions)))
    return groups


def tied_to(plan: Plan, question: str) -> list[str]:
    """The question, and all that constraints tie it to."""
    for group in ties(plan, plan.constraints):
        if question in group.questions:
            return group.questions
    return [question]
