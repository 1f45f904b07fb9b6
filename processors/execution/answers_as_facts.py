"""Handing a question's answer to the parts that read it."""

from vouchline.processors.cases.case import Case
from vouchline.processors.cases.failures import Failure, FailureKind
from vouchline.processors.catalog.plan import Plan, PlannedQuestion


def give_as_fact(plan: Plan, case: Case, name: str, value: object) -> None:
    """`value` is in wire form. With None, the parts that read it have no result, and no fallback stands in."""
    if name not in plan.read_answers:
        return
    if value is None:
        case.failed[name] = Failure(FailureKind.UNANSWERED)
        return
    question = plan.by_name[name]
    try:
        if question.type.form or not question.type.is_object:
            question.type.admit(value)  # an earlier catalog may have given it
    except ValueError:
        case.failed[name] = Failure(FailureKind.TYPE_CHANGED)
    else:
        case.facts[name] = question.typed(value)


def is_waiting(question: PlannedQuestion, values: dict[str, object]) -> bool:
    """Whether an answer that it reads is missing from these, which are by question."""
    return any(name in values and values[name] is None for name in question.builds_on)
