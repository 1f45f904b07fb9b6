"""Expense claims, decided on what the receipt says. Each value is a quote, which the decision cites."""

import re
from datetime import date
from decimal import Decimal
from typing import Literal

from pydantic import BaseModel, Field

from vouchline import App

CLAIM_DAYS = 60
NO_QUESTIONS_ASKED = Decimal(75)


class Claim(BaseModel):
    id: str
    employee: str
    filed: date
    claimed: Decimal = Field(gt=0)
    receipt: str


app = App("expenses", Claim, subject="employee")
outcome = app.question("outcome", Literal["pay", "approval", "decline"], severity=["decline"])
outcome.cites("receipt", required=True)

AMOUNT = r"\W*?(?:GBP|£)? ?(-?[\d,]+\.\d\d)"
# Add a Tagger() or a SpanModel() to a list for the receipts that no pattern fits.
app.extract("total", Decimal, of="receipt", using=[rf"(?i)amount paid{AMOUNT}", rf"(?im)^total{AMOUNT}"])
app.extract("bought", date, of="receipt", using=r"\d\d/\d\d/\d{2,4}|\d{1,2} [A-Z][a-z]{2,8} \d{4}", locale="en_GB")
app.extract("alcohol", str | None, of="receipt", using=lambda text: re.search(r"(?i)\b(wine|beer|gin|whisky)\b", text))


@outcome.require(otherwise="decline")
def no_more_than_paid(claimed: Decimal, total: Decimal) -> bool:
    return claimed <= total


@outcome.require(otherwise="decline")
def in_time(bought: date, filed: date) -> bool:
    return 0 <= (filed - bought).days <= CLAIM_DAYS


@outcome.rule
def by_size(total: Decimal, alcohol: str | None) -> str:
    return "pay" if total <= NO_QUESTIONS_ASKED and alcohol is None else "approval"
