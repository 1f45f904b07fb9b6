from enum import Enum, IntEnum
from itertools import cycle
from typing import Literal

import pytest
from pydantic import BaseModel

from tests.processors.building import ORDER, Order, Outcome, outcome_of, part, shop
from vouchline import App, CatalogError, Scale


class Colour(Enum):
    RED = "red"
    BLUE = "blue"


class Stars(IntEnum):
    ONE = 1
    TWO = 2


Level = Scale[Literal["low", "high"]]
Tags = list[Literal["a", "b", "c"]]


@pytest.mark.parametrize(
    ("hint", "given", "value", "on_the_wire"),
    [
        (Outcome, "refund", "refund", "refund"),
        (Colour, Colour.RED, Colour.RED, "red"),
        (Colour, "blue", Colour.BLUE, "blue"),
        (bool, False, False, False),
        (Level, "high", "high", "high"),
        (Stars, 2, Stars.TWO, 2),
        (Tags, ["c", "a", "c"], ["a", "c"], ["a", "c"]),
        (Tags, [], [], []),
        (set[Colour], {Colour.BLUE, Colour.RED}, [Colour.RED, Colour.BLUE], ["red", "blue"]),
        (str, "naïve", "naïve", "naïve"),
    ],
)
@pytest.mark.parametrize("source", ["rule", "otherwise", "otherwise function"])
def test_an_answer_has_the_type_of_its_question(hint, given, value, on_the_wire, source):
    app, outcome = shop(hint)
    outcome.rule(part("propose", given))
    if source != "rule":
        outcome.require(otherwise=given if source == "otherwise" else lambda: given)(part("never", False))
    answer = outcome_of(app)
    assert (repr(answer.value), answer.status) == (repr(value), "ok" if source == "rule" else "forced")
    assert repr(app.decide(ORDER).to_dict()["answers"]["outcome"]["value"]) == repr(on_the_wire)


@pytest.mark.parametrize(
    ("hint", "given"),
    [(Outcome, "Refund"), (Colour, "RED"), (bool, 1), (Level, 0), (Stars, True), (Tags, "a"), (Tags, ["z"]), (str, 1)],
)
def test_a_proposal_outside_the_options_is_refused(hint, given):
    app, outcome = shop(hint)
    outcome.rule(part("propose", given))
    answer = outcome_of(app)
    assert (answer.value, answer.status, answer.by) == (None, "abstain", None)
    assert answer.reasons[0].startswith("propose was refused")


def test_a_refused_object_replays_wherever_it_lies_in_memory():
    class Reply:
        pass

    app, outcome = shop()
    replies = [Reply(), Reply()]
    turns = cycle(replies)
    outcome.rule(lambda: next(turns))
    assert outcome_of(app).status == "abstain"


def test_a_rule_that_returns_none_abstains():
    app, outcome = shop()
    outcome.rule(part("unsure", None, ["amount"]))
    assert outcome_of(app).reasons == ["unsure gave no answer", "amount = 40"]


def test_changing_a_forced_list_of_labels_changes_no_later_decision():
    app, outcome = shop(Tags)
    outcome.rule(part("propose", []))
    outcome.require(otherwise=["a"])(part("never", False))
    outcome_of(app).value.append("b")
    assert outcome_of(app).value == ["a"]


class Triage(BaseModel):
    urgent: bool
    level: Level
    colour: Colour


def test_one_rule_fills_a_form_and_a_hard_check_binds_only_its_field():
    app, calls = App("shop", Order), []
    form = app.questions(Triage)
    form.rule(part("triage", Triage(urgent=False, level="low", colour=Colour.RED), calls=calls))
    form["urgent"].require(otherwise=True)(part("calm", False))
    decision = app.decide(ORDER)
    assert {name: (answer.value, answer.status) for name, answer in decision.answers.items()} == {
        "urgent": (True, "forced"),
        "level": ("low", "ok"),
        "colour": (Colour.RED, "ok"),
    }
    assert calls == ["triage"]
    assert app.replay(decision.trace).ok


def test_a_form_whose_rule_returns_something_else_abstains_on_every_field():
    app = App("shop", Order)
    app.questions(Triage).rule(part("triage", {"urgent": True}))
    assert [answer.status for answer in app.decide(ORDER).answers.values()] == ["abstain"] * 3


@pytest.mark.parametrize(
    ("declare", "message"),
    [
        (lambda app: app.question("size", float), "size cannot be of type"),
        (lambda app: app.question("size", Level, severity=["huge"]), "severity, in the question size: 'huge'"),
        (lambda app: app.questions(Triage)["urgnet"], "Triage has no field urgnet"),
    ],
)
def test_a_faulty_question_is_named(declare, message):
    with pytest.raises(CatalogError, match=message):
        declare(App("shop", Order))
