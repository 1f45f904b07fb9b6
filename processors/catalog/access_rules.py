"""What a question's parts may not read: a field that is off limits, and an answer that is not theirs to judge."""

from collections.abc import Collection, Mapping

from vouchline.processors.catalog.constraint_groups import tied_to
from vouchline.processors.catalog.graph import Readers
from vouchline.processors.catalog.plan import Plan, PlannedQuestion
from vouchline.processors.catalog.steps import Step
from vouchline.schemas.errors import CatalogError


def keep_answers_apart(
    question: PlannedQuestion, needs: Readers, steps: Mapping[str, Step], answers: Collection[str]
) -> None:
    """Raises CatalogError if a part that the question `needs` reads an answer, unless it is its own hard check.

    The result of such a check gives the answer away, so no part may read that either.
    """
    answer_checks = question.answer_check_parts
    for step in (steps[name] for name in needs if name in steps):
        for read in step.reads:
            judges_own_answer = read == question.name and step.name in answer_checks
            if read in answer_checks or (read in answers and not judges_own_answer):
                raise CatalogError(f"{step.part} reads {read}, but only a question's own hard checks see its answer")
        if step.name in answer_checks and step.is_slow_or_recorded:
            raise CatalogError(f"{step.part} reads the answer, so it can have no timeout and cannot be recorded")


def respect_off_limits(
    question: PlannedQuestion, needs: Readers, steps: Mapping[str, Step], fields: Collection[str]
) -> None:
    """Raises CatalogError, with the chain of readers, if the question `needs` something that is off limits to it."""
    for name in question.off_limits:
        if name not in fields and name not in steps:
            raise CatalogError(f"off_limits of the question {question.name} names {name}, which is no field")
        if name in needs:
            path = [name]
            reader = needs[name]
            while reader:
                path.append(steps[reader].part.label)
                reader = needs[reader]
            route = " reads ".join(reversed(path))
            raise CatalogError(f"{name} is off limits to the question {question.name}, but {route}")


def respect_off_limits_across_constraints(plan: Plan, question: PlannedQuestion) -> None:
    """Raises CatalogError if a constraint could change the answer because of something that is off limits to it."""
    for name in tied_to(plan, question.name):
        if banned := plan.needs[name].keys() & set(question.off_limits):
            raise CatalogError(
                f"{min(banned)} is off limits to the question {question.name}, "
                f"but constraints tie it to {name}, which reads it"
            )
