import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.processors.building import ORDER, shop
from tests.processors.learning.scripted import Slow, desk
from vouchline import Budget
from vouchline.processors.changes import counterfactuals
from vouchline.processors.execution.threads import BoundedThreads, NoFreeThread, TimedOut
from vouchline.processors.learning import question_model

PATIENCE = 20
NO_THREAD = "timed out waiting for a thread: its earlier calls have not returned"


class Service:
    """Hangs every call until it is released, and remembers the threads that called it."""

    def __init__(self):
        self.threads, self.released = [], threading.Event()

    def call(self):
        self.threads.append(threading.current_thread())
        self.released.wait()

    def release(self):
        self.released.set()
        for thread in self.threads:
            thread.join(PATIENCE)


@pytest.fixture
def service():
    yield (service := Service())
    service.released.set()


def test_a_hung_lookup_holds_64_threads_fails_closed_starves_no_other_and_recovers(service):
    app, outcome = shop()

    @app.fact(recorded=True, timeout=0.01)
    def standing() -> str:
        service.call()
        return "refund"

    outcome.rule(lambda standing: standing)
    app.question("healthy", bool).rule(timeout=PATIENCE)(lambda: True)
    decisions = [app.decide(ORDER) for _ in range(150)]
    assert len(service.threads) == 64
    assert all(one["outcome"].status == "abstain" and one["healthy"].value is True for one in decisions)
    assert decisions[-1]["outcome"].reasons[0].endswith(f"standing {NO_THREAD}")
    assert app.replay(decisions[-1].trace).status == "ok"
    service.release()
    assert any(app.decide(ORDER)["outcome"].value == "refund" for _ in range(100))


def test_a_pure_part_that_found_no_thread_replays_after_its_threads_have_returned(service):
    app, outcome = shop()

    @outcome.rule(timeout=0.01)
    def slow() -> str:
        service.call()
        return "refund"

    *_, last = (app.decide(ORDER) for _ in range(65))
    assert last["outcome"].reasons == [f"slow {NO_THREAD}"]
    service.release()
    assert app.replay(last.trace).status == "ok"


def test_a_hung_slow_model_holds_64_threads_and_recovers(service, monkeypatch):
    monkeypatch.setattr(question_model, "_GRACE", 0)
    slow, answering = Slow(), Slow()
    slow.propose = lambda task, rows: service.call() or answering.propose(task, rows)
    app, _ = desk(slow=slow, budget=Budget(seconds=0.01))
    *_, last = (app.decide({"sure": 0.6}) for _ in range(100))
    assert len(service.threads) == 64
    assert last["topic"].reasons[-1] == "the slow path failed (unavailable): its earlier calls have not returned"
    assert app.replay(last.trace).status == "ok"
    service.release()
    assert any(app.decide({"sure": 0.6})["topic"].by == "s2" for _ in range(100))


def test_hung_searches_for_counterfactuals_hold_8_threads(service, monkeypatch):
    monkeypatch.setattr(counterfactuals, "_SECONDS", 0.02)
    monkeypatch.setattr(counterfactuals, "_nearest", lambda *_: service.call())
    app, outcome = shop()
    outcome.rule(lambda amount: "refund")
    trace = app.decide(ORDER).trace
    assert all(app.explain(trace).flips == {} for _ in range(12))
    assert len(service.threads) == 8


def test_healthy_calls_beyond_the_limit_wait_their_turn():
    threads, pair, lock, running, most = BoundedThreads("t", 2, False), threading.Barrier(2), threading.Lock(), [], []

    def call(number):
        with lock:
            running.append(number)
            most.append(len(running))
        pair.wait(PATIENCE)
        running.remove(number)
        return number

    with ThreadPoolExecutor(10) as callers:
        results = list(callers.map(lambda number: threads.run(lambda: call(number), PATIENCE), range(10)))
    assert (results, max(most)) == ([(number, None) for number in range(10)], 2)


def test_calls_that_are_waiting_are_refused_once_every_thread_has_hung(service):
    threads = BoundedThreads("t", 2, False)
    with ThreadPoolExecutor(6) as callers:
        errors = [type(result.error) for result in callers.map(lambda _: threads.run(service.call, 0.05), range(6))]
    assert (errors.count(TimedOut), errors.count(NoFreeThread), len(service.threads)) == (2, 4, 2)


def test_the_threads_that_have_not_hung_go_on_working(service):
    threads = BoundedThreads("t", 2, False)
    assert type(threads.run(service.call, 0.01).error) is TimedOut
    with ThreadPoolExecutor(5) as callers:
        assert list(callers.map(lambda n: threads.run(lambda: n, PATIENCE).value, range(5))) == [0, 1, 2, 3, 4]


def test_elastic_threads_exceed_the_limit_while_none_has_hung():
    threads, everyone = BoundedThreads("t", 2, True), threading.Barrier(5, timeout=PATIENCE)
    with ThreadPoolExecutor(5) as callers:
        assert sorted(callers.map(lambda _: threads.run(everyone.wait, PATIENCE).value, range(5))) == [0, 1, 2, 3, 4]


def test_a_thread_that_the_system_refuses_fails_the_call_and_uses_up_no_room(monkeypatch):
    def refuse(_):
        raise RuntimeError("can't start new thread")

    threads = BoundedThreads("t", 1, False)
    with monkeypatch.context() as patch:
        patch.setattr(threading.Thread, "start", refuse)
        assert type(threads.run(lambda: 1, PATIENCE).error) is NoFreeThread
    assert threads.run(lambda: 1, PATIENCE) == (1, None)
