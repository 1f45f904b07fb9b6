import asyncio
from datetime import date
from decimal import Decimal
from itertools import count

import pytest

from tests.processors.building import ORDER, outcome_of, part, shop
from vouchline import Abstain

WAYS = pytest.mark.parametrize("options", [{}, {"recorded": True}, {"timeout": 60}], ids=["quick", "recorded", "slow"])


class Problems(Exception):
    def __len__(self):
        return 0


class Unprintable(Exception):
    def __str__(self):
        return self.detail


@WAYS
@pytest.mark.parametrize(
    ("error", "reason"),
    [
        (Abstain("no rate today"), "has no result: no rate today"),
        (KeyError("EUR"), "raised KeyError: 'EUR'"),
        (SystemExit(1), "raised SystemExit: 1"),
        (StopIteration(), "raised StopIteration"),
        (asyncio.CancelledError(), "raised CancelledError"),
        (BaseExceptionGroup("tasks", [asyncio.CancelledError()]), "raised BaseExceptionGroup"),
        (ValueError("\ud800"), r"raised ValueError: \ud800"),
        (Problems(), "raised Problems"),
        (Unprintable(), "raised Unprintable"),
    ],
    ids=lambda value: type(value).__name__,
)
def test_a_part_that_raises_abstains_and_names_the_root_cause(options, error, reason):
    app, outcome = shop()
    app.fact(**options)(part("rate", error))
    app.fact(part("price", 1, ["rate"]))
    outcome.rule(part("by_price", "refund", ["price"]))
    answer = outcome_of(app)
    assert (answer.value, answer.status, answer.by) == (None, "abstain", None)
    assert answer.reasons[0].startswith(f"by_price cannot be evaluated: rate {reason}")


def test_ctrl_c_in_a_part_stops_the_caller():
    app, outcome = shop()
    outcome.rule(part("stopped", KeyboardInterrupt()))
    with pytest.raises(KeyboardInterrupt):
        app.decide(ORDER)


@WAYS
@pytest.mark.parametrize("value", ["\ud800", ["\ud800"], {"\ud800": 1}], ids=["text", "item", "key"])
def test_a_fact_with_a_lone_surrogate_abstains(options, value):
    app, outcome = shop()
    app.fact(**options)(part("text", value))
    outcome.rule(part("by_text", "refund", ["text"]))
    assert "text gave a result that cannot be used" in outcome_of(app).reasons[0]


def test_a_rule_with_a_lone_surrogate_abstains():
    app, outcome = shop(str)
    outcome.rule(part("echo", "\ud800"))
    assert outcome_of(app).status == "abstain"


@WAYS
@pytest.mark.parametrize(
    ("results", "value", "ran"),
    [
        (["a", "b", "c"], "a", 1),
        ([OSError(), "b", "c"], "b", 2),
        ([Abstain(), 2, "c"], "c", 3),
        ([OSError(), OSError(), OSError()], None, 3),
    ],
)
def test_fallbacks_are_tried_in_order_until_one_gives_a_result(options, results, value, ran):
    (app, outcome), calls = shop(str), []
    rate = part("rate", results[0], calls=calls)
    rate.__annotations__ = {"return": str}
    app.fact(**options)(rate)
    app.fallback(rate, **options)(part("cached", results[1], calls=calls))
    app.fallback("rate")(part("usual", results[2], calls=calls))
    outcome.rule(lambda rate: rate)
    decision = app.decide(ORDER)
    assert (decision["outcome"].value, calls) == (value, ["rate", "cached", "usual"][:ran])
    assert app.replay(decision.trace).ok


def test_what_only_a_fallback_reads_is_not_computed_without_need():
    (app, outcome), calls = shop(str), []
    app.fact(part("table", 1, calls=calls))
    app.fallback(app.fact(part("rate", "a")))(part("usual", "b", ["table"]))
    outcome.rule(lambda rate: rate)
    assert (outcome_of(app).value, calls) == ("a", [])


@WAYS
def test_a_part_that_mutates_its_input_affects_nothing_else(options):
    app, outcome = shop(str)

    @app.fact
    def prices(items: list[dict[str, int]]) -> set[int]:
        return {item["price"] for item in items}

    @app.fact(**options)
    def vandal(items: list[dict[str, int]], prices) -> int:
        items[0]["price"] = 99
        prices.clear()
        return 0

    outcome.rule(lambda vandal, items, prices: f"{items} {prices}")
    assert outcome_of(app, items=[{"price": 5}]).value == "[{'price': 5}] {5}"


@pytest.mark.parametrize(
    ("hint", "value"),
    [(int, 7), (Decimal, Decimal("1.10")), (date, date(2026, 1, 2)), (tuple[int, ...], (1, 2)), (int | None, None)],
)
def test_replay_takes_a_recorded_fact_from_the_trace(hint, value):
    (app, outcome), calls = shop(str), []

    @app.fact(recorded=True)
    def looked_up() -> hint:
        calls.append(1)
        return value

    outcome.rule(lambda looked_up: repr(looked_up))
    assert (outcome_of(app).value, calls) == (repr(value), [1])


def test_a_recorded_failure_replays_without_a_call():
    (app, outcome), calls = shop(), []
    app.fact(recorded=True)(part("score", OSError("down"), calls=calls))
    outcome.rule(lambda score: "refund")
    assert (outcome_of(app).status, calls) == ("abstain", ["score"])


def test_a_recorded_fact_that_would_come_back_as_another_value_abstains():
    app, outcome = shop()
    app.fact(recorded=True)(part("score", Decimal(1)))
    outcome.rule(lambda score: "refund")
    assert "precise return type" in outcome_of(app).reasons[0]


def test_the_wording_of_an_error_may_differ_on_replay():
    (app, outcome), attempts = shop(), count()

    @outcome.rule
    def fails():
        raise OSError(f"attempt {next(attempts)}")

    assert outcome_of(app).reasons == ["fails raised OSError: attempt 0"]
