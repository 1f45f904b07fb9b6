"""A shop's refund desk: refund at once, have the goods inspected, or decline."""

from datetime import date, datetime, timedelta
from decimal import Decimal
from typing import Literal

from pydantic import BaseModel, Field

from vouchline import Abstain, App

RETURN_DAYS = 30
WARRANTY_DAYS = 365
NO_QUESTIONS_ASKED = Decimal(100)


class Request(BaseModel):
    id: str
    customer: str
    asked: datetime
    delivered: date | None = None
    paid: Decimal = Field(gt=0)
    amount: Decimal = Field(gt=0)
    reason: Literal["defective", "wrong item", "changed mind"]


app = App("refunds", Request, key="customer", time="asked", window=timedelta(hours=6))
outcome = app.question("outcome", Literal["refund", "inspect", "decline"], severity=["decline", "inspect"])
app.history("earlier_this_week", of="amount", within=timedelta(days=7))


@app.fact
def days_held(delivered: date | None, asked: datetime) -> int:
    if delivered is None:
        raise Abstain("the carrier has not reported a delivery")
    return (asked.date() - delivered).days


@app.fact
def days_allowed(reason: str) -> int:
    return WARRANTY_DAYS if reason == "defective" else RETURN_DAYS


@app.fact
def requests_this_week(earlier_this_week: list[Decimal]) -> int:
    return len(earlier_this_week) + 1


@outcome.require(otherwise="decline")
def in_time(days_held: int, days_allowed: int) -> bool:
    return days_held <= days_allowed


@outcome.require(otherwise="decline")
def no_more_than_paid(amount: Decimal, paid: Decimal) -> bool:
    return amount <= paid


@outcome.require(otherwise="inspect")
def not_a_habit(requests_this_week: int) -> bool:
    return requests_this_week < 3


@app.check
def small(amount: Decimal) -> bool:
    return amount <= NO_QUESTIONS_ASKED


@outcome.rule
def by_size_and_fault(small: bool, reason: str) -> str:
    return "refund" if small or reason == "wrong item" else "inspect"
