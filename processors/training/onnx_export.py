"""Export a safetensors checkpoint as a folder with an ONNX graph, which workers can run.

It needs the extra `train`, so no worker imports it.
"""

import logging
import warnings
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import numpy as np
import onnx
import onnxscript  # noqa: F401 (torch would miss it only at the end of a tuning)
import torch
import transformers
from tokenizers import Tokenizer

from vouchline.processors.documents.token_windows import TOKENS
from vouchline.processors.models.hub import Network
from vouchline.processors.models.tuning_record import RECORD_KEY, TuningRecord
from vouchline.schemas.errors import VouchlineError


class _Architecture(NamedTuple):
    auto_class: str
    """The class of transformers that loads such a model."""
    outputs: list[str]


_ARCHITECTURES = {
    "span": _Architecture("AutoModelForQuestionAnswering", ["start_logits", "end_logits"]),
    "cross-encoder": _Architecture("AutoModelForSequenceClassification", ["logits"]),
    "encoder": _Architecture("AutoModel", ["last_hidden_state"]),
}
_TOLERANCE = 1e-3
"""How far the graph's output may be from torch's, as a share of the largest output."""
_SAMPLE_QUESTION = "What is the total?"
_SAMPLE_TEXT = "Acme Ltd billed 1,250.00 on 3 May 2026, to be paid within thirty days. "


class TorchCheckpoint(NamedTuple):
    """A torch model in memory, with its tokenizer."""

    model: Any
    tokenizer: Any
    kind: str
    """`span`, `cross-encoder` or `encoder`."""


def load_checkpoint(source: str, kind: str | None, new_head: bool = False) -> TorchCheckpoint:
    """Load a model by its hub name or folder. No pickle is read, and none of the checkpoint's code is run.

    With no `kind`, its config says which it is. Raises VouchlineError if it cannot be loaded, or if it lacks weights
    of that kind of model; with `new_head`, missing weights are random instead.
    """
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    try:
        config = transformers.AutoConfig.from_pretrained(source, trust_remote_code=False)
        kind = kind or _kind_of(config)
        model, loading = getattr(transformers, _ARCHITECTURES[kind].auto_class).from_pretrained(
            source,
            use_safetensors=True,
            trust_remote_code=False,
            dtype=torch.float32,
            attn_implementation="eager",
            output_loading_info=True,
        )
        tokenizer = _tokenizer_of(source)
    except Exception as error:  # the errors of transformers have no common base class
        problem = _first_line(error)
        raise VouchlineError(f"{source} is no safetensors checkpoint that can be loaded: {problem}") from error
    missing = sorted(name for name in loading["missing_keys"] if "pooler" not in name)
    if missing and not new_head:
        raise VouchlineError(f"{source} is no trained {kind} model, as it lacks {missing[0]}; tune it first")
    if tokenizer.get_vocab_size() <= len(tokenizer.get_added_tokens_decoder()):  # only special tokens
        raise VouchlineError(f"{source} has no tokenizer; put its tokenizer.json there")
    return TorchCheckpoint(model, tokenizer, kind)


def export_checkpoint(checkpoint: TorchCheckpoint, folder: Path) -> float:
    """Write model.onnx, tokenizer.json and config.json, and return the graph's largest difference from torch.

    Raises VouchlineError, and keeps none of them, if that difference is more than rounding.
    """
    model = checkpoint.model
    model.eval()
    model.config.use_cache = False
    folder.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=folder) as name:
        draft = Path(name)
        checkpoint.tokenizer.save(str(draft / "tokenizer.json"))
        model.config.to_json_file(draft / "config.json")
        _write_graph(checkpoint, draft / "model.onnx")
        if record := getattr(model.config, RECORD_KEY, None):
            _add_metadata(draft / "model.onnx", {RECORD_KEY: record})
        network = Network(draft)
        # Try other shapes than the one that was traced, in case the graph has frozen that.
        longest = min(TOKENS, model.config.max_position_embeddings - 2)
        samples = [_sample_inputs(checkpoint, rows, length) for rows, length in ((1, 9), (3, 40), (1, longest))]
        largest_difference = max(_compare(checkpoint, network, inputs) for inputs in samples)
        for path in list(draft.iterdir()):
            path.replace(folder / path.name)
    return largest_difference


