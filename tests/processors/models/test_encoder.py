import huggingface_hub.constants
import numpy as np
import pytest
from pydantic import BaseModel

from vouchline import App, CatalogError
from vouchline.processors.models.encoder import DEFAULT_ENCODER, SentenceEncoder
from vouchline.processors.models.hub import Network, batches
from vouchline.schemas.errors import Unavailable

ENCODER = SentenceEncoder(DEFAULT_ENCODER)
SENTENCES = ["The weather is lovely today.", "It's so sunny outside!", "He drove to the stadium."]


def test_the_default_encoder_gives_the_published_similarities_from_the_hub_and_from_a_folder(tmp_path):
    for name in ("onnx/model.onnx", "tokenizer.json"):
        (tmp_path / name.removeprefix("onnx/")).symlink_to(Network(DEFAULT_ENCODER).file(name))
    local = SentenceEncoder(tmp_path)
    # The quickstart of sbert.net, for all-MiniLM-L6-v2.
    published = [[1, 0.6660, 0.1046], [0.6660, 1, 0.1411], [0.1046, 0.1411, 1]]
    np.testing.assert_allclose(ENCODER(SENTENCES) @ local(SENTENCES).T, published, atol=1e-3)
    assert local.fingerprint == ENCODER.fingerprint


def test_a_vector_does_not_depend_on_the_batch_whatever_the_text():
    texts = [*SENTENCES, "", "\0", "卡 💳", "word " * 100_000, "He drove to the station.", "He drove home."]
    np.testing.assert_allclose(ENCODER(texts), np.vstack([ENCODER([text]) for text in texts]), atol=1e-5)


@pytest.mark.parametrize(
    ("lengths", "padding", "expected"),
    [
        ([9, 8, 30, 8], 12, [[1, 3, 0], [2]]),
        ([9, 8, 30, 8], 0, [[1, 3], [0], [2]]),
        ([256, 256, 256], 12, [[0, 1], [2]]),
        ([], 12, []),
    ],
)
def test_texts_of_nearly_one_length_run_together(lengths, padding, expected):
    assert list(batches(lengths, padding)) == expected


def test_the_default_head_goes_by_meaning():
    class Message(BaseModel):
        text: str

    examples = {
        "card": ["I lost my card", "my card was stolen", "where is my new card", "the ATM kept my card"],
        "weather": ["will it rain today", "is it sunny outside", "how cold is it", "what is the forecast"],
    }
    app = App("inbox", Message)
    app.question("topic", str).learn(["text"], min_confidence=0)
    app.fit({"text": text, "topic": topic} for topic, texts in examples.items() for text in texts)
    asked = ["someone took my Visa", "expect snow tomorrow"]
    assert [app.decide({"text": text})["topic"].value for text in asked] == ["card", "weather"]


@pytest.mark.parametrize(("files", "advice"), [(["tokenizer.json"], "model.onnx"), (["model.onnx"], "tokenizer.json")])
def test_a_folder_that_lacks_a_file_is_named(tmp_path, files, advice):
    for name in files:
        (tmp_path / name).touch()
    with pytest.raises(CatalogError, match=f"{tmp_path.name} is no folder or hub model with the file .*{advice}"):
        SentenceEncoder(tmp_path)(["a text"])


def test_a_damaged_model_is_named(tmp_path):
    for name in ("model.onnx", "tokenizer.json"):
        (tmp_path / name).write_text("damaged")
    with pytest.raises(CatalogError, match=f"{tmp_path.name} cannot be loaded"):
        SentenceEncoder(tmp_path)(["a text"])


@pytest.fixture
def offline_cache(tmp_path, monkeypatch):
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)
    return tmp_path


def test_a_model_that_cannot_be_downloaded_is_unavailable(offline_cache):
    with pytest.raises(Unavailable, match="name a folder that holds it"):
        SentenceEncoder("acme/tiny")(["a text"])


def test_a_downloaded_model_is_found_offline_under_the_second_of_its_names(offline_cache):
    cached, commit = offline_cache / "models--acme--tiny", "a" * 40
    for name in ("refs/main", f".no_exist/{commit}/onnx/model.onnx", f"snapshots/{commit}/model.onnx"):
        (cached / name).parent.mkdir(parents=True)
        (cached / name).write_text(commit)
    assert Network("acme/tiny").file("onnx/model.onnx", "model.onnx") == cached / f"snapshots/{commit}/model.onnx"
