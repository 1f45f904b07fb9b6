import random

import pytest
from pydantic import BaseModel

from vouchline import App, NotStated, Quote
from vouchline.processors.documents.passages import Passages
from vouchline.processors.protocols.extractor import UNTRAINED, Marked, Wanted
from vouchline.schemas.errors import CatalogError

WANTED = Wanted("law", "Which law governs?")
OTHERS = [
    "The supplier shall deliver the goods to the warehouse in {} within thirty days.",
    "Each party shall obey the laws that apply to its own business in {} at all times.",
    "Notices under this agreement are sent by registered post to the office in {}.",
    "The buyer shall pay each invoice into the account of the supplier at a bank in {}.",
]
CLAUSES = [
    "This agreement is governed by the laws of {}, without regard to conflicts of law.",
    "The laws of {} govern this agreement and any dispute that arises out of it.",
]
NEW = "This agreement shall be governed by the laws of Peru, as is any dispute about it."


def contract(seed, clause=None, length=12):
    draw = random.Random(seed)
    said = [draw.choice(OTHERS).format(draw.choice(["Ohio", "Spain", "Kenya"])) for _ in range(length)]
    said.insert(draw.randrange(length), clause or "")
    return " ".join(said)


def marked(seed):
    clause = None if seed % 3 == 0 else CLAUSES[seed % 2].format(["Ohio", "Spain", "Kenya", "Chad", "Iowa"][seed % 5])
    text = contract(seed, clause)
    return (
        Marked(text, [clause], [(text.find(clause), text.find(clause) + len(clause))])
        if clause
        else Marked(text, [], [])
    )


def trained(examples):
    return Passages().restore(WANTED, Passages().train(WANTED, examples))


EXAMPLES = list(map(marked, range(45)))


@pytest.fixture(scope="module")
def passages():
    return trained(EXAMPLES)


@pytest.mark.parametrize("length", [12, 3000])
def test_a_clause_in_new_words_is_quoted_at_its_place(passages, length):
    text = contract(99, NEW, length)
    reading = passages.extract(WANTED, text)
    assert (reading.quote.text, reading.quote.start) == (NEW, text.index(NEW))
    assert (reading.quote.start, reading.quote.end) in reading.sections


def test_a_text_without_the_clause_does_not_state_it_and_shows_what_came_nearest(passages):
    reading = passages.extract(WANTED, contract(99))
    assert (reading.quote, reading.failure, len(reading.sections)) == (None, None, 3)
    assert reading.confidence > 0.8


def test_a_short_heading_is_quoted_with_its_sentence(passages):
    text = f"{contract(99)}\n\n  Governing law.\n\n{NEW}\n"
    assert passages.extract(WANTED, text).quote.text == f"Governing law.\n\n{NEW}"


@pytest.mark.parametrize("text", ["", " \n", "?", "x" * 5000], ids=len)
def test_a_text_with_no_sentence_states_nothing(passages, text):
    assert passages.extract(WANTED, text).quote is None


def test_labels_that_the_words_do_not_explain_give_no_confidence():
    texts = [contract(seed) for seed in range(60)]
    noise = trained([Marked(t, ["x"], [(200, 230)]) if n % 2 else Marked(t, [], []) for n, t in enumerate(texts)])
    assert max(noise.extract(WANTED, contract(seed)).confidence for seed in range(100, 120)) < 0.85


def test_the_same_examples_give_the_same_model(passages):
    assert trained(EXAMPLES).fingerprint == passages.fingerprint != trained(EXAMPLES[1:]).fingerprint
    assert Passages().extract(WANTED, NEW) == UNTRAINED


@pytest.mark.parametrize("examples", [EXAMPLES[:1], EXAMPLES[1:2], EXAMPLES[::3], EXAMPLES[1::3]], ids=len)
def test_one_example_or_one_kind_of_label_is_enough_to_train(examples):
    assert 0 < trained(examples).extract(WANTED, contract(99, NEW)).confidence < 1


def test_what_cannot_be_learned_is_refused():
    with pytest.raises(CatalogError, match="no label of law is in its text"):
        trained([Marked(contract(1), ["Peru"], [])])
    with pytest.raises(CatalogError, match="whole sentences"):
        Passages().train(Wanted("total", "", int), EXAMPLES)


def test_an_app_answers_from_a_saved_model_and_replays(tmp_path):
    class Contract(BaseModel):
        id: str
        text: str

    def build():
        app = App("contracts", Contract, fitted=tmp_path / "contracts.model")
        question = app.question("law", Quote[str] | NotStated).cites("text", overlap=0.9)
        question.learn(["text"], using=Passages(), min_confidence=0.6)
        return app

    build().fit([{"text": one.text, "law": one.answers or "not stated"} for one in EXAMPLES]).save()
    app = build()
    found, absent = (app.decide({"id": "a", "text": contract(99, clause)}) for clause in (NEW, None))
    assert (found["law"].value.text, absent["law"].value) == (NEW, "not stated")
    assert app.replay(found.trace).ok
