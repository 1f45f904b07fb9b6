import json
import random
import sys

import pytest
from tokenizers import Tokenizer, models, pre_tokenizers, processors

from tests.deployment import here
from vouchline.processors.app.app import compiled, runtime
from vouchline.processors.app.loading import load_app
from vouchline.processors.models.hub import Network
from vouchline.processors.models.tuning_record import tuning_of
from vouchline.processors.training.examples import labelled, prepare
from vouchline.processors.training.question_tuning import Comparison, QuestionTuning

APP = """
from typing import Literal
from pydantic import BaseModel
from vouchline import App
from vouchline.deciders import CrossEncoder, Head, Tuned

class Note(BaseModel):
    text: str
    weight: float = 1

app = App("notes", Note)

@app.fact
def opening(text: str) -> str:
    return text[:{cut}]

app.question("topic", Literal["card", "rain", "loan"]).learn(["opening"], using={using}, max_error=0.2)
"""
TOPICS = ["card", "rain", "loan"]
FILLERS = [f"w{number}" for number in range(40)]


def notes(count):
    """The topic's word is one of nine, and the others say nothing."""
    chance = random.Random(0)
    topics = (chance.choice(TOPICS) for _ in range(count))
    return [{"text": " ".join([*chance.choices(FILLERS, k=8), topic]), "topic": topic} for topic in topics]


@pytest.fixture
def write_app(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "rows.jsonl").write_text("\n".join(map(json.dumps, notes(300))))

    def write(using="Head()", more="", cut=200):
        path = tmp_path / f"notes_{tmp_path.name}_{len(list(tmp_path.glob('*.py')))}.py"
        path.write_text(APP.format(using=using, cut=cut) + more)
        return f"{path}:app"

    return write


def split(name, rows, reserve=None):
    app = load_app(name)
    pipeline, reader = compiled(app).pipeline, runtime(app).example_reader()
    examples = [reader.read(row) for row in rows]
    prepare(pipeline, examples, runtime(app).models)
    question = pipeline.plan.by_name["topic"]
    return QuestionTuning(pipeline.plan, question, labelled(question, examples), reserve)


def texts(examples):
    return {case.facts["text"] for case, _ in examples}


def test_a_text_has_one_part_however_often_it_occurs_and_whatever_else_is_in_the_file(write_app):
    small, large = split(write_app(), notes(400) * 2, 0.3), split(write_app(), notes(600)[::-1], 0.3)
    assert len(texts(small.trained)) + len(texts(small.judged)) + len(texts(small.reserved)) == 400
    assert texts(small.reserved) < texts(large.reserved) and texts(small.judged) < texts(large.judged)
    assert len(large.reserved) == pytest.approx(180, abs=40)
    assert not any(large.record.trained_on([text]) for text in texts([*large.reserved, *large.judged]))


def test_the_record_has_the_events_text_as_well_as_what_the_model_read(write_app):
    tuning = split(write_app(cut=20), notes(300))
    assert all(
        tuning.record.trained_on([text]) and tuning.record.trained_on([text[:20]]) for text in texts(tuning.trained)
    )


@pytest.mark.parametrize(("won", "lost", "is_chance"), [(5, 0, False), (4, 0, True), (9, 2, False), (8, 2, True)])
def test_a_gain_is_called_chance_by_the_sign_test(won, lost, is_chance):
    comparison = Comparison([False] * won + [True] * lost, [True] * won + [False] * lost)
    assert comparison.is_better and ("may be chance" in str(comparison)) == is_chance
    assert not Comparison(comparison.after, comparison.before).is_better


@pytest.mark.parametrize(
    ("more", "flags", "said"),
    [
        ('app.question("late", bool).learn(["text"], max_error=0.1)', (), "with --question: topic or late"),
        ('app.question("heavy", bool).learn(["weight"], max_error=0.1)', ("--question", "heavy"), "--question: topic"),
        ("", ("--reserve", "90%"), "too few examples to tune topic"),
        ("", (), "pip install 'vouchline[train]'"),
    ],
)
def test_it_says_what_stops_it(write_app, monkeypatch, more, flags, said):
    for library in ("onnxscript", "peft", "torch", "transformers"):
        monkeypatch.setitem(sys.modules, library, None)
    monkeypatch.delitem(sys.modules, "vouchline.processors.training.classifier_tuning", raising=False)
    done = here("models", "tune", write_app(more=more), "rows.jsonl", "out", *flags)
    assert done.returncode == 2 and said in done.stderr, done.stderr


def untrained(folder, kind):
    """A small BERT that has learned nothing, both as a checkpoint and, in `onnx`, as a graph."""
    torch, transformers, _ = map(pytest.importorskip, ("torch", "transformers", "peft"))
    torch.manual_seed(0)
    words = ["?", "[CLS]", "[SEP]", *TOPICS, *FILLERS]
    tokenizer = Tokenizer(models.WordLevel({word: number for number, word in enumerate(words)}, "?"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenizer.post_processor = processors.BertProcessing(("[SEP]", 2), ("[CLS]", 1))
    sizes = {"hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 2, "num_attention_heads": 2}
    config = transformers.BertConfig(vocab_size=len(words), initializer_range=0.2, num_labels=1, **sizes)
    getattr(transformers, kind)(config).save_pretrained(folder)
    transformers.PreTrainedTokenizerFast(tokenizer_object=tokenizer).save_pretrained(folder)
    assert here("models", "export", folder, "onnx").returncode == 0


def test_a_tuned_encoder_is_promoted_over_the_one_in_use_and_a_second_tuning_inherits_its_record(write_app, tmp_path):
    untrained("base", "BertModel")
    app = write_app('Head("onnx")')
    here("fit", app, "rows.jsonl")
    assert "with --base" in here("models", "tune", app, "rows.jsonl", "v1").stderr
    done = here("models", "tune", app, "rows.jsonl", "v1", "--base", "base", "--epochs", 6, "--rate", 0.005)
    assert done.returncode == 0 and "right on 100.0%" in done.stdout, done.stderr
    (tmp_path / "holdout.jsonl").write_text("\n".join(map(json.dumps, notes(400)[300:])))
    done = here("fit", write_app('Tuned(Head("onnx"), "v1")'), "rows.jsonl", "--holdout", "holdout.jsonl")
    assert done.returncode == 0 and "Passed: topic, held-out gate" in done.stdout, done.stdout

    done = here("models", "tune", write_app('Head("v1")'), "rows.jsonl", "v2", "--epochs", 1, "--reserve", 0)
    assert done.returncode == 1 and "FAILED" in done.stdout, done.stderr
    first, second = tuning_of(Network("v1")), tuning_of(Network("v2"))
    assert first.trained < second.trained and first.judged < second.judged


def test_a_cross_encoder_is_tuned(write_app, tmp_path):
    untrained("base", "BertForSequenceClassification")
    more = 'app.question("wet", bool).learn(["text"], using=CrossEncoder("onnx"), min_confidence=0.5, about="rain")'
    with (tmp_path / "wet.jsonl").open("w") as file:
        file.writelines(json.dumps(row | {"wet": row["topic"] == "rain"}) + "\n" for row in notes(200))
    flags = "--question", "wet", "--base", "base", "--epochs", 6, "--rate", 0.005
    done = here("models", "tune", write_app(more=more), "wet.jsonl", "v1", *flags)
    assert done.returncode == 0 and "right on 100.0%" in done.stdout, done.stdout + done.stderr
