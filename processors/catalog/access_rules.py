"""What a question's parts may not read: a field that is off limits, and another part's view of an answer."""

from typing import TYPE_CHECKING

from vouchline.processors.catalog.constraint_groups import tied_to
from vouchline.schemas.errors import CatalogError

if TYPE_CHECKING:
    from vouchline.processors.catalog.plan import Plan, PlannedQuestion


def keep_answers_apart(plan: "Plan", question: "PlannedQuestion") -> None:
    judges = question.on_answer.check_parts if question.on_answer else []
    for step in (plan.steps[name] for name in plan.needs[question.name] if name in plan.steps):
        for read in step.reads:
            if read in judges or (read in plan.answers and (read != question.name or step.name not in judges)):
                raise CatalogError(f"{step.part} reads {read}, but only a question's own hard checks see its answer")
        if step.name in judges and step.is_slow_or_recorded:
            raise CatalogError(f"{step.part} reads the answer, so it can have no timeout and cannot be recorded")


def respect_off_limits(plan: "Plan", question: "PlannedQuestion") -> None:
    needs = plan.needs[question.name]
    for name in question.off_limits:
        if name not in plan.fields and name not in plan.steps:
            raise CatalogError(f"off_limits of the question {question.name} names {name}, which is no field")
        if name in needs:
            path, reader = [name], needs[name]
            while reader:
                path.append(plan.steps[reader].part.label)
                reader = needs[reader]
            route = " reads ".join(reversed(path))
            raise CatalogError(f"{name} is off limits to the question {question.name}, but {route}")


def respect_off_limits_when_mended(plan: "Plan", question: "PlannedQuestion") -> None:
    for name in tied_to(plan, question.name):
        if banned := plan.needs[name].keys() & set(question.off_limits):
            raise CatalogError(
                f"{min(banned)} is off limits to the question {question.name}, "
                f"but constraints tie it to {name}, which reads it"
            )
