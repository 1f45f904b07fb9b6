"""An event is the same however it is handed over, and wherever it is read."""

import time
from datetime import date, datetime
from decimal import Decimal
from types import MappingProxyType
from uuid import uuid4

import pytest
from pydantic import BaseModel, Field, SecretStr, field_validator

from tests.schemas.reading import reader, seen
from vouchline import InvalidEvent
from vouchline.schemas.event_digests import digest_of_fields
from vouchline.schemas.events import EventReader

LONG = Decimal("12345678901234567.89")


class Order(BaseModel):
    id: int | str | None = None
    customer: str = "anyone"
    at: datetime | date | None = None
    tags: dict[str, int] = {}
    receipt: str = Field(default_factory=lambda: uuid4().hex)

    @field_validator("customer")
    @classmethod
    def known(cls, customer):
        return {"anyone": "anyone", "ann": "ann", "": ""}[customer]


class Line(BaseModel):
    price: Decimal = Field(validation_alias="unitPrice", serialization_alias="cost")


def read(raw, key=None):
    return EventReader(Order, "id", key, "at", None).read(raw, "place", 77)


@pytest.fixture
def zone(monkeypatch):
    def move(name):
        monkeypatch.setenv("TZ", name)
        time.tzset()

    yield move
    monkeypatch.undo()
    time.tzset()


@pytest.mark.parametrize(
    "event",
    [
        {"amount": LONG},
        MappingProxyType({"amount": LONG}),
        reader(Decimal).model(amount=LONG),
        f'{{"amount": {LONG}}}',
        f'\ufeff {{"amount": {LONG}}}\r\n'.encode(),
    ],
)
def test_a_mapping_a_model_text_and_bytes_with_a_bom_are_one_event(event):
    assert seen(reader(Decimal), event) == repr(LONG)


def test_a_model_with_aliases_inside_can_be_handed_over():
    app = reader(list[Line])
    assert seen(app, app.model(amount=[Line(unitPrice=LONG)])) == f"[Line(price={LONG!r})]"


def test_a_secret_is_never_decided_as_its_mask():
    app = reader(str)
    with pytest.raises(InvalidEvent, match="secret"):
        app.decide(reader(SecretStr).model(amount="hunter2"))


@pytest.mark.parametrize(
    "event",
    [
        None,
        7,
        {"amount": float("nan")},
        {"amount": Decimal("Infinity")},
        {"amount": True},
        {"amount": object()},
        {"amount": 1, "unread": "\ud800"},
        '{"amount": 1, "unread": "\ud800"}',
    ],
)
def test_a_python_value_that_a_topic_would_refuse_is_refused(event):
    with pytest.raises(InvalidEvent):
        reader(float).decide(event)


def test_a_naive_datetime_is_decided_in_one_zone_and_replays_in_another(zone):
    app = reader(datetime, time="amount")
    zone("JST-9")
    decision = app.decide({"amount": datetime(2026, 1, 9, 23, 30)})
    zone("PST8")
    assert decision["seen"].value == "datetime.datetime(2026, 1, 9, 23, 30)"
    assert app.replay(decision.trace).ok


@pytest.mark.parametrize("at", [b"1970-01-02", b"1970-01-02T00:00:00", b"1970-01-02T01:00:00+01:00"])
def test_an_event_time_with_no_zone_counts_as_utc(zone, at):
    zone("JST-9")
    assert read(b'{"at": "%s"}' % at).time == 86_400_000


@pytest.mark.parametrize(
    ("raw", "key", "expected"),
    [
        (b"{}", None, ("place", "place", 77)),
        (b'{"id": 0}', None, ("0", "0", 77)),
        (b'{"id": "a", "customer": "ann"}', "customer", ("a", "ann", 77)),
    ],
)
def test_id_key_and_time_have_their_defaults(raw, key, expected):
    assert read(raw, key)[:3] == expected


@pytest.mark.parametrize(
    ("raw", "reason"),
    [
        (b'{"id": ""}', "id: it is empty"),
        (b'{"customer": ""}', "customer: it is empty"),
        (b'{"customer": "bob"}', "a validator of Order raised KeyError"),
    ],
)
def test_an_empty_name_or_a_validator_that_breaks_refuses_the_event(raw, reason):
    with pytest.raises(InvalidEvent, match=reason):
        read(raw, "customer")


def test_a_generated_default_is_kept_for_replay():
    assert len(seen(reader(str, Field(default_factory=lambda: uuid4().hex)), {}).strip("'")) == 32


def test_two_sendings_of_one_event_have_one_content_however_they_are_spelt():
    first = digest_of_fields(read(b'{"id": "a", "tags": {"x": 1, "y": 2}}'))
    assert digest_of_fields(read(b'{"tags":{"y":"2","x":1},"id":"\\u0061"}')) == first
    assert digest_of_fields(read(b'{"id": "a", "tags": {"x": 1, "y": 3}}')) != first


def test_a_part_that_mutates_its_input_spoils_neither_replay_nor_the_callers_event():
    app, event = reader(list[int]), {"amount": [1, 2]}

    @app.question("last", str).rule
    def popped(amount) -> str:
        return str(amount.pop())

    decision = app.decide(event)
    assert (decision["last"].value, event) == ("2", {"amount": [1, 2]})
    assert app.replay(decision.trace).ok
