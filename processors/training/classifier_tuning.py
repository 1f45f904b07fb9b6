"""Adapts an encoder or a cross-encoder to the options of one question.

It needs the extra `train`, so no worker imports it.
"""

from collections import defaultdict
from collections.abc import Sequence
from random import Random
from typing import Any, NamedTuple

import numpy as np
import torch
from torch.nn.functional import cross_entropy, normalize, softplus

from vouchline.processors.models.hub import MAX_TOKENS, batches
from vouchline.processors.models.pooling import EncoderUsage
from vouchline.processors.training.onnx_export import TorchCheckpoint, load_checkpoint, model_inputs
from vouchline.processors.training.torch_training import Settings, train
from vouchline.schemas.errors import VouchlineError

_SHARPNESS = 20.0
"""What cosines are multiplied by. A lead of 0.25 is then enough, so texts need not move far from where they were."""
_TEXTS_FOR_A_CENTRE = 8
_WRONG_OPTIONS = 3
"""How many a cross-encoder is shown beside the right one, each time."""
_PADDING = 48


class EncoderExample(NamedTuple):
    texts: Sequence[str]
    """One for each free text that the question reads."""
    option: int


class PairExample(NamedTuple):
    text: str
    option: int
    """The index of the right hypothesis. If there is only one, it is 1 where that holds and 0 where it does not."""


def load_base(source: str, kind: str, seed: int) -> TorchCheckpoint:
    """Load the model to start from, with a tokenizer that cuts texts as a worker's does."""
    torch.manual_seed(seed)
    base = load_checkpoint(source, kind)
    base.tokenizer.no_padding()
    base.tokenizer.enable_truncation(MAX_TOKENS)
    return base


def tune_encoder(
    base: TorchCheckpoint, usage: EncoderUsage, examples: Sequence[EncoderExample], settings: Settings
) -> TorchCheckpoint:
    """Draw each example's vector towards a centre for its option, and away from the other options' centres.

    The centres start at the options' mean vectors and learn too. A `Head` has no use for them afterwards.
    """
    if "max" in usage.modes:
        raise VouchlineError("an encoder with max pooling cannot be tuned; name another with --base")
    by_option = defaultdict(list)
    for example in examples:
        by_option[example.option].append(example)
    places = {option: place for place, option in enumerate(by_option)}
    with torch.no_grad():
        firsts = (some[:_TEXTS_FOR_A_CENTRE] for some in by_option.values())
        means = [_vectors(base.model, base.tokenizer, usage, some).mean(0) for some in firsts]
    centres = torch.nn.Parameter(normalize(torch.stack(means)))

    def accumulate(model: Any, batch: Sequence[EncoderExample]) -> float:
        cosines = _vectors(model, base.tokenizer, usage, batch) @ normalize(centres).T
        loss = cross_entropy(_SHARPNESS * cosines, torch.tensor([places[example.option] for example in batch]))
        loss.backward()
        return float(loss.item()) * len(batch)

    return train(base, examples, accumulate, 16, settings, [centres])


def _vectors(model: Any, tokenizer: Any, usage: EncoderUsage, examples: Sequence[EncoderExample]) -> Any:
    """A unit vector for each example, made as `Head` makes it."""
    encoded = [tokenizer.encode(usage.case_prompt + text) for example in examples for text in example.texts]
    prompt_tokens = len(tokenizer.encode(usage.case_prompt)) - 1 if usage.case_prompt else 0
    pooled = []
    for tokens, one in zip(_run(model, encoded), encoded, strict=True):
        # Pooling is linear, so pooling the identity gives each token's weight.
        weights = usage.pool(np.eye(len(one), dtype=np.float32), prompt_tokens).reshape(-1, len(one))
        pooled.append((torch.tensor(weights, dtype=torch.float32) @ tokens[: len(one)]).ravel())
    return normalize(normalize(torch.stack(pooled)).reshape(len(examples), -1))


def tune_cross_encoder(
    base: TorchCheckpoint, hypotheses: Sequence[str], examples: Sequence[PairExample], settings: Settings
) -> TorchCheckpoint:
    """Raise the odds of each example's right hypothesis against some wrong ones, which are drawn anew each time."""
    entailment = _entailment_index(base.model.config)
    random = Random(settings.seed)

    def loss_of(model: Any, example: PairExample) -> Any:
        if len(hypotheses) == 1:
            shown = list(hypotheses)
        else:
            wrong = [one for at, one in enumerate(hypotheses) if at != example.option]
            shown = [hypotheses[example.option], *random.sample(wrong, min(_WRONG_OPTIONS, len(wrong)))]
        odds = _log_odds(
            torch.stack(_run(model, [base.tokenizer.encode(example.text, one) for one in shown])), entailment
        )
        if len(hypotheses) == 1:
            return softplus(-odds[0] if example.option else odds[0])
        return -odds.log_softmax(0)[0]

    def accumulate(model: Any, batch: Sequence[PairExample]) -> float:
        total = 0.0
        for example in batch:
            loss = loss_of(model, example)
            (loss / len(batch)).backward()
            total += loss.item()
        return total

    return train(base, examples, accumulate, 8, settings)


def _entailment_index(config: Any) -> int | None:
    """The index of the logit for entailment, or None if the model gives only one."""
    if config.num_labels == 1:
        return None
    for at, label in config.id2label.items():
        if label.lower().startswith("entail"):
            return int(at)
    raise VouchlineError(f"{config.name_or_path} is no cross-encoder, as it has no label for entailment")


def _log_odds(logits: Any, entailment: int | None) -> Any:
    """The log odds that each pair's hypothesis holds, as `CrossEncoder` reads them."""
    if entailment is None:
        return logits[:, 0]
    others = [at for at in range(logits.shape[1]) if at != entailment]
    return logits[:, entailment] - logits[:, others].logsumexp(1)


def _run(model: Any, encoded: Sequence[Any]) -> list[Any]:
    """The model's first output for each text. Texts of about one length run together."""
    outputs: dict[int, Any] = {}
    for batch in batches([len(one) for one in encoded], _PADDING):
        inputs = model_inputs(model, [encoded[at].ids for at in batch], [encoded[at].type_ids for at in batch])
        outputs.update(zip(batch, model(**inputs)[0], strict=True))
    return [outputs[at] for at in range(len(encoded))]
