"""The models are real exporters' files, and the expected scores their libraries' own: see fixtures/record_onnx.py."""

import json
import random
import runpy
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest

from vouchline.processors.models.conformance import check_decider
from vouchline.processors.models.onnx_classifier import OnnxClassifier
from vouchline.processors.protocols.decider import Task
from vouchline.schemas.errors import CatalogError

FOLDER = Path(__file__).parents[2] / "fixtures" / "onnx"
RECORDS = [json.loads((FOLDER / name).read_text()) for name in ("tabular.json", "torch.json")]
ROWS = RECORDS[0]["rows"]
SCORES = RECORDS[0]["scores"] | RECORDS[1]["scores"]

INPUTS = {"note": "text", "country": "text", "items": "number", "age": "number", "amount": "number"}
ACTION = Task("action", ("hold", "pass", "stop"), INPUTS)
RISKY = Task("risky", (False, True), INPUTS)
MATRIX = {"columns": ["amount", "age", "items"]}
THREE = MATRIX | {"classes": ACTION.options}
TWO = MATRIX | {"classes": [False, True]}


def model(name, **arguments):
    return OnnxClassifier(FOLDER / f"{name}.onnx", **arguments)


@pytest.mark.parametrize(
    ("name", "task", "arguments"),
    [
        ("zipmap", ACTION, MATRIX),
        ("forest", ACTION, MATRIX),
        ("network", ACTION, MATRIX),
        ("calibrated", RISKY, MATRIX),
        ("frame", ACTION, {}),
        ("text", ACTION, {"columns": {"X": "note"}}),
        ("lightgbm", RISKY, MATRIX),
        ("lightgbm_booster", RISKY, MATRIX),
        ("xgboost", ACTION, THREE),
        ("xgboost_binary", RISKY, MATRIX),
        ("logits", ACTION, THREE | {"scores": "logits"}),
        ("sigmoid", RISKY, TWO),
        ("one_logit", RISKY, TWO | {"scores": "logits"}),
        ("unbatched", ACTION, THREE),
        ("external", ACTION, THREE),
    ],
)
def test_it_gives_the_probabilities_of_the_library_that_trained_the_model(name, task, arguments):
    has_gaps = name.startswith(("lightgbm", "xgboost"))
    rows = [row | {"age": None} if has_gaps and at % 3 == 0 else row for at, row in enumerate(ROWS)]
    decider = model(name, **arguments)
    scores = [[proposal.scores[option] for option in task.options] for proposal in decider.propose(task, rows)]
    np.testing.assert_allclose(scores, SCORES[name], atol=1e-4)
    check_decider(decider, task, rows, [task.options[0]] * len(rows))


def test_a_model_with_one_column_needs_no_names_if_the_question_reads_one():
    [proposal] = model("text").propose(Task("action", ACTION.options, {"note": "text"}), [{"note": "stolen card"}])
    assert proposal.value == "stop"


def test_classes_rename_the_files_labels_by_position():
    task = Task("action", ("a", "b", "c"), INPUTS)
    [proposal] = model("zipmap", **MATRIX, classes=["c", "a", "b"]).propose(task, ROWS[:1])
    assert [proposal.scores[option] for option in "cab"] == pytest.approx(SCORES["zipmap"][0], abs=1e-4)


@pytest.mark.parametrize(
    ("name", "arguments", "message"),
    [
        ("zipmap", {}, "takes 3 columns, and the file does not say which; list them in columns="),
        ("zipmap", {"columns": ["amount", "age"]}, "has 3 columns, and columns= names 2"),
        ("zipmap", {"columns": ["amount", "age", "total"]}, "takes total, and action reads only note, country"),
        ("zipmap", {"columns": ["amount", "age", "country"]}, "takes float32, and country is a text"),
        ("zipmap", {"columns": {"Y": "amount"}}, "names the input Y, and zipmap.onnx has only X"),
        ("zipmap", MATRIX | {"classes": ["pass", "hold", "stop"]}, "follow the file's order"),
        ("zipmap", MATRIX | {"classes": ["pass", "stop"]}, "follow the file's order"),
        ("zipmap", MATRIX | {"output": "output_label"}, "are output_probability; name one in output="),
        ("frame", MATRIX, "has the inputs amount, items, country; give columns= as a dict"),
        ("frame", {"columns": {"country": "age"}}, "takes strings, and age is a number"),
        ("text", {}, "takes X, and action reads only"),
        ("xgboost", MATRIX, r"has the classes \[0, 1, 2\], and none is an option of action; give classes="),
        ("logits", THREE, 'give scores="logits" or scores="probabilities"'),
        ("logits", MATRIX | {"scores": "logits"}, "does not name its classes"),
        ("logits", MATRIX | {"scores": "logits", "classes": ["pass", "stop"]}, "gives 3 scores for 2 classes"),
        ("sigmoid", TWO | {"scores": "logits"}, "gives probabilities, and not logits"),
        ("absent", {}, "absent.onnx cannot be read: No such file"),
    ],
)
def test_what_is_ambiguous_or_does_not_suit_stops_the_fit_with_its_cause(name, arguments, message):
    with pytest.raises(CatalogError, match=message):
        model(name, **arguments).train(ACTION, ROWS, ["pass"] * len(ROWS))


