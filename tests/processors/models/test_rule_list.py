import itertools
import math
import random

import numpy as np
import pytest

from vouchline.processors.models.rule_list import RuleList
from vouchline.processors.protocols.decider import UNTRAINED, Task
from vouchline.schemas.errors import CatalogError

TASK = Task("action", ("pass", "refund", "stop"), {"amount": "number", "country": "category", "note": "text"})
ROWS = [
    {"amount": float(amount), "country": country, "note": note}
    for amount, country, note in itertools.product(
        range(0, 1000, 50), ["DE", "FR", "NL", "XX"], ["It came Broken!", "broken lid", "it came", "lid", None]
    )
]


def action(row):
    if row["amount"] > 500 and row["country"] == "XX":
        return "stop"
    return "refund" if "broken" in (row["note"] or "").lower() else "pass"


def fitted(answers, rows=ROWS, task=TASK, **limits):
    decider = RuleList(**limits)
    return decider.restore(task, decider.train(task, rows, list(answers)))


def test_it_recovers_rules_over_numbers_categories_and_words():
    decider = fitted(map(action, ROWS))
    assert [proposal.value for proposal in decider.propose(TASK, ROWS)] == [action(row) for row in ROWS]
    assert all(part in str(decider) for part in ("amount is over 500", 'country is not "XX"', 'the word "broken"'))


def test_it_shows_the_rule_that_fired_and_its_smoothed_shares():
    task = Task("large", (False, True), {"amount": "number"})
    decider = fitted([n > 0 for n in range(-29, 10)], [{"amount": float(n)} for n in range(-29, 10)], task)
    [proposal] = decider.propose(task, [{"amount": math.inf}])
    assert proposal.why == "if amount is over 0 then True (9 of 9 examples)"
    assert proposal.scores == pytest.approx({False: 0.5 / 10, True: 9.5 / 10})
    assert str(decider) == f"1. {proposal.why}\n2. otherwise False (30 of 30 examples)"


@pytest.mark.parametrize(("kind", "value"), [("number", 0.0), ("text", ""), ("category", False), ("category", [1])])
def test_a_missing_input_is_told_from_an_empty_one(kind, value):
    task, rows = Task("q", (1, 2.5), {"x": kind}), [{"x": None}, {"x": value}] * 10
    assert [proposal.value for proposal in fitted([1, 2.5] * 10, rows, task).propose(task, rows[:2])] == [1, 2.5]


def test_it_finds_no_rule_in_noise():
    assert str(fitted(random.Random(0).choices(TASK.options, k=len(ROWS)))).startswith("1. otherwise")


def test_it_keeps_to_its_limits():
    text = str(fitted(map(action, ROWS), max_rules=1, max_conditions=1))
    assert (len(text.splitlines()), " and " in text) == (2, False)


def test_its_fingerprint_covers_what_it_learned():
    deciders = [RuleList(), fitted(map(action, ROWS)), fitted(["pass"] * len(ROWS))]
    assert len({decider.fingerprint for decider in deciders}) == 3


def test_untrained_it_declines():
    assert RuleList().propose(TASK, ROWS[:2]) == [UNTRAINED] * 2


@pytest.mark.parametrize("bad", [lambda: RuleList(0), lambda: RuleList(max_conditions=1.5), lambda: fitted([], [])])
def test_bad_arguments_are_refused(bad):
    with pytest.raises(CatalogError, match="; give"):
        bad()


def marked(count, seed, kind="text"):
    """Each of 48 words or categories marks one of four classes, so that 200 rows have each about four times."""
    draw = random.Random(seed)
    marks = [draw.randrange(48) for _ in range(count)]
    filler = [
        " ".join(draw.sample(["please", "the", "my", "now", "hello", "it"], 2)) if kind == "text" else "" for _ in marks
    ]
    rows = [{"x": f"{words} w{mark}".strip()} for words, mark in zip(filler, marks, strict=True)]
    return Task("q", (0, 1, 2, 3), {"x": kind}), rows, [mark % 4 for mark in marks]


@pytest.mark.parametrize(("kind", "test"), [("text", 'x has one of the words "w'), ("category", 'x is one of "w')])
def test_it_learns_many_rare_cues_within_its_limit_of_rules(kind, test):
    task, rows, answers = marked(200, 0, kind)
    decider = fitted(answers, rows, task)
    _, fresh, truth = marked(500, 1, kind)
    right = sum(one.value == answer for one, answer in zip(decider.propose(task, fresh), truth, strict=True))
    assert right > 450 and test in str(decider) and len(str(decider).splitlines()) <= 21


def test_the_counts_that_a_rule_shows_are_those_of_the_examples_that_it_answers():
    task, rows, answers = marked(200, 2)
    answers[::9] = [0] * len(answers[::9])
    proposals = fitted(answers, rows, task).propose(task, rows)
    for why in {proposal.why for proposal in proposals}:
        results = [one.value == answer for one, answer in zip(proposals, answers, strict=True) if one.why == why]
        assert why.endswith(f"({sum(results)} of {len(results)} examples)")


def test_it_seldom_makes_a_rule_of_rare_words_that_mean_nothing():
    task, rows, _ = marked(200, 0)
    lists = [fitted(random.Random(f"noise {seed}").choices(task.options, k=200), rows, task) for seed in range(10)]
    rule_counts = [len(str(one).splitlines()) - 1 for one in lists]
    assert np.median(rule_counts) == 0 and max(rule_counts) <= 2  # rules on all the cues would fill the list


def test_meaningless_words_beside_a_telling_number_get_no_rules():
    _, rows, _ = marked(200, 0)
    draw = random.Random(1)
    rows = [row | {"amount": draw.random()} for row in rows]
    answers = [(row["amount"] > 0.5) != (draw.random() < 0.15) for row in rows]
    text = str(fitted(answers, rows, Task("q", (False, True), {"x": "text", "amount": "number"})))
    assert "amount" in text and "word" not in text
