"""A tuned encoder here is a table of word vectors that has learned its rows by heart, as a real one partly does."""

import random
import shutil

import numpy as np
import onnx.parser
import pytest
from pydantic import BaseModel
from tokenizers import Tokenizer, models, pre_tokenizers

from tests.processors.models.test_cross_encoder import tiny_model
from vouchline import App
from vouchline.deciders import Cascade, CrossEncoder, Head, Objection, Proposal, Task, Tuned, check_decider
from vouchline.processors.models.tuning_record import RECORD_KEY, TuningRecord, digests_of, text_digest
from vouchline.processors.protocols.decider import Lesson
from vouchline.schemas.errors import CatalogError, VouchlineError

TOPICS = ["cards", "loans", "rates", "taxes"]
COUNT, WIDTH = 900, 12
TASK = Task("topic", tuple(TOPICS), {"text": "text"})
GRAPH = """<ir_version: 8, opset_import: ["": 17]>
words (int64[n, length] input_ids) => (float[n, length, 12] vectors) { vectors = Gather(table, input_ids) }"""


class Message(BaseModel):
    text: str


def rows(start=0, stop=COUNT):
    """Each text has a word of its own."""
    return [{"text": f"word{n} please", "topic": TOPICS[n % 4]} for n in range(start, stop)]


