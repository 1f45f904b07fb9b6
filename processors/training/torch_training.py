"""The training loop of every tuning, in full or with LoRA (Hu and others, 2021).

It needs the extra `train`, so no worker imports it.
"""

import logging
from collections.abc import Callable, Sequence
from math import ceil, isfinite
from random import Random
from typing import Any, NamedTuple, TypeVar

import peft
import torch
import transformers

from vouchline.processors.training.onnx_export import TorchCheckpoint
from vouchline.schemas.errors import VouchlineError
from vouchline.terminal.progress import progress

T = TypeVar("T")

log = logging.getLogger("vouchline")


class Settings(NamedTuple):
    epochs: int
    rate: float | None
    """The learning rate, or None for the default."""
    rank: int | None
    """That of the LoRA adapters. With None, all weights learn."""
    seed: int


def train(
    base: TorchCheckpoint,
    examples: Sequence[T],
    accumulate: Callable[[Any, Sequence[T]], float],
    batch_size: int,
    settings: Settings,
    further_weights: Sequence[Any] = (),
) -> TorchCheckpoint:
    """Train the model, and return it. Raises VouchlineError if the loss diverges.

    `accumulate` takes the model and a batch. It adds the gradients of their mean loss, and returns the sum of their
    losses. With a rank, only LoRA adapters and the head learn. The adapters are merged in, so the result is no slower.
    """
    epochs, rate, rank, seed = settings
    model = _with_adapters(base.model, rank) if rank else base.model
    model.train()
    weights = [*(weight for weight in model.parameters() if weight.requires_grad), *further_weights]
    steps = epochs * ceil(len(examples) / batch_size)
    weight_count = sum(weight.numel() for weight in weights)
    log.info("%s steps on %s examples, for %s weights", steps, len(examples), f"{weight_count:,}")
    default_rate = 5e-4 if rank else 5e-5
    optimizer = torch.optim.AdamW(weights, lr=rate or default_rate)
    schedule = transformers.get_linear_schedule_with_warmup(optimizer, steps // 10, steps)
    random = Random(seed)
    with progress("Tuning", "steps", steps) as shown:
        for epoch in range(1, epochs + 1):
            shuffled = random.sample(examples, len(examples))
            total_loss = 0.0
            for start in shown.track(range(0, len(shuffled), batch_size)):
                total_loss += accumulate(model, shuffled[start : start + batch_size])
                if not isfinite(total_loss):
                    raise VouchlineError("the tuning diverged; give a lower --rate")
                torch.nn.utils.clip_grad_norm_(weights, 1.0)
                optimizer.step()
                schedule.step()
                optimizer.zero_grad()
            log.info("epoch %s of %s: loss %.3f", epoch, epochs, total_loss / len(shuffled))
    return base._replace(model=model.merge_and_unload() if rank else model)


def _with_adapters(model: Any, rank: int) -> Any:
    """Freeze the model, except for any head, and add a LoRA adapter to each linear layer of the transformer."""
    config = peft.LoraConfig(r=rank, lora_alpha=2 * rank, target_modules="all-linear")
    if model is not model.base_model:
        config.modules_to_save = [name for name, child in model.named_children() if _is_head(model, child)]
    return peft.get_peft_model(model, config)


def _is_head(model: Any, child: Any) -> bool:
    """Whether a top-level module has weights, and is not the transformer itself."""
    return child is not model.base_model and bool(list(child.parameters()))
