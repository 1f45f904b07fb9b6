from datetime import date, timedelta
from decimal import Decimal
from itertools import chain, repeat
from types import SimpleNamespace
from typing import Literal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import BaseModel, Field

from tests.processors.engine.harness import Harness
from tests.processors.learning.scripted import desk
from vouchline import App
from vouchline.processors.changes import counterfactuals
from vouchline.schemas.masks import MASK
from vouchline.sinks.render.terminal import what_ifs


class Address(BaseModel):
    floor: int = Field(2, ge=0)


class Claim(BaseModel):
    id: str = "c"
    count: int = 40
    price: Decimal = Decimal("19.99")
    weight: float = 1.5
    bought: date = date(2026, 3, 1)
    tier: Literal["basic", "plus", "gold"] = "basic"
    opened: bool = False
    note: str = "please refund it now"
    address: Address = Address()
    sizes: list[int] = [3, 9]
    stock: dict[str, int] = {"bolts": 4}


def claims(rule, **options):
    app = App("claims", Claim, **options)
    app.question("granted", bool).rule(rule)
    return app


def smallest(app, question="granted", unmasked=False, **event):
    found = app.explain(app.decide(event).trace, unmasked=unmasked).flips[question]
    return [{change.field: change.now for change in one.changes} for one in found]


@pytest.mark.parametrize(
    ("rule", "expected"),
    [
        (lambda count: count < 1234, [{"count": 1234}]),
        (lambda count: 30 < count < 45, [{"count": 45}]),
        (lambda count: count >= 0, [{"count": -1}]),
        (lambda price: price <= 250, [{"price": "250.01"}]),
        (lambda weight: weight > 0.7, [{"weight": 0.7}]),
        (lambda bought: bought >= date(2025, 12, 24), [{"bought": "2025-12-23"}]),
        (lambda tier: tier == "gold", [{"tier": "gold"}]),
        (lambda opened: not opened, [{"opened": True}]),
        (lambda note: "refund" in note, [{"note": "please it now"}]),
        (lambda note: note == "urgent", [{"note": "urgent"}]),
        (lambda address: address.floor < 7, [{"address.floor": 7}]),
        (lambda address: address.floor >= 0, []),
        (lambda sizes: max(sizes) < 12, [{"sizes.1": 12}, {"sizes.0": 12}]),
        (lambda stock: stock["bolts"] > 1, [{"stock.bolts": 1}]),
        (lambda count, opened: count < 44 and not opened, [{"count": 44}, {"opened": True}]),
        (lambda count, tier: count > 99 and tier == "plus", [{"count": 100, "tier": "plus"}]),
        (lambda count, price: count > 99 and price < 5, [{"count": 100, "price": "4.99"}]),
    ],
)
def test_the_smallest_changes_come_first(rule, expected):
    rule.__name__ = "rule"
    assert smallest(claims(rule)) == expected


@settings(max_examples=25)
@given(st.integers(0, 500), st.integers(1, 200), st.integers(201, 500))
def test_the_smallest_change_of_a_number_is_that_of_brute_force(start, low, high):
    def within(count: int) -> bool:
        return low <= count <= high if low <= start <= high else count >= low if start < low else count <= high

    ((_, found),) = smallest(claims(within), count=start)[0].items()
    assert abs(found - start) == min(abs(n - start) for n in range(502) if within(n) != within(start))


def test_waiting_for_a_busy_machine_uses_up_no_share_of_the_search(monkeypatch):
    def many(count: int) -> bool:
        return count > 50

    clock = chain([0, 0, 0], repeat(9))
    monkeypatch.setattr(counterfactuals, "time", SimpleNamespace(monotonic=clock.__next__, thread_time=lambda: 0))
    assert smallest(claims(many)) == [{"count": 51}]


def test_a_field_that_a_lookup_has_read_is_not_varied():
    def rule(rating: int, count: int) -> bool:
        return rating > 1

    app = claims(rule)

    @app.fact(recorded=True)
    def rating(tier: str) -> int:
        return 5 if tier == "basic" else 0

    story = app.explain(app.decide({}).trace)
    assert list(what_ifs(story)) == ["granted: no change of one or two fields was found"]


def test_a_sensitive_field_is_named_without_its_values():
    def rule(count: int) -> bool:
        return count < 50

    app = claims(rule, sensitive=["count"])
    assert (smallest(app), smallest(app, unmasked=True)) == ([{"count": MASK}], [{"count": 50}])


def test_a_learned_answer_is_searched_with_its_model():
    assert smallest(desk()[0], "topic", sure=0.82)[0] == {"sure": 0.79}


def test_the_case_of_another_catalog_is_not_searched():
    def rule(count: int) -> bool:
        return count < 50

    story = desk()[0].explain(claims(rule).decide({}).trace)
    assert story.flips == {} and "not searched" in next(what_ifs(story))


@pytest.mark.parametrize("ending", ["ruling", "default"])
def test_flips_lead_away_from_the_answer_that_a_person_or_a_default_gave(ending):
    app = App("claims", Claim)
    outcome = app.question("outcome", Literal["pay", "decline", "escalate"])
    outcome.review(within=timedelta(minutes=1), otherwise="decline")

    @outcome.rule
    def by_size(count: int, opened: bool):
        if opened or 45 <= count < 50:
            return "decline"
        return "escalate" if count >= 50 else "pay" if count <= 10 else None

    engine = Harness(app)
    engine.send({"id": "c"})
    if ending == "ruling":
        engine.label(id="c", question="outcome", value="decline")
    else:
        engine.wait(61)
    (trace,) = engine.file.traces()
    story = app.explain(trace)
    assert story.revisions[-1]["outcome"].value == "decline"
    assert [(flip.changes[0].now, flip.answer) for flip in story.flips["outcome"]] == [(50, "escalate")]
