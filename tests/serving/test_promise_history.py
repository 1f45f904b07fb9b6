from itertools import groupby

from vouchline.schemas.values import iso
from vouchline.serving.backend.promise_history import HELD, PromiseHistory


def record(number, question="fraud", state="holding", at=None, **fields):
    at = 30_000 * number if at is None else at
    named = {"version": f"{question}.{number}", "question": question, "group": "", "kind": "max_error"}
    return named | {"limit": 0.05, "at": iso(at), "state": state} | fields


def history_of(records):
    history = PromiseHistory()
    for one in records:
        history.add(one)
    return history.for_charts()


def test_every_series_keeps_its_ends_and_both_sides_of_each_change_however_long_it_grows():
    stops = {7, 8, 1501, 4000}
    series = [{"question": "fraud"}, {"question": "route"}, {"question": "route", "kind": "max_missed True"}]
    shown = history_of(
        record(number, state="stopped" if number in stops and one is series[1] else "holding", **one)
        for number in range(7000)
        for one in series
    )
    assert len(shown) < 3 * (HELD + 20)
    for one in series:
        times = [found["at"] for found in shown if found.items() >= ({"kind": "max_error"} | one).items()]
        assert (times[0], times[-1]) == (iso(0), iso(30_000 * 6999))
        assert len([at for at in times if at < iso(30_000 * 3500)]) > HELD / 4
    route = [one for one in shown if (one["question"], one["kind"]) == ("route", "max_error")]
    changes = [next(group)["version"] for _, group in groupby(route, lambda one: one["state"])]
    assert changes == [f"route.{number}" for number in (0, 7, 9, 1501, 1502, 4000, 4001)]


def test_records_of_equal_time_keep_their_order_and_one_that_is_published_again_counts_once():
    sent = [record(number, state=state, at=5) for number, state in ((9, "holding"), (10, "at risk"), (2, "stopped"))]
    assert history_of([*sent, sent[0]]) == sent
