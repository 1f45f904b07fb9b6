"""Fine-tune a span model.

It needs the extra `train`, so no worker imports it.
"""

from collections.abc import Sequence
from typing import Any

import torch

from vouchline.processors.documents.targets import Target
from vouchline.processors.training.onnx_export import TorchCheckpoint, load_checkpoint, model_inputs
from vouchline.processors.training.torch_training import Settings, train

_BATCH_SIZE = 8


def load_base(source: str, seed: int) -> TorchCheckpoint:
    """Load the model to start from. One that has no head for spans gets a random one."""
    torch.manual_seed(seed)
    return load_checkpoint(source, "span", new_head=True)


def tune(base: TorchCheckpoint, targets: Sequence[Target], settings: Settings) -> TorchCheckpoint:
    """Train the model on the targets, and return it. Raises VouchlineError if the loss diverges."""
    return train(base, targets, _accumulate_gradients, _BATCH_SIZE, settings)


def _accumulate_gradients(model: Any, batch: Sequence[Target]) -> float:
    """Add the gradients of the batch's mean loss, and return the sum of its losses.

    The targets run one by one, since a padded batch is no faster on a CPU, and takes more memory.
    """
    total = 0.0
    for target in batch:
        loss = _loss(model, target)
        (loss / len(batch)).backward()
        total += loss.item()
    return total


def _loss(model: Any, target: Target) -> Any:
    """The negative log-likelihood of the label. Where it occurs at several places, their probabilities are summed."""
    outputs = model(**model_inputs(model, [target.window.ids], [target.window.types]))
    starts = [start for start, _ in target.answers]
    ends = [end for _, end in target.answers]
    log_probabilities = outputs.start_logits[0].log_softmax(0)[starts] + outputs.end_logits[0].log_softmax(0)[ends]
    return -log_probabilities.logsumexp(0)
