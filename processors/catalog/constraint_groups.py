"""Which questions are tied to one another by constraints, directly or through others."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from vouchline.processors.catalog.plan import Plan


class Tie(NamedTuple):
    constraints: list[str]
    questions: list[str]


def ties(plan: "Plan", constraints: Iterable[str]) -> list[Tie]:
    """These constraints in groups that share no question."""
    found: list[Tie] = []
    for name in constraints:
        asked, members = {question.name for question in plan.constraints[name]}, [name]
        for other in [tie for tie in found if not asked.isdisjoint(tie.questions)]:
            found.remove(other)
            members = other.constraints + members
        found.append(Tie(members, list(dict.fromkeys(q.name for one in members for q in plan.constraints[one]))))
    return found


def tied_to(plan: "Plan", question: str) -> list[str]:
    """The question itself is among them."""
    return next((tie.questions for tie in ties(plan, plan.constraints) if question in tie.questions), [question])
