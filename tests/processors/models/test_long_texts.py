import random
from base64 import b64encode
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from pydantic import BaseModel

from tests.processors.models.test_cross_encoder import TASK as TOPIC
from tests.processors.models.test_cross_encoder import ask, tiny_model
from tests.processors.models.test_head import KNOWN, Words, messages
from vouchline import App, CatalogError
from vouchline.deciders import Cascade, Head, Task, Vote
from vouchline.processors.models.encoder import DEFAULT_ENCODER, SentenceEncoder, fits
from vouchline.processors.models.text_windows import LONGEST_TEXT, windows_of
from vouchline.processors.protocols.decider import Lesson

TASK = Task("topic", tuple(sorted(KNOWN)), {"text": "text"})
CARD, LOAN = "card0 card1 card2 card3. ", "loan0 loan1 loan2 loan3. "
ENCODER = SentenceEncoder(DEFAULT_ENCODER)
WEATHER = "The hills were green after the rain. We walked along the river until dusk. " * 20
EXAMPLES = {
    "card": ["I lost my card", "my card was stolen", "where is my new card", "the ATM kept my card"],
    "close": ["close my account", "please delete my account", "I want to end my account", "cancel my account now"],
    "loan": ["can I get a loan", "what is the rate of my loan", "I want to borrow money", "pay my loan off"],
}


class Cutting(Words):
    """Reads 100 words and does not say so. Words of no topic have dimensions of their own."""

    def __init__(self):
        super().__init__()
        self.texts = []

    def __call__(self, texts):
        self.texts += texts
        vectors = np.zeros((len(texts), 129))
        for vector, text in zip(vectors, texts, strict=True):
            for word in text.replace(".", " ").split()[:100]:
                place = slice(0, 64) if word[-1].isdigit() else slice(64, 128)
                vector[place] += direction(word)
            vector[-1] = 1
        return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


@cache
def direction(word):
    """Those of all topics have much in common, as the words of one trade have."""
    own, trade = Words()([word, "trade"])
    return own + trade / 2 if word[-1].isdigit() else own


def filler(sentences=40):
    chance, words = random.Random(0), ["we", "went", "up", "the", "green", "hill", "at", "dusk"]
    return "".join(" ".join(chance.sample(words, 5)) + ". " for _ in range(sentences))


def trained(rows=None, decider=None, task=TASK, **state):
    rows, decider = rows or messages(200), decider or Head(Cutting())
    return decider.restore(task, decider.train(task, rows, [row["topic"] for row in rows]) | state)


def proposal(decider, text):
    return decider.propose(TASK, [{"text": text}])[0]


@pytest.fixture(scope="module")
def head():
    return trained()


@pytest.mark.parametrize("seed", range(20))
def test_both_sizes_of_window_cover_every_character_and_fit(seed):
    chance = random.Random(seed)
    pieces = ["word", "卡卡卡", " ", " ", "\n", ". ", "x" * 90, "U.S. ", '","', "a b c d e f g h i j k l m n "]
    text = "".join(chance.choices(pieces[: chance.randint(1, 10)], k=300))
    for spans in windows_of(text, lambda part: len(part) <= 200)[:2]:
        covered = {at for start, end in spans for at in range(start, end)}
        assert all(at in covered for at, character in enumerate(text) if not character.isspace())
        assert all(0 < end - start <= 200 for start, end in spans)


@pytest.mark.parametrize("before", [0, 20, 40])
def test_a_request_is_found_wherever_it_is_and_the_proposal_says_where(head, before):
    text = filler(before) + LOAN + filler(40 - before)
    found, alone = proposal(head, text), proposal(head, LOAN)
    assert (found.value, found.confidence) == ("loan", pytest.approx(alone.confidence, abs=1e-4))
    start = len(filler(before))
    assert f"read all {len(text):,} characters" in found.why
    assert found.why.endswith(f"characters {start} to {start + len(LOAN) - 1}")


@pytest.mark.parametrize("text", [CARD * 60 + LOAN, CARD + filler() + LOAN, (CARD * 60 + LOAN).replace(".", "")])
@pytest.mark.parametrize("wrap", [lambda head: head, Cascade, Vote], ids=["alone", "cascade", "vote"])
def test_a_request_at_the_end_is_not_outvoted_by_the_opening(text, wrap):
    assert "disagree" in proposal(trained(decider=wrap(Head(Cutting()))), text).failure.detail


def test_filler_alone_gets_no_answer(head):
    assert "no part of text is like the examples" in proposal(head, filler()).failure.detail


def test_a_row_gets_the_same_whatever_long_rows_are_beside_it(head):
    rows = [{"text": text} for text in (CARD, filler() + LOAN, None, " " * 5000, CARD * 60 + LOAN, LOAN)]
    together, singly = head.propose(TASK, rows), [head.propose(TASK, [row])[0] for row in rows]
    assert [(one.value, one.why, one.failure) for one in together] == [(o.value, o.why, o.failure) for o in singly]


def test_a_short_text_is_embedded_once_and_one_past_the_limit_is_not_read():
    head = trained(decider=Head(encoder := Cutting()))
    encoder.texts.clear()
    assert proposal(head, CARD).why == ""
    assert encoder.texts == [CARD]
    assert "reads up to 16,000" in proposal(head, CARD * 1000).failure.detail
    assert len(encoder.texts) == 3  # the test of whether the encoder cuts it


