"""The sources of apps that several tests deploy."""

PAYMENTS = """
import os, time
from datetime import datetime, timedelta
from decimal import Decimal
from typing import Literal
from pydantic import BaseModel
from vouchline import Abstain, App

LIMIT = 1000

class Payment(BaseModel):
    id: str
    amount: Decimal
    payer: str = "anyone"
    note: str = ""
    at: datetime | None = None

app = App(NAME, Payment)
outcome = app.question("outcome", Literal["pay", "hold", "refuse"])

@app.fact
def words(note: str) -> int:
    if note == "kill":
        os.abort()
    if note == "hang":
        time.sleep(600)
    if note == "unsure":
        raise Abstain("the note is unclear")
    return len(note.split())

@outcome.require(otherwise="refuse")
def within_limit(amount: Decimal) -> bool:
    return amount <= LIMIT

@outcome.rule
def by_size(amount: Decimal, words: int) -> str:
    return "pay" if amount < 100 else "hold"
"""

# Each answer is how many events of the payer came before, so one lost or doubled update of state shows.
COUNTING = """
from datetime import datetime, timedelta
from pydantic import BaseModel
from vouchline import App

class Payment(BaseModel):
    id: str
    payer: str
    at: datetime = datetime(2026, 1, 1)

app = App(NAME, Payment, key="payer", time="at")
app.history("earlier", of="id", within=timedelta(days=7))

@app.question("before", str).rule
def count(earlier: list[str]) -> str:
    return str(len(earlier))
"""


def payments(options):
    return PAYMENTS.replace("App(NAME, Payment)", f"App(NAME, Payment, {options})")


def values(decisions, question="outcome"):
    return {decision["id"]: decision["answers"][question]["value"] for decision in decisions}
