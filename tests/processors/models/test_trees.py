import random
import sys
from typing import Literal

import numpy as np
import pytest
from pydantic import BaseModel
from sklearn.datasets import load_digits

from vouchline import App
from vouchline.processors.models.conformance import check_decider
from vouchline.processors.models.forest import read_forest
from vouchline.processors.models.tree_boosting import boost
from vouchline.processors.models.trees import Trees
from vouchline.processors.protocols.decider import Task
from vouchline.schemas.artifacts import read_artifact, write_artifact
from vouchline.schemas.errors import CatalogError, VouchlineError

RISKY = Task("risky", (False, True), {"amount": "number", "age": "number", "country": "text", "new": "category"})


def payments(count, seed=0):
    """Risky if large from one of two countries, or by a new customer of unknown age."""
    draw = random.Random(seed)
    rows = [
        {
            "amount": draw.uniform(0, 1000),
            "age": draw.choice([None, *range(20, 24)]),
            "country": draw.choice(["New Zealand", "Peru", "Chad", "Laos", None]),
            "new": draw.random() < 0.5,
        }
        for _ in range(count)
    ]
    return rows, [
        (row["amount"] > 600 and row["country"] in ("Peru", None)) or (row["new"] and row["age"] is None)
        for row in rows
    ]


def trained(task, rows, answers):
    return Trees().restore(task, read_artifact(write_artifact(Trees().train(task, rows, answers))))


def accuracy(decider, task, rows, answers):
    return np.mean([one.value == answer for one, answer in zip(decider.propose(task, rows), answers, strict=True)])


@pytest.fixture(scope="module")
def risky():
    return trained(RISKY, *payments(800))


@pytest.mark.parametrize("class_count", [2, 5])
def test_the_arrays_give_lightgbms_own_probabilities(class_count):
    draw = np.random.default_rng(class_count)
    table = np.column_stack([draw.normal(size=(900, 2)), draw.integers(0, 40, 900), draw.integers(-2, 3, 900)])
    table[draw.random(900) < 0.2, 0] = np.nan
    signal = np.nan_to_num(table[:, 0], nan=3) + table[:, 1] * (table[:, 2] % 3) + table[:, 3]
    classes = np.digitize(signal, np.quantile(signal, np.linspace(0, 1, class_count + 1)[1:-1]))
    booster = boost(table[:600], [2], classes[:600])
    forest = read_forest(booster.dump_model(), 40)
    assert len(forest.sets) > 1 and forest.missing_goes_right.any()
    ours = forest.probabilities(table)
    np.testing.assert_allclose(ours[:, 1] if class_count == 2 else ours, booster.predict(table), rtol=1e-9)


def test_it_learns_how_numbers_categories_and_missing_values_act_together(risky):
    assert accuracy(risky, RISKY, *payments(1000, seed=1)) > 0.98


def test_it_is_a_sound_decider():
    check_decider(Trees(), RISKY, *payments(60))


def test_a_row_gets_the_very_same_scores_in_any_batch(risky):
    rows, _ = payments(300, seed=2)
    assert risky.propose(RISKY, rows) == [risky.propose(RISKY, [row])[0] for row in rows]


def test_the_order_of_the_inputs_does_not_matter(risky):
    reordered = Task("risky", RISKY.options, dict(reversed(RISKY.inputs.items())))
    fingerprints = {trained(task, *payments(40)).fingerprint for task in (RISKY, reordered)}
    assert len(fingerprints) == 1 and risky.fingerprint not in fingerprints


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"amount": None}, "amount is missing, and every example had it"),
        ({"country": "Mali"}, "no example had this value of country"),
        ({"new": None}, "no example had this value of new"),
    ],
)
def test_a_row_that_is_like_no_example_is_declined(risky, change, reason):
    usual = {"amount": 900.0, "age": None, "country": None, "new": False}
    declined, answered = risky.propose(RISKY, [usual | change, usual])
    assert declined.failure == ("declined", reason)
    assert answered.value is True


