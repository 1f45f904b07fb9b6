"""What the report says of a promise over its period."""

from datetime import datetime, timedelta

import pytest

from tests.sinks.test_store import calibration, load, read
from vouchline.sinks.report.html import page
from vouchline.sinks.report.queries import figures
from vouchline.sinks.report.sections import of_period

MIDNIGHT = datetime(2026, 1, 9)


def minute(number):
    return MIDNIGHT + timedelta(minutes=number)


def record(number, state="holding", question="fraud", **more):
    times = {"at": f"{minute(number):%FT%T}Z", "expires": f"{minute(number + 5):%FT%T}Z"}
    return calibration(f"{number}.{question}.{state}.{more}", question=question, state=state, **times | more)


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    """`fraud` is stopped from minute 100 to 900, and for no time at all at 950. `route` holds."""
    records = [record(number, "stopped" if 100 <= number < 900 else "holding") for number in range(1001)]
    records.insert(950, record(950, "stopped"))
    load(
        path := tmp_path_factory.mktemp("report") / "store.duckdb",
        *records,
        *(record(n, question="route") for n in range(1001)),
    )
    return path


def report(path, since=None, until=None):
    with read(path) as opened:
        found = figures(opened, since and minute(since), until and minute(until))
    shown = of_period(found)
    return found, shown, {section.title: section.rows for section in shown.sections}


def test_a_period_that_was_mostly_stopped_is_not_said_to_hold(store):
    found, shown, rows = report(store)
    assert "from 2026-01-09 00:00:00 to 2026-01-09 16:40:00 UTC" in shown.subtitle
    assert (shown.headlines["promise"], shown.headlines["at the end"]) == ("stopped 80% of the time", "holding again")
    assert 'data-value="holding"' not in page([shown]).partition("</style>")[2]
    assert [row[:1] + row[2:4] for row in rows["The promise"]] == [
        ["fraud", "holding", "13.3 h (80%)"],
        ["route", "holding", "-"],
    ]
    assert [row[1:3] for row in rows["Stops"]] == [
        ["2026-01-09 01:40:00", "2026-01-09 15:00:00"],
        ["2026-01-09 15:50:00", "2026-01-09 15:50:00"],
    ]
    charted = [row["state"] for row in found["promises_over_time"] if row["published_at"] == minute(950)]
    assert charted[:2] == ["stopped", "holding"]


def test_a_stop_from_before_the_period_counts_only_within_it(store):
    _, shown, rows = report(store, 500, 560)
    assert shown.headlines["promise"] == "stopped"
    assert rows["Stops"] == [["fraud", "2026-01-09 01:40:00, before the period", "not by the period's end", "1.0 h"]]
    _, shown, rows = report(store, 900, 950)
    assert (shown.headlines["promise"], "Stops" in rows) == ("holding", False)


def test_a_state_lasts_with_no_record_in_the_period_unless_a_deploy_has_ended_its_promise(tmp_path):
    path = tmp_path / "store.duckdb"
    load(path, record(0, "stopped", "renamed"), record(10, "stopped"), record(100), record(100, question="route"))
    _, shown, rows = report(path, 30, 90)
    assert shown.headlines["promise"] == "stopped, stale"
    assert [(row[0], row[3]) for row in rows["The promise"]] == [("fraud", "1.0 h (100%)")]
    assert len(shown.sections[0].charts) == 1


def test_a_period_with_no_fresh_record_for_most_of_it_is_not_said_to_hold(tmp_path):
    load(path := tmp_path / "store.duckdb", record(0), record(100))
    assert report(path)[1].headlines["promise"] == "stale 95% of the time"
    assert report(path, 50)[1].headlines["promise"] == "stale 100% of the time"