def encoder(folder, noise, by_heart=(), judged=(), record=True):
    """A word's vector is its topic's, with noise unless it was learned by heart. `novel` is of no topic."""
    table = np.eye(WIDTH)[np.arange(COUNT) % 4] + noise * np.random.default_rng(0).normal(size=(COUNT, WIDTH))
    for row in by_heart:
        number = int(row["text"].split()[0].removeprefix("word"))
        table[number] = np.eye(WIDTH)[number % 4]
    novel = np.eye(WIDTH)[0 if by_heart else 11]  # tuning has pulled it to a class that it knows
    graph = onnx.parser.parse_model(GRAPH)
    table = np.vstack([table, novel, np.zeros(WIDTH)]).astype(np.float32)
    graph.graph.initializer.append(onnx.numpy_helper.from_array(table, "table"))
    folder.mkdir()
    onnx.save(graph, folder / "model.onnx")
    words = {f"word{n}": n for n in range(COUNT)} | {"novel": COUNT, "?": COUNT + 1}
    tokenizer = Tokenizer(models.WordLevel(words, "?"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenizer.save(str(folder / "tokenizer.json"))
    return mark_as_tuned(folder, by_heart, judged) if by_heart and record else folder


def mark_as_tuned(folder, trained, judged=()):
    trained, judged = (digests_of(row["text"] for row in some) for some in (trained, judged))
    graph = onnx.load(folder / "model.onnx")
    onnx.helper.set_model_props(graph, {RECORD_KEY: TuningRecord(trained=trained, judged=judged).model_dump_json()})
    onnx.save(graph, folder / "model.onnx")
    return folder


@pytest.fixture
def base(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return encoder(tmp_path / "base", 0.2)


@pytest.fixture
def tuned(tmp_path):
    return encoder(tmp_path / "tuned", 0.1, rows(0, 300), judged=rows(300, 400))


def app_with(using):
    """With no risk gate, for which a fit would rehearse shifts."""
    app = App("topics", Message, fitted="topics.model")
    app.question("topic", str).learn(["text"], using=using, max_error=0.1, adapt=False)
    return app


def trained(decider):
    examples = rows(0, 400)
    return decider.restore(TASK, decider.train(TASK, examples, [row.pop("topic") for row in examples]))


def test_rows_that_tuned_the_encoder_would_prove_a_false_promise_and_so_do_not_calibrate(base, tmp_path):
    unrecorded = encoder(tmp_path / "unrecorded", 3, rows(0, 560), record=False)
    assert app_with(Head(unrecorded)).fit(rows(0, 600), calibration=rows(0, 200)).promised  # though it guesses
    recorded = encoder(tmp_path / "recorded", 3, rows(0, 450), judged=rows(450, 500))
    fit = app_with(Tuned(Head(base), recorded)).fit(rows(0, 600))
    assert not fit.promised and "has seen 500 of the examples" in str(fit)
    assert float(str(fit).split("is right on ")[1].split("%")[0]) < 50


def test_a_calibration_file_loses_the_rows_that_were_trained_or_judged_on(base, tuned):
    fit = app_with(Tuned(Head(base), tuned)).fit(
        [*rows(0, 250), *rows(400, 500)], calibration=rows(250, 400) + rows(500, 620)
    )
    assert "350 to train and tune, 120 to calibrate" in str(fit) and "left out" not in str(fit)


def test_with_no_unseen_row_a_promise_is_refused(base, tuned):
    with pytest.raises(VouchlineError, match="was tuned on every row that could"):
        app_with(Tuned(Head(base), tuned)).fit(rows(0, 400))


def test_a_row_is_known_again_whatever_its_case_and_punctuation():
    assert text_digest("Where's my  card?") == text_digest("wheres my CARD\r\n") != text_digest("Where is my card?")
    assert text_digest("👍") != text_digest("👎")


def test_the_record_of_format_1_is_read_and_a_later_one_is_refused():
    stored = '{"format":1,"trained":[3128432319],"judged":[]}'  # SHA-256 of "abc" begins with ba7816bf (FIPS 180)
    assert TuningRecord.parse(stored, "m").trained_on(["A, b, c."])
    with pytest.raises(CatalogError, match="later version"):
        TuningRecord.parse('{"format":2}', "m")


def test_confidence_is_learned_on_rows_that_did_not_tune_the_encoder(base, tmp_path):
    guessing = trained(Tuned(Head(base), encoder(tmp_path / "guessing", 3, rows(0, 300))))
    fresh = rows(500, 900)
    proposals = guessing.propose(TASK, fresh)
    accuracy = np.mean([one.value == row["topic"] for one, row in zip(proposals, fresh, strict=True)])
    assert np.mean([one.confidence for one in proposals]) == pytest.approx(accuracy, abs=0.1)


def test_the_base_encoder_judges_what_is_unfamiliar(base, tuned):
    asked = [{"text": "novel"}, {"text": "word800"}]
    novelties = [one.novelty for one in trained(Tuned(Head(base), tuned)).propose(TASK, asked)]
    assert novelties == [one.novelty for one in trained(Head(base)).propose(TASK, asked)]
    assert novelties[0] > 1 > novelties[1]


@pytest.mark.parametrize("declining", [0, 1])
def test_there_is_no_answer_if_either_head_declines(base, tuned, declining):
    decider = trained(Tuned(Head(base), tuned))
    decider.members[declining].propose = lambda task, rows: [Proposal(failure=Objection("declined", "it is long"))]
    assert decider.propose(TASK, [{"text": "word800"}])[0].failure.detail == "it is long"


def test_a_tuned_encoder_may_not_pass_for_a_general_one(base, tuned):
    with pytest.raises(CatalogError, match=r"write Tuned\(Head\(\)"):
        app_with(Head(tuned)).fit(rows())


def test_it_follows_the_protocol(base, tuned):
    examples = rows(280, 340)
    answers = [row.pop("topic") for row in examples]
    check_decider(Tuned(Head(base), tuned), TASK, examples, answers)


def test_lessons_pass_between_the_encoders(base, tmp_path):
    plain, refined = trained(Head(base)), trained(Tuned(Head(base), encoder(tmp_path / "t", 0.2, rows(0, 300))))
    row, task = {"text": "word801"}, Task("topic", (*TOPICS, "new"), TASK.inputs)
    for teacher, pupil in ((plain, refined), (refined, plain)):
        pupil.teach(task, dict.fromkeys("abc", Lesson(row, "new", teacher.digest(task, row))))
        assert pupil.propose(task, [row])[0].value == "new"


def test_the_model_in_use_goes_on_until_a_tuned_one_beats_it(base, tuned, tmp_path):
    before = app_with(Cascade(Head(base))).fit(rows(0, 700))
    before.save()
    worse = app_with(Cascade(Tuned(Head(base), encoder(tmp_path / "worse", 0.6, rows(0, 300)))))
    assert worse.decide({"text": "word800"})["topic"].value == "cards"
    refused = worse.fit(rows(0, 700), holdout=rows(700, 900) + rows(0, 300)).refused
    assert any("held-out gate" in line and "of 200 rows" in line for line in refused)
    better = app_with(Cascade(Tuned(Head(base), tuned))).fit(rows(0, 700), holdout=rows(700, 900))
    assert not better.refused and "Passed: topic, held-out gate" in str(better)


def test_a_model_of_an_earlier_tuning_runs_from_its_own_folder(base, tuned, tmp_path):
    app_with(Tuned(Head(base), tuned)).fit(rows(0, 700)).save()
    second = encoder(tmp_path / "second", 3, rows(0, 300))
    app = app_with(Tuned(Head(base), second))
    assert [app.decide({"text": row["text"]})["topic"].value for row in rows(800, 808)] == TOPICS * 2


def test_the_folder_may_move_but_not_change(base, tuned, tmp_path):
    app_with(Tuned(Head(base), tuned)).fit(rows(0, 700)).save()
    moved = shutil.move(tuned, tmp_path / "moved")
    assert app_with(Tuned(Head(base), moved)).decide({"text": "word800"})["topic"].value == "cards"
    with pytest.raises(CatalogError, match="is no folder here"):
        app_with(Tuned(Head(base), tuned)).decide({"text": "word800"})
    encoder(tuned, 0.1, rows(0, 301))
    answer = app_with(Tuned(Head(base), tuned)).decide({"text": "word800"})["topic"]
    assert answer.status == "abstain" and "not on this machine" in str(answer.reasons)


def test_a_folder_that_was_not_tuned_is_refused(base):
    with pytest.raises(CatalogError, match="was not made by"):
        app_with(Tuned(Head(base), base)).fit(rows(0, 100))


def test_code_without_tuned_does_not_take_the_thresholds_of_a_tuned_cross_encoder(base, tmp_path):
    examples = [
        {"text": f"{word} {n}", "topic": word}
        for n, word in enumerate(random.Random(0).choices(["card", "rain"], k=300))
    ]
    plain = CrossEncoder(tiny_model(tmp_path / "nli"))
    tuned = Tuned(plain, mark_as_tuned(tiny_model(tmp_path / "nli2", ("score",)), examples[:120], examples[120:200]))
    app = app_with(tuned)
    fit = app.fit(examples)
    assert "100 to calibrate" in str(fit) and app.decide({"text": "rain"})["topic"].value == "rain"
    fit.save()
    assert "fitted for other" in str(app_with(plain).decide({"text": "rain"})["topic"].reasons)


def test_rows_are_known_by_their_event_after_the_text_is_prepared_in_another_way(base, tuned):
    app = App("topics", Message, fitted="topics.model")

    @app.fact
    def greeted(text: str) -> str:
        return f"{text} and thanks"

    app.question("topic", str).learn(["greeted"], using=Tuned(Head(base), tuned), max_error=0.1, adapt=False)
    assert "has seen 400 of the examples" in str(app.fit(rows()))
