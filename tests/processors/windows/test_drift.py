import random
from datetime import date, datetime
from decimal import Decimal
from typing import Annotated, Literal

import pytest
from pydantic import AfterValidator, BaseModel, create_model

from benchmarks.loop import Loop
from tests.processors.building import part
from vouchline import App
from vouchline.processors.app.app import compiled
from vouchline.processors.windows.drift import Strangeness


class Order(BaseModel):
    id: str
    amount: Decimal
    weight: float
    channel: Literal["web", "shop"]
    country: str
    note: str | None
    tags: list[str] = []


def orders(count, chance, **changed):
    usual = {
        "amount": lambda: round(chance.gauss(100, 20), 2),
        "weight": lambda: chance.expovariate(1e-3) - 5,
        "channel": lambda: chance.choice(["web", "shop"]),
        "country": lambda: chance.choice(["Freedonia", "Sylvania", "Ruritania"]),
        "note": lambda: chance.choice([None, "word " * chance.randrange(60)]),
    }
    return [{"id": str(chance.random())} | {f: draw() for f, draw in (usual | changed).items()} for _ in range(count)]


def drift_of(events, batch=50):
    app = App("shop", Order)

    @app.question("large", bool).rule
    def over(amount: Decimal) -> bool:
        return amount > 120

    loop = Loop(app, apart=500)
    for start in range(0, len(events), batch):
        loop.decide(events[start : start + batch])
    assert "Freedonia" not in str(loop.summaries)
    return loop.published["drift"]


@pytest.mark.parametrize(
    ("field", "draw", "what"),
    [
        ("weight", lambda chance: chance.expovariate(3e-4), "or more"),
        ("channel", lambda chance: "web", "shop"),
        ("country", lambda chance: chance.choice(["Freedonia", "Elbonia"]), "hash bucket"),
        ("note", lambda chance: None, "(none)"),
        ("note", lambda chance: chance.choice([None, "word " * 500]), "length about"),
    ],
)
def test_the_field_that_moved_is_named_once_with_when_and_how(field, draw, what):
    chance = random.Random(1)
    (drift,) = drift_of(orders(1199, chance) + orders(1200, chance, **{field: lambda: draw(chance)}))
    assert (drift["kind"], drift["name"], drift["start"]) == ("field", field, "2100-01-01T00:10:00.000Z")
    assert what in drift["what"]
    assert drift["p_value"] < 1e-4 < abs(drift["after"] - drift["before"])


def test_a_move_in_the_answers_is_named_beside_its_cause():
    chance = random.Random(2)
    found = drift_of(orders(1199, chance) + orders(600, chance, amount=lambda: round(chance.gauss(130, 20), 2)))
    assert [(drift["kind"], drift["name"]) for drift in found] == [("answers", "large"), ("field", "amount")]


def test_a_steady_stream_raises_no_alarm():
    assert drift_of(orders(20_000, random.Random(3)), batch=500) == []


def digits(count, chance, shares=(0.6, 0.3, 0.1)):
    return "".join(chance.choices("012", shares, k=count))


def test_unfamiliar_inputs_raise_one_alarm_for_each_shift_and_false_ones_at_the_stated_rate():
    chance, detector = random.Random(4), Strangeness()
    assert sum(bool(Strangeness().observe(digits(1000, chance))) for _ in range(300)) <= 3
    for _ in range(2):
        assert detector.observe(digits(1000, chance)) is None
        assert detector.observe(digits(150, chance, (0.35, 0.25, 0.4))).after > 0.2
        assert detector.observe(digits(1000, chance, (0.35, 0.25, 0.4))) is None


def test_odd_times_and_changed_types_cost_neither_a_decision_nor_a_window():
    class Odd(BaseModel):
        id: str
        at: datetime
        tags: Annotated[str, AfterValidator(str.split)]

    app = App("odd", Odd, time="at")
    app.question("fine", bool).rule(part("always", True))
    loop = Loop(app, apart=60_000)
    for number, at in enumerate(["0001-01-01T00:00+01:00"] + ["9999-12-31T00:00Z"] * 5):
        assert loop.decide([{"id": f"o{number}", "at": at, "tags": "a b"}])[0]["fine"].value
    assert len(loop.published["_windows"]) >= 2


def _window_of(kind):
    app = App("a", create_model("E", at=kind), time="at")
    app.question("fine", bool).rule(lambda: True)
    return compiled(app).window


def test_events_dated_by_day_have_windows_of_a_day():
    lengths = [_window_of(kind) for kind in (date, datetime, date | None)]
    assert lengths == [86_400_000, 60_000, 86_400_000]
