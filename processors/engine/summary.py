"""What the windows role is told of one step's effects."""

from typing import Any

from vouchline.processors.engine.effects import Effects
from vouchline.processors.windows.summaries import Summarizer, Summary


def summarize(summarizer: Summarizer, effects: Effects, at: int) -> dict[str, Any] | None:
    """The record for the summaries topic, or None if there is nothing to tell."""
    summary = Summary(summarizer)
    for arrived in effects.gate_arrivals:
        summary.met(arrived)
    for _, record, case in effects.decisions:
        if case:
            summary.decided(case, record)
    summary.verdicts += effects.label_verdicts
    opened = sum(change.is_new for change in effects.reviews)
    closed = sum(change.review is None for change in effects.reviews)
    summary.reviews = opened - closed
    return summary.written(at)
