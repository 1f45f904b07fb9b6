"""An envelope is opened where the app declares it, and what it holds is vetted like any event."""

from base64 import b64encode
from decimal import Decimal

import pytest
from pydantic import create_model

from tests.schemas.reading import reader, seen
from vouchline import InvalidEvent
from vouchline.schemas.events import EventReader

LONG = "12345678901234567.89"
CLOUD = '{"specversion": "1.0", "id": "outer", "type": "t", "source": "s", %s}'
CHANGE = '{"op": "u", "before": {"amount": 1}, "after": %s}'
CONNECT = '{"schema": {"type": "struct", "optional": false}, "payload": %s}'
WRAPPINGS = [
    ("cloudevents", lambda inner: CLOUD % f'"data": {inner}'),
    ("cloudevents", lambda inner: CLOUD % f'"data_base64": "{b64encode(inner.encode()).decode()}"'),
    ("debezium", lambda inner: CHANGE % inner),
    ("debezium", lambda inner: CONNECT % CHANGE % inner),
    ("connect", lambda inner: CONNECT % inner),
]
BARE = [(envelope, str) for envelope in ("cloudevents", "debezium", "connect")]


@pytest.mark.parametrize(("envelope", "wrap"), WRAPPINGS + BARE)
@pytest.mark.parametrize(
    ("hint", "amount", "expected"), [(Decimal, LONG, Decimal(LONG)), (int, f"{2**53 + 1}.0", 2**53 + 1)]
)
def test_the_event_inside_is_read_exactly(envelope, wrap, hint, amount, expected):
    assert seen(reader(hint, envelope=envelope), wrap(f'{{"amount": {amount}}}')) == repr(expected)


@pytest.mark.parametrize(("envelope", "wrap"), WRAPPINGS)
@pytest.mark.parametrize("inner", ['{"amount": true}', '{"amount": 1, "amount": 2}', "[1]", '"text"'])
def test_a_bad_event_inside_is_refused(envelope, wrap, inner):
    with pytest.raises(InvalidEvent):
        reader(int, envelope=envelope).decide(wrap(inner))


@pytest.mark.parametrize("wrap", [wrap for _, wrap in WRAPPINGS])
def test_an_envelope_that_is_not_declared_stays_shut(wrap):
    with pytest.raises(InvalidEvent, match="amount: Field required"):
        reader(int).decide(wrap('{"amount": 1}'))


@pytest.mark.parametrize(("inner", "id"), [('{"amount": 1}', "outer"), ('{"amount": 1, "id": "own"}', "own")])
def test_the_events_own_id_comes_before_the_cloudevents_id(inner, id):
    events = EventReader(create_model("Event", id=(str | None, None)), "id", None, None, "cloudevents")
    assert events.read((CLOUD % f'"data": {inner}').encode(), "place", 0).id == id


@pytest.mark.parametrize(
    ("envelope", "raw", "reason"),
    [
        ("cloudevents", CLOUD % '"data": null', "has no data"),
        ("cloudevents", CLOUD % '"data_base64": "not base64!"', "not base64"),
        ("debezium", '{"op": "d", "before": {"amount": 1}, "after": null}', "deletion"),
        ("debezium", '{"op": "u", "before": {"amount": 1}, "after": null}', "has no row"),
        ("connect", CONNECT % "null", "deletion"),
    ],
)
def test_an_envelope_with_no_event_says_why(envelope, raw, reason):
    with pytest.raises(InvalidEvent, match=reason):
        reader(int, 0, envelope=envelope).decide(raw)
