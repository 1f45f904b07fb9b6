from datetime import date
from typing import Literal

import pytest
from pydantic import BaseModel

from tests.processors.building import ORDER, Order, outcome_of, part, shop
from vouchline import Answer, App, CatalogError, InvalidEvent, VouchlineError


class Return(BaseModel):
    id: str
    bought: date
    asked: date
    amount: int


app = App("returns", Return)
outcome = app.question("outcome", Literal["refund", "inspect", "decline"])


@app.fact
def age_days(bought: date, asked: date) -> int:
    return (asked - bought).days


@outcome.require(otherwise="decline")
def in_time(age_days: int) -> bool:
    return age_days <= 30


@app.check
def small(amount: int) -> bool:
    return amount < 100


@outcome.rule
def by_size(small: bool) -> str:
    return "refund" if small else "inspect"


EVENT = {"id": "r1", "bought": "2026-01-02", "asked": "2026-01-09", "amount": 40}


@pytest.mark.parametrize(
    ("change", "answer"),
    [
        ({}, Answer("refund", "ok", "s1", 1.0, ["small = True"])),
        ({"amount": 100}, Answer("inspect", "ok", "s1", 1.0, ["small = False"])),
        ({"asked": "2026-02-02"}, Answer("decline", "forced", "s1", 1.0, ["in_time = False (age_days = 31)"])),
    ],
)
def test_the_example_of_the_contract_decides_and_replays(change, answer):
    decision = app.decide(EVENT | change)
    assert decision["outcome"] == answer
    assert (decision.id, decision.revision, decision.app, decision.version) == ("r1", 0, "returns", app.version)
    assert app.replay(decision.trace).ok


def test_decorated_functions_stay_callable():
    assert age_days(date(2026, 1, 2), date(2026, 1, 9)) == 7
    assert (in_time(31), small(40), by_size(False)) == (False, True, "inspect")


@pytest.mark.parametrize("form", [Return.model_validate, lambda event: Return(**event).model_dump_json()])
def test_an_event_may_be_a_model_or_json(form):
    assert app.decide(form(EVENT))["outcome"].value == "refund"


def test_an_invalid_event_names_its_field():
    with pytest.raises(InvalidEvent, match="amount") as raised:
        app.decide(EVENT | {"amount": "many"})
    assert isinstance(raised.value, VouchlineError)


def test_a_repeated_id_gets_a_case_of_its_own():
    assert app.decide(EVENT).case != app.decide(EVENT).case


def test_a_part_declared_after_first_use_counts():
    app, outcome = shop()
    outcome.rule(part("always", "refund"))
    before = app.decide(ORDER)
    outcome.require(otherwise="decline")(part("never", False))
    assert outcome_of(app).value == "decline"
    assert app.version != before.version


@pytest.mark.parametrize(
    ("name", "model", "options", "message"),
    [
        ("my shop", Order, {}, "name 'my shop'"),
        ("shop", dict, {}, "pydantic model"),
        ("shop", Order, {"key": "buyer"}, "key= names buyer"),
        ("shop", Order, {"time": "amount"}, "time= names amount"),
        ("shop", Order, {"horizon": 7}, "horizon= must be a positive timedelta"),
    ],
)
def test_a_wrong_setting_is_named(name, model, options, message):
    with pytest.raises(CatalogError, match=message):
        App(name, model, **options)
