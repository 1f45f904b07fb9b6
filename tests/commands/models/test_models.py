import json
import shutil
import sys

import huggingface_hub
import pytest

from tests.deployment import here
from tests.processors.documents.test_spans import LOGITS, tiny_span_model, tiny_tokenizer
from tests.processors.models.test_cross_encoder import tiny_model
from vouchline.processors.documents.retrieval import Retriever
from vouchline.processors.documents.spans import DEFAULT_SPAN_MODEL, SpanModel
from vouchline.processors.models.hub import Network
from vouchline.processors.models.tuning_record import tuning_of
from vouchline.processors.protocols.extractor import Wanted

APP = """
from decimal import Decimal
from pydantic import BaseModel
from vouchline import App, NotStated, Quote
from vouchline.processors.documents.retrieval import Retriever
from vouchline.processors.documents.spans import SpanModel
from vouchline.processors.models.cross_encoder import CrossEncoder

class Note(BaseModel):
    text: str
    weight: float = 1

app, spans = App("notes", Note), SpanModel("acme/spans", retriever=Retriever(None))
app.extract("total", Decimal | None, of="text", using=[r"total (\\d+)", spans], about="1")
app.question("shop", Quote[str] | NotStated).learn(["text"], using=spans, min_confidence=0.5, about="00")
app.question("rain", bool).learn(["text"], using=CrossEncoder("acme/nli"), min_confidence=0.5)
app.question("heavy", bool).learn(["weight"], max_error=0.1)

@app.question("priced", bool).rule
def priced(total: Decimal | None) -> bool:
    return total is not None
"""
ROWS = [
    {"text": "Acme Ltd 42 million", "shop": "Acme Ltd", "total": "42"},
    {"text": "million 17 Acme Ltd", "shop": "Acme Ltd", "total": "17"},
    {"text": "million Acme Ltd", "shop": "Acme Ltd", "total": "not stated"},
]


@pytest.fixture
def app(tmp_path, monkeypatch):
    """With a hub that is the folder hub/, and its cache in cache/."""

    def cached(source, name):
        return str(path) if (path := tmp_path / "cache" / source / name).exists() else None

    def download(source, name):
        if not (tmp_path / "hub" / source / name).exists():
            raise huggingface_hub.errors.EntryNotFoundError(name)
        (folder := tmp_path / "cache" / source).mkdir(parents=True, exist_ok=True)
        return shutil.copy(tmp_path / "hub" / source / name, folder)

    monkeypatch.setattr(huggingface_hub, "try_to_load_from_cache", cached)
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", download)
    monkeypatch.delenv("VOUCHLINE_MODEL_DIR", raising=False)
    monkeypatch.chdir(tmp_path)
    tiny_span_model(tmp_path / "hub/acme/spans")
    tiny_model(tmp_path / "hub/acme/nli")
    (path := tmp_path / f"notes_{tmp_path.name}.py").write_text(APP)
    (tmp_path / "rows.jsonl").write_text("\n".join(map(json.dumps, ROWS * 8)))
    return f"{path}:app"


def listed(*app):
    return {one["model"]: (one["on_disk"], one["used_by"]) for one in here("models", "list", *app, "--json").json()}


def test_list_names_the_defaults_and_what_an_app_runs_and_fetches_nothing(app, tmp_path):
    assert listed()[DEFAULT_SPAN_MODEL] == (False, ["default of SpanModel"])
    assert listed(app) == listed() | {"acme/spans": (False, ["total", "shop"]), "acme/nli": (False, ["rain"])}
    assert not (tmp_path / "cache").exists()


def test_check_fails_until_the_models_are_pulled(app):
    before, pulled, after = (here("models", action, app) for action in ("check", "pull", "check"))
    assert (before.returncode, pulled.returncode, after.returncode) == (1, 0, 0)
    assert "vouchline models pull" in before.stdout and after.stdout.count("Passed") == 2
    assert listed(app)["acme/spans"][0]


def test_a_pulled_folder_serves_with_no_hub(app, tmp_path, monkeypatch):
    assert here("models", "pull", app, "--into", "carried").returncode == 0
    online = here("models", "check", app).stdout
    shutil.rmtree(tmp_path / "hub"), shutil.rmtree(tmp_path / "cache")
    monkeypatch.setenv("VOUCHLINE_MODEL_DIR", "carried")
    assert here("models", "pull", app, "--into", "carried").returncode == 0
    assert here("models", "check", app).stdout == online and "FAILED" not in online


