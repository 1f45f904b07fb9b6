"""An answer of which there is only so much: which of the cases that are dispatched together get it."""

import math
from collections.abc import Sequence
from datetime import datetime, timedelta
from decimal import Context, Decimal
from typing import Any

from vouchline.processors.around import Around, Claim, Record
from vouchline.processors.case import Case, Verdict
from vouchline.processors.catalog.capacities import Capacity
from vouchline.processors.catalog.plan import Plan, PlannedQuestion
from vouchline.processors.check.answers import objection
from vouchline.processors.evaluation import why_not
from vouchline.processors.state import state_key
from vouchline.schemas.values import dump, millis, plain, show

_LARGEST = 10**9
_EXACT = Context(prec=5000, traps=[])


def share(plan: Plan, question: PlannedQuestion, cases: Sequence[Case], around: Around) -> dict[Case, Record]:
    """Returns what each case that claimed the answer was told, for its trace."""
    capacity, claims = question.capacity, dict[Case, Claim]()
    assert capacity
    for case in cases:
        if (verdict := case.verdicts[question.name]).status != "abstain" and verdict.value == capacity.answer:
            try:
                claims[case] = _claim(plan, question, capacity, case)
            except ValueError as error:
                allowed = [verdict.value] if verdict.status == "forced" else None
                case.overrule(question.name, Verdict("abstain", None, [*verdict.reasons, str(error)], allowed))
    with around.turn:
        told = dict(zip(claims, around.allot(question, list(claims.values())), strict=True))
    for case, record in told.items():
        if record["full"]:
            _refuse(plan, question, capacity, case, record["full"])
    return told


def _claim(plan: Plan, question: PlannedQuestion, capacity: Capacity, case: Case) -> Claim:
    if lacking := [name for name in capacity.reads if name not in case.facts]:
        raise ValueError(f"its limit cannot be evaluated: {why_not(plan, case, lacking[0])}")
    span = capacity.within // timedelta(milliseconds=1) if capacity.within else 0
    until = case.time - case.time % span + span if span else None
    window = question.name, dump(capacity.answer).decode(), str(span), str(until)
    held = {name: _spelling(case.facts[name]) for name in capacity.per if case.facts[name] is not None}
    ledgers = {name: state_key("limit", *window, name, value) for name, value in held.items()}
    most, uses = (_whole(plan, case, given) for given in (capacity.to, capacity.uses or 1))
    if capacity.worth:
        worth = float(_number(plan, case, capacity.worth))
    else:
        confidence = case.learned.get(question.name, {}).get("answer", {}).get("confidence") or 1.0
        worth = max(math.log((confidence + 1e-4) / (1.0001 - confidence)), 0.01)
    return Claim(ledgers if capacity.per else {"": state_key("limit", *window)}, most, uses, worth, until)


def _spelling(value: Any) -> str:
    """One for values that are equal."""
    if isinstance(value, datetime):
        value = millis(value)
    return (
        str(Decimal(str(value)).normalize(_EXACT))
        if type(value) in (int, float, Decimal)
        else dump(plain(value)).decode()
    )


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


def _refuse(plan: Plan, question: PlannedQuestion, capacity: Capacity, case: Case, full: list[str]) -> None:
    verdict, named = case.verdicts[question.name], [plan.mask.said(case.facts, name) for name in full if name]
    reasons = [
        f"the limit on {show(capacity.answer)} is reached{' for ' * bool(named)}{', '.join(named)}",
        *verdict.reasons,
    ]
    if verdict.status == "forced":
        case.overrule(question.name, Verdict("abstain", None, reasons, [verdict.value]))
    elif capacity.otherwise is None or objection(plan, question, case, capacity.otherwise, {}):
        case.overrule(question.name, Verdict("abstain", None, reasons))
    else:
        case.overrule(question.name, Verdict("forced", capacity.otherwise, reasons))
