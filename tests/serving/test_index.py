"""What a server that runs for long holds is bounded."""

import asyncio
from contextlib import closing

import pytest

from tests.serving.ruling_directly import ruled
from tests.serving.served_app import claims
from vouchline.processors.app.app import runtime
from vouchline.schemas.values import iso
from vouchline.serving.backend import in_process, index, recent_decisions
from vouchline.serving.backend.protocol import Conflict, NotFound


def test_only_the_newest_are_kept_of_records_that_nothing_closes(monkeypatch):
    monkeypatch.setattr(index, "NOTED", 40)
    monkeypatch.setattr(recent_decisions, "KEPT", 40)
    held, endless = index.Index(horizon=1), ("decided", "refused", "skipped", "drift")
    for at in range(200):
        held.add({"case": f"c{at}", "id": "e", "revision": 0, "at": iso(at), "answers": {}})
        for topic in (*endless, "reviews"):
            held.put(topic, str(at), {"at": iso(at)})
    assert {(held.count(topic), held.oldest(topic, 1)[0]["at"]) for topic in endless} == {(40, iso(160))}
    assert [one["case"] for one in held.with_id("e")] == [f"c{at}" for at in range(160, 200)]
    assert held.count("reviews") == 200


def test_with_no_broker_the_oldest_traces_go_but_no_id_and_no_open_review(monkeypatch):
    monkeypatch.setattr(in_process, "TRACES_KEPT", 2)
    with closing(in_process.InProcessBackend(runtime(claims()))) as backend:

        def ask(id, amount):
            return asyncio.run(backend.ask(b'{"id": "%c", "amount": %d}' % (id, amount), 30))[1]["case"]

        under_review, oldest, *_ = [ask(id, 500 if id == ord("r") else 5) for id in b"rabc"]
        assert ask(ord("a"), 5) == oldest
        with pytest.raises(NotFound):
            backend.trace(oldest)
        assert ruled(backend, under_review, "outcome", "pay", "ann")["revision"] == 1
        assert backend.runtime.replay(backend.trace(under_review)).ok


def test_a_repeat_of_a_decision_that_is_no_longer_held_is_told_its_case(monkeypatch):
    monkeypatch.setattr(recent_decisions, "KEPT", 20)
    with closing(in_process.InProcessBackend(runtime(claims()))) as backend:
        ask = lambda id: asyncio.run(backend.ask(b'{"id": "%d", "amount": 5}' % id, 30))[1]  # noqa: E731
        first, *_ = [ask(id) for id in range(21)]
        with pytest.raises(Conflict, match=first["case"]):
            ask(0)
        backend.index.forget([first["case"]])
        with pytest.raises(Conflict, match="erased"):
            ask(0)


def test_what_made_way_is_forgotten_at_the_horizon(monkeypatch):
    monkeypatch.setattr(recent_decisions, "KEPT", 20)
    monkeypatch.setattr(recent_decisions, "now", lambda: 105)
    held = index.Index(horizon=100)
    for at in range(30):
        held.add({"case": f"c{at}", "id": f"e{at}", "revision": 0, "at": iso(at), "answers": {}})
    assert [held.dropped(f"e{at}") for at in (4, 5, 9, 10)] == [[], ["c5"], ["c9"], []]
    assert held.decisions.scratch.run("select count(*) from dropped") == [(5,)]


def test_a_search_finds_capitals_beyond_ascii():
    held = index.Index(horizon=1)
    held.add({"case": "c", "id": "ÉMILE-7", "revision": 0, "at": iso(0), "answers": {}})
    assert [len(held.decisions.find(word, 5)) for word in ("ÉMILE", "émile", "emile")] == [1, 1, 0]
