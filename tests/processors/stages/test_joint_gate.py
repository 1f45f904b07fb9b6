"""`max_missed` and weighted promises, from the declaration through the fit to the answers."""

import enum
import random
from datetime import datetime, timedelta
from typing import Literal

import pytest

from tests.processors.learning.payments import Payment, Scorer, SecondOpinion, payments, screen
from tests.processors.learning.scripted import Quick, Ticket, desk, examples
from vouchline import App, CatalogError, VouchlineError
from vouchline.processors.app.app import runtime
from vouchline.schemas.values import iso, now

ROWS = payments(2000, rate=0.15)


def fitted(rows=ROWS, **options):
    app = screen(**options)
    fit = app.fit(rows)
    assert fit.promised, fit
    return app


def answer(app, **fields):
    decision = app.decide(fields)
    assert (finding := app.replay(decision.trace)).ok, finding
    return decision["fraud"]


def missed(app, rows, weight=lambda row: 1):
    frauds = [row for row in rows if row["fraud"]]
    answers = [app.decide(row)["fraud"].value for row in frauds]
    return sum(weight(row) for row, one in zip(frauds, answers, strict=True) if one is False) / sum(map(weight, frauds))


@pytest.fixture(scope="module")
def by_amount():
    return fitted(max_missed={True: 0.3}, weight="amount", max_weight=100)


def test_fresh_frauds_are_missed_within_the_limit_and_the_answer_says_what_is_promised():
    app = fitted(max_missed={True: 0.2})
    assert 0.08 < missed(app, payments(3000, 1, rate=0.15)) <= 0.2
    assert answer(app, chance=0.3).reasons[-1] == "it is not sure enough to keep max_missed True at 0.2"
    assert answer(app, chance=0.7).value is True  # which can be no miss
    assert answer(app, chance=0.001).promise == {
        "kind": "max_missed",
        "limit": 0.2,
        "risk": pytest.approx(0.001, abs=0.001),
        "proved": "max_missed True at 0.2: true share missed, on inputs like the calibration set",
        "measured": "max_missed True at 0.2: true share missed, after a shift",
    }


def test_beside_max_error_each_limit_holds_back_its_own_cases():
    app = fitted(max_missed={True: 0.1}, max_error=0.03)
    assert "max_missed True" in answer(app, chance=0.12).reasons[-1]
    assert answer(app, chance=0.55).status == "abstain"
    promise = answer(app, chance=0.999).promise
    assert (promise["kind"], promise["limit"]) == ("max_error", 0.03)
    assert promise["proved"].startswith("max_error at 0.03: predicted risk; max_missed True at 0.1: true share missed")


def test_among_several_classes_only_doubt_about_the_protected_one_holds_a_case_back():
    app, _ = desk(max_missed={"fraud": 0.1})
    rows = examples(1200, 0.99) + [
        {"guess": "loan", "sure": 0.7, "topic": "fraud" if place % 10 < 3 else "loan"} for place in range(600)
    ]
    assert app.fit(rows).promised
    assert [app.decide({"guess": guess, "sure": 0.7})["topic"].value for guess in ("loan", "card")] == [None, "card"]


def test_the_slow_path_takes_cases_from_people_within_the_same_limit():
    alone, helped = (fitted(max_missed={True: 0.1}, **more) for more in ({}, {"slow": SecondOpinion()}))
    fresh = payments(1500, 1, rate=0.15)
    assert missed(helped, fresh) <= 0.1
    assert [answer(app, chance=0.3, second=True).by for app in (alone, helped)] == [None, "s2"]


def test_a_remote_model_in_the_first_place_is_held_to_the_cut():
    remote = Scorer()
    remote.remote = True
    app = fitted(ROWS[:600], max_missed={True: 0.2}, using=remote)
    assert [answer(app, chance=chance).by for chance in (0.001, 0.35)] == ["s2", None]


def test_each_group_has_its_own_cut_and_one_with_too_few_of_the_class_has_no_promise():
    south = [row | {"region": "south"} for row in payments(1500, 1, rate=0.15, apart=1)]
    west = [row | {"region": "west", "fraud": False} for row in payments(300, 2)]
    app = screen(max_missed={True: 0.2}, per="region")
    fit = app.fit(payments(1500, rate=0.15, apart=3) + south + west)
    assert not fit.promised
    assert "there are 0 of True to calibrate on, and even a model that never errs needs 14" in str(fit)
    assert [answer(app, chance=0.2, region=one).value for one in ("north", "south", "west")] == [False, None, None]


