"""An example is read as its event would be."""

from decimal import Decimal
from typing import Annotated, Literal

import pytest
from pydantic import BaseModel

from vouchline import App, InvalidEvent
from vouchline.processors.app.app import runtime
from vouchline.schemas.quotes import Top

LONG = "12345678901234567.89"


class Payment(BaseModel):
    id: str
    amount: Decimal


def reader(question, kind, **options):
    app = App("payments", Payment, **options)
    app.question(question, kind).learn(["amount"], max_error=0.1)
    return runtime(app).example_reader()


@pytest.mark.parametrize(
    ("envelope", "row"),
    [
        (None, '{"amount": %s, "large": true}'),
        ("debezium", '{"op": "c", "after": {"amount": %s, "large": true}}'),
        ("debezium", '{"op": "c", "after": {"amount": %s}, "large": true}'),
        ("connect", '{"schema": {}, "payload": {"amount": %s, "large": true}}'),
    ],
)
def test_an_example_keeps_its_answer_and_every_digit_in_any_envelope(envelope, row):
    case, answers = reader("large", bool, envelope=envelope).read((row % LONG).encode())
    assert (case.facts["amount"], answers) == (Decimal(LONG), {"large": True})


@pytest.mark.parametrize("slip", ["CAFÉ BAR", " café bar ", "café\xa0bar", "café bar."])
def test_a_slip_in_spelling_does_not_become_an_option(slip):
    examples = reader("team", str)
    for same in ("café bar", "cafe\u0301 bar"):
        assert examples.read({"amount": 1, "team": same}).answers == {"team": "café bar"}
    with pytest.raises(InvalidEvent, match="is 'café bar' in an earlier row"):
        examples.read({"amount": 1, "team": slip})


def test_a_cell_gives_a_ranking_as_json():
    examples = reader("tags", Annotated[list[Literal["a", "b", "c"]], Top(2)])
    assert examples.read({"amount": 1, "tags": '["c", "a"]'}).answers == {"tags": ["c", "a"]}
