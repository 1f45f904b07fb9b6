from datetime import date
from decimal import Decimal
from typing import Literal

import numpy as np
import pytest
from pydantic import BaseModel, Field

from vouchline import NOT_STATED, App, CatalogError
from vouchline.extractors import Wanted
from vouchline.processors.documents.cues import Cues


class Return(BaseModel):
    id: str
    today: date
    bought: date = Field(description="the day on which you bought it")
    amount: Decimal = Field(gt=0, description="the price that you paid")
    weight: float = Field(description="its weight in kg")
    reason: Literal["defective", "changed mind"] = "changed mind"


shop = App("shop", Return)
refund, postage = shop.question("refund", bool), shop.question("postage", Literal["letter", "parcel"])


@refund.require(otherwise=False)
def in_time(bought: date, today: date, reason: str) -> bool:
    return (today - bought).days <= (365 if reason == "defective" else 30)


refund.rule(lambda amount: amount < 500)
postage.rule(lambda weight: "letter" if weight < 1 else "parcel")
ASKS = {
    "refund": ["Can I get my money back?", "I want a refund"],
    "postage": "How do I ship it, and what does postage cost?",
}


@pytest.fixture(scope="module")
def desk():
    return shop.for_messages("desk", ASKS, given=["today"])


def ask(desk, text, id="m", **more):
    decision = desk.decide({"id": id, "text": text, "today": "2026-04-10", **more})
    assert desk.replay(decision.trace).ok
    return decision, {name: answer.value for name, answer in decision.answers.items() if answer.value is not NOT_STATED}


def test_a_message_is_routed_and_its_fields_are_read_as_quotes(desk):
    decision, answers = ask(
        desk,
        "My kettle is defective. I bought it on 3 January 2026 and paid 45.50. Refund please",
    )
    assert answers == {"refund": True}
    assert {quote.text for quote in decision["refund"].evidence} == {"defective", "3 January 2026", "45.50"}
    story = desk.explain(decision.trace)
    assert (story.parts["amount_reading"].kind, story.parts["amount"].reads) == ("reading", ["amount_reading"])
    assert "amount" not in story.event
    assert ask(desk, "How much is shipping for a package of 2.5 kg?")[1] == {"postage": "parcel"}


def test_what_is_missing_or_ambiguous_comes_back_as_a_question_and_the_reply_completes_it(desk):
    decision, answers = ask(desk, "I'd like my money back for what I bought on 03/04/2026", id="first")
    assert list(answers) == ["clarify"] and all(a.status != "abstain" for a in decision.answers.values())
    assert "the day on which you bought it ('03/04/2026' could be day first" in answers["clarify"]
    assert "the price that you paid" in answers["clarify"] and "weight" not in answers["clarify"]
    assert ask(desk, "The price was 40, and I bought it on 3 April 2026", id="second", follows="first")[1] == {
        "refund": True
    }


def test_a_denied_option_and_a_value_that_the_model_refuses_are_not_taken(desk):
    assert ask(desk, "A refund please. It is not defective. Bought 2026-01-03, paid 40")[1] == {"refund": False}
    assert "greater than 0" in ask(desk, "A refund please. Bought 2026-04-03, paid 0")[1]["clarify"]


def test_a_message_that_asks_nothing_known_is_asked_which(desk):
    assert ask(desk, "Lovely weather for penguins")[1]["clarify"].startswith(
        'Which do you mean: "Can I get my money back?" or'
    )


@pytest.mark.parametrize(
    ("text", "paid"),
    [
        ("I paid 1,250EUR at 10:30", 1250),
        ("Refund the $45", 45),
        ("Refund order 12345", None),
        ("Paid for order 12345", None),
        ("I paid and paid, my card number is 4417", None),
        ("I paid 3 days ago", None),
        ("Paid 40 for order no. 12345", 40),
        ("I paid for the order 45.50", Decimal("45.50")),
        ("I paid 12,50 for 2", None),
        ("I paid 5 k", None),
        ("I paid 77.25, or paid 88.25", None),
    ],
)
def test_no_other_number_is_taken_for_an_amount_and_a_sensitive_one_is_not_said_back(text, paid):
    app = App("shop", Return, sensitive=["amount"])
    app.question("refund", bool).rule(lambda amount: amount == paid)
    desk = app.for_messages("desk", {"refund": "Refund"}, encoder=lambda texts: np.ones((len(texts), 1)))
    assert ask(desk, text)[1] == ({"refund": True} if paid else {"clarify": "Please tell us: the price that you paid."})


@pytest.mark.parametrize(("name", "number"), [("order_number", 12345), ("days", 3)])
def test_a_field_that_speaks_of_the_thing_takes_its_number(name, number):
    wanted = Wanted(name, name.replace("_", " "), int)
    assert wanted.parse(Cues().extract(wanted, "I paid for order 12345 some 3 days ago").quote.text) == number


def test_a_name_that_messages_need_shows_at_start_up():
    app = App("shop", Return)
    app.question("clarify", bool).rule(lambda amount: True)
    with pytest.raises(CatalogError, match="needs the name clarify"):
        app.for_messages("desk", {"clarify": "What?"})


def test_an_unknown_question_shows_at_start_up():
    with pytest.raises(CatalogError, match="names refunds"):
        shop.for_messages("desk", {"refunds": "money back"})