@pytest.mark.parametrize(
    "arguments",
    [
        {"columns": {"a", "b"}},
        {"columns": []},
        {"columns": [1]},
        {"classes": "ab"},
        {"classes": [1]},
        {"scores": "raw"},
    ],
)
def test_bad_arguments_are_refused_at_once(arguments):
    with pytest.raises(CatalogError, match="OnnxClassifier has"):
        model("zipmap", **arguments)


def test_margins_that_the_exporter_calls_probabilities_are_not_taken_for_them():
    for proposal in model("margins", **MATRIX).propose(ACTION, ROWS):
        assert proposal.failure.kind == "unreadable" and 'scores="logits"' in proposal.failure.detail
    values = [proposal.value for proposal in model("margins", **MATRIX, scores="logits").propose(ACTION, ROWS)]
    assert values == [ACTION.options[best] for best in np.argmax(SCORES["margins"], 1)]


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"country": "Mali"}, "the model cannot take this case"),
        ({"country": None}, "country is missing"),
        ({"items": None}, "items is missing"),
        ({"items": 1.5}, "items does not fit the model's input items, which takes int64"),
        ({"items": 1e30}, "items does not fit"),
        ({"amount": 1e300}, "amount does not fit the model's input amount, which takes float32"),
        ({"amount": None}, "not all finite"),
    ],
)
def test_a_row_that_the_model_cannot_take_fails_alone(change, reason):
    failed, answered = model("frame").propose(ACTION, [ROWS[0] | change, ROWS[0]])
    assert reason in failed.failure.detail and answered.failure is None


def test_the_fingerprint_covers_the_file_its_data_and_its_reading_and_not_its_place(tmp_path):
    for name in ("external.onnx", "external.onnx.data"):
        shutil.copy(FOLDER / name, tmp_path)
    path, data = tmp_path / "external.onnx", tmp_path / "external.onnx.data"
    loaded = OnnxClassifier(path, **THREE)
    assert loaded.fingerprint == model("external", **THREE).fingerprint
    before = loaded.propose(ACTION, ROWS)

    data.write_bytes(bytes(data.stat().st_size))
    assert loaded.propose(ACTION, ROWS) == before
    others = [
        OnnxClassifier(path, **THREE),
        model("unbatched", **THREE),
        model("external", **THREE | {"columns": ["age", "amount", "items"]}),
        model("external", **THREE | {"classes": ACTION.options[::-1]}),
    ]
    assert len({decider.fingerprint for decider in (loaded, *others)}) == 5

    data.unlink()
    with pytest.raises(CatalogError, match=r"external data cannot be read.*external\.onnx\.data"):
        OnnxClassifier(path, **THREE).propose(ACTION, ROWS)


@pytest.mark.parametrize("content", [b"", b"version https://git-lfs.github.com/spec/v1\n"])
def test_a_file_that_is_no_model_is_named(tmp_path, content):
    (tmp_path / "fraud.onnx").write_bytes(content)
    with pytest.raises(CatalogError, match=r"fraud\.onnx"):
        OnnxClassifier(tmp_path / "fraud.onnx").propose(ACTION, ROWS)


def test_without_the_extra_it_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "onnx", None)
    with pytest.raises(CatalogError, match=r"pip install 'vouchline\[onnx\]'"):
        model("frame").propose(ACTION, ROWS)


APP = """
from pydantic import BaseModel
from vouchline import App
from vouchline.processors.models.onnx_classifier import OnnxClassifier

class Order(BaseModel):
    id: int
    amount: float
    age: float
    items: int

app = App("orders", Order)
reads = ["amount", "age", "items"]
app.question("risky", bool).learn(reads, max_error=0.1, using=OnnxClassifier("risky.onnx", columns=reads))
"""


def test_a_promise_holds_only_for_the_file_that_it_was_fitted_on(tmp_path):
    def loaded_app():
        return runpy.run_path(str(tmp_path / "orders.py"))["app"]

    (tmp_path / "orders.py").write_text(APP)
    shutil.copy(FOLDER / "calibrated.onnx", tmp_path / "risky.onnx")
    draw = random.Random(0)
    rows = [{"id": id, "amount": draw.gauss(0, 2), "age": 0, "items": 1} for id in range(300)]
    loaded_app().fit([row | {"risky": row["amount"] > 0.1} for row in rows]).save()
    event = {"id": 1000, "amount": 4, "age": 0, "items": 1}
    decision = loaded_app().decide(event)
    assert (decision["risky"].status, decision["risky"].value) == ("ok", True)

    shutil.copy(FOLDER / "lightgbm.onnx", tmp_path / "risky.onnx")
    answer = loaded_app().decide(event)["risky"]
    assert answer.status == "abstain" and "vouchline fit" in answer.reasons[-1]

    (tmp_path / "risky.onnx").unlink()
    assert loaded_app().replay(decision.trace).ok
