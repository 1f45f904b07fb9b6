"""An answer of which there is only so much."""

import random
from datetime import datetime, timedelta
from itertools import product

import pytest
from pydantic import BaseModel

from vouchline import App, CatalogError
from vouchline.processors.execution.context import Claim, QuotaCounter
from vouchline.processors.stages.dispatch.quota_allocation import allot
from vouchline.processors.state.store import MemoryStore


class Grant(BaseModel):
    id: str = "g"
    fund: str | None = "arts"
    amount: float = 1
    at: datetime = datetime(2026, 1, 1)


def grants(**limit):
    app = App("grants", Grant, time="at")

    @app.question("granted", bool).limit(True, **limit).rule
    def positive(amount: float) -> bool:
        return amount > 0

    def decide(**fields):
        decision = app.decide(fields)
        assert app.replay(decision.trace).ok
        return decision["granted"]

    return decide


def test_a_limit_is_kept_for_each_value_and_window_and_names_itself():
    decide = grants(to=100, per="fund", uses="amount", within=timedelta(days=1), otherwise=False)
    assert [decide(amount=amount).value for amount in (60, 60, 40, 1)] == [True, False, True, False]
    assert decide(amount=100, fund="sport").value is decide(amount=100, at="2026-01-02T00:00").value is True
    assert decide(amount=500, fund=None).value is True
    late = decide(at="2026-01-01T23:59")
    assert (late.status, late.reasons[0]) == ("forced", "the limit on True is reached for fund = 'arts'")
    assert "amount = 0.5 is no whole number" in decide(amount=0.5, fund="new").reasons[-1]


def test_with_no_otherwise_a_person_decides_and_other_answers_are_not_counted():
    decide = grants(to=1)
    assert [decide(amount=amount).value for amount in (-1, 1, -1, 1)] == [False, True, False, None]


@pytest.mark.parametrize(
    "limit", [{"to": -1}, {"to": 1, "per": "fnud"}, {"to": 1, "wait": 5}, {"to": 1, "otherwise": True}]
)
def test_a_faulty_limit_shows_at_start_up(limit):
    with pytest.raises(CatalogError, match="limit"):
        grants(**limit)()


@pytest.mark.parametrize("seed", range(20))
def test_claims_together_get_the_highest_worth_that_brute_force_finds(seed):
    chance = random.Random(seed)
    ledgers = [{"left": b"l%d" % chance.randrange(3), "right": b"r%d" % chance.randrange(3)} for _ in range(9)]
    counts = [
        {side: QuotaCounter(key, 3, chance.randint(1, 3), None) for side, key in keys.items()} for keys in ledgers
    ]
    claims = [Claim(own, chance.randint(1, 50)) for own in counts]

    def worth(granted):
        chosen = [claim for claim, given in zip(claims, granted, strict=True) if given]
        used = [one for claim in chosen for one in claim.counters.values()]
        loads = [sum(one.uses for one in used if one.key == key) for keys in ledgers for key in keys.values()]
        return sum(claim.worth for claim in chosen) if max(loads) <= 3 else -1

    granted = [not told["full"] for told in allot(MemoryStore(), claims, now=0, horizon=0)]
    assert worth(granted) == max(map(worth, product([False, True], repeat=9)))


def test_the_count_of_a_window_far_ahead_is_kept_until_that_window_is_over():
    class Kept(MemoryStore):
        def put(self, key, value, expires):
            expiries[key] = expires

    expiries = {}
    allot(Kept(), [Claim({"": QuotaCounter(b"key", 1, 1, 10**14)}, 1)], now=0, horizon=5)
    assert expiries[b"key"] == 10**14 + 5


def test_one_moment_is_one_value_in_any_zone():
    decide = grants(to=1, per="at", otherwise=False)
    assert [decide(at=at).value for at in ("2026-01-01T10:00Z", "2026-01-01T11:00+01:00")] == [True, False]
