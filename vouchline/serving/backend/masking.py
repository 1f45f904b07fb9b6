"""What reviewers see of an event and of its review: all but the sensitive values."""

from typing import Any

from vouchline.processors.engine.compiled_app import CompiledApp
from vouchline.schemas.masks import Mask
from vouchline.serving.backend.scratch import JsonRecord


def masked_event(app: CompiledApp, event: JsonRecord) -> JsonRecord:
    if not app.plan.mask.names:
        return event
    return Mask(app.pipeline.reader.hidden_in(event)).by_name(event, event)


def masked_review(app: CompiledApp, review: JsonRecord) -> JsonRecord:
    """Hide the sensitive values in the event and the questions, and the priorities that are computed from them."""
    plan, event = app.plan, review["event"]
    if not plan.mask.names:
        return review
    mask = Mask(app.pipeline.reader.hidden_in(event))
    questions = {name: _masked_question(mask, event, shown) for name, shown in review["questions"].items()}
    masked = review | {"event": mask.by_name(event, event), "questions": questions}
    for name in questions.keys() & plan.by_name.keys():
        terms = plan.by_name[name].review
        if terms and not plan.mask.dependents.isdisjoint(terms.reads):
            questions[name].pop("priority", None)
            masked.pop("priority", None)
    return masked


def _masked_question(mask: Mask, event: JsonRecord, shown: JsonRecord) -> JsonRecord:
    """The reasons are masked when they are written, but a field may have been declared sensitive since."""

    def with_masked(record: JsonRecord, *keys: str) -> dict[str, Any]:
        return record | {key: mask.in_value(event, record[key]) for key in keys if key in record}

    masked = with_masked(shown, "candidates", "reasons", "summary")
    if shown.get("proposed"):
        masked["proposed"] = with_masked(shown["proposed"], "value", "note")
    return masked
