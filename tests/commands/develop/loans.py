"""The source of an app that the tests of `check` and `test` share."""

LOANS = """
from datetime import date, timedelta
from decimal import Decimal
from typing import Literal
from pydantic import BaseModel
from vouchline import App

class Loan(BaseModel):
    id: str = ""
    customer: str = "c"
    amount: Decimal
    iban: str = ""
    born: date = date(1990, 1, 1)
    note: str = ""

app = App(NAME, Loan, key="customer", sensitive=["iban", "born"])
outcome = app.question("outcome", Literal["lend", "ask", "refuse"], severity=["refuse"])
app.history("earlier", of="iban", within=timedelta(days=1))

@app.fact(recorded=True, timeout=5)
def score(iban: str, note: str) -> int:
    if note == "down":
        raise OSError(f"no file for {iban[2:]}")
    return 700

@outcome.require(otherwise="refuse")
def sound(score: int, born: date) -> bool:
    return score > 500 and born.year < 2010

@outcome.rule
def by_size(amount: Decimal, earlier: list[str]) -> str:
    return "lend" if amount <= 100 and not earlier else "ask"

@app.question("large", bool).rule
def over(amount: Decimal) -> bool:
    return amount > 100
"""
