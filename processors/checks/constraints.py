"""Constraints between the answers of one case."""

import math
from collections.abc import Iterator, Mapping, Sequence
from itertools import product
from typing import Any, NamedTuple

from vouchline.processors.cases.case import Case, Verdict, with_answers
from vouchline.processors.cases.reasons import ChangedForConstraints, Reason
from vouchline.processors.catalog.constraint_groups import ties
from vouchline.processors.catalog.plan import Plan
from vouchline.processors.checks.answer_checks import objection
from vouchline.processors.checks.hard_checks import why_unmet
from vouchline.processors.execution.executor import evaluate
from vouchline.processors.solving.choice import Limit, choose, one_of
from vouchline.schemas.values import show

_LOWEST_SCORE = 1e-4
"""A lower score counts as this, which keeps its logarithm finite."""


class _Option(NamedTuple):
    """An answer that a question could be given, with its model's score."""

    question: str
    value: Any
    score: float


def repair_constraints(plan: Plan, case: Case) -> None:
    """Where answers break a constraint, change the models' to the most probable ones that keep it.

    An answer that a rule gave or a hard check forced is never changed.
    """
    answers = _answers(case)
    # Each group is solved on its own, so that a conflict in one does not stop the repair of the others.
    for constraints, questions in ties(plan, _applicable(plan, answers)):
        broken = [name for name in constraints if _breach(plan, case, name, answers)]
        if broken:
            for option in _most_probable(plan, case, constraints, questions):
                if option.value != answers[option.question]:
                    _change_answer(case, option, broken)


def enforce(plan: Plan, case: Case) -> None:
    """The final check, whoever answered: answers that break a constraint go to a person."""
    answers = _answers(case)
    for constraint in _applicable(plan, answers):
        if reason := _breach(plan, case, constraint, answers):
            _withdraw_answers(plan, case, constraint, reason)
    _narrow_rulings(plan, case)


def broken_by_change(plan: Plan, case: Case, answers: Mapping[str, Any], name: str, value: Any) -> str | None:
    """A constraint that would not hold if one of the `answers` became `value`, and does for some other answer."""
    kind = plan.types[name]
    others = [answers[name], *(kind.options if kind.is_one_option else ())]
    for constraint in _applicable(plan, answers):
        if all(question.name != name for question in plan.constraints[constraint]):
            continue
        breaches = (_breach(plan, case, constraint, {**answers, name: one}) for one in (value, *others))
        if next(breaches) and not all(breaches):
            return constraint
    return None


def _answers(case: Case) -> dict[str, Any]:
    return {name: verdict.value for name, verdict in case.verdicts.items() if verdict.status != "abstain"}


def _applicable(plan: Plan, answers: Mapping[str, Any]) -> list[str]:
    """The constraints whose questions all have an answer."""
    return [name for name, asked in plan.constraints.items() if all(question.name in answers for question in asked)]


def _breach(plan: Plan, case: Case, constraint: str, values: Mapping[str, Any]) -> Reason | None:
    """Why the constraint does not hold for these answers, or None if it holds."""
    typed = {question.name: question.typed(values[question.name]) for question in plan.constraints[constraint]}
    trial = with_answers(case, typed)
    evaluate(plan, (constraint,), [trial])
    if trial.facts.get(constraint) and constraint not in trial.failed:
        return None
    return why_unmet(plan, trial, constraint)


def _most_probable(plan: Plan, case: Case, constraints: Sequence[str], questions: Sequence[str]) -> list[_Option]:
    """One option for each question, such that the constraints hold. Empty if there is no such choice."""
    options = [option for question in questions for option in _options(plan, case, question)]
    limits = [limit for question in questions for limit in one_of(_places_of(question, options))]
    limits += [limit for constraint in constraints for limit in _forbidden(plan, case, constraint, options)]
    worths = [round(1000 * math.log(max(option.score, _LOWEST_SCORE))) for option in options]
    return [options[place] for place in sorted(choose(worths, limits) or ())]


def _options(plan: Plan, case: Case, name: str) -> Iterator[_Option]:
    """The present answer, then those of the model's other options that pass the checks on the answer."""
    question, verdict = plan.by_name[name], case.verdicts[name]
    may_change = name in case.model_runs and verdict.status == "ok" and name not in case.answers
    scores = case.model_runs[name].proposal["scores"] if may_change else []
    yield _Option(name, verdict.value, next((score for value, score in scores if value == verdict.value), 1.0))
    for value, score in scores:
        if value != verdict.value and score > 0 and not objection(plan, question, case, value):
            yield _Option(name, value, score)


def _places_of(question: str, options: Sequence[_Option]) -> list[int]:
    return [place for place, option in enumerate(options) if option.question == question]


def _forbidden(plan: Plan, case: Case, constraint: str, options: Sequence[_Option]) -> Iterator[Limit]:
    """For each combination of options that breaks the constraint, a limit that keeps the solver from choosing it."""
    for places in product(*(_places_of(question.name, options) for question in plan.constraints[constraint])):
        if _breach(plan, case, constraint, {options[place].question: options[place].value for place in places}):
            yield Limit(dict.fromkeys(places, 1), len(places) - 1)


def _change_answer(case: Case, option: _Option, broken: Sequence[str]) -> None:
    """The fit was not calibrated on such answers, so this one is trusted no further than the model scored it."""
    run, score = case.model_runs[option.question], min(option.score, 1.0)
    run.proposal = run.proposal | {"value": option.value, "confidence": score, "scores": [[option.value, score]]}
    if "risk" in run.proposal:
        run.proposal["risk"] = max(round(1 - score, 6), run.proposal["risk"])
    reasons = [*case.verdicts[option.question].reasons, ChangedForConstraints(show(option.value), broken)]
    case.verdicts[option.question] = Verdict("ok", option.value, reasons)


def _withdraw_answers(plan: Plan, case: Case, constraint: str, reason: Reason) -> None:
    """Turn the answers of a broken constraint into abstentions. Forced ones stay, unless all are forced.

    So do those of an earlier wave or revision, on which other answers may rest.
    """
    questions = [question.name for question in plan.constraints[constraint] if question.name not in case.answers]
    not_forced = [name for name in questions if case.verdicts[name].status != "forced"]
    for name in not_forced or questions:
        verdict = case.verdicts[name]
        allowed = [verdict.value] if verdict.status == "forced" else verdict.allowed
        case.overrule(name, Verdict("abstain", None, [reason, *verdict.reasons], allowed))


def _narrow_rulings(plan: Plan, case: Case) -> None:
    """Where just one of a constraint's questions is open, allow a person only the rulings that keep the constraint."""
    answers = _answers(case)
    for constraint, questions in plan.constraints.items():
        still_open = [question for question in questions if question.name not in answers]
        if len(still_open) != 1:
            continue
        question = still_open[0]
        verdict = case.verdicts[question.name]
        options = verdict.allowed or (question.type.options if question.type.is_one_option else ())
        agreeing = [value for value in options if not _breach(plan, case, constraint, answers | {question.name: value})]
        if 0 < len(agreeing) < len(options):
            case.verdicts[question.name] = verdict._replace(allowed=agreeing)
