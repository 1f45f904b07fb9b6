"""A guard's journal file is a driver of the engine."""

import sqlite3
from contextlib import closing

import pytest

from tests.processors.systems.test_guard import call, guarding, send
from vouchline import InvalidEvent
from vouchline.deciders import Proposal
from vouchline.processors.app.app import runtime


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


def test_a_ruling_that_is_only_in_the_trace_stands(tmp_path):
    """Version 0.1.0, which may share the file, leaves the state as it was."""
    runner = cautious().runner(journal := tmp_path / "journal")
    held = runner.call(call())
    state = change(journal, "select * from state")
    runner.rule(held, "deny", by="bo")
    with closing(sqlite3.connect(journal, isolation_level=None)) as db:
        db.executemany("replace into state values (?, ?, ?)", state)
    with pytest.raises(InvalidEvent, match="not open"):
        runner.rule(held, "allow", by="cy")
    assert runner.call(call()).status == "denied"


def test_a_ruling_teaches_only_if_it_is_committed(tmp_path, monkeypatch):
    class Sure:
        fingerprint = "sure:1"

        def propose(self, task, rows):
            return [Proposal("allow", 0.5 if "bo" in row["proposal"] else 1.0) for row in rows]

    guard, taught = guarding().ask_if_wanted(using=Sure(), min_confidence=0.9, audit=0), []
    monkeypatch.setattr(runtime(guard).models, "teach", lambda question, case, lesson: taught.append(lesson.answer))
    runner = guard.runner(tmp_path / "journal")
    with pytest.raises(InvalidEvent, match="not open"):
        runner.rule(runner.call(call(to="ana")), "deny", by="cy")
    runner.rule(runner.call(call(to="bo")), "allow", by="cy")
    assert taught == ["allow"]
