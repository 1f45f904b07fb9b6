"""The driver behind `serve --no-broker`."""

import asyncio
import json
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from itertools import count

import pytest

from tests.processors.building import ORDER, shop
from tests.processors.learning.scripted import Slow, desk
from vouchline import InvalidEvent
from vouchline.processors.app.app import runtime
from vouchline.schemas.errors import Unavailable
from vouchline.serving.backend.in_process import InProcessBackend


def ask(backend, event, seconds=30):
    return asyncio.run(backend.ask(json.dumps(event).encode(), seconds))[1]


def test_a_rule_runs_once_so_an_answer_and_its_review_cannot_disagree():
    app, outcome = shop()
    calls = count()
    outcome.rule(lambda id: None if next(calls) else "refund")
    with closing(InProcessBackend(runtime(app))) as backend:
        assert ask(backend, ORDER)["answers"]["outcome"]["status"] == "ok"
        assert (next(calls), backend.index.count("reviews")) == (1, 0)


def test_other_events_pass_one_that_waits_for_the_slow_path():
    class Waiting(Slow):
        def propose(self, task, rows):
            assert released.wait(60)
            return super().propose(task, rows)

    released = threading.Event()
    app, _ = desk(slow=Waiting("loan"))
    with closing(InProcessBackend(runtime(app))) as backend:
        assert ask(backend, {"id": "hard", "sure": 0.6}, seconds=0) is None
        assert ask(backend, {"id": "easy"})["answers"]["topic"]["by"] == "s1"
        released.set()
        decision = ask(backend, {"id": "hard", "sure": 0.6})
        assert (decision["answers"]["topic"]["value"], decision["answers"]["topic"]["by"]) == ("loan", "s2")
        assert app.replay(backend.trace(decision["case"])).ok


def test_an_event_that_could_not_be_decided_is_not_remembered():
    class DownOnce(Slow):
        remote = False

        def propose(self, task, rows):
            if not self.tasks:
                self.tasks.append(task)
                raise Unavailable("the model is loading")
            return super().propose(task, rows)

    with closing(InProcessBackend(runtime(desk(using=DownOnce("loan"))[0]))) as backend:
        with pytest.raises(InvalidEvent, match="the model is loading"):
            ask(backend, {"id": "a"})
        assert ask(backend, {"id": "a"})["answers"]["topic"]["value"] == "loan"


def test_a_trace_can_be_read_while_the_apps_code_runs():
    app, outcome = shop()
    entered, released = threading.Event(), threading.Event()

    @app.fact(recorded=True)
    def looked_up(id: str) -> bool:
        return id != "slow" or entered.set() or released.wait(60)

    outcome.rule(lambda looked_up: "refund")
    with closing(InProcessBackend(runtime(app))) as backend, ThreadPoolExecutor() as pool:
        case = ask(backend, ORDER)["case"]
        ask(backend, ORDER | {"id": "slow"}, seconds=0)
        assert entered.wait(30)
        try:
            assert pool.submit(backend.trace, case).result(30).case == case
        finally:
            released.set()
