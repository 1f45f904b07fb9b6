"""Fine-tuning a span model. It needs the extra `train`, and no worker imports it.

LoRA: Hu and others, 2021.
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
from vouchline.processors.training.onnx_export import feed, load
from vouchline.schemas.errors import VouchlineError

log = logging.getLogger("vouchline")

_BATCH = 8


def start(base: str, seed: int) -> tuple[Any, Any]:
    """The model and its tokenizer. One that has no head for spans gets a random one."""
    torch.manual_seed(seed)
    return load(base, "span", new_head=True)[:2]


def tune(model: Any, targets: Sequence[Target], epochs: int, rate: float | None, rank: int | None, seed: int) -> Any:
    """With a `rank`, only LoRA adapters and the head learn. They are merged in, so the result runs at no more cost."""
    if rank:
        adapters = peft.LoraConfig(task_type="QUESTION_ANS", r=rank, lora_alpha=2 * rank, target_modules="all-linear")
        adapters.modules_to_save = [name for name, part in model.named_children() if _is_head(model, part)]
        model = peft.get_peft_model(model, adapters)
    weights = [weight for weight in model.train().parameters() if weight.requires_grad]
    steps, random = epochs * ceil(len(targets) / _BATCH), Random(seed)
    log.info("%s steps on %s windows, for %s weights", steps, len(targets), f"{sum(w.numel() for w in weights):,}")
    optimizer = torch.optim.AdamW(weights, lr=rate or (5e-4 if rank else 5e-5))
    schedule = transformers.get_linear_schedule_with_warmup(optimizer, steps // 10, steps)
    for epoch in range(1, epochs + 1):
        order, total = random.sample(targets, len(targets)), 0.0
        for batch in (order[at : at + _BATCH] for at in range(0, len(order), _BATCH)):
            for target in batch:  # singly, as a CPU gains nothing from a padded batch, which takes more memory
                (loss := _loss(model, target)).div(len(batch)).backward()
                total += loss.item()
            if not isfinite(total):
                raise VouchlineError("the tuning diverged; give a lower --rate")
            torch.nn.utils.clip_grad_norm_(weights, 1.0)
            optimizer.step()
            schedule.step()
            optimizer.zero_grad()
        log.info("epoch %s of %s: loss %.3f", epoch, epochs, total / len(order))
    return model.merge_and_unload() if rank else model


def _is_head(model: Any, part: Any) -> bool:
    return part is not model.base_model and any(True for _ in part.parameters())


def _loss(model: Any, target: Target) -> Any:
    """A label may stand at several places, of which only one need be meant, so their probabilities are summed."""
    found = model(**feed(model, [target.window.ids], [target.window.types]))
    firsts, lasts = map(list, zip(*target.answers, strict=True))
    return -(found.start_logits[0].log_softmax(0)[firsts] + found.end_logits[0].log_softmax(0)[lasts]).logsumexp(0)
