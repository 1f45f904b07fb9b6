import json
import random
import time
from dataclasses import replace

import pytest
from pydantic import BaseModel

from vouchline import App
from vouchline.processors.documents.faithfulness.decider import Unsupported
from vouchline.processors.documents.faithfulness.features import SourceIndex, sentences
from vouchline.processors.models.conformance import check_decider
from vouchline.processors.protocols.decider import UNTRAINED, Task
from vouchline.processors.quoting.grounding import flaw
from vouchline.schemas.errors import CatalogError

TASK = Task("unsupported", (False, True), {"response": "text", "source": "text"}, source="response")
CHECKER = Unsupported(claim="response", source="source")
TOWNS = ["Bergen", "Cork", "Delft", "Ghent", "Lyon", "Porto", "Turin"]
SOURCE = "The mill in Basel opened in 1921. It employs 1,250 people. Its owner lives in Riga."


def examples(count, seed=0):
    draw, rows = random.Random(seed), []
    for number in range(count):
        town, home, other = draw.sample(TOWNS, 3)
        year, staff = draw.randrange(1900, 2000), draw.randrange(10, 900)
        facts = [f"The mill in {town} opened in {year}.", f"It employs {staff} people.", f"Its owner lives in {home}."]
        said = draw.sample(facts, draw.randint(1, 3))
        if number % 2:
            false = [f"It employs {staff + 7} people.", f"Its owner lives in {other}.", "A flood ruined the roof."]
            said[draw.randrange(len(said))] = draw.choice(false)
        rows.append({"response": " ".join(said), "source": " ".join(facts), "unsupported": bool(number % 2)})
    return rows


def trained_on(rows):
    return CHECKER.restore(TASK, CHECKER.train(TASK, rows, [row["unsupported"] for row in rows]))


@pytest.fixture(scope="module")
def judge():
    checker = trained_on(examples(200))
    return lambda response, source=SOURCE, task=TASK: checker.propose(task, [{"response": response, "source": source}])[
        0
    ]


def test_it_keeps_the_decider_protocol():
    rows = examples(12)
    check_decider(CHECKER, TASK, rows, [row.pop("unsupported") for row in rows])


def test_it_declines_until_it_is_fitted():
    assert CHECKER.propose(TASK, examples(1)) == [UNTRAINED]


def test_other_examples_give_another_fingerprint():
    assert len({CHECKER.fingerprint, *(trained_on(examples(12, seed)).fingerprint for seed in (0, 1))}) == 3


@pytest.mark.parametrize(
    "false", ["It employs 1,350 people.", "Its owner lives in Oslo.", "Storms closed the harbour."]
)
def test_labels_of_whole_claims_teach_it_which_sentence_to_quote(judge, false):
    proposal = judge(f"The mill in Basel opened in 1921.\n2. {false} It employs 1,250 people.")
    assert proposal.value is True
    assert [(quote.text, quote.start) for quote in proposal.evidence] == [(false, 37)]


def test_it_says_what_the_source_lacks(judge):
    assert judge("Its 3 owners live in Oslo.").why == "the source lacks: 3, Oslo"


@pytest.mark.parametrize("claim", ["Its owner lives in Riga. It employs 1,250 people.", "", " ... "])
def test_a_claim_that_adds_nothing_is_supported_and_has_no_quote(judge, claim):
    assert (judge(claim).value, list(judge(claim).evidence)) == (False, [])


def test_an_empty_source_supports_nothing_and_a_missing_text_is_declined(judge):
    assert judge("Its owner lives in Riga.", "").value is True
    assert judge("Its owner lives in Riga.", None).failure.kind == judge(None).failure.kind == "declined"


def test_a_question_that_cites_nothing_gets_no_quote(judge):
    proposal = judge("Its owner lives in Oslo.", task=replace(TASK, source=None))
    assert proposal.value is True
    assert not proposal.evidence