def test_pull_goes_on_past_a_model_that_the_hub_lacks(app):
    done = here("models", "pull", "--model", "acme/none", "--model", "acme/nli")
    assert done.returncode == 1 and "FAILED: the model acme/none" in done.stdout and "acme/nli is in" in done.stdout


@pytest.mark.parametrize(
    ("damage", "said"),
    [
        (lambda folder: (folder / "model.onnx").write_text("cut short"), "cannot be loaded"),
        (lambda folder: (folder / "tokenizer.json").unlink(), "with the file tokenizer.json"),
        (tiny_model, "is no span model"),
    ],
)
def test_check_says_what_is_wrong(app, tmp_path, monkeypatch, damage, said):
    monkeypatch.setenv("VOUCHLINE_MODEL_DIR", "hub")
    damage(tmp_path / "hub/acme/spans")
    done = here("models", "check", app)
    assert done.returncode == 1 and said in done.stdout and "Passed: acme/nli" in done.stdout


def test_without_the_extra_it_says_how_to_install_it(app, monkeypatch):
    for library in ("onnxscript", "peft", "torch", "transformers"):  # each would remember that it found no torch
        monkeypatch.setitem(sys.modules, library, None)
    for module in ("onnx_export", "span_tuning", "torch_training"):
        monkeypatch.delitem(sys.modules, f"vouchline.processors.training.{module}", raising=False)
    for done in (here("models", "export", "hub", "out"), here("models", "tune", app, "rows.jsonl", "out")):
        assert done.returncode == 2 and "pip install 'vouchline[train]'" in done.stderr


def test_a_folder_in_use_is_not_written_over(app):
    for done in (here("models", "export", "hub", "hub"), here("models", "tune", app, "rows.jsonl", "hub")):
        assert done.returncode == 2 and "is not empty" in done.stderr


@pytest.mark.parametrize(("row", "said"), [({"shop": "A"}, "line 1"), ({"text": "B", "shop": "A"}, "quotes its text")])
def test_tune_refuses_rows_that_teach_nothing(app, tmp_path, row, said):
    (tmp_path / "rows.jsonl").write_text(json.dumps(row))
    done = here("models", "tune", app, "rows.jsonl", "out")
    assert done.returncode == 2 and said in done.stderr


@pytest.fixture
def base(app, tmp_path):
    """A small BERT that has learned nothing."""
    torch, transformers, _ = map(pytest.importorskip, ("torch", "transformers", "peft"))
    torch.manual_seed(0)
    sizes = {"hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 2, "num_attention_heads": 2}
    config = transformers.BertConfig(vocab_size=len(LOGITS), initializer_range=0.2, **sizes)
    transformers.BertModel(config).save_pretrained(tmp_path / "base")
    transformers.PreTrainedTokenizerFast(tokenizer_object=tiny_tokenizer()).save_pretrained(tmp_path / "base")
    return tmp_path / "base"


def test_an_encoder_is_exported_but_not_as_a_span_model(base):
    assert "tune it first" in here("models", "export", base, "out", "--kind", "span").stderr
    assert here("models", "export", base, "out").returncode == here("models", "check", "--model", "out").returncode == 0


def test_a_graph_that_differs_from_torch_is_not_kept(base, tmp_path, monkeypatch):
    outputs = Network.outputs
    monkeypatch.setattr(Network, "outputs", lambda *given: {name: x + 0.1 for name, x in outputs(*given).items()})
    assert "differs from torch" in here("models", "export", base, "out").stderr and not [*(tmp_path / "out").iterdir()]


@pytest.mark.parametrize("flags", [(), ("--lora",)])
def test_a_tuned_model_reads_what_it_was_taught(app, base, flags):
    done = here("models", "tune", app, "rows.jsonl", "out", "--base", base, "--epochs", 40, "--rate", 0.005, *flags)
    assert done.returncode == 0, done.stderr
    assert all(tuning_of(Network("out")).trained_on([row["text"]]) for row in ROWS)
    tuned = SpanModel("out", retriever=Retriever(None))
    for row in ROWS:
        quotes = [tuned.extract(Wanted("", about), row["text"]).quote for about in ("00", "1")]
        assert [quote.text if quote else "not stated" for quote in quotes] == [row["shop"], row["total"]]