def test_a_new_category_counts_as_one_of_those_that_a_single_example_had():
    task = Task("risky", (False, True), {"shop": "text"})
    shops = [f"chain {number % 5}" for number in range(150)] + [f"stall {number}" for number in range(50)]
    decider = trained(task, [{"shop": shop} for shop in shops], [shop.startswith("stall") for shop in shops])
    assert [one.value for one in decider.propose(task, [{"shop": "stall 99"}, {"shop": "chain 1"}])] == [True, False]


def test_a_class_of_one_in_two_hundred_is_found():
    task = Task("fraud", (False, True), {"a": "number", "b": "number"})
    table = np.random.default_rng(0).random((20_000, 2))
    rows, frauds = [{"a": a, "b": b} for a, b in table.tolist()], (table > 0.93).all(1).tolist()
    proposals = trained(task, rows[:10_000], frauds[:10_000]).propose(task, rows[10_000:])
    found = [one.value for one, fraud in zip(proposals, frauds[10_000:], strict=True) if fraud]
    assert np.mean(found) > 0.7 and sum(one.value for one in proposals) <= len(found) + 3


def test_it_tells_ten_digits_apart_beside_a_class_with_one_example():
    pixels, digits = load_digits(return_X_y=True)
    rows = [{f"p{at}": value for at, value in enumerate(row[::3])} for row in pixels.tolist()]
    answers = ["smudge", *map(str, digits[1:])]
    task = Task("digit", tuple(sorted(set(answers))), dict.fromkeys(rows[0], "number"))
    assert accuracy(trained(task, rows[::6], answers[::6]), task, rows[1::6], answers[1::6]) > 0.75


@pytest.mark.parametrize("answers", [[True], [True, True, True], [False, True], [True, False, True]])
def test_a_few_examples_or_a_single_answer_still_give_a_model(answers):
    rows, _ = payments(len(answers))
    decider = trained(RISKY, rows, answers)
    assert decider.propose(RISKY, rows)[0].scores[True] == pytest.approx(np.mean(answers), abs=0.01)
    assert "found nothing" in str(decider)


@pytest.mark.parametrize("text", ["I lost my card on day {}", '{{"items":[{}]}}'])
def test_free_text_is_refused(text):
    task = Task("team", (False, True), {"note": "text"})
    with pytest.raises(CatalogError, match="note of team is free text"):
        Trees().train(task, [{"note": text.format(number)} for number in range(20)], [True, False] * 10)


def test_only_fitting_needs_lightgbm(monkeypatch):
    rows, answers = payments(200)
    state = Trees().train(RISKY, rows, answers)
    monkeypatch.setitem(sys.modules, "lightgbm", None)
    assert accuracy(Trees().restore(RISKY, state), RISKY, rows, answers) > 0.95
    with pytest.raises(VouchlineError, match=r"pip install 'vouchline\[trees\]'"):
        Trees().train(RISKY, rows, answers)


class Payment(BaseModel):
    id: str
    amount: float
    age: int | None
    country: str | None
    new: bool
    channel: Literal["web", "shop"] = "web"


def test_an_app_fits_it_under_a_promise_and_replays_its_decisions():
    app = App("payments", Payment)
    reads = ["amount", "age", "country", "new", "channel"]
    app.question("risky", bool).learn(reads=reads, max_error=0.05, using=Trees())
    rows, answers = payments(800)
    report = str(app.fit([row | {"id": str(at), "risky": answers[at]} for at, row in enumerate(rows)]))
    assert "max_error 0.05 is certified" in report and "No tree tests channel." in report
    event = {"id": "a", "amount": 900, "age": 21, "country": "Peru", "new": False}
    decision = app.decide(event)
    assert (decision["risky"].status, decision["risky"].value) == ("ok", True)
    assert app.replay(decision.trace).ok
    assert app.decide(event | {"id": "b", "country": "Mali"})["risky"].status == "abstain"