def test_the_money_that_is_missed_stays_within_the_limit(by_amount):
    assert 0.05 < missed(by_amount, payments(3000, 1, rate=0.15), lambda row: row["amount"]) <= 0.3
    assert [answer(by_amount, chance=0.25, amount=amount).value for amount in (1, 99, -99)] == [False, None, None]
    assert answer(by_amount).promise["kind"] == "weighted max_missed"


@pytest.mark.parametrize(
    ("amount", "reason"),
    [(0, "fits"), (-100, "fits"), (100.01, "is over 100"), (-1e300, "is over 100"), (None, "has no number")],
)
def test_an_amount_that_is_too_large_or_missing_goes_to_a_person_however_sure_the_model_is(by_amount, amount, reason):
    given = answer(by_amount, chance=1e-6, amount=amount)
    assert reason in given.reasons[-1]
    assert (given.status == "ok") == (reason == "fits")


def test_by_default_the_largest_amount_is_that_of_99_in_100_examples_and_the_slow_path_gets_no_larger():
    slow = SecondOpinion()
    rows = [row | {"amount": place % 200 + 0.5} for place, row in enumerate(ROWS)] + [ROWS[0] | {"amount": 1e9}]
    app = fitted(rows, max_error=0.1, weight="amount", slow=slow)
    slow.propose = None
    assert answer(app, amount=201).reasons[-1] == "the size of amount is over 200, the most that is answered alone"


def test_a_tightened_or_stale_order_holds_back_the_answers_near_the_cut():
    app = fitted(max_missed={True: 0.2})
    near = next(chance / 100 for chance in range(40, 0, -1) if answer(app, chance=chance / 100).status == "ok")
    record = {"question": "fraud", "group": "", "kind": "max_missed True", "limit": 0.2, "state": "at risk"}
    for version, threshold, life, reason in (("1", 0.25, 10**6, "labels cast doubt"), ("2", None, -1, "is stale")):
        order = record | {"version": version, "threshold": threshold, "expires": iso(now() + life)}
        runtime(app).driver.context.apply_calibration(order)
        assert reason in answer(app, chance=near).reasons[-1]
        assert [answer(app, chance=chance).value for chance in (near / 5, 0.6)] == [False, True]


def test_after_a_lesson_the_share_missed_is_only_measured():
    app = screen(max_missed={True: 0.3}, using=None, reads=["chance"])
    assert app.fit(ROWS[:400]).promised
    app.teach(app.decide({"chance": 0.4}), "fraud", True)
    promise = answer(app, chance=0.0001).promise
    assert promise["proved"].endswith("as it was fitted, before labels changed it")
    assert promise["measured"] == "max_missed True at 0.3: true share missed"


def test_an_answer_that_builds_on_it_inherits_no_limit_on_its_error():
    app = screen(max_missed={True: 0.3})
    app.question("pay", bool).rule(lambda fraud: not fraud)
    app.fit(ROWS[:900])
    given = app.decide({})["pay"]
    assert (given.value, given.promise, given.confidence < 1) == (True, None, True)


def test_a_holdout_that_breaks_a_term_fails_the_promotion():
    unseen = [row | {"chance": 0.001} for row in payments(300, 1, rate=0.15)]
    for options in ({}, {"weight": "amount", "max_weight": 100}):
        fits = [screen(max_missed={True: 0.3}, **options).fit(ROWS, holdout=rows) for rows in (ROWS[:300], unseen)]
        assert [len(fit.refused) for fit in fits] == [0, 1]
        assert fits[1].refused[0].endswith("which breaks it")


def test_each_part_of_the_promise_is_in_the_version_but_not_the_order_of_its_classes():
    declared = [
        {"max_error": 0.3},
        {"max_missed": {True: 0.3}},
        {"max_missed": {False: 0.3}},
        {"max_missed": {True: 0.3}, "max_error": 0.3},
        {"max_error": 0.3, "weight": "amount"},
        {"max_error": 0.3, "weight": "amount", "max_weight": 5},
        {"max_missed": {True: 0.3, False: 0.1}},
    ]
    versions = [screen(**options).version for options in declared]
    assert len(set(versions)) == len(declared)
    assert screen(max_missed={False: 0.1, True: 0.3}).version == versions[-1]


def test_a_class_may_be_an_enums_member():
    Kind = enum.Enum("Kind", {"FRAUD": "fraud", "CARD": "card", "LOAN": "loan"})
    app = App("kinds", Ticket)
    app.question("kind", Kind).learn(["guess", "sure", "novelty"], using=Quick(), max_missed={Kind.FRAUD: 0.3})
    rows = [row | {"kind": row["topic"]} for row in examples(100)]
    assert "max_missed 'fraud' at 0.3 is certified" in str(app.fit(rows))


