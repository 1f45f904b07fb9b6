import json
import math
from dataclasses import replace

import onnx.parser
import pytest
from tokenizers import Tokenizer, models, pre_tokenizers

from vouchline.processors.models.cross_encoder import CrossEncoder
from vouchline.processors.models.hub import Network
from vouchline.processors.protocols.decider import Task
from vouchline.schemas.errors import CatalogError

TASK = Task("topic", ("lost_card", "other"), {"text": "text"}, meanings={"other": "rain"})
NLI = ("contradiction", "ENTAILMENT", "not_entailment")
GRAPH = """<ir_version: 8, opset_import: ["": 17]>
tiny (int64[n, length] input_ids) => (float[n, {width}] logits)
<float[3, 2] words = {{0, 0, 1, 0, 0, 1}}, int64[1] along = {{1}}, float[2, {width}] head = {{{head}, {head}}},
 float one = {{1}}>
{{
    found = Gather(words, input_ids)
    counts = ReduceSum<keepdims = 0>(found, along)
    beyond = Sub(counts, one)
    repeats = Relu(beyond)
    logits = MatMul(repeats, head)
}}"""


def tiny_model(folder, labels=NLI):
    """Its entailment logit, or only logit, is 2 for each repeat of "card" or "rain" in the pair. Others are 0."""
    head = ", ".join("2" if label == "ENTAILMENT" or len(labels) == 1 else "0" for label in labels)
    folder.mkdir(exist_ok=True)
    onnx.save(onnx.parser.parse_model(GRAPH.format(width=len(labels), head=head)), folder / "model.onnx")
    tokenizer = Tokenizer(models.WordLevel({"?": 0, "card": 1, "rain": 2}, "?"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenizer.save(str(folder / "tokenizer.json"))
    if len(labels) > 1:
        (folder / "config.json").write_text(json.dumps({"id2label": dict(enumerate(labels))}))
    return folder


def ask(folder, task, *texts):
    return CrossEncoder(folder).propose(task, [{"text": text} for text in texts])


@pytest.mark.parametrize("labels", [NLI, ("ENTAILMENT", "other"), ("score",)])
def test_it_picks_the_option_whose_meaning_fits(tmp_path, labels):
    proposals = ask(tiny_model(tmp_path, labels), TASK, "my card", "will it rain")
    assert [proposal.value for proposal in proposals] == ["lost_card", "other"]
    assert proposals[0].confidence == pytest.approx(math.e**2 / (math.e**2 + 1))


def test_a_yes_no_question_is_its_own_hypothesis(tmp_path):
    task = replace(TASK, options=(False, True), about="It will rain.")
    yes, no = ask(tiny_model(tmp_path), task, "rain", "sun")
    assert (yes.value, yes.confidence) == (True, pytest.approx(math.e**2 / (math.e**2 + 2)))
    assert (no.value, no.confidence) == (False, pytest.approx(2 / 3))


def test_a_lone_option_is_not_certain(tmp_path):
    assert ask(tiny_model(tmp_path), replace(TASK, options=("other",)), "sun")[0].confidence == pytest.approx(1 / 3)


def test_it_reads_every_input(tmp_path):
    task = replace(TASK, inputs={"text": "text", "amount": "number", "kind": "category"})
    assert (
        CrossEncoder(tiny_model(tmp_path)).propose(task, [{"text": None, "amount": 1.0, "kind": "rain"}])[0].value
        == "other"
    )


def test_with_no_options_or_no_text_it_declines_and_loads_nothing(tmp_path):
    proposals = [*ask(tmp_path, TASK, None, " "), *ask(tmp_path, replace(TASK, options=()), "card")]
    assert [proposal.failure.kind for proposal in proposals] == ["declined"] * 3


def test_a_fit_runs_each_pair_once(tmp_path, monkeypatch):
    task = replace(TASK, memo={})
    first = ask(tiny_model(tmp_path), task, "card")
    monkeypatch.delattr(Network, "run")
    assert ask(tmp_path, task, "card") == first


def test_its_fingerprint_covers_the_model_and_hypothesis_but_not_the_folder(tmp_path):
    one, twin, other = tiny_model(tmp_path / "a"), tiny_model(tmp_path / "b"), tiny_model(tmp_path / "c", ["score"])
    deciders = [CrossEncoder(one), CrossEncoder(twin), CrossEncoder(other), CrossEncoder(one, "About {}")]
    assert [decider.fingerprint == deciders[0].fingerprint for decider in deciders] == [True, True, False, False]


def test_bad_arguments_are_refused(tmp_path):
    with pytest.raises(CatalogError, match="where an option's meaning goes"):
        CrossEncoder(hypothesis="It is so.")
    with pytest.raises(CatalogError, match="give a folder"):
        CrossEncoder(None)
    with pytest.raises(CatalogError, match="entailment label"):
        CrossEncoder(tiny_model(tmp_path, ("happy", "sad"))).warm()
