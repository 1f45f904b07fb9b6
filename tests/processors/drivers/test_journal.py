"""A guard's journal file is a driver of the engine."""

import sqlite3
from contextlib import closing

import pytest

from tests.processors.systems.test_guard import call, guarding, send
from vouchline import InvalidEvent


def cautious(**terms):
    guard = guarding(**terms)
    guard.budget(send, to=0)
    return guard


def change(journal, sql):
    with closing(sqlite3.connect(journal, isolation_level=None)) as db:
        return db.execute(sql).fetchall()


def test_a_held_call_can_be_ruled_on_after_the_guard_has_changed(tmp_path):
    held = cautious().runner(tmp_path / "journal").call(call())
    runner = cautious(once=True).runner(tmp_path / "journal")
    runner.rule(held, "allow", by="bo")
    assert runner.call(call()).status == "done"
    assert [cautious().replay(trace).status for trace in runner.traces()] == ["ok"]


@pytest.mark.parametrize("indexed", [True, False], ids=["as written here", "as version 0.1.0 wrote it"])
def test_only_the_first_ruling_counts_and_a_refused_one_leaves_nothing(tmp_path, indexed):
    runner = cautious().runner(journal := tmp_path / "journal")
    held = runner.call(call())
    if not indexed:
        change(journal, "delete from state")
    with pytest.raises(InvalidEvent, match="not one of"):
        runner.rule(held, "maybe", by="bo")
    runner.rule(held, "deny", by="bo")
    if not indexed:
        change(journal, "delete from state")
    state = change(journal, "select * from state")
    for verdict in ("deny", "allow"):
        with pytest.raises(InvalidEvent, match="not open"):
            runner.rule(held, verdict, by="bo")
    assert change(journal, "select * from state") == state
    assert (runner.call(call()).status, runner.call(call()).decision.revision) == ("denied", 1)