@pytest.mark.parametrize(
    ("options", "problem"),
    [
        ({"max_missed": 0.3}, "such as {True: 0.3}"),
        ({"max_missed": {}}, "such as {True: 0.3}"),
        ({"max_missed": {"yes": 0.3}}, "'yes' is not one of"),
        ({"max_missed": {True: 30}}, "up to 0.5"),
        ({"max_missed": {True: 0.3, False: 0}}, "over 0"),
        ({"max_missed": {True: 0.3}, "min_confidence": 0.9}, "makes no promise"),
        ({"weight": "amount"}, "give one of"),
        ({"max_error": 0.1, "weight": "amonut"}, "amonut"),
        ({"max_error": 0.1, "weight": "region"}, "must be a number"),
        ({"max_error": 0.1, "max_weight": 5}, "needs weight="),
        ({"max_error": 0.1, "weight": "amount", "max_weight": -5}, "positive number"),
    ],
)
def test_a_mistake_in_the_declaration_is_named(options, problem):
    with pytest.raises(CatalogError, match=problem):
        _ = screen(**options).version


def test_a_list_has_no_classes_and_a_sensitive_amount_is_no_weight():
    with pytest.raises(CatalogError, match="a choice among options"):
        App("lists", Payment).question("tags", list[Literal["a", "b"]]).learn(["chance"], max_missed={"a": 0.3})
    app = App("masked", Payment, sensitive=["amount"])
    app.question("fraud", bool).learn(["chance"], max_error=0.1, weight="amount")
    with pytest.raises(CatalogError, match="would show its values"):
        _ = app.version


def test_the_fit_warns_of_a_class_that_is_ignored_and_not_once_it_is_protected():
    rows = [{"chance": 0.01, "fraud": False}] * 980 + [{"chance": 0.01, "fraud": True}] * 15
    rows += [{"chance": 0.99, "fraud": True}] * 5
    lines = screen(max_error=0.05).fit(rows, calibration=rows).lines
    assert [line.split() for line in lines if line.startswith(("  True", "  False"))] == [
        ["True", "20", "75.0%", "0.0%"],
        ["False", "980", "0.0%", "0.0%"],
    ]
    assert "WARNING: the promise is met by ignoring True: 15 of its 20 examples" in lines[-1]
    assert "WARNING" not in str(screen(max_error=0.05, max_missed={True: 0.5}).fit(ROWS))


def test_the_fit_names_the_answers_that_count_as_no_miss():
    app = App("screen", Payment)
    fraud = app.question("fraud", bool).learn(["chance"], using=Scorer(), max_missed={True: 0.3})
    fraud.review(within=timedelta(hours=1), otherwise=False).limit(True, to=10, otherwise=False)
    said = "counts as no miss and no mistake if a limit forces it, or if it is the default when time is up."
    assert said in str(app.fit(payments(600, rate=0.3)))


def test_the_limit_that_fits_the_capacity_keeps_fresh_cases_within_it():
    fit = screen(max_error=0.2, audit=0.02).fit(ROWS, capacity="25%")
    (line,) = (line for line in fit.lines if "max_missed True at" in line)
    app = fitted(max_error=0.2, max_missed={True: float(line.split()[3])})
    left = [app.decide(row)["fraud"].status == "abstain" for row in payments(1500, 1, rate=0.15)]
    assert 0.15 < sum(left) / len(left) + 0.02 < 0.28
    assert fit.artifact == screen(max_error=0.2, audit=0.02).fit(ROWS).artifact


def test_a_capacity_may_be_a_rate_if_the_examples_have_times():
    class Dated(Payment):
        at: datetime

    app = App("dated", Dated, time="at")
    app.question("fraud", bool).learn(["chance"], using=Scorer(), max_missed={True: 0.3}, audit=0.5)
    days = sorted(random.Random(0).choices(range(11), k=500))
    rows = [row | {"at": f"2026-01-{day + 1:02}T00:00:00Z"} for row, day in zip(ROWS, days, strict=False)]
    report = str(app.fit(rows, capacity="10 per day"))
    assert "People can review 20% of the cases" in report
    assert "audit=0.5 alone would fill it" in report
    with pytest.raises(VouchlineError, match="needs examples with their times"):
        screen(max_error=0.1).fit(ROWS[:50], capacity="10/day")


@pytest.mark.parametrize("capacity", [0, 5, -0.1, "120%", "many", "10/year", True, float("nan")])
def test_a_capacity_that_is_unclear_is_refused(capacity):
    with pytest.raises(VouchlineError, match="such as 200/day"):
        screen(max_error=0.1).fit(ROWS[:5], capacity=capacity)
