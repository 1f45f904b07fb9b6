"""A question's type says which answers there are."""

import json
from enum import Enum, IntEnum, StrEnum
from typing import Annotated, Literal

import jsonschema
import pytest

from tests.schemas.reading import reader
from vouchline import Estimate, NotStated, Quote, Scale, Solution, Top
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


EACH_KIND = [
    (Size, "small"),
    (Scale[Size], "large"),
    (bool, True),
    (str, "anything"),
    (set[Colour], ["red", "blue"]),
    (Annotated[list[Size], Top(2)], ["large", "small"]),
    (Quote[int], {"text": "12", "start": 3, "end": 5, "value": 12}),
    (Estimate, {"value": 2.0, "low": 1.0, "high": 3.0}),
    (Solution, Solution(status="solved", rows=[[1]]).model_dump()),
]


@pytest.mark.parametrize(("hint", "wire"), EACH_KIND)
@pytest.mark.parametrize("stated", [True, False])
def test_each_kind_gives_back_its_wire_form_agrees_with_itself_and_fits_its_json_schema(hint, wire, stated):
    kind, wire = (answer_type(hint), wire) if stated else (answer_type(hint | NotStated), "not stated")
    assert kind.admit(kind.typed(wire)) == kind.read(wire) == wire
    assert kind.agrees(wire, wire)
    expected = kind.read_expected(wire)
    assert kind.meets(kind.compared_part(wire, expected), expected)
    assert not kind.meets(kind.compared_part(None, expected), expected)
    schema = kind.json_schema(lambda model: model.model_json_schema())
    assert jsonschema.Draft202012Validator(schema).is_valid(wire)
    assert not jsonschema.Draft202012Validator(schema).is_valid(None)
