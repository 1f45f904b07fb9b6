"""A safetensors checkpoint as a folder that workers can run. It needs the extra `train`, and no worker imports it."""

import logging
import warnings
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import onnxscript  # noqa: F401 (torch would miss it only at the end of a tuning)
import torch
import transformers

from vouchline.processors.documents.token_windows import TOKENS
from vouchline.processors.models.hub import Network
from vouchline.schemas.errors import VouchlineError

_KINDS = {
    "span": ("AutoModelForQuestionAnswering", ["start_logits", "end_logits"]),
    "cross-encoder": ("AutoModelForSequenceClassification", ["logits"]),
    "encoder": ("AutoModel", ["last_hidden_state"]),
}
_TOLERANCE = 1e-3  # of the largest output
_SAMPLE = "What is the total?", "Acme Ltd billed 1,250.00 on 3 May 2026, to be paid within thirty days. "


def load(source: str, kind: str | None, new_head: bool = False) -> tuple[Any, Any, str]:
    """The model, its tokenizer and its kind. No pickle is read, and no code of the checkpoint's is run."""
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    try:
        config = transformers.AutoConfig.from_pretrained(source, trust_remote_code=False)
        named = " ".join(config.architectures or ())
        kind = kind or next(
            (k for k, (auto, _) in _KINDS.items() if auto.removeprefix("AutoModel") in named), "encoder"
        )
        model, loading = getattr(transformers, _KINDS[kind][0]).from_pretrained(
            source,
            use_safetensors=True,
            trust_remote_code=False,
            dtype=torch.float32,
            attn_implementation="eager",
            output_loading_info=True,
        )
        tokenizer = transformers.AutoTokenizer.from_pretrained(source, trust_remote_code=False).backend_tokenizer
    except Exception as error:  # the errors of transformers have no common root
        raise VouchlineError(f"{source} is no safetensors checkpoint that can be loaded: {_gist(error)}") from error
    if not new_head and (missing := sorted(name for name in loading["missing_keys"] if "pooler" not in name)):
        raise VouchlineError(f"{source} is no trained {kind} model, as it lacks {missing[0]}; tune it first")
    if tokenizer.get_vocab_size() <= len(tokenizer.get_added_tokens_decoder()):
        raise VouchlineError(f"{source} has no tokenizer; put its tokenizer.json there")
    return model, tokenizer, kind


def export(model: Any, tokenizer: Any, kind: str, folder: Path) -> float:
    """Gives the largest difference from torch's output. A graph that differs by more than rounding is not kept."""
    model.eval().config.use_cache = False
    folder.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=folder) as name:
        draft = Path(name)
        tokenizer.save(str(draft / "tokenizer.json"))
        model.config.to_json_file(draft / "config.json")
        _write_graph(model, _inputs(model, tokenizer, 2, 24), _KINDS[kind][1], draft / "model.onnx")
        network = Network(draft)
        # Other shapes than the traced one, which a graph may have frozen.
        shapes = (1, 9), (3, 40), (1, min(TOKENS, model.config.max_position_embeddings - 2))
        worst = max(_difference(model, network, _inputs(model, tokenizer, *shape), kind) for shape in shapes)
        for path in list(draft.iterdir()):
            path.replace(folder / path.name)
    return worst


def feed(model: Any, ids: list[list[int]], types: list[list[int]]) -> dict[str, Any]:
    tokens = torch.tensor(ids)
    typed = {"token_type_ids": torch.tensor(types)} if getattr(model.config, "type_vocab_size", 0) > 1 else {}
    return {"input_ids": tokens, "attention_mask": torch.ones_like(tokens), **typed}


def _inputs(model: Any, tokenizer: Any, rows: int, length: int) -> dict[str, Any]:
    tokenizer.no_padding()
    tokenizer.no_truncation()
    encoded = tokenizer.encode(_SAMPLE[0], _SAMPLE[1] * length)
    ids, types = ([one[row : row + length] for row in range(rows)] for one in (encoded.ids, encoded.type_ids))
    return feed(model, ids, types)


def _write_graph(model: Any, inputs: dict[str, Any], outputs: list[str], path: Path) -> None:
    for name in ("torch.onnx", "onnxscript", "onnx_ir"):
        logging.getLogger(name).setLevel(logging.ERROR)
    shapes = {name: dict.fromkeys((0, 1), torch.export.Dim.DYNAMIC) for name in inputs}
    try:
        with warnings.catch_warnings(action="ignore"):
            torch.onnx.export(
                model,
                (),
                path,
                kwargs=inputs,
                output_names=outputs,
                dynamic_shapes=shapes,
                dynamo=True,
                external_data=False,
                verbose=False,
            )
    except Exception as error:
        raise VouchlineError(f"torch cannot export a {type(model).__name__}: {_gist(error)}") from error


def _difference(model: Any, network: Network, inputs: dict[str, Any], kind: str) -> float:
    with torch.no_grad():
        expected = model(**inputs)
    ids = inputs["input_ids"].tolist()
    try:
        found = network.outputs(ids, inputs.get("token_type_ids", inputs["input_ids"] * 0).tolist())
    except Exception as error:
        raise VouchlineError(f"the exported graph does not run, so it is not kept: {_gist(error)}") from error
    ours, theirs = (np.array([np.asarray(one[name]) for name in _KINDS[kind][1]]) for one in (found, expected))
    worst = float(abs(ours - theirs).max())
    if not worst <= _TOLERANCE * max(abs(theirs).max(), 1):
        raise VouchlineError(f"the exported graph differs from torch by {worst:.2g}, so it is not kept")
    return worst


def _gist(error: Exception) -> str:
    return str(error).strip().partition("\n")[0]
