"""Constraints between the answers of one case."""

import math
from collections.abc import Iterator, Mapping, Sequence
from itertools import product
from typing import Any

from vouchline.processors.cases.case import Case, Verdict, with_answers
from vouchline.processors.catalog.constraint_groups import ties
from vouchline.processors.catalog.plan import Plan
from vouchline.processors.checks.answer_checks import objection
from vouchline.processors.execution.executor import evaluate, why_not
from vouchline.processors.solving.choice import Limit, choose, one_of
from vouchline.schemas.values import show

_UNLIKELY = 1e-4


def _breach(plan: Plan, case: Case, constraint: str, values: Mapping[str, Any]) -> str | None:
    """Why it does not hold for these answers, if it does not."""
    trial = with_answers(case, {q.name: q.typed(values[q.name]) for q in plan.constraints[constraint]})
    evaluate(plan, (constraint,), [trial])
    if constraint not in trial.facts or constraint in trial.failed:
        return why_not(plan, trial, constraint)
    read = ", ".join(plan.mask.said(trial.facts, name) for name in plan.steps[constraint].reads)
    return None if trial.facts[constraint] else f"{constraint} = False ({read})"


def _answers(case: Case) -> dict[str, Any]:
    return {name: verdict.value for name, verdict in case.verdicts.items() if verdict.status != "abstain"}


def _due(plan: Plan, answers: Mapping[str, Any]) -> list[str]:
    return [name for name, asked in plan.constraints.items() if all(question.name in answers for question in asked)]


def repair_constraints(plan: Plan, case: Case) -> None:
    """Put models' proposals right, to the most probable answers that agree. Rules' and forced answers are fixed."""
    answers = _answers(case)
    # Each group is mended apart, so that a conflict in one leaves the others to be mended.
    for group, names in ties(plan, _due(plan, answers)):
        if broken := [name for name in group if _breach(plan, case, name, answers)]:
            items = [(name, *option) for name in names for option in _options(plan, case, name)]
            limits = [limit for name in names for limit in one_of(n for n, item in enumerate(items) if item[0] == name)]
            limits += [limit for name in group for limit in _forbidden(plan, case, name, items)]
            chosen = choose([round(1000 * math.log(max(score, _UNLIKELY))) for *_, score in items], limits)
            for name, value, score in (items[place] for place in sorted(chosen or ())):
                if value != answers[name]:
                    _replace(case, name, value, score, broken)


def _options(plan: Plan, case: Case, name: str) -> Iterator[tuple[Any, float]]:
    question, verdict = next(q for q in plan.questions if q.name == name), case.verdicts[name]
    scores = case.model_runs[name].proposal["scores"] if name in case.model_runs and verdict.status == "ok" else []
    yield verdict.value, next((score for value, score in scores if value == verdict.value), 1.0)
    for value, score in scores:
        if value != verdict.value and score > 0 and not objection(plan, question, case, value, {}):
            yield value, score


def _forbidden(plan: Plan, case: Case, constraint: str, items: Sequence[tuple[str, Any, float]]) -> Iterator[Limit]:
    asked = plan.constraints[constraint]
    for places in product(*([n for n, item in enumerate(items) if item[0] == question.name] for question in asked)):
        if _breach(plan, case, constraint, dict(items[place][:2] for place in places)):
            yield dict.fromkeys(places, 1), len(places) - 1


def _replace(case: Case, name: str, value: Any, score: float, broken: Sequence[str]) -> None:
    """The fit knows nothing of such answers, so this one is trusted no further than the model scored it."""
    run, verdict, score = case.model_runs[name], case.verdicts[name], min(score, 1.0)
    run.proposal = run.proposal | {"value": value, "confidence": score, "scores": [[value, score]]}
    if "risk" in run.proposal:
        run.proposal["risk"] = max(round(1 - score, 6), run.proposal["risk"])
    why = f"{show(value)} is its most probable answer that keeps {', '.join(broken)}"
    case.verdicts[name] = Verdict("ok", value, [*verdict.reasons, why])


def enforce(plan: Plan, case: Case) -> None:
    """The last word, whoever answered: answers that conflict go to a person, who is left the rulings that agree."""
    answers = _answers(case)
    for name in _due(plan, answers):
        if why := _breach(plan, case, name, answers):
            asked = [question.name for question in plan.constraints[name]]
            forced = [one for one in asked if case.verdicts[one].status == "forced"]
            for one in asked if forced == asked else [one for one in asked if one not in forced]:
                verdict = case.verdicts[one]
                allowed = [verdict.value] if one in forced else verdict.allowed
                case.overrule(one, Verdict("abstain", None, [why, *verdict.reasons], allowed))
    answers = _answers(case)
    for name, asked_of in plan.constraints.items():
        if len(left := [question for question in asked_of if question.name not in answers]) == 1:
            question, verdict = left[0], case.verdicts[left[0].name]
            options = verdict.allowed or (question.type.options if question.type.is_one_option else ())
            agreeing = [value for value in options if not _breach(plan, case, name, answers | {question.name: value})]
            if 0 < len(agreeing) < len(options):
                case.verdicts[question.name] = verdict._replace(allowed=agreeing)
