"""An example is read as its event would be."""

from decimal import Decimal

import pytest
from pydantic import BaseModel

from vouchline import App
from vouchline.deciders import RuleList

LONG = "12345678901234567.89"


class Payment(BaseModel):
    id: str
    amount: Decimal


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
    app = App("payments", Payment, envelope=envelope)
    app.question("large", bool).learn(["amount"], max_error=0.1, using=RuleList())
    case, answers = app._examples().read((row % LONG).encode())
    assert (case.facts["amount"], answers) == (Decimal(LONG), {"large": True})
