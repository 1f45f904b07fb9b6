"""An answer as it is stored in the trace and published in a decision.

These are `TypedDict`s because each value is the stored JSON itself: keys are written in the order they were added.
"""

from collections.abc import Mapping
from typing import Any, Literal, NotRequired, TypedDict

AnswerStatus = Literal["ok", "forced", "abstain"]


class Evidence(TypedDict):
    """A quote that supports an answer."""

    of: str | None
    """The field or fact that holds the quoted text."""
    text: str
    start: int
    end: int


class PromiseTerms(TypedDict):
    """What a question's promise says about one answer."""

    kind: str
    limit: float
    risk: float
    """The estimated chance that this answer is wrong."""
    proved: str
    """The quantity that is proved to stay within the limit."""
    measured: str | None
    """The quantity that is only measured to stay within it, if there is one."""


class AnswerRecord(TypedDict):
    """The stored form of `vouchline.Answer`, which describes the fields."""

    value: Any
    status: AnswerStatus
    by: Literal["s1", "s2", "human", "timeout"] | None
    confidence: float | None
    reasons: list[str]
    promise: NotRequired[PromiseTerms]
    calibration: NotRequired[str]
    evidence: NotRequired[list[Evidence]]


def ruled_by(person: str | None, kind: str = "ruling") -> str:
    """The first reason of the answer that a label of this kind gives."""
    return corrected_by(person) if kind == "correction" else f"ruled by {person or 'a person'}"


def corrected_by(person: str | None) -> str:
    return f"corrected by {person or 'a person'}"


def ruled_answer(before: AnswerRecord, label: Mapping[str, Any]) -> AnswerRecord:
    """The answer that a ruling or a correction, as the trace has it, puts in the place of `before`."""
    value, reasons = label["value"], [ruled_by(label.get("by"), label.get("kind", "ruling")), *before["reasons"]]
    if "proposed" in label:
        reasons.insert(1, f"proposed by {label['proposed']['by']}")
    ruled: AnswerRecord = {"value": value, "status": "ok", "by": "human", "confidence": 1.0, "reasons": reasons}
    # An abstention's evidence is what was read for the question. An answer's evidence supports that answer alone.
    if "evidence" in before and (before["status"] == "abstain" or before["by"] == "human"):
        ruled["evidence"] = before["evidence"]
    return ruled


def reopened_answer(corrected: str) -> AnswerRecord:
    """What replaces an answer that rested on the ruling on another case, which has been `corrected`."""
    reason = f"its answer rested on the ruling on the case {corrected}, which has been corrected"
    return {"value": None, "status": "abstain", "by": None, "confidence": 0.0, "reasons": [reason]}
