"""What reviewers see of an event and of its review: all but the sensitive values."""

from collections.abc import Mapping
from functools import lru_cache
from typing import Any

from vouchline.processors.engine.compiled_app import CompiledApp
from vouchline.schemas.masks import MASK, Mask
from vouchline.serving.backend.scratch import JsonRecord

_mask_of = lru_cache(maxsize=64)(Mask)


def mask_for(app: CompiledApp, review: Mapping[str, Any]) -> Mask:
    """It takes the review's event as its facts."""
    names = frozenset(app.reader.hidden_in(review.get("event", {})))
    return Mask(names, texts=review["sensitive"]) if "sensitive" in review else _mask_of(names)


def masked_event(app: CompiledApp, review: Mapping[str, Any]) -> JsonRecord:
    event: JsonRecord = review.get("event", {})
    if not (app.plan.mask.names or "sensitive" in review):
        return event
    return mask_for(app, review).by_name(event, event)


def masked_review(app: CompiledApp, review: JsonRecord) -> JsonRecord:
    """Hide the sensitive values in the event and the questions, and the priorities that are computed from them."""
    plan, event = app.plan, review["event"]
    if not (plan.mask.names or "sensitive" in review):
        return review
    mask = mask_for(app, review)
    questions = {name: _masked_question(mask, event, shown) for name, shown in review["questions"].items()}
    masked = review | {"event": mask.by_name(event, event), "questions": questions}
    for name in questions.keys() & plan.by_name.keys():
        terms = plan.by_name[name].review
        if terms and not plan.mask.dependents.isdisjoint(terms.reads):
            questions[name].pop("priority", None)
            masked.pop("priority", None)
    return masked


def _masked_question(mask: Mask, event: JsonRecord, shown: JsonRecord) -> JsonRecord:
    """Reasons and quotes are masked when they are written, but a field may have been declared sensitive since."""

    def with_masked(record: JsonRecord, *keys: str) -> JsonRecord:
        present = [key for key in keys if key in record]
        return record | dict(zip(present, mask.in_value(event, [record[key] for key in present]), strict=True))

    masked = with_masked(shown, "candidates", "reasons", "summary")
    if shown.get("proposed"):
        masked["proposed"] = with_masked(shown["proposed"], "value", "note")
    if shown.get("evidence"):
        masked["evidence"] = [
            quote | {"text": MASK} if mask.hides_all_of(quote["of"] or "") else with_masked(quote, "text")
            for quote in shown["evidence"]
        ]
    return masked
