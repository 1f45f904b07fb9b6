"""Applying a question's `limit`: turn the cases that want the limited answer into claims, and overrule the losers."""

import math
from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta
from decimal import Context, Decimal
from typing import Any, NamedTuple, Self

from vouchline.processors.cases.case import Case, Verdict
from vouchline.processors.cases.model_runs import QuotaOutcome
from vouchline.processors.cases.reasons import LimitNotEvaluated, LimitReached, Reason, Reasons
from vouchline.processors.catalog.plan import Plan, PlannedQuestion
from vouchline.processors.catalog.quotas import Quota
from vouchline.processors.checks.answer_checks import objection
from vouchline.processors.execution.context import Claim, QuotaCounter, StageContext
from vouchline.processors.execution.executor import why_not
from vouchline.processors.state.store import state_key
from vouchline.schemas.values import dump, millis, plain

_LARGEST = 10**15
_EXACT = Context(prec=5000, traps=[])


class _CounterName(NamedTuple):
    """A counter's name in the trace: `fact` for a question's first limit, and `fact@place` for a later one."""

    fact: str
    """The fact that it is counted by, or an empty string."""
    place: int

    def __str__(self) -> str:
        return f"{self.fact}@{self.place}" if self.place else self.fact

    @classmethod
    def read(cls, name: str) -> Self:
        fact, _, place = name.partition("@")
        return cls(fact, int(place or 0))


class _NoClaim(ValueError):
    """A fact that the limit reads has no result, or is not a number that it can use."""

    def __init__(self, problem: Reason | str) -> None:
        self.reason = LimitNotEvaluated(problem)


def apply_quotas(
    plan: Plan, question: PlannedQuestion, cases: Sequence[Case], context: StageContext
) -> dict[Case, QuotaOutcome]:
    """Let the cases that have the limited answer compete for it. Returns each claim's outcome, for the trace."""
    limited_answer = question.quotas[0].answer
    claims: dict[Case, Claim] = {}
    for case in cases:
        verdict = case.verdicts[question.name]
        if verdict.status != "abstain" and verdict.value == limited_answer:
            try:
                claims[case] = _claim(plan, question, case)
            except ValueError as error:
                _abstain(question, case, error.reason if isinstance(error, _NoClaim) else str(error))
    outcomes: dict[Case, QuotaOutcome] = {}
    for case, claim in list(claims.items()):
        if case.granted.get(question.name) == _terms_of(claim):
            outcomes[case] = QuotaOutcome(full=[], among=0)
            del claims[case]
    with context.lock:
        outcomes |= zip(claims, context.allocate_quota(question, list(claims.values())), strict=True)
    for case, outcome in outcomes.items():
        if outcome.get("expired"):
            _abstain(
                question, case, LimitNotEvaluated("the event came too late, and its period's count may have expired")
            )
        elif outcome["full"]:
            _refuse(plan, question, case, outcome["full"])
        elif case in claims:
            case.granted = {**case.granted, question.name: _terms_of(claims[case])}
    return outcomes


def _terms_of(claim: Claim) -> dict[str, int]:
    """What a claim adds to each count."""
    return {counter.key.hex(): counter.uses for counter in claim.counters.values()}


def _abstain(question: PlannedQuestion, case: Case, reason: Reason | str) -> None:
    """Leave a claim to a person. An answer that a hard check forced is the only one that they may give."""
    verdict = case.verdicts[question.name]
    allowed = [verdict.value] if verdict.status == "forced" else None
    case.overrule(question.name, Verdict("abstain", None, [*verdict.reasons, reason], allowed))


def _claim(plan: Plan, question: PlannedQuestion, case: Case) -> Claim:
    for quota in question.quotas:
        for name in quota.reads:
            if name not in case.facts:
                raise _NoClaim(why_not(plan, case, name))
    worth = _worth(plan, question, case)
    counters = {
        str(_CounterName(fact, place)): counter
        for place, quota in enumerate(question.quotas)
        for fact, counter in _counters(plan, question, quota, case)
    }
    return Claim(counters, worth)


