"""What a question's hard checks make of it. Whatever is not known to have passed has not passed."""

from typing import Any

from vouchline.processors.cases.case import Case, Verdict
from vouchline.processors.catalog.plan import Plan, PlannedQuestion
from vouchline.processors.catalog.specs import HardCheck
from vouchline.processors.execution.executor import why_not
from vouchline.schemas.values import show


def all_pass(question: PlannedQuestion, case: Case) -> bool:
    for check in question.checks:  # noqa: SIM110 (a generator costs more than the checks)
        if case.facts.get(check.name) is not True:
            return False
    return True


def unmet_checks(question: PlannedQuestion, case: Case) -> list[HardCheck]:
    return [check for check in question.checks if case.facts.get(check.name) is not True]


def could_matter(question: PlannedQuestion, check: HardCheck, case: Case) -> bool:
    """Whether `check` could still change the answer, given the checks that have failed so far."""
    forced = (other.answer for other in question.checks if case.facts.get(other.name) is False)
    return not any(_prevails(question, answer, check.answer) for answer in forced)


def resolve_failed_checks(plan: Plan, question: PlannedQuestion, case: Case) -> Verdict:
    """The verdict on a question whose hard checks did not all pass."""
    unmet = unmet_checks(question, case)
    if len(unmet) == 1 and type(answer := unmet[0].answer) in (str, bool) and unmet[0].name in case.facts:
        return Verdict("forced", answer, [_reason(plan, case, unmet[0].name)])  # the commonest, in short
    reasons = [_reason(plan, case, c.name) for c in unmet if c.name in case.facts or c.name in case.failed]
    answers = [_forces(plan, question, check, case, reasons) for check in unmet]
    forced = [a for check, a in zip(unmet, answers, strict=True) if check.name in case.facts and a is not None]
    for answer in forced:
        if all(_prevails(question, answer, other) for other in answers):
            return Verdict("forced", answer.copy() if type(answer) is list else answer, reasons)
    if not forced:
        return Verdict("abstain", None, reasons)
    possible = [a for index, a in enumerate(answers) if a is not None and a not in answers[:index]]
    # What a failed check outranks is closed to a person too.
    possible = [a for a in possible if not any(other != a and _prevails(question, other, a) for other in forced)]
    if len(possible) > 1:
        reasons.append("the hard checks do not agree: " + " or ".join(map(show, possible)))
    severer = [a for a in question.severity if all(_prevails(question, a, other) for other in forced)]
    return Verdict("abstain", None, reasons, possible + [a for a in severer if a not in possible])


def _prevails(question: PlannedQuestion, answer: Any, other: Any) -> bool:
    """Whether `answer` stands when another check forces `other`. None is an answer that is not known."""
    order = question.severity
    if answer is None or answer == other or answer not in order:
        return answer is not None and answer == other
    return order.index(answer) < (order.index(other) if other in order else 1)


def _forces(plan: Plan, question: PlannedQuestion, check: HardCheck, case: Case, reasons: list[str]) -> Any:
    if check.otherwise is None:
        return check.answer
    if check.otherwise in case.failed:
        reasons.append(why_not(plan, case, check.otherwise))
    elif check.otherwise in case.facts:
        try:
            return question.type.admit(case.facts[check.otherwise])
        except ValueError as error:
            why = refusal(question, case.trace_values[check.otherwise], error)
            reasons.append(f"otherwise= of {check.name} gave no answer: {why}")
    return None


def refusal(question: PlannedQuestion, noted: Any, error: ValueError) -> str:
    """Why a value is no answer, said of its record if possible: an address or a set's order would not replay."""
    try:
        question.type.admit(noted)
    except ValueError as of_record:
        return str(of_record)
    return str(error)


def _reason(plan: Plan, case: Case, check: str) -> str:
    if check not in case.facts or check in case.failed:
        return why_not(plan, case, check)
    read = ", ".join([plan.mask.said(case.facts, name) for name in plan.steps[check].reads])
    return f"{check} = False ({read})" if read else f"{check} = False"