@pytest.mark.parametrize(
    ("source", "claim", "locale", "lacking"),
    [
        ("It cost 1250.50.", "It cost 1,250.5.", "en", []),
        ("It cost 1,250.", "It cost 1,520.", "en", ["1,520"]),
        ("Es kostet 1250,50.", "Es kostet 1.250,5.", "de", []),
        ("Open at 17:00.", "Open at 5.", "en", []),
        (json.dumps({"headChef": "Zoë"}), "Head chef: Zoë.", "en", []),
        ("[" * 5000 + " mill", "Mill roof.", "en", ["roof"]),
    ],
    ids=["number", "other number", "locale", "hour", "json", "broken json"],
)
def test_the_source_may_write_a_thing_in_another_way(source, claim, locale, lacking):
    assert SourceIndex(source, locale).compare(claim)[0].lacking == lacking


def test_a_json_key_supports_a_claim_only_if_its_value_does():
    def row(key, value):
        source = json.dumps({"hotel": {"has": {key: value}}})
        return {"response": f"Hotel has {key}.", "source": source, "unsupported": not value}

    checker = trained_on([row(key, value) for key in ("pool", "gym", "bar") for value in (True, False, None)] * 10)
    proposals = checker.propose(TASK, [row("sauna", value) for value in (True, False, None)])
    assert [proposal.value for proposal in proposals] == [False, True, True]


def test_sentences_end_at_stops_and_lines_but_not_in_numbers_or_titles():
    text = "Dr. Lee paid 3.50 to J. Smith. Why?\n- No idea \n12) Ask"
    assert [text[a:b] for a, b in sentences(text)] == ["Dr. Lee paid 3.50 to J. Smith.", "Why?", "No idea", "Ask"]


def test_every_sentence_passes_the_check_on_quotes():
    draw, pieces = random.Random(0), [*" \n.,!-*$)'é😀\u200b", " ", ". ", "1", "4000 ", "Dr", "mill"]
    for _ in range(2000):
        text = "".join(draw.choices(pieces, k=15))
        assert not any(flaw({"text": text[a:b], "start": a, "end": b}, text) for a, b in sentences(text)), text


@pytest.mark.parametrize("piece", ["The mill opened in 1921. ", "mill ", "7", "- "])
def test_time_grows_linearly(judge, piece):
    def seconds(size):
        text, started = piece * (size // len(piece)), time.process_time()
        judge(text, text)
        return time.process_time() - started

    assert seconds(80_000) < 25 * max(seconds(8_000), 0.01)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"options": ("no", "yes")}, "bool question"),
        ({"inputs": {"response": "text"}}, "needs the text source"),
        ({"source": "source"}, "quotes response"),
    ],
)
def test_a_question_that_it_cannot_serve_is_refused(change, message):
    with pytest.raises(CatalogError, match=message):
        CHECKER.train(replace(TASK, **change), examples(2), [False, True])


def test_it_needs_two_texts_and_examples_of_both_answers():
    with pytest.raises(CatalogError, match="two different texts"):
        Unsupported("text", "text")
    with pytest.raises(CatalogError, match="both True and False"):
        trained_on(examples(6)[::2])


class Reply(BaseModel):
    id: str
    response: str
    source: str


def test_an_app_answers_under_a_promise_with_the_quote_and_replays():
    app = App("replies", Reply)
    question = app.question("unsupported", bool).cites("response", required=[True])
    question.learn(["response", "source"], using=CHECKER, max_risk=0.10, audit=0)
    app.fit(examples(200), calibration=examples(100, seed=1))
    decision = app.decide({"id": "a", "response": "It employs 1,250 people. A fire ruined it.", "source": SOURCE})
    answer = decision["unsupported"]
    assert (answer.value, [(q.of, q.text) for q in answer.evidence]) == (True, [("response", "A fire ruined it.")])
    assert app.replay(decision.trace).ok
    assert app.decide({"id": "b", "response": SOURCE, "source": SOURCE})["unsupported"].value is False