def test_an_encoder_that_cuts_nothing_reads_any_text_at_once():
    found = proposal(trained(decider=Head(Words())), "card0 card1 " + " " * LONGEST_TEXT + "card2 card3")
    assert (found.value, found.why) == ("card", "")


def test_each_of_two_long_inputs_is_read_whole():
    task = replace(TASK, inputs={"subject": "text", "text": "text"})
    head = trained([row | {"subject": CARD} for row in messages(200)], task=task)
    rows = [{"subject": filler() + CARD, "text": text} for text in (filler() + LOAN, CARD * 60 + LOAN)]
    agreeing, divided = head.propose(task, rows)
    assert divided.failure
    assert agreeing.value == "loan" and "of subject" in agreeing.why and "of text" in agreeing.why


def test_a_long_example_teaches_its_request_and_one_past_the_limit_nothing():
    rows = [*messages(200), *(row | {"text": filler() + row["text"]} for row in messages(20, ["crypto"]))]
    rows.append({"text": "fees0 " * LONGEST_TEXT, "topic": "unread"})
    head = Head(Cutting())
    state = head.train(TASK, rows, [row["topic"] for row in rows])
    assert "unread" not in state["options"]
    assert proposal(head.restore(TASK, state), "crypto0 crypto1 crypto2 crypto3").value == "crypto"
    with pytest.raises(CatalogError, match="every example of topic has a text of over 16,000"):
        head.train(TASK, rows[-1:], ["unread"])


def test_a_lesson_that_the_release_embedded_by_its_opening_is_read_again():
    head, request = trained(), "crypto0 crypto1 crypto2 crypto3"
    row = {"text": filler() + request}
    as_released = ["words", ["text"], b64encode(Cutting()([row["text"]]).astype("<f2").tobytes()).decode()]
    too_long = {"text": CARD * 1000}
    head.teach(TASK, {"a": Lesson(row, "crypto", as_released), "b": Lesson(too_long, "x", head.digest(TASK, too_long))})
    assert proposal(head, request).value == "crypto"
    assert "x" not in proposal(head, CARD).scores


def test_a_model_that_the_release_fitted_on_long_texts_keeps_its_answers_unless_the_rest_disagrees():
    def document(topic, seed, sentences=50):
        return "".join(f"{row['text']}. " for row in messages(sentences, [topic], seed))

    released = Cutting()
    released.fits = lambda text: True
    rows = [{"text": document(topic, seed), "topic": topic} for seed, topic in enumerate(KNOWN * 15)]
    state = Head(released).train(TASK, rows, [row["topic"] for row in rows]) | {"whole_texts": False}
    before, now = (Head(encoder).restore(TASK, state) for encoder in (released, Cutting()))
    text = document("card", 99)
    assert (proposal(now, text).value, proposal(now, text).confidence) == (
        "card",
        pytest.approx(proposal(before, text).confidence, abs=1e-5),
    )
    assert proposal(before, text + LOAN).value == "card"
    assert "disagree" in proposal(now, text + LOAN).failure.detail


def test_the_default_encoder_knows_what_it_reads():
    texts = ["word " * 254, "word " * 255, "卡" * 255, "a" + " " * 5000 + "b"]
    assert [fits(ENCODER, text) for text in texts] == [True, False, False, False]


class Mail(BaseModel):
    id: str = "m"
    text: str


def test_the_default_head_reads_the_end_of_a_long_mail():
    app = App("inbox", Mail)
    app.question("topic", str).learn(["text"], min_confidence=0, using=Head(ENCODER))
    app.fit({"id": text, "text": text, "topic": topic} for topic, texts in EXAMPLES.items() for text in texts)
    decision = app.decide({"text": "I lost my card. " * 80 + "Please close my account."})
    assert decision["topic"].status == "abstain"
    assert "characters 1280 to 1304 say 'close'" in " ".join(decision["topic"].reasons)
    assert app.replay(decision.trace).status == "ok"


def test_a_long_message_is_routed_by_all_of_it():
    app = App("bank", Mail)
    for name in ("card", "close"):
        app.question(name, bool).rule(lambda text: bool(text))
    inbox = app.for_messages("inbox", {name: EXAMPLES[name] for name in ("card", "close")})
    both = "I lost my card. " * 80 + "Please close my account."
    assert inbox.decide({"id": "both", "text": both})["card"].value is not True
    assert inbox.decide({"id": "last", "text": WEATHER + "Please close my account."})["close"].value is True


def test_a_cross_encoder_reads_the_end_and_is_not_outvoted(tmp_path):
    padding = "nothing to say here. " * 80
    last, both, huge = ask(tiny_model(tmp_path), TOPIC, padding + "rain", f"card. {padding}rain", padding * 10)
    assert (last.value, "read all 1,684 characters" in last.why) == ("other", True)
    assert "disagree" in both.failure.detail
    assert "reads up to 16,000" in huge.failure.detail


def test_a_long_hypothesis_leaves_a_cross_encoder_less_room(tmp_path):
    task = replace(TOPIC, meanings={"other": "rain" + " x" * 100})
    assert ask(tiny_model(tmp_path), task, "a " * 200 + "rain")[0].value == "other"


def test_a_sure_sentence_does_not_lift_the_confidence_of_a_doubtful_one(head):
    doubtful = "loan0 loan1 loan2 card3. "
    alone = proposal(head, filler() + doubtful)
    assert alone.value == "loan" and alone.confidence < proposal(head, LOAN).confidence
    assert proposal(head, LOAN + filler() + doubtful).confidence == pytest.approx(alone.confidence)