def _worth(plan: Plan, question: PlannedQuestion, case: Case) -> float:
    """The fact that `worth=` names. Without one, the log odds that the answer is right."""
    for quota in question.quotas:
        if quota.worth:
            return float(_number(plan, case, quota.worth))
    run = case.model_runs.get(question.name)
    confidence = 1.0
    if run and run.answer and run.answer["confidence"]:
        confidence = run.answer["confidence"]
    return max(math.log((confidence + 1e-4) / (1.0001 - confidence)), 0.01)


def counter_keys(plan: Plan, question: PlannedQuestion, case: Case) -> list[bytes]:
    """The state keys of the counts that the case adds to if it gets the limited answer, if they are known."""
    try:
        return [counter.key for counter in _claim(plan, question, case).counters.values()]
    except ValueError:
        return []


def _counters(plan: Plan, question: PlannedQuestion, quota: Quota, case: Case) -> Iterator[tuple[str, QuotaCounter]]:
    """The counters of one limit that the case would add to, each with the fact that it is counted by."""
    span = quota.within // timedelta(milliseconds=1) if quota.within else 0
    until = case.time - case.time % span + span if span else None
    renames = plan.renames
    answer = renames.first_answer(question.name, quota.answer)
    window = [renames.first_question(question.name), dump(answer).decode(), str(span), str(until)]
    if quota.uses:
        window.append(plan.first_name(quota.uses))

    def counter(*group: str) -> QuotaCounter:
        limit, uses = _whole(plan, case, quota.to), _whole(plan, case, quota.uses or 1)
        return QuotaCounter(state_key("limit", *window, *group), limit, uses, until)

    if not quota.per:
        yield "", counter()
    for fact in quota.per:
        if (value := case.facts[fact]) is not None:
            if fact in renames.options and plan.is_answer(fact):
                value = renames.first_answer(fact, plain(value))
            yield fact, counter(plan.first_name(fact), _key_text(value))


def _key_text(value: Any) -> str:
    """A value as part of a state key. Equal values, such as 1 and 1.0, give the same text."""
    if isinstance(value, datetime):
        value = millis(value)
    if type(value) in (int, float, Decimal):
        return str(Decimal(str(value)).normalize(_EXACT))
    return dump(plain(value)).decode()


def _number(plan: Plan, case: Case, fact: str) -> Any:
    value = case.facts[fact]
    if not (isinstance(value, int | float | Decimal) and 0 <= value <= _LARGEST):
        raise _NoClaim(f"{plan.mask.show_fact(case.facts, fact)} is no number from 0 to {_LARGEST:,}")
    return value


def _whole(plan: Plan, case: Case, number_or_fact: int | str) -> int:
    if not isinstance(number_or_fact, str):
        return number_or_fact
    number = _number(plan, case, number_or_fact)
    if number != int(number):
        raise _NoClaim(f"{plan.mask.show_fact(case.facts, number_or_fact)} is no whole number")
    return int(number)


def _refuse(plan: Plan, question: PlannedQuestion, case: Case, full: list[str]) -> None:
    """Replace an answer for which there was no room with the limit's `otherwise=`, or with an abstention."""
    reached: dict[Quota, list[str]] = {}
    for fact, place in map(_CounterName.read, full):
        # A case that is run again under another catalog may name a limit that is gone.
        quota = question.quotas[min(place, len(question.quotas) - 1)]
        counted_by = reached.setdefault(quota, [])
        if fact in case.facts:
            counted_by.append(plan.mask.show_fact(case.facts, fact))
    verdict = case.verdicts[question.name]
    reasons: Reasons = [LimitReached(quota.answer, facts, quota.reason) for quota, facts in reached.items()]
    reasons += verdict.reasons
    otherwise = next((quota.otherwise for quota in reached if quota.otherwise is not None), None)
    if verdict.status == "forced":
        case.overrule(question.name, Verdict("abstain", None, reasons, [verdict.value]))
    elif otherwise is None or objection(plan, question, case, otherwise):
        case.overrule(question.name, Verdict("abstain", None, reasons))
    else:
        case.overrule(question.name, Verdict("forced", otherwise, reasons))
