"""Release rollout: from a canary's errors, what share of the traffic should the release get next?

The goal is at most 1% of requests failing. A release that is surely worse goes back to 0. One that is surely within it
moves up a step, unless a freeze is on. Any other stays. On Friday and at the weekend, none moves past 25%.
Where a release has a migration that cannot be undone, a person decides on a move to 100 or back to 0.
"""

from collections.abc import Iterator
from datetime import datetime
from math import sqrt
from typing import Literal, Self

from pydantic import BaseModel, Field, model_validator

from vouchline import App, Estimate

Share = Literal[0, 5, 25, 100]
STEP_UP: dict[Share, Share] = {0: 5, 5: 25, 25: 100, 100: 100}
GOAL_PERCENT, FRIDAY = 1.0, 4


class Canary(BaseModel):
    id: str
    service: str
    at: datetime
    share: Share
    requests: int = Field(gt=0)
    errors: int = Field(ge=0)
    irreversible: bool = False

    @model_validator(mode="after")
    def _possible(self) -> Self:
        if self.errors > self.requests:
            raise ValueError("there are more errors than requests")
        return self


app = App("rollout", Canary, key="service", time="at")
error_percent = app.question("error_percent", Estimate)
next_share = app.question("next_share", Share)
app.knows("freezes", list[str], about="service", kind="gate", item="*")


@app.fact
def failing(errors: int, requests: int) -> Estimate:
    """In percent, with Wilson's interval at two standard errors, which holds up where errors are few."""
    middle, half = errors + 2, 2 * sqrt(errors * (requests - errors) / requests + 1)
    low, high = (round(100 * bound / (requests + 4), 2) for bound in (middle - half, middle + half))
    return Estimate(value=round(100 * errors / requests, 2), low=low, high=high)


@error_percent.rule
def as_measured(failing: Estimate) -> Estimate:
    return failing


@next_share.search
def boldest_first(share: Share) -> Iterator[Share]:
    yield from (STEP_UP[share], share, 0)


@next_share.require
def earned(next_share: Share, share: Share, failing: Estimate) -> bool:
    if failing.low > GOAL_PERCENT:
        return next_share == 0
    return next_share <= share or failing.high <= GOAL_PERCENT


@next_share.require
def not_in_a_freeze(next_share: Share, share: Share, freezes: list[str]) -> bool:
    return next_share <= share or not freezes


@next_share.require
def not_into_the_weekend(next_share: Share, share: Share, at: datetime) -> bool:
    return next_share <= max(share, 25) or at.weekday() < FRIDAY


@app.constraint
def a_person_takes_what_cannot_be_undone(next_share: Share, share: Share, irreversible: bool) -> bool:
    return not irreversible or next_share == share or next_share not in (0, 100)
