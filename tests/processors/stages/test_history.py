from datetime import UTC, datetime, timedelta
from decimal import Decimal

import pytest
from hypothesis import given, seed, settings
from hypothesis import strategies as st
from pydantic import BaseModel

from vouchline import App, CatalogError

START = datetime(2025, 1, 1, tzinfo=UTC)
DAY = timedelta(days=1)


class Payment(BaseModel):
    id: str
    payer: str
    at: datetime
    amount: Decimal = Decimal("1.10")


def listing(of="id", horizon=30 * DAY, **options):
    """An app whose answer lists the payer's week."""
    app = App("payments", Payment, key="payer", time="at", horizon=horizon)
    app.history("earlier", of=of, within=7 * DAY, **options)
    app.question("seen", str).rule(lambda earlier: " ".join(map(repr if of != "id" else str, earlier)))
    return app


def pay(app, id, day, payer="ann"):
    return app.decide({"id": id, "payer": payer, "at": START + day * DAY})


@seed(1)
@settings(max_examples=60)
@given(st.lists(st.tuples(st.sampled_from("ab"), st.integers(0, 16)), max_size=10), st.sampled_from([None, 1, 3]))
def test_a_history_is_the_keys_window_in_event_time_in_any_order_of_arrival(events, last):
    app = listing(last=last)
    for index, (payer, day) in enumerate(events):
        window = sorted((d, i) for i, (p, d) in enumerate(events[:index]) if p == payer and day - 7 < d <= day)
        expected = [str(i) for _, i in window][-(last or len(events)) :]
        assert pay(app, str(index), day, payer)["seen"].value.split() == expected


@pytest.mark.parametrize(
    ("gap", "seen"),
    [(timedelta(0), "a"), (7 * DAY - timedelta(milliseconds=1), "a"), (7 * DAY, ""), (-timedelta(milliseconds=1), "")],
)
def test_the_window_holds_its_end_and_not_its_start(gap, seen):
    app = listing()
    pay(app, "a", 0)
    assert app.decide({"id": "b", "payer": "ann", "at": START + gap})["seen"].value == seen


def test_an_event_sent_twice_is_not_its_own_past_and_counts_once():
    app = listing()
    assert [pay(app, id, 0)["seen"].value for id in "aab"] == ["", "", "a"]


def test_values_keep_their_type():
    app = listing(of="amount")
    pay(app, "a", 0)
    assert pay(app, "b", 1)["seen"].value == "Decimal('1.10')"


def test_replay_sees_the_history_as_it_was_and_adds_nothing():
    app = listing()
    decisions = [pay(app, "a", 0), pay(app, "b", 2), pay(app, "late", 1)]
    assert all(listing().replay(decision.trace).ok and app.replay(decision.trace).ok for decision in decisions)
    assert pay(app, "c", 3)["seen"].value == "a late b"


@pytest.mark.parametrize(("options", "days"), [({"horizon": DAY}, [0, 20]), ({"last": 1}, range(15))])
def test_an_event_whose_past_has_been_dropped_abstains(options, days):
    app = listing(**options)
    for day in days:
        pay(app, str(day), day)
    decision = pay(app, "late", 1)
    assert "earlier is incomplete" in decision["seen"].reasons[0]
    assert app.replay(decision.trace).ok


def test_last_serves_a_busy_key_without_end():
    app = listing(last=2)
    assert [pay(app, str(index), 0)["seen"].value for index in range(40)][-1] == "37 38"


def test_an_event_dated_far_ahead_does_not_push_out_the_present():
    app, today = listing(), (datetime.now(UTC) - START).days
    pay(app, "a", today)
    pay(app, "ahead", today + 10_000)
    assert pay(app, "b", today)["seen"].value == "a"


@pytest.mark.parametrize(
    ("key", "options", "message"),
    [
        (None, {}, "key=FIELD"),
        ("payer", {"of": "sum"}, "names sum"),
        ("payer", {"within": 7}, "within= in the history earlier"),
        ("payer", {"last": 0}, "last= in the history earlier"),
    ],
)
def test_a_faulty_history_is_named(key, options, message):
    with pytest.raises(CatalogError, match=message):
        App("payments", Payment, key=key).history("earlier", **{"of": "id", "within": DAY} | options)
