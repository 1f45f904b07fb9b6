import asyncio
import threading

import pytest

from tests.processors.building import ORDER, outcome_of, part, shop
from vouchline.processors.audit.verify import read_chain

PATIENCE = 20


def test_async_and_slow_parts_all_run_at_once():
    (app, outcome), barrier = shop(str), threading.Barrier(3, timeout=PATIENCE)

    @app.fact(timeout=PATIENCE)
    def first() -> int:
        return barrier.wait()

    @app.fact(timeout=PATIENCE, recorded=True)
    def second(amount: int) -> int:
        return barrier.wait()

    @app.fact
    async def third() -> int:
        return await asyncio.to_thread(barrier.wait)

    outcome.rule(lambda first, second, third: str(sorted([first, second, third])))
    assert app.decide(ORDER)["outcome"].value == "[0, 1, 2]"


def test_the_trace_is_the_same_whichever_part_finishes_first():
    (app, outcome), order, finished = shop(), [], []

    async def in_turn(name):
        while order[len(finished)] != name:
            await asyncio.sleep(0)
        finished.append(name)
        return name

    @app.fact
    async def left() -> str:
        return await in_turn("left")

    @app.fact
    async def right() -> str:
        return await in_turn("right")

    outcome.rule(lambda left, right: "refund")
    order += ["left", "right", "right", "left"]
    one, other = ([entry.values() | {"time": 0} for entry in read_chain(app.decide(ORDER).trace)] for _ in range(2))
    assert finished == order
    assert repr(one) == repr(other)


@pytest.mark.parametrize("kind", ["thread", "async", "deaf to cancellation"])
def test_a_part_that_hangs_times_out_and_replays_as_such(kind):
    (app, outcome), release = shop(), threading.Event()

    async def waiting() -> bool:
        try:
            return await asyncio.to_thread(release.wait)
        except asyncio.CancelledError:
            return kind == "async" or await asyncio.to_thread(release.wait)

    def blocking() -> bool:
        return release.wait()

    hanging = outcome.require(otherwise="decline", timeout=0.01)(blocking if kind == "thread" else waiting)
    outcome.rule(part("always", "refund"))
    try:
        decision = app.decide(ORDER)
    finally:
        release.set()
    assert decision["outcome"].status == "abstain"
    assert decision["outcome"].reasons == [f"{hanging.__name__} timed out after 0.01 s"]
    assert app.replay(decision.trace).ok


@pytest.mark.parametrize("how", ["raises", "cancels its task"])
def test_an_async_part_that_is_cancelled_abstains(how):
    app, outcome = shop()

    @outcome.rule
    async def cancelled() -> str:
        if how == "raises":
            raise asyncio.CancelledError
        asyncio.current_task().cancel()
        return "refund"

    assert outcome_of(app).reasons[0].startswith("cancelled raised CancelledError")


def test_async_parts_work_for_a_caller_inside_an_event_loop():
    app, outcome = shop()

    @outcome.rule
    async def always() -> str:
        return "refund"

    async def caller():
        return outcome_of(app).value

    assert asyncio.run(caller()) == "refund"
