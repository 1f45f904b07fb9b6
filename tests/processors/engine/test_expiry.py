"""State that has expired is never read as empty."""

from datetime import datetime, timedelta

import pytest
from pydantic import BaseModel

from tests.processors.engine.harness import Harness
from vouchline import App

HOUR = 3_600_000


class Payment(BaseModel):
    id: str
    card: str
    at: datetime


def cards_app(horizon=24, within=1):
    app = App("cards", Payment, key="card", time="at", horizon=timedelta(hours=horizon))
    app.history("past", of="id", within=timedelta(hours=within))
    app.question("earlier", str).rule(lambda past: str(len(past)))
    app.question("bonus", bool).limit(True, to=1, per="card", within=timedelta(hours=1), otherwise=False).rule(
        lambda id: True
    )
    return app


@pytest.fixture
def cards():
    """Pays at so many hours from the start. It gives the answers, after checking that the case replays."""
    engine, ids = Harness(cards_app()), iter(range(100))
    start = engine.now

    def pay(card, hours, sent_at, **settings):
        engine.deploy(app := cards_app(**settings))
        engine.now = start + sent_at * HOUR
        decision = engine.send({"id": f"p{next(ids)}", "card": card, "at": start + hours * HOUR}).decisions[0].decision
        assert app.replay(engine.file.trace(decision["case"])).ok
        return [decision["answers"][question]["value"] for question in ("earlier", "bonus")]

    return pay


def test_an_event_later_than_the_horizon_is_left_to_a_person_once_state_has_expired(cards):
    assert [cards("a", 0, sent_at=0), cards("a", 0, sent_at=20)] == [["0", True], ["1", False]]
    assert cards("a", 0, sent_at=100) == [None, None]


def test_a_new_card_and_a_timely_event_are_decided_after_state_has_expired(cards):
    cards("a", 0, sent_at=0)
    assert [cards("a", 100, sent_at=100), cards("b", 77, sent_at=100)] == [["0", True], ["0", True]]


@pytest.mark.parametrize("lengthened_before_expiry", [False, True])
def test_a_longer_horizon_does_not_hide_that_state_has_expired(cards, lengthened_before_expiry):
    cards("a", 0, sent_at=0)
    if not lengthened_before_expiry:
        cards("b", 100, sent_at=100)
    assert cards("a", 0, sent_at=100, horizon=1000) == [None, None]
    assert cards("c", 150, sent_at=900, horizon=1000) == ["0", True]


def test_a_longer_history_gives_no_result_while_it_reaches_back_to_what_has_expired(cards):
    cards("a", 0, sent_at=0)
    assert cards("a", 100, sent_at=100, within=200) == [None, True]
    assert cards("a", 201, sent_at=201, within=200) == ["1", True]


def test_old_events_are_decided_while_nothing_has_expired(cards):
    assert [cards("a", -1000, sent_at=0), cards("a", -1000, sent_at=1)] == [["0", True], ["1", False]]


def test_an_event_that_is_dated_ahead_counts_when_its_time_comes(cards):
    cards("a", 500, sent_at=0)
    assert cards("a", 500, sent_at=500) == ["1", False]
