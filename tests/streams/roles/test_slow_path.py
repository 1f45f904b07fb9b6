"""The repair role: slow cases are parked, worked on apart, and decided once."""

import threading
from collections import Counter

import pytest

from tests.apps import values
from tests.deployment import eventually
from tests.llm_server import HANG, LLMServer, answer, error

TICKETS = """
from datetime import timedelta
from typing import Literal
from pydantic import BaseModel
from vouchline import App, Budget
from vouchline.deciders import LLM, Proposal

class Ticket(BaseModel):
    id: str
    text: str

class Keywords:
    fingerprint = "keywords:1"

    def propose(self, task, rows):
        sure, unsure = {"cards": 0.99, "fraud": 0.01}, {"cards": 0.6, "fraud": 0.4}
        return [Proposal.best_of(sure if row["text"] == "easy" else unsure) for row in rows]

app = App(NAME, Ticket)
team = app.question("team", Literal["cards", "fraud", "board"])
team.learn(
    reads=["text"], min_confidence=0.9, audit=0, using=Keywords(), slow=LLM("any", url=URL, timeout=100),
    budget=[Budget(seconds=100)],
)

@team.require
def not_the_board(team: str) -> bool:
    return team != "board"
"""


@pytest.fixture
def server():
    with LLMServer(lambda request: answer("fraud", 0.95)) as started:
        yield started


@pytest.fixture
def app(deploy, server):
    return deploy(TICKETS.replace("URL", repr(server.url)))


def tickets(text, count):
    return [{"id": f"{text}{number}", "text": text} for number in range(count)]


def answered_by(decisions):
    assert set(Counter(decision["id"] for decision in decisions).values()) == {1}
    return Counter(decision["answers"]["team"]["by"] for decision in decisions)


def held_until(released):
    def script(request):
        released.wait(200)
        return answer("fraud", 0.95)

    return script


@pytest.mark.parametrize("flags", [[], pytest.param(["--split"], marks=pytest.mark.soak)], ids=["fused", "split"])
def test_what_system_1_leaves_goes_to_the_llm_through_the_checks_and_then_to_a_person(app, server, flags):
    def script(request):
        if request.text == "broken":
            return error(400)
        return answer("board" if request.text == "stubborn" or not request.feedback else "fraud", 0.95)

    server.script = script
    app.run(*flags)
    app.produce(*({"id": text, "text": text} for text in ("easy", "hard", "stubborn", "broken")))
    assert values(app.read(count=4), "team") == {"easy": "cards", "hard": "fraud", "stubborn": None, "broken": None}
    assert Counter(request.text for request in server.requests) == {"hard": 2, "stubborn": 2, "broken": 1}
    reviews = {review["id"]: review["questions"]["team"] for review in app.read("reviews", 2)}
    assert [(c["by"], c["value"]) for c in reviews["stubborn"]["candidates"]] == [("s1", "cards"), ("s2", "board")]

    app.produce({"id": "stubborn", "question": "team", "value": "cards"}, topic="labels")
    assert app.read(count=5)[-1]["answers"]["team"]["by"] == "human"
    assert app.audit() == {"ok": 4}
    assert len(server.requests) == 5


@pytest.mark.soak
def test_a_hung_llm_delays_no_fast_event_and_causes_no_rebalance(app, server):
    with (app.directory / "client.properties").open("a") as properties:
        properties.write("max.poll.interval.ms=6000\n")
    server.script = held_until(released := threading.Event())
    run = app.run("--concurrency", "2").await_log("repair-0: ready")
    app.produce(*tickets("hard", 60))  # more than the pool holds
    eventually(lambda: len(server.requests) == 2)
    assignments = run.log.read_text().count("ready, on")
    app.produce(*tickets("easy", 100))
    assert answered_by(app.read(count=100)) == {"s1": 100}
    assert not released.wait(8)  # past the time in which a member must poll
    assert (len(server.requests), run.log.read_text().count("ready, on")) == (2, assignments)

    released.set()
    assert answered_by(app.read(count=160)) == {"s1": 100, "s2": 60}
    assert len(server.requests) == 60


@pytest.mark.soak
def test_a_rebalance_and_a_kill_during_calls_still_give_one_decision_each(app, server):
    server.script = held_until(released := threading.Event())
    run = app.run("--concurrency", "40").await_log("repair-0: ready")
    app.produce(*tickets("hard", 30))
    eventually(lambda: len(server.requests) == 30)
    app.run("--only", "repair", state="second")
    eventually(lambda: len(server.requests) > 30)  # both now work on the cases that moved
    run.worker("repair-0").kill()
    released.set()
    assert answered_by(app.read(count=30)) == {"s2": 30}
    assert app.audit() == {"ok": 30}


@pytest.mark.soak
def test_a_periods_budget_is_kept_across_workers_and_a_crash(app, server):
    app.edit("Budget(seconds=100)", "Budget(calls=1), Budget(calls=5, per=timedelta(days=36500))")
    run = app.run("--workers", "2").await_log("repair-0: ready, on partitions 0, 1\n").await_log("repair-1: ready")
    app.produce(*tickets("hard", 20))
    assert answered_by(app.read(count=20)) == {"s2": 5, None: 15}
    run.kill()
    app.run(state="elsewhere")
    app.produce(*tickets("later", 1))
    assert "spent its budget" in app.read(count=21)[-1]["answers"]["team"]["reasons"][-1]
    assert len(server.requests) == 5


@pytest.mark.soak
def test_cases_parked_for_a_slow_path_that_a_deploy_removes_are_still_decided(app, server):
    server.script = lambda request: HANG
    run = app.run()
    app.produce(*tickets("hard", 3))
    eventually(lambda: server.requests)
    run.stop()
    app.edit(f'slow=LLM("any", url={server.url!r}, timeout=100),', "")
    app.run()
    assert answered_by(app.read(count=3)) == {None: 3}
    assert app.audit() == {"ok": 3}
