"""Setting out, pausing and resuming the course of a case: which questions it has, and how long it may wait."""

from collections.abc import Collection, Iterable
from typing import Any

from vouchline.processors.cases.answers import AnswerRecord, reopened_answer, ruled_answer
from vouchline.processors.cases.case import Case, Verdict
from vouchline.processors.cases.course import Cause, Course, Revises
from vouchline.processors.cases.failures import Failure, FailureKind
from vouchline.processors.catalog.measures import Answered
from vouchline.processors.catalog.plan import Plan
from vouchline.processors.catalog.waves import dependents_of, in_waves, with_inputs
from vouchline.processors.execution.answers_as_facts import give_as_fact
from vouchline.schemas.events import names_asked

_OVERTAKEN = Failure(FailureKind.INCOMPLETE, message="later cases may have been answered since this one was counted")
_DEFAULT_WAITS = 250
"""The milliseconds for which a deadline's default waits for its dependents. The rest get a later revision."""


def set_out(plan: Plan, case: Case, course: Course) -> None:
    """Give a case on which nothing has run its waves, and the time at which its waiting ends."""
    names = _take_over_answers(plan, case, course.revises) if course.revises else _asked(plan, case, course)
    course.waves = in_waves(plan, names)
    if plan.emits_build_on or not course.waves:
        course.waves.append([])
    if course.clock:
        now = course.clock()
        course.began = course.began or now
        deadlines = (plan.by_name[name].deadline for name in names)
        ends = [course.began + deadline.within for deadline in deadlines if deadline]
        if course.revises:  # a deadline that has passed, or has cut an earlier run short, bounds no later one
            ends = [end for end in ends if end > max(now, course.cut_at or 0)]
            if "until" in course.revises:
                ends.append(course.revises["until"])
            if course.is_for_deadline:
                ends.append(now + _DEFAULT_WAITS)
        course.cut_at = min(ends, default=None)


def _asked(plan: Plan, case: Case, course: Course) -> Collection[str]:
    named = course.only or (names_asked(case.facts, plan.asks) if plan.asks else [])
    return with_inputs(plan, plan.types.keys() & named) or plan.types


def questions_to_redo(plan: Plan, cause: Cause, before: dict[str, AnswerRecord]) -> set[str]:
    """The questions that a revision decides anew: those that its cause names, and all that build on what may change."""
    named = [*cause.get("timeouts", ()), *cause.get("again", ())]
    redone = plan.types.keys() & named
    for root in (*_given_in(cause), *named):
        for name in dependents_of(plan, [root]):
            # A default that was given for want of the root's answer has been acted on, and stands.
            if name in before and (before[name]["by"] != "timeout" or before[root]["status"] != "abstain"):
                redone.add(name)
    return with_inputs(plan, redone, known=before)


def _given_in(cause: Cause) -> list[str]:
    """The questions whose answer the cause itself gives, or takes away."""
    return [cause["label"]["question"]] if "label" in cause else cause.get("reopened", [])


def _take_over_answers(plan: Plan, case: Case, revises: Revises) -> set[str]:
    """Give the case the answers that stand. Returns the questions that are decided anew."""
    cause, redone = revises["cause"], questions_to_redo(plan, revises["cause"], revises["before"])
    # An order may name questions that the app has removed. They leave the decision.
    gone = {*redone, *(cause.get("again", ()) if cause.get("drops_removed") else ())}
    answers: dict[str, AnswerRecord] = {name: one for name, one in revises["before"].items() if name not in gone}
    if label := cause.get("label"):
        answers[label["question"]] = ruled_answer(answers[label["question"]], label)
    for name in cause.get("reopened", ()):
        answers[name] = reopened_answer(cause["corrected"])
    for name, answer in answers.items():
        allowed = revises["allowed"].get(name) if answer["status"] == "abstain" else None
        case.verdicts[name] = Verdict(answer["status"], answer["value"], list(answer["reasons"]), allowed)
        give_as_fact(plan, case, name, answer["value"])
    case.answers = answers
    for name in redone.intersection(cause.get("timeouts", ())):
        case.failed[plan.by_name[name].rule.name] = Failure(FailureKind.PAST_DUE)
    return redone


def park(plan: Plan, case: Case, course: Course) -> None:
    """Undo the present wave, so that it leaves the same trace whichever try succeeds. What services gave is kept."""
    until = min(course.retrying.values())
    course.parked_until = until if course.cut_at is None else min(until, course.cut_at)
    course.parked_for = [name for name in course.retrying if name not in course.still_running]
    course.retrying.clear()
    course.still_running.clear()
    kept = {*course.noted, *(name for name, one in case.failed.items() if one.kind is FailureKind.PAST_DUE)}
    undone = [name for name in {*case.trace_values, *case.failed} - kept if name in plan.steps]
    failed = case.failed.keys() & undone
    case.injected_values |= without_dependents(plan, recorded_values(plan, case, undone), failed)
    for name in undone:
        for results in (case.facts, case.trace_values, case.failed, case.fallback_used):
            results.pop(name, None)


def forget_what_may_change(plan: Plan, case: Case, is_same_code: bool) -> None:
    """Drop those of the results given to a case that starts again which may not hold in its new run."""
    given, revises = case.injected_values, case.course.revises if case.course else None
    if revises is None:
        case.injected_values = without_dependents(plan, given, plan.read_answers)
        return
    cause, redone = revises["cause"], questions_to_redo(plan, revises["cause"], revises["before"])
    # A default is judged on what was known when the question was opened, and waits for no service.
    for_defaults = {
        name for question in redone.intersection(cause.get("timeouts", ())) for name in plan.needs[question]
    }
    asked_again = {
        name
        for name, result in given.items()
        if name not in plan.local
        and name not in for_defaults
        and (isinstance(result, Failure) or "by" in cause or not is_same_code)
    }
    changing = {*redone, *asked_again, *_given_in(cause)}
    case.injected_values = without_dependents(
        plan, {name: given[name] for name in given if name in plan.steps}, changing
    )
    for series in plan.series:
        if isinstance(series.outcome, Answered) and series.outcome.question in redone:
            case.injected_values |= {window.fact: _OVERTAKEN for window in series.windows}


def recorded_values(plan: Plan, case: Case, names: Iterable[str]) -> dict[str, Any]:
    """The results of those of these parts that are recorded, and did not fail."""
    return {name: case.trace_values[name] for name in names if name in plan.recorded and name not in case.failed}


def without_dependents(plan: Plan, results: dict[str, Any], changing: Collection[str]) -> dict[str, Any]:
    """Those of the results that were not computed from any of the parts or answers that are `changing`."""
    return {
        name: result
        for name, result in results.items()
        if name in plan.local or plan.graph.reach([name]).keys().isdisjoint(changing)
    }
