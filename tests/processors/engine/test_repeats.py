import json
from datetime import timedelta
from decimal import Decimal
from hashlib import sha256
from typing import Literal
from uuid import uuid4

import pytest
from pydantic import BaseModel, Field, create_model

from tests.processors.engine.harness import Harness, outcome_of
from vouchline import App
from vouchline.processors.app.app import compiled
from vouchline.processors.engine.event_index import key_row, row_key
from vouchline.processors.engine.inputs import ErasureInput, EventInput
from vouchline.processors.engine.repeats import is_conflict
from vouchline.schemas.event_digests import digests_under_earlier_models

EVENT = {"id": "a", "customer": "ann", "amount": 5, "lines": [{"sku": "x"}, {"sku": "y"}]}
RESPELT = b'{ "lines": [{"sku": "x"}, {"sku": "y"}], "amount": "5", "customer": "ann", "id": "a" }'


class Line(BaseModel):
    sku: str


class CountedLine(Line):
    count: int = 1


def order_model(**fields):
    fields = {"id": str, "customer": str, "amount": int, "note": (str, ""), "lines": list[Line]} | fields
    return create_model("Order", **fields)


def orders(**fields):
    app = App("orders", order_model(**fields), key="customer", horizon=timedelta(hours=1))
    app.question("outcome", Literal["pay"]).rule(lambda amount: "pay")
    return app


ADDED = {
    "a field": {"channel": (str, "web")},
    "two fields": {"channel": (str, "web"), "rush": (bool | None, None)},
    "a list": {"tags": (list[str], [])},
    "a generated field": {"token": (str, Field(default_factory=lambda: uuid4().hex))},
    "a nested field": {"lines": list[CountedLine]},
}
CHANGED = {"a type": {"amount": float}, "a default": {"note": (str, "none")}, "a narrower model": {"lines": list[dict]}}


def test_a_repeat_names_the_case_of_its_own_key():
    engine = Harness(orders())
    cases = {name: engine.send(EVENT | {"customer": name}).decisions[0].decision["case"] for name in ("ann", "bob")}
    assert {name: engine.send(EVENT | {"customer": name}).skips[0].case for name in cases} == cases


@pytest.mark.parametrize("edit", (ADDED | CHANGED).values(), ids=ADDED | CHANGED)
def test_the_same_bytes_are_a_repeat_whatever_became_of_the_model(edit):
    engine = Harness(orders())
    engine.send(EVENT)
    engine.deploy(orders(**edit))
    assert outcome_of(engine.send(EVENT)) == "repeat"
    assert is_conflict(outcome_of(engine.send(EVENT | {"amount": 6})))


@pytest.mark.parametrize("edit", ADDED.values(), ids=ADDED)
def test_another_spelling_is_a_repeat_after_the_model_gained_a_default(edit):
    engine = Harness(orders())
    engine.send(EVENT)
    engine.deploy(orders(**edit))
    assert outcome_of(engine.send(RESPELT)) == "repeat"


@pytest.mark.parametrize("added", ["a field", "two fields", "a list", "a nested field"])
def test_a_dump_of_the_model_is_a_repeat_after_the_model_gained_a_default(added):
    engine = Harness(orders())
    engine.send(order_model()(**EVENT).model_dump())
    engine.deploy(orders(**ADDED[added]))
    assert outcome_of(engine.send(order_model(**ADDED[added])(**EVENT).model_dump())) == "repeat"


def test_a_default_in_place_of_a_value_makes_a_conflict():
    engine = Harness(orders())
    engine.send(EVENT | {"note": "rush"})
    assert is_conflict(outcome_of(engine.send(EVENT | {"note": ""})))


def test_a_repeat_that_was_sent_within_the_horizon_is_skipped_however_late_it_is_read():
    engine = Harness(orders())
    engine.send(EVENT)
    engine.now += 3_599_999
    repeat = EventInput(engine.record(EVENT), 0)
    engine.now += 5_000_000
    assert [skip.reason for skip in engine.engine.step([repeat], engine.file).skips] == ["repeat"]


def test_a_value_for_an_added_field_makes_a_conflict():
    engine = Harness(orders())
    engine.send(EVENT)
    engine.deploy(orders(channel=(str, "web"), lines=list[CountedLine]))
    assert is_conflict(outcome_of(engine.send(EVENT | {"channel": "shop"})))
    assert is_conflict(outcome_of(engine.send(EVENT | {"lines": [{"sku": "x"}, {"sku": "y", "count": 2}]})))


def test_an_id_is_new_again_at_the_horizon():
    engine = Harness(orders())
    engine.send(EVENT)
    engine.now += 3_599_999
    assert outcome_of(engine.send(EVENT)) == "repeat"
    engine.now += 1
    assert outcome_of(engine.send(EVENT)) == "decided"


def stored_row(engine):
    return json.loads(engine.file.read(0, row_key(key_row("a", "ann"))).value)


def test_what_the_first_release_remembered_still_tells_a_repeat_from_a_conflict():
    engine = Harness(orders(channel=(str, "web")))
    row = b'{"seen":["f93b80c05ac8ec4052f84a71d70c1808",1800000001000]}'  # as commit 1787f1a stores EVENT
    engine.file.query("insert into state values (?, ?, ?)", row_key(key_row("a", "ann")), row, engine.now + 1000)
    (skip,) = engine.send(EVENT).skips
    assert (skip.reason, skip.case) == ("repeat", None)
    assert is_conflict(outcome_of(engine.send(EVENT | {"amount": 6})))


def test_the_first_release_can_read_what_is_remembered_during_a_rolling_upgrade():
    engine = Harness(orders())
    engine.send(EVENT)
    assert stored_row(engine)["seen"][:2] == ["f93b80c05ac8ec4052f84a71d70c1808", engine.now + 3_600_000]


def test_an_erased_event_leaves_no_digest_and_no_case_and_is_still_a_repeat():
    engine = Harness(orders())
    engine.send(EVENT)
    engine.deliver(ErasureInput([{"key": row_key(key_row("a", "ann")).hex(), "seen": True}], 0))
    assert stored_row(engine) == {"seen": ["", engine.now + 3_600_000]}
    assert outcome_of(engine.send(EVENT)) == "repeat"


def test_events_in_envelopes_that_differ_past_a_floats_digits_conflict():
    app = App("payments", create_model("Payment", id=str, amount=Decimal), envelope="debezium")
    app.question("outcome", Literal["pay"]).rule(lambda amount: "pay")
    engine, change = Harness(app), b'{"op": "c", "after": {"id": "a", "amount": 12345678901234567.%d}}'
    engine.send(change % 88)
    assert outcome_of(engine.send(change % 88)) == "repeat"
    assert is_conflict(outcome_of(engine.send(change % 89)))


def test_the_stored_form_of_an_admitted_event_is_read():
    """The digest of the bytes is the start of their SHA-256."""
    engine, case = Harness(orders(amount=float)), "0-" + "a" * 28
    digest = sha256(json.dumps(EVENT).encode()).hexdigest()[:16]
    row = json.dumps({"seen": ["of another model", engine.now + 1000, case, digest]}).encode()
    engine.file.query("insert into state values (?, ?, ?)", row_key(key_row("a", "ann")), row, engine.now + 1000)
    assert engine.send(EVENT).skips[0].case == case


def test_a_large_conflict_is_compared_with_only_a_few_earlier_models():
    app = orders(**{f"optional{number}": (int, 0) for number in range(20)})
    large = compiled(app).reader.read(json.dumps(EVENT | {"lines": [{"sku": "x"}] * 1000}).encode(), "", 0)
    assert len(list(digests_under_earlier_models(large))) == 3
