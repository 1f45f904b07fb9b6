import random
from datetime import date
from decimal import Decimal
from typing import Literal

import pytest
from pydantic import BaseModel

from vouchline import App, NotStated, Quote
from vouchline.processors.documents.tagger.extractor import Tagger
from vouchline.processors.protocols.extractor import UNTRAINED, Marked, Wanted
from vouchline.processors.quoting.grounding import occurrences
from vouchline.schemas.artifacts import read_artifact, write_artifact

AMOUNT, NAME, DAY = Wanted("refund", "", Decimal), Wanted("name", ""), Wanted("day", "", date)
FILLER = "The parcel was left at the depot for 3 days, and nobody rang. "


def messages(field, count=30):
    chance = random.Random(0)
    for _ in range(count):
        words = ["".join(chance.choices("abdeiklmnorstu", k=chance.randint(4, 8))).title() for _ in range(3)]
        said = {
            "name": " ".join(words[: chance.randint(2, 3)]),
            "refund": f"{chance.uniform(1, 900):.2f}",
            "day": f"{chance.randint(1, 28)} March 2025",
            "size": chance.choice(["small", "large"]),
        }
        sentences = [
            f"My name is {said['name']} and I live here.",
            f"Please refund ${said['refund']} soon.",
            f"I paid ${chance.uniform(1, 900):.2f} on 2025-01-{chance.randint(10, 28)}.",
            f"It arrived on {said['day']}.",
            f"I wanted {said['size']} but got {chance.choice(['small', 'large'])}.",
        ]
        yield " ".join(chance.sample(sentences, 5)), said[field]


def trained(wanted, pairs):
    examples = [Marked(text, [label] * bool(label), list(occurrences(label, text))) for text, label in pairs]
    return Tagger().restore(wanted, read_artifact(write_artifact({"state": Tagger().train(wanted, examples)}))["state"])


@pytest.mark.parametrize(
    ("wanted", "expected"),
    [
        (AMOUNT, "1,204.50"),
        (NAME, "Zoë Quist"),
        (DAY, "June 3rd, 2026"),
        (Wanted("size", "", Literal["small", "large"]), "large"),
    ],
)
def test_it_reads_unseen_values_from_prose(wanted, expected):
    text = (
        "I paid $7.10 on 2026-05-11. It arrived on June 3rd, 2026. My name is Zoë Quist and I am cross. "
        "Please refund $1,204.50 today. I wanted large but got small."
    )
    quote = trained(wanted, messages(wanted.name)).extract(wanted, text).quote
    assert quote.text == text[quote.start : quote.end] == expected


def test_it_says_not_stated_only_if_an_example_did():
    without = [(f"I paid ${n}.00 on 2025-01-11. Thanks.", "") for n in range(8)]
    reading = trained(AMOUNT, [*messages("refund"), *without]).extract(AMOUNT, "Hello. I paid $31.20 on 2025-02-02.")
    assert (reading.quote, reading.failure) == (None, None)
    assert reading.confidence > 0.5
    tagger = trained(AMOUNT, messages("refund"))
    assert tagger.extract(AMOUNT, "Hello.").failure.kind == "declined"
    assert tagger.extract(AMOUNT, "I paid $31.20 on Monday.").confidence < 0.5


def test_equal_values_share_their_confidence_and_rivals_split_it():
    tagger, text = trained(AMOUNT, messages("refund")), "Please refund $12.50 soon. Please refund ${} soon."
    assert tagger.extract(AMOUNT, text.format("12.50")).confidence > 0.9
    assert tagger.extract(AMOUNT, text.format("13.50")).confidence < 0.9


def test_misspelt_labels_teach_and_absent_ones_are_skipped():
    pairs = [(text, name[:2] + "x" + name[3:]) for text, name in messages("name")] + [(FILLER, "Wyn Fox")]
    assert trained(NAME, pairs).extract(NAME, "Hi. My name is Ida Marsh and I wait.").quote.text == "Ida Marsh"
    assert "no label" in trained(NAME, [(FILLER, "Wyn Fox")]).extract(NAME, FILLER).failure.detail


def test_an_ambiguous_date_is_refused_and_not_replaced_by_another():
    text = "I paid $3.00 on 2025-01-20. It arrived on 03/04/2025."
    assert trained(DAY, messages("day")).extract(DAY, text).failure.kind == "unreadable"


@pytest.mark.parametrize(("wanted", "expected"), [(AMOUNT, "88.20"), (NAME, "Ida Marsh")])
def test_it_learns_from_long_texts_and_quotes_into_the_whole(wanted, expected):
    pairs = [
        (FILLER * 20 * n + text + " " + FILLER * 9, label) for n, (text, label) in enumerate(messages(wanted.name, 16))
    ]
    text = FILLER * 645 + "My name is Ida Marsh and I wait. Please refund $88.20 soon. " + FILLER * 200
    quote = trained(wanted, pairs).extract(wanted, text).quote
    assert (quote.text, quote.start) == (expected, text.index(expected))


@pytest.mark.parametrize("wanted", [AMOUNT, NAME, DAY])
def test_odd_texts_raise_nothing(wanted):
    tagger = trained(wanted, messages(wanted.name, 8))
    for text in ("", " ", "?!", "7", "9" * 20_000, "\ud800 合計 ½ ٣", " " * 9000 + "x", "-1.00 (2.00) .5 5 million"):
        quote = tagger.extract(wanted, text).quote
        assert quote is None or quote.text == text[quote.start : quote.end]


def test_the_fingerprint_follows_the_examples():
    one, same, other = (trained(AMOUNT, messages("refund", count)).fingerprint for count in (9, 9, 10))
    assert one == same != other
    assert Tagger().extract(AMOUNT, "5") == UNTRAINED


def test_it_is_the_default_for_a_span():
    class Message(BaseModel):
        id: str
        text: str

    app = App("refunds", Message)
    app.question("refund", Quote[Decimal] | NotStated).learn(["text"], min_confidence=0)
    app.fit([{"text": text, "refund": label} for text, label in messages("refund")])
    decision = app.decide({"id": "a", "text": "I paid $9.00. Please refund $4.50 now."})
    assert decision["refund"].value.value == Decimal("4.50")
