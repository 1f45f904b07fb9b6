"""A person's ruling on an abstention."""

from typing import Any

from vouchline.schemas.errors import InvalidEvent
from vouchline.schemas.records import Label
from vouchline.schemas.values import dump, show

Answers = dict[str, dict[str, Any]]


def revise(answers: Answers, label: Label, allowed: list[Any] | None) -> tuple[Answers, bytes]:
    """The answers after a ruling, and the payload of its link."""
    before = answers[label.question]
    if before["status"] != "abstain":
        raise InvalidEvent(f"the question {label.question} is not open")
    if allowed is not None and label.value not in allowed:
        left = " or ".join(map(show, allowed))
        raise InvalidEvent(f"the ruling {show(label.value)} goes against a failed hard check, which leaves {left}")
    reasons = [f"ruled by {label.by or 'a person'}", *before["reasons"]]
    ruled = {"value": label.value, "status": "ok", "by": "human", "confidence": 1.0, "reasons": reasons}
    answers = answers | {label.question: ruled}
    return answers, dump({"label": label.model_dump(exclude_none=True), "answers": answers})
