import time
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import BaseModel

from vouchline import App
from vouchline.processors.documents.on_sections import OnSections
from vouchline.processors.documents.retrieval import LONGEST, Retriever, sentences, split
from vouchline.processors.models.conformance import check_decider
from vouchline.processors.models.head import Head
from vouchline.processors.protocols.decider import Proposal, Task, trains
from vouchline.processors.quoting.cache import TextCache
from vouchline.schemas.errors import CatalogError

FILLER = "The tenant sweeps the yard each week. " * 12 + "\n\n"


def lease(*clauses):
    return FILLER * 3 + "".join(f"{clause} {FILLER}{FILLER}" for clause in clauses)


class Topics:
    """An encoder that knows that dogs are pets."""

    fingerprint = "topics"

    def __init__(self):
        self.read = 0

    def __call__(self, texts):
        self.read += sum(map(len, texts))
        vectors = np.array([["dog" in t or "pet" in t, "welcome" in t, "banned" in t, 0.5] for t in texts], float)
        return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


def assert_covered(text):
    spans = split(text)
    assert "".join(text[start:end] for start, end in spans) == text
    assert all(0 < end - start <= LONGEST for start, end in spans)
    assert all(end - start > LONGEST // 3 for (start, _), (_, end) in pairwise(spans))


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.lists(st.tuples(st.sampled_from(["a", "Word ", ". ", "\n", "\r\n", " ", "。", "😀"]), st.integers(1, 700))))
def test_sections_cover_any_text_and_are_bounded(runs):
    assert_covered("".join(piece * times for piece, times in runs))


@pytest.mark.parametrize(
    "piece", ["x", " ", "\n", ".", "No. ", "\n" + " " * 5000 + "x", "." + " " * 5000 + "x"], ids=len
)
def test_a_long_text_of_one_piece_is_split_quickly(piece):
    began = time.process_time()
    assert_covered(piece * (300_000 // len(piece)))
    assert time.process_time() - began < 2


def test_sections_end_with_a_paragraph_or_else_a_sentence():
    assert [end for _, end in split(FILLER * 3)] == [len(FILLER) * n for n in (1, 2, 3)]
    text = "Rent is due monthly. " * 200
    assert all(text[start:end].endswith("monthly. ") for start, end in split(text))


def test_an_initial_or_a_number_ends_no_sentence():
    text = "Mr. J. Doe pays 1.50 a day, e.g. in cash. He may stop."
    assert [text[start:end] for start, end in sentences(text)] == [text[:-12], "He may stop."]


def test_words_find_their_sections_which_come_in_the_order_of_the_text():
    text = lease("The deposit is held.", "Smoking is banned.", "The deposit is returned on termination.")
    found = Retriever(None).sections(text, "Deposit, when terminated", 2)
    assert [text[start:end].partition(".")[0] for start, end in found] == [
        "The deposit is held",
        "The deposit is returned on termination",
    ]
    assert Retriever(None).ranked(text, "Deposit, when terminated")[0] == found[1]


def test_a_script_without_spaces_is_searched():
    text = "租户每周打扫院子。" * 300 + "押金将退还。" + "租户每周打扫院子。" * 300
    assert "押金" in text[slice(*Retriever(None).sections(text, "押金多少", 1)[0])]


def test_embeddings_find_a_section_that_shares_no_word():
    text = lease("No dog may stay.")
    assert "dog" in text[slice(*Retriever(Topics()).sections(text, "pets", 1)[0])]
    assert Retriever(Topics()).fingerprint != Retriever(None).fingerprint


@pytest.mark.parametrize(
    ("text", "found"), [("", []), ("Hi", [(0, 2)]), ("?" * 1500, [(0, 1000), (1000, 1500)])], ids=len
)
def test_a_text_with_little_in_it_is_given_whole(text, found):
    assert Retriever(None).sections(text, "", 8) == found


def test_what_is_embedded_of_a_text_is_bounded_for_any_number_of_questions():
    encoder, text = Topics(), FILLER * 1000 + "No dog may stay. " + FILLER * 1000
    found = [Retriever(encoder).sections(text, f"pets {number}", 1) for number in range(40)]
    assert "dog" in text[slice(*found[0][0])]
    assert encoder.read < 110_000 < len(text) / 8


def test_threads_share_the_work_on_a_text_and_the_oldest_is_forgotten():
    recent, made = TextCache(250_000), []
    first, second, third = (letter * 100_000 for letter in "abc")

    def get(text):
        return recent.get(text, lambda: time.sleep(0.01) or made.append(text[0]) or text[0])

    with ThreadPoolExecutor(8) as pool:
        assert set(pool.map(get, [first] * 8)) == {"a"}
    for text in (second, first, third, first, second):
        get(text)
    assert made == ["a", "b", "c", "b"]


class Welcoming:
    fingerprint = "welcoming"

    def propose(self, task, rows):
        return [Proposal("welcome" in (row["text"] or ""), 0.9) for row in rows]


class Lease(BaseModel):
    id: str
    text: str


TASK = Task("pets", (False, True), {"text": "text"}, "May a dog stay?", source="text")


def test_a_decider_sees_only_the_retrieved_sections_and_cites_the_best():
    decider = OnSections(Welcoming(), 1, Retriever(None))
    text = lease("Guests are welcome.", "A dog is banned.")
    found, empty = decider.propose(TASK, [{"text": text}, {"text": None}])
    ((quote,), (section,)) = found.evidence, found.sections
    assert (found.value, quote.start, quote.text) == (False, section[0], text[quote.start : quote.end])
    assert quote.text.startswith("A dog is banned.")
    assert not empty.evidence
    assert not trains(decider)


def test_a_head_learns_from_the_sections_and_its_answers_have_evidence():
    decider = OnSections(Head(Topics()), 1, Retriever(None))
    rows = [
        {"text": lease(f"Guests are {other}.", f"A dog is {own} in flat {n}."), "pets": own == "welcome"}
        for n in range(15)
        for own, other in (("welcome", "banned"), ("banned", "welcome"))
    ]
    check_decider(decider, TASK, [{"text": row["text"]} for row in rows[:8]], [row["pets"] for row in rows[:8]])
    app = App("leases", Lease)
    question = app.question("pets", bool).cites("text", required=True)
    question.learn(["text"], about=TASK.about, using=decider, min_confidence=0.5)
    app.fit(rows)
    decision = app.decide({"id": "a", "text": lease("A dog is welcome.", "Guests are banned.")})
    assert decision["pets"].value is True
    assert decision.to_dict()["answers"]["pets"]["evidence"][0]["text"].startswith("A dog is welcome.")


@pytest.mark.parametrize("make", [lambda: OnSections(Head), lambda: OnSections(Head(), 0), lambda: Retriever(3)])
def test_a_wrong_setting_is_refused(make):
    with pytest.raises(CatalogError, match="give"):
        make()
