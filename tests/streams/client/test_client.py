import pytest

from tests.apps import PAYMENTS
from vouchline import Client, InvalidEvent, VouchlineError

TYPED = PAYMENTS.replace('Literal["pay", "hold", "refuse"]', "Outcome").replace(
    "LIMIT =",
    "import enum\nOutcome = enum.Enum('Outcome', {name: name for name in ('pay', 'hold', 'refuse')})\nLIMIT =",
)


def test_sending_ruling_and_reading_typed_decisions(deploy, broker):
    deployed = deploy(TYPED)
    app = deployed.load()
    client = Client(app, broker.bootstrap)
    client.send(app.model(id="a", amount="12345678901234567.89"))
    deployed.run()
    decisions = client.decisions(idle=60)
    first = next(decisions)
    assert (first.id, first["outcome"].value.name, first["outcome"].status) == ("a", "refuse", "forced")
    assert first["outcome"].reasons == ["within_limit = False (amount = 12345678901234567.89)"]
    assert app.replay(client.trace(first.case)).ok

    client.send({"id": "b", "amount": 1, "note": "unsure"})
    assert next(decisions)["outcome"].value is None
    client.label("b", "outcome", first["outcome"].value, by="desk")
    assert next(decisions)["outcome"].by == "human"
    assert len(list(client.decisions(idle=0))) == 3


def test_what_the_app_would_refuse_is_refused_before_it_is_sent(deploy, broker):
    deployed = deploy(PAYMENTS)
    client = Client(deployed.load(), broker.bootstrap)
    with pytest.raises(InvalidEvent, match="amount"):
        client.send_all([{"id": "a", "amount": 1}, {"id": "b"}, {"id": "c", "amount": 1}])
    with pytest.raises(InvalidEvent, match="not one of"):
        client.label("a", "outcome", "maybe")
    with pytest.raises(VouchlineError, match="has no case"):
        client.trace("nonsense")
    assert [event["id"] for event in deployed.read("events")] == ["a"]
