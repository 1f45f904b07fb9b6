"""An answer of which there is only so much: which of the cases that are dispatched together get it."""

import math
from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta
from decimal import Context, Decimal
from typing import Any, NamedTuple, Self

from vouchline.processors.cases.case import Case, Verdict
from vouchline.processors.cases.model_runs import QuotaOutcome
from vouchline.processors.catalog.plan import Plan, PlannedQuestion
from vouchline.processors.catalog.quotas import Quota
from vouchline.processors.checks.answer_checks import objection
from vouchline.processors.execution.context import Claim, Ledger, StageContext
from vouchline.processors.execution.executor import why_not
from vouchline.processors.state.store import state_key
from vouchline.schemas.values import dump, millis, plain, show

_LARGEST = 10**15
_EXACT = Context(prec=5000, traps=[])


class _LedgerName(NamedTuple):
    """The trace has it as `fact` for a question's first limit, and as `fact@place` for a later one."""

    fact: str
    """The one that it is counted by, if any."""
    place: int

    def __str__(self) -> str:
        return f"{self.fact}@{self.place}" if self.place else self.fact

    @classmethod
    def read(cls, name: str) -> Self:
        fact, _, place = name.partition("@")
        return cls(fact, int(place or 0))


def apply_quotas(
    plan: Plan, question: PlannedQuestion, cases: Sequence[Case], context: StageContext
) -> dict[Case, QuotaOutcome]:
    """Returns what each case that claimed the answer was told, for its trace."""
    quota, claims = question.quotas[0], dict[Case, Claim]()
    for case in cases:
        if (verdict := case.verdicts[question.name]).status != "abstain" and verdict.value == quota.answer:
            try:
                claims[case] = _claim(plan, question, case)
            except ValueError as error:
                allowed = [verdict.value] if verdict.status == "forced" else None
                case.overrule(question.name, Verdict("abstain", None, [*verdict.reasons, str(error)], allowed))
    with context.lock:
        told = dict(zip(claims, context.allocate_quota(question, list(claims.values())), strict=True))
    for case, record in told.items():
        if record["full"]:
            _refuse(plan, question, case, record["full"])
    return told


def _claim(plan: Plan, question: PlannedQuestion, case: Case) -> Claim:
    if lacking := [name for quota in question.quotas for name in quota.reads if name not in case.facts]:
        raise ValueError(f"its limit cannot be evaluated: {why_not(plan, case, lacking[0])}")
    if fact := next((quota.worth for quota in question.quotas if quota.worth), None):
        worth = float(_number(plan, case, fact))
    else:
        run = case.model_runs.get(question.name)
        confidence = (run.answer["confidence"] if run and run.answer else None) or 1.0
        worth = max(math.log((confidence + 1e-4) / (1.0001 - confidence)), 0.01)
    ledgers = {
        str(_LedgerName(name, place)): ledger
        for place, quota in enumerate(question.quotas)
        for name, ledger in _ledgers(plan, question, quota, case)
    }
    return Claim(ledgers, worth)


def _ledgers(plan: Plan, question: PlannedQuestion, quota: Quota, case: Case) -> Iterator[tuple[str, Ledger]]:
    span = quota.within // timedelta(milliseconds=1) if quota.within else 0
    until = case.time - case.time % span + span if span else None
    window = question.name, dump(quota.answer).decode(), str(span), str(until), *filter(None, [quota.uses])
    held = [(name, _spelling(case.facts[name])) for name in quota.per if case.facts[name] is not None]
    for which in held if quota.per else [()]:
        most, uses = (_whole(plan, case, given) for given in (quota.to, quota.uses or 1))
        yield which[0] if which else "", Ledger(state_key("limit", *window, *which), most, uses, until)


def _spelling(value: Any) -> str:
    """One for values that are equal."""
    if isinstance(value, datetime):
        value = millis(value)
    if type(value) in (int, float, Decimal):
        return str(Decimal(str(value)).normalize(_EXACT))
    return dump(plain(value)).decode()


def _number(plan: Plan, case: Case, name: str) -> Any:
    value = case.facts[name]
    if not (isinstance(value, int | float | Decimal) and 0 <= value <= _LARGEST):
        said = plan.mask.said(case.facts, name)
        raise ValueError(f"its limit cannot be evaluated: {said} is no number from 0 to {_LARGEST:,}")
    return value


def _whole(plan: Plan, case: Case, given: int | str) -> int:
    if isinstance(given, str) and (number := _number(plan, case, given)) != int(number):
        raise ValueError(f"its limit cannot be evaluated: {plan.mask.said(case.facts, given)} is no whole number")
    return int(case.facts[given]) if isinstance(given, str) else given


def _refuse(plan: Plan, question: PlannedQuestion, case: Case, full: list[str]) -> None:
    verdict, reached = case.verdicts[question.name], dict[Quota, list[str]]()
    for name, place in map(_LedgerName.read, full):
        # A case that is run again under another catalog may name a limit that is gone.
        named = reached.setdefault(question.quotas[min(place, len(question.quotas) - 1)], [])
        named += [plan.mask.said(case.facts, name)] if name in case.facts else []
    reasons = [
        quota.because or f"the limit on {show(quota.answer)} is reached{' for ' * bool(named)}{', '.join(named)}"
        for quota, named in reached.items()
    ] + verdict.reasons
    otherwise = next((quota.otherwise for quota in reached if quota.otherwise is not None), None)
    if verdict.status == "forced":
        case.overrule(question.name, Verdict("abstain", None, reasons, [verdict.value]))
    elif otherwise is None or objection(plan, question, case, otherwise, {}):
        case.overrule(question.name, Verdict("abstain", None, reasons))
    else:
        case.overrule(question.name, Verdict("forced", otherwise, reasons))
