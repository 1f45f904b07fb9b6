"""Consumer credit by points, with the reasons that an adverse-action notice must give.

The fields are those of the Statlog German Credit data. The points are made up, and fitted to nothing.
"""

from enum import StrEnum
from typing import Literal

from pydantic import BaseModel, Field

from vouchline import App

APPROVE_FROM, REFER_FROM = 60, 45
MAX_AMOUNT, MAX_MONTHS = 15_000, 60
REASONS_GIVEN = 3


class Application(BaseModel):
    id: str
    amount: int = Field(gt=0)
    months: int = Field(gt=0)
    checking: Literal["overdrawn", "low", "ample", "none"]
    savings: Literal["unknown", "under 100", "under 500", "under 1000", "1000 or more"]
    employed: Literal["no", "under 1 year", "under 4 years", "under 7 years", "7 years or more"]
    repaid: Literal["all", "all here", "so far", "late", "critical"]
    instalment_band: int = Field(ge=1, le=4)
    guarantor: bool = False
    age: int | None = None
    personal_status: str | None = None
    foreign_worker: bool | None = None


class Reason(StrEnum):
    TOO_MUCH = "amount or term is over the limit"
    CHECKING = "balance of the checking account"
    TERM = "length of the term"
    REPAYMENT = "repayment of earlier credit"
    SAVINGS = "savings"
    EMPLOYMENT = "length of employment"
    INSTALMENT = "instalment against income"


BEST = {
    Reason.CHECKING: 25,
    Reason.TERM: 20,
    Reason.REPAYMENT: 15,
    Reason.SAVINGS: 15,
    Reason.EMPLOYMENT: 15,
    Reason.INSTALMENT: 10,
}
CHECKING = {"overdrawn": 0, "low": 10, "ample": 25, "none": 20}
REPAID = {"all": 15, "all here": 15, "so far": 12, "late": 5, "critical": 0}
SAVINGS = {"unknown": 5, "under 100": 2, "under 500": 7, "under 1000": 12, "1000 or more": 15}
EMPLOYED = {"no": 0, "under 1 year": 4, "under 4 years": 9, "under 7 years": 13, "7 years or more": 15}

app = App("credit", Application)
PROTECTED = ["age", "personal_status", "foreign_worker"]
outcome = app.question("outcome", Literal["approve", "refer", "decline"], off_limits=PROTECTED)
adverse_reasons = app.question("adverse_reasons", list[Reason], off_limits=PROTECTED)


@outcome.require(otherwise="decline")
@adverse_reasons.require(otherwise=[Reason.TOO_MUCH])
def within_limits(amount: int, months: int) -> bool:
    return amount <= MAX_AMOUNT and months <= MAX_MONTHS


@app.fact
def points(
    checking: str, months: int, repaid: str, savings: str, employed: str, instalment_band: int
) -> dict[Reason, int]:
    return {
        Reason.CHECKING: CHECKING[checking],
        Reason.TERM: 20 if months <= 12 else 13 if months <= 24 else 6 if months <= 36 else 0,
        Reason.REPAYMENT: REPAID[repaid],
        Reason.SAVINGS: SAVINGS[savings],
        Reason.EMPLOYMENT: EMPLOYED[employed],
        Reason.INSTALMENT: 13 - 3 * instalment_band,
    }


@app.fact
def score(points: dict[Reason, int], guarantor: bool) -> int:
    return sum(points.values()) + (10 if guarantor else 0)


@outcome.rule
def by_score(score: int) -> str:
    return "approve" if score >= APPROVE_FROM else "refer" if score >= REFER_FROM else "decline"


@adverse_reasons.rule
def where_most_was_lost(score: int, points: dict[Reason, int]) -> list[Reason]:
    lost = {reason: BEST[reason] - got for reason, got in points.items() if got < BEST[reason]}
    return [] if score >= APPROVE_FROM else sorted(lost, key=lambda reason: -lost[reason])[:REASONS_GIVEN]
