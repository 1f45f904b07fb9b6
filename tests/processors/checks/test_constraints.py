"""Constraints between answers, and searches through the checks."""

import json
import math
import random
from itertools import count, product
from typing import Literal

import pytest
from pydantic import BaseModel

from tests.processors.building import declared, outcome_of, part, shop
from tests.processors.learning.scripted import Slow, at_the_gate, desk
from vouchline import App, CatalogError
from vouchline.deciders import Proposal

OPTIONS = ("x", "y", "z")


class Scored(BaseModel):
    id: str = "e"
    a: dict[str, float]
    b: dict[str, float]
    c: dict[str, float]
    forbidden: list[str]


class AsGiven:
    fingerprint = "given:1"

    def propose(self, task, rows):
        return [Proposal.best_of(json.loads(*row.values())) for row in rows]


def test_the_most_probable_combination_that_agrees_is_chosen_as_brute_force_finds_it():
    app, chance, mended = App("three", Scored), random.Random(0), 0
    for name in "abc":
        app.question(f"q{name}", Literal[OPTIONS]).learn([name], min_confidence=0, audit=0, using=AsGiven())

    @app.constraint
    def first(qa: str, qb: str, forbidden: list[str]) -> bool:
        return f"{qa}{qb}." not in forbidden

    @app.constraint
    def second(qb: str, qc: str, forbidden: list[str]) -> bool:
        return f".{qb}{qc}" not in forbidden

    pairs = [form.format(*pair) for form in ("{}{}.", ".{}{}") for pair in product(OPTIONS, repeat=2)]
    for _ in range(60):
        shares = {"a": (0.7, 0.2, 0.1), "b": (0.52, 0.31, 0.17), "c": (0.83, 0.13, 0.04)}
        scores = {name: dict(zip(chance.sample(OPTIONS, 3), some, strict=True)) for name, some in shares.items()}
        forbidden = chance.sample(pairs, chance.randrange(18))
        agreeing = [
            (a, b, c) for a, b, c in product(OPTIONS, repeat=3) if not {f"{a}{b}.", f".{b}{c}"} & set(forbidden)
        ]
        decision = app.decide(scores | {"forbidden": forbidden})
        given = tuple(answer.value for answer in decision.answers.values())
        assert app.replay(decision.trace).ok
        if agreeing:
            assert given == max(agreeing, key=lambda values: math.prod(map(dict.get, scores.values(), values)))
            mended += "most probable" in str(decision.answers)
        else:
            assert given[1] is None
            assert "= False" in decision["qb"].reasons[0]
    assert mended > 20


def paying():
    return declared("""
        paid = app.question("paid", bool)

        @outcome.rule
        def always() -> str:
            return "refund"

        @outcome.require(otherwise="decline")
        def adult(age: int) -> bool:
            return age >= 18

        @paid.rule
        def small(amount: int) -> bool | None:
            return None if amount == 0 else amount < 100

        @app.constraint
        def pays_only_refunds(outcome: str, paid: bool, note: str | None) -> bool:
            return 1 / (note != "zero") and paid == (outcome == "refund")
    """)


@pytest.mark.parametrize(
    ("fields", "statuses", "reason"),
    [
        ({}, ("ok", "ok"), "amount = 40"),
        ({"amount": 500}, ("abstain", "abstain"), "pays_only_refunds = False (outcome = 'refund', paid = False"),
        ({"age": 5}, ("forced", "abstain"), "pays_only_refunds = False (outcome = 'decline', paid = True"),
        ({"note": "zero"}, ("abstain", "abstain"), "raised ZeroDivisionError"),
    ],
)
def test_rules_and_forced_answers_are_fixed_and_a_conflict_is_named(fields, statuses, reason):
    app = paying()
    decision = app.decide({"id": "o", "amount": 40} | fields)
    assert tuple(answer.status for answer in decision.answers.values()) == statuses
    assert reason in decision["paid"].reasons[0]
    assert app.replay(decision.trace).ok


def test_a_person_is_left_the_rulings_that_agree_with_what_was_answered():
    assert at_the_gate(paying(), id="o", amount=0).verdicts["paid"].allowed == [True]


def test_the_slow_paths_answer_is_held_to_a_constraint():
    app, _ = desk(slow=Slow("fraud"))

    @app.constraint
    def no_fraud_abroad(topic: str, region: str) -> bool:
        return (topic, region) != ("fraud", "abroad")

    assert app.decide({"sure": 0.6})["topic"].by == "s2"
    refused = app.decide({"sure": 0.6, "region": "abroad"})
    assert (refused["topic"].status, refused["topic"].by, bool(app.replay(refused.trace))) == ("abstain", None, True)


@pytest.mark.parametrize(
    ("reads", "message"), [("amount: int", "reads no answer"), ("outcome: str, age: int", "age is off limits")]
)
def test_a_faulty_constraint_shows_at_start_up(reads, message):
    app, outcome = shop(off_limits=["age"])
    source = f"@outcome.rule\ndef r(): return 'refund'\n@app.constraint\ndef c({reads}) -> bool: return True"
    exec(source, {"app": app, "outcome": outcome})
    with pytest.raises(CatalogError, match=message):
        _ = app.version


def test_a_search_takes_the_first_candidate_that_passes_and_is_bounded():
    app, outcome = shop(str)

    @outcome.search
    def codes(age: int):
        yield 5
        yield from (f"code-{n}" for n in count(age))

    @outcome.require(otherwise="none")
    def high_enough(outcome: str, amount: int) -> bool:
        return int(outcome[5:]) >= amount

    found, none = outcome_of(app), outcome_of(app, amount=10**6)
    assert (found.value, found.reasons[0]) == ("code-40", "candidate 12 of codes is the first to pass")
    assert (none.status, none.reasons[0][:27]) == ("abstain", "none of the 1000 candidates")


def test_editing_a_search_changes_the_catalog_version():
    source = "@outcome.search\ndef tried():\n    yield {!r}"
    assert declared(source.format("refund")).version != declared(source.format("inspect")).version


def test_a_field_that_is_off_limits_cannot_mend_an_answer_through_a_chain_of_constraints():
    app = App("three", Scored)
    for name in "abc":
        question = app.question(f"q{name}", Literal[OPTIONS], off_limits=["c"] * (name == "a"))
        question.learn([name], min_confidence=0, using=AsGiven())
    app.constraint(part("first", True, ["qa", "qb"]))
    app.constraint(part("second", True, ["qb", "qc"]))
    with pytest.raises(CatalogError, match="c is off limits to the question qa, but constraints tie it to qc"):
        _ = app.version
