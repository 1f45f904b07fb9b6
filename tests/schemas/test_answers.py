"""A question's type says which answers there are."""

import json
from enum import Enum, IntEnum, StrEnum
from typing import Annotated, Literal

import pytest

from tests.schemas.reading import reader
from vouchline import Scale
from vouchline.schemas.answers import answer_type

Size = Literal["small", "large"]
Colour = Enum("Colour", {"RED": "red", "BLUE": "blue"})
Desk = StrEnum("Desk", ["front", "back"])
Risk = IntEnum("Risk", ["LOW", "HIGH"])


def decide(hint, answer):
    app = reader(int)

    @app.question("asked", hint).rule
    def given(amount):
        return answer

    decision = app.decide({"amount": 1})
    assert app.replay(decision.trace).ok
    return decision


@pytest.mark.parametrize(
    ("hint", "name", "options"),
    [
        (Size, "choice", ("small", "large")),
        (Annotated[Size, "a note"], "choice", ("small", "large")),
        (Colour, "choice", ("red", "blue")),
        (bool, "yes/no", (False, True)),
        (Scale[Size], "scale", ("small", "large")),
        (Risk, "scale", (1, 2)),
        (list[Size], "labels", ("small", "large")),
        (frozenset[Risk], "labels", (1, 2)),
        (str, "text", ()),
    ],
)
def test_the_type_declares_the_kind_and_the_options(hint, name, options):
    declared = answer_type(hint)
    assert (declared.name, declared.options) == (name, options)


@pytest.mark.parametrize(
    "hint", [int, list, list[str], list[list[Size]], Size | None, Literal[None], Literal[b"x"], Enum("Empty", [])]
)
def test_a_type_with_no_options_for_the_wire_declares_no_question(hint):
    with pytest.raises(ValueError, match=r"use a Literal|strings or numbers"):
        answer_type(hint)


@pytest.mark.parametrize(
    ("hint", "answer", "typed", "wire"),
    [
        (Size, "small", "small", '"small"'),
        (bool, False, False, "false"),
        (Colour, "red", Colour.RED, '"red"'),
        (Desk, Desk.back, Desk.back, '"back"'),
        (Risk, Risk.HIGH, Risk.HIGH, "2"),
        (Literal[Colour.RED], Colour.RED, Colour.RED, '"red"'),
        (set[Colour], ["blue", Colour.RED, "blue"], [Colour.RED, Colour.BLUE], '["red", "blue"]'),
        (list[Size], (), [], "[]"),
        (str, Desk.front, "front", '"front"'),
    ],
)
def test_an_answer_is_typed_in_python_and_plain_on_the_wire(hint, answer, typed, wire):
    decision = decide(hint, answer)
    assert repr(decision["asked"].value) == repr(typed)
    assert json.dumps(decision.to_dict()["answers"]["asked"]["value"]) == wire


@pytest.mark.parametrize(
    ("hint", "answer"),
    [
        (Size, "Small"),
        (Size, ["small"]),
        (Size, None),
        (bool, 1),
        (Risk, True),
        (list[Size], "small"),
        (list[Size], ["small", "huge"]),
        (str, 5),
    ],
)
def test_what_is_not_an_option_abstains(hint, answer):
    given = decide(hint, answer)["asked"]
    assert (given.status, given.value, given.by) == ("abstain", None, None)


def test_a_stored_option_that_the_app_has_dropped_stays_readable():
    assert answer_type(list[Colour]).typed(["red", "green"]) == [Colour.RED, "green"]
