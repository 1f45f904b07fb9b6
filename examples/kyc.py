"""KYC screening: may this applicant open an account? The countries are invented, and the policy is no legal advice.

A minor is refused, as is a name on the watchlist with the same birth date. A namesake goes to a person. An expired
passport is asked for again. Public office, a high-risk country and deposits over 10,000 a month are one risk each,
and two of them call for enhanced diligence. A country that nobody has rated goes to a person.

The watchlist and the ratings are knowledge, so they change with no release, and a trace says which entries it read.
"""

import re
import unicodedata
from datetime import date
from decimal import Decimal
from typing import Literal

from pydantic import BaseModel, Field

from vouchline import Abstain, App

LARGE_DEPOSITS = Decimal(10_000)


class Applicant(BaseModel):
    id: str
    customer: str
    applied: date
    full_name: str
    born: date
    passport_expires: date
    country: str
    public_office: bool = False
    monthly_deposits: Decimal = Field(ge=0)


PERSONAL = ["full_name", "born", "passport_expires", "name_key", "listed_births"]
app = App("kyc", Applicant, subject="customer", sensitive=PERSONAL)
outcome = app.question("outcome", Literal["accept", "enhanced", "resubmit", "refuse"], severity=["refuse"])
app.knows("listed_births", list[date], about="name_key")
app.knows("country_risk", Literal["standard", "high"], about="country")


@app.fact
def name_key(full_name: str) -> str:
    """The same for "Zoë Nobody" and "NOBODY, Zoe". Real screening also needs aliases and transliterations."""
    letters = "".join(c for c in unicodedata.normalize("NFKD", full_name.casefold()) if not unicodedata.combining(c))
    return " ".join(sorted(re.findall(r"\w+", letters)))


@outcome.require(otherwise="refuse")
def adult(born: date, applied: date) -> bool:
    return (born.year + 18, born.month, born.day) <= (applied.year, applied.month, applied.day)


@outcome.require(otherwise="refuse")
def not_listed(born: date, listed_births: list[date]) -> bool:
    if listed_births and born not in listed_births:
        raise Abstain("a namesake is on the watchlist")
    return not listed_births


@outcome.require(otherwise="resubmit")
def passport_valid(passport_expires: date, applied: date) -> bool:
    return passport_expires >= applied


@app.fact
def risks(public_office: bool, country_risk: str, monthly_deposits: Decimal) -> int:
    return public_office + (country_risk == "high") + (monthly_deposits > LARGE_DEPOSITS)


@outcome.rule
def by_risks(risks: int) -> str:
    return "enhanced" if risks >= 2 else "accept"
