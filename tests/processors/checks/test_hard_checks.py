from itertools import product
from typing import NamedTuple

import pytest
from hypothesis import given, seed, settings
from hypothesis import strategies as st

from tests.processors.building import outcome_of, part, shop

OPTIONS = ["refund", "inspect", "decline"]
RESULTS = {"pass": True, "fail": False, "raise": ValueError(), "truthy": 1, "falsy": 0, "none": None, "lack": True}


class Check(NamedTuple):
    result: str
    otherwise: str | None
    recorded: bool = False
    computed: bool = False
    """Whether otherwise= is a function."""


def guarded(checks, severity=(), calls=None):
    app, outcome = shop(severity=severity)
    app.fact(part("broken", OSError()))
    for index, check in enumerate(checks):
        function = part(f"check{index}", RESULTS[check.result], ["broken"] * (check.result == "lack"), calls)
        app.check(recorded=check.recorded)(function)
        outcome.require(otherwise=part("pick", check.otherwise) if check.computed else check.otherwise)(function)
    outcome.rule(part("always", "refund"))
    return app


def reference(checks, severity):
    """Force an answer only if it wins however the unevaluable checks and the unknown answers would have come out.

    The first in the order beats anything. Another one that is listed beats those listed after it.
    """
    if all(check.result == "pass" for check in checks):
        return "ok", "refund"

    def winner(answers):
        if len(answers) == 1:
            return next(iter(answers))
        if answers and (answers <= set(severity) or answers & set(severity[:1])):
            return next(answer for answer in severity if answer in answers)
        return None

    ways = [
        [{answer} for answer in ([check.otherwise] if check.otherwise else OPTIONS)]
        + [set()] * (check.result != "fail")
        for check in checks
        if check.result != "pass"
    ]
    winners = {winner(set().union(*world)) for world in product(*ways)}
    stated = {check.otherwise for check in checks if check.result == "fail"} - {None}
    return ("forced", *winners) if len(winners) == 1 and winners <= stated else ("abstain", None)


@seed(1)
@settings(max_examples=500)
@given(
    st.lists(
        st.builds(
            Check,
            st.sampled_from(["fail"] * 5 + ["pass"] * 2 + list(RESULTS)),
            st.sampled_from([*OPTIONS, None]),
            st.booleans(),
            st.booleans(),
        ),
        max_size=4,
    ),
    st.lists(st.sampled_from(OPTIONS), unique=True),
)
def test_any_set_of_hard_checks_settles_as_the_reference_does(checks, severity):
    answer = outcome_of(guarded(checks, severity))
    assert (answer.status, answer.value) == reference(checks, severity)


@pytest.mark.parametrize("result", ["raise", "truthy", "falsy", "none", "lack"])
def test_an_unevaluable_check_neither_passes_nor_forces(result):
    answer = outcome_of(guarded([Check(result, "decline")]))
    assert (answer.status, answer.value) == ("abstain", None)
    assert answer.reasons[0].startswith("check0 ")


@pytest.mark.parametrize(
    ("checks", "severity", "value"),
    [
        ([Check("raise", "decline"), Check("fail", "refund")], [], None),
        ([Check("raise", "decline"), Check("fail", "refund")], ["decline", "refund"], None),
        ([Check("fail", "decline"), Check("raise", "refund")], ["decline", "refund"], "decline"),
        ([Check("fail", "decline"), Check("raise", "decline")], [], "decline"),
        ([Check("fail", "inspect"), Check("fail", "decline")], [], None),
        ([Check("fail", "inspect"), Check("fail", "decline")], ["decline", "inspect"], "decline"),
        ([Check("fail", None)], [], None),
    ],
)
def test_an_answer_is_forced_only_when_no_other_check_could_force_another(checks, severity, value):
    assert outcome_of(guarded(checks, severity)).value == value


@pytest.mark.parametrize(
    ("quick", "costly", "severity", "runs"),
    [
        (Check("fail", "decline"), "decline", [], False),
        (Check("fail", "decline"), "inspect", ["decline"], False),
        (Check("fail", "inspect"), "decline", ["decline", "inspect"], True),
        (Check("fail", "decline"), "inspect", [], True),
        (Check("pass", "decline"), "decline", [], True),
    ],
)
def test_a_costly_check_runs_only_if_it_could_change_the_answer(quick, costly, severity, runs):
    calls = []
    outcome_of(guarded([Check("fail", costly, recorded=True), quick], severity, calls))
    assert ("check0" in calls) == runs


@pytest.mark.parametrize(
    ("failing", "ran"),
    [(None, ["always"]), ("gate", ["pick"]), ("severest", [])],
    ids=["passed", "failed", "outranked"],
)
def test_an_otherwise_function_runs_only_when_it_could_give_the_answer(failing, ran):
    (app, outcome), calls = shop(severity=["decline"]), []
    outcome.require(otherwise="decline")(part("severest", failing != "severest"))
    outcome.require(otherwise=part("pick", "inspect", calls=calls), timeout=60)(part("gate", failing != "gate"))
    outcome.rule(part("always", "refund", calls=calls))
    app.decide({"id": "o1", "amount": 1})
    assert calls == ran


@pytest.mark.parametrize(
    ("amount", "value", "reason"),
    [(1, "inspect", "never = False"), (2, "decline", "never = False"), (3, None, "'maybe'"), (4, None, "KeyError")],
)
def test_otherwise_may_be_a_function_of_facts(amount, value, reason):
    app, outcome = shop()
    outcome.require(otherwise=lambda amount: {1: "inspect", 2: "decline", 3: "maybe"}[amount])(part("never", False))
    outcome.rule(part("always", "refund"))
    answer = outcome_of(app, amount=amount)
    assert answer.value == value
    assert reason in answer.reasons[-1]
