"""An app that leaves every payment to a person, in editions that ask for more or less approval."""

from datetime import timedelta
from functools import cache
from typing import Literal, NamedTuple

from pydantic import BaseModel

from vouchline import App

ANSWERS = ("approve", "hold", "decline")
DUE_AFTER = 3_600_000


class Payment(BaseModel):
    id: str
    amount: int | None


class Edition(NamedTuple):
    approved: tuple[str, ...]
    """The rulings that need a second person."""
    over: int | None = None
    has_payout: bool = False


@cache
def deployed(edition):
    app, over = App("payments", Payment), edition.over
    outcome = app.question("outcome", Literal[ANSWERS])
    outcome.rule(lambda amount: None)
    outcome.review(
        within=timedelta(milliseconds=DUE_AFTER),
        otherwise="decline",
        approval=edition.approved == ANSWERS or edition.approved or False,
        approval_when=over and (lambda amount: amount > over),
    )
    if edition.has_payout:
        app.question("payout", bool).rule(lambda outcome: outcome == "approve")
    return app