def model_inputs(model: Any, ids: list[list[int]], types: list[list[int]]) -> dict[str, Any]:
    """The tensors to call a model with. Short rows are padded. It gets token types only if it has several."""

    def padded(rows: list[list[int]], filler: int = 0) -> Any:
        return torch.nn.utils.rnn.pad_sequence(list(map(torch.tensor, rows)), batch_first=True, padding_value=filler)

    tokens = padded(ids, getattr(model.config, "pad_token_id", None) or 0)
    inputs = {"input_ids": tokens, "attention_mask": padded([[1] * len(row) for row in ids])}
    if getattr(model.config, "type_vocab_size", 0) > 1:
        inputs["token_type_ids"] = padded(types)
    return inputs


def record_in(checkpoint: TorchCheckpoint) -> TuningRecord:
    """The rows that the checkpoint has been tuned on."""
    config = checkpoint.model.config
    return TuningRecord.parse(getattr(config, RECORD_KEY, "{}"), config.name_or_path)


def add_to_record(checkpoint: TorchCheckpoint, record: TuningRecord) -> None:
    """Note further such rows in its config, from where they pass to its graph and to any later tuning."""
    setattr(checkpoint.model.config, RECORD_KEY, (record_in(checkpoint) | record).model_dump_json())


def _add_metadata(path: Path, metadata: dict[str, str]) -> None:
    graph = onnx.load(path)
    onnx.helper.set_model_props(graph, metadata)
    onnx.save(graph, path)


def _tokenizer_of(source: str) -> Any:
    """With no tokenizer_config.json, as in a tuned folder, transformers would build another tokenizer from defaults."""
    file = Path(source, "tokenizer.json")
    if file.is_file() and not file.with_name("tokenizer_config.json").exists():
        return Tokenizer.from_file(str(file))
    return transformers.AutoTokenizer.from_pretrained(source, trust_remote_code=False).backend_tokenizer


def _kind_of(config: Any) -> str:
    """The kind that a config's architecture names: `BertForQuestionAnswering` is a span model."""
    named = " ".join(config.architectures or ())
    for kind in ("span", "cross-encoder"):
        if _ARCHITECTURES[kind].auto_class.removeprefix("AutoModel") in named:
            return kind
    return "encoder"


def _sample_inputs(checkpoint: TorchCheckpoint, rows: int, length: int) -> dict[str, Any]:
    """A batch of so many different rows of `length` tokens each."""
    tokenizer = checkpoint.tokenizer
    tokenizer.no_padding()
    tokenizer.no_truncation()
    encoded = tokenizer.encode(_SAMPLE_QUESTION, _SAMPLE_TEXT * length)
    ids = [encoded.ids[row : row + length] for row in range(rows)]
    types = [encoded.type_ids[row : row + length] for row in range(rows)]
    return model_inputs(checkpoint.model, ids, types)


def _write_graph(checkpoint: TorchCheckpoint, path: Path) -> None:
    """Trace the model into an ONNX graph that takes any number of rows of any length."""
    for name in ("torch.onnx", "onnxscript", "onnx_ir"):
        logging.getLogger(name).setLevel(logging.ERROR)
    inputs = _sample_inputs(checkpoint, rows=2, length=24)
    shapes = {name: dict.fromkeys((0, 1), torch.export.Dim.DYNAMIC) for name in inputs}
    try:
        with warnings.catch_warnings(action="ignore"):
            torch.onnx.export(
                checkpoint.model,
                (),
                path,
                kwargs=inputs,
                output_names=_ARCHITECTURES[checkpoint.kind].outputs,
                dynamic_shapes=shapes,
                dynamo=True,
                external_data=False,
                verbose=False,
            )
    except Exception as error:
        architecture = type(checkpoint.model).__name__
        raise VouchlineError(f"torch cannot export a {architecture}: {_first_line(error)}") from error


def _compare(checkpoint: TorchCheckpoint, network: Network, inputs: dict[str, Any]) -> float:
    """The largest difference between the graph's outputs and torch's. Raises VouchlineError if it is too large."""
    with torch.no_grad():
        torch_outputs = checkpoint.model(**inputs)
    types = inputs.get("token_type_ids", torch.zeros_like(inputs["input_ids"]))
    try:
        graph_outputs = network.outputs(inputs["input_ids"].tolist(), types.tolist())
    except Exception as error:
        raise VouchlineError(f"the exported graph does not run, so it is not kept: {_first_line(error)}") from error
    names = _ARCHITECTURES[checkpoint.kind].outputs
    expected = np.array([np.asarray(torch_outputs[name]) for name in names])
    actual = np.array([graph_outputs[name] for name in names])
    difference = float(abs(actual - expected).max())
    if not difference <= _TOLERANCE * max(abs(expected).max(), 1):  # written so that NaN fails too
        raise VouchlineError(f"the exported graph differs from torch by {difference:.2g}, so it is not kept")
    return difference


def _first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0]
