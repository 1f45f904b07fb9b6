"""Fine-tune a span model, in full or with LoRA (Hu and others, 2021).

It needs the extra `train`, so no worker imports it.
"""

import logging
from collections.abc import Sequence
from math import ceil, isfinite
from random import Random
from typing import Any

import peft
import torch
import transformers

from vouchline.processors.documents.targets import Target
from vouchline.processors.training.onnx_export import TorchCheckpoint, load_checkpoint, model_inputs
from vouchline.schemas.errors import VouchlineError
from vouchline.terminal.progress import progress

_BATCH_SIZE = 8

log = logging.getLogger("vouchline")


def load_base(source: str, seed: int) -> TorchCheckpoint:
    """Load the model to start from. One that has no head for spans gets a random one."""
    torch.manual_seed(seed)
    return load_checkpoint(source, "span", new_head=True)


def tune(
    base: TorchCheckpoint, targets: Sequence[Target], epochs: int, rate: float | None, rank: int | None, seed: int
) -> TorchCheckpoint:
    """Train the model on the targets, and return it. Raises VouchlineError if the loss diverges.

    With a `rank`, only LoRA adapters and the head learn. The adapters are merged in, so the result runs no slower.
    """
    model = _with_adapters(base.model, rank) if rank else base.model
    model.train()
    weights = [weight for weight in model.parameters() if weight.requires_grad]
    steps = epochs * ceil(len(targets) / _BATCH_SIZE)
    weight_count = sum(weight.numel() for weight in weights)
    log.info("%s steps on %s windows, for %s weights", steps, len(targets), f"{weight_count:,}")
    default_rate = 5e-4 if rank else 5e-5
    optimizer = torch.optim.AdamW(weights, lr=rate or default_rate)
    schedule = transformers.get_linear_schedule_with_warmup(optimizer, steps // 10, steps)
    random = Random(seed)
    with progress("Tuning", "steps", steps) as shown:
        for epoch in range(1, epochs + 1):
            shuffled = random.sample(targets, len(targets))
            total_loss = 0.0
            for start in shown.track(range(0, len(shuffled), _BATCH_SIZE)):
                total_loss += _accumulate_gradients(model, shuffled[start : start + _BATCH_SIZE])
                if not isfinite(total_loss):
                    raise VouchlineError("the tuning diverged; give a lower --rate")
                torch.nn.utils.clip_grad_norm_(weights, 1.0)
                optimizer.step()
                schedule.step()
                optimizer.zero_grad()
            log.info("epoch %s of %s: loss %.3f", epoch, epochs, total_loss / len(shuffled))
    return base._replace(model=model.merge_and_unload() if rank else model)


def _with_adapters(model: Any, rank: int) -> Any:
    """Freeze the model, except for its head, and add a LoRA adapter to each linear layer."""
    config = peft.LoraConfig(task_type="QUESTION_ANS", r=rank, lora_alpha=2 * rank, target_modules="all-linear")
    config.modules_to_save = [name for name, child in model.named_children() if _is_head(model, child)]
    return peft.get_peft_model(model, config)


def _is_head(model: Any, child: Any) -> bool:
    """Whether a top-level module has weights, and is not the transformer itself."""
    return child is not model.base_model and bool(list(child.parameters()))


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
