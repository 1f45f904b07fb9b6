"""A person's ruling on an abstention, or on an answer that was drawn for audit."""

from typing import Any

from vouchline.processors.cases.answers import AnswerRecord
from vouchline.processors.cases.case import Case
from vouchline.schemas.errors import InvalidEvent
from vouchline.schemas.records import Label
from vouchline.schemas.values import dump, show

Answers = dict[str, AnswerRecord]


def open_questions(case: Case) -> dict[str, dict[str, Any]]:
    """What a review shows of each question that is for a person."""
    questions: dict[str, dict[str, Any]] = {}
    for name, verdict in case.verdicts.items():
        run = case.model_runs.get(name)
        shown = dict(run.review) if run and run.review else {}
        if shown or verdict.status == "abstain":
            questions[name] = {"reasons": verdict.reasons, "allowed": verdict.allowed}
            questions[name] |= {"candidates": [], "shortlist": None, "audit": None} | shown
            if evidence := case.answers[name].get("evidence"):
                questions[name]["evidence"] = evidence
    return questions


def revise(answers: Answers, label: Label, allowed: list[Any] | None) -> tuple[Answers, bytes]:
    """The answers after a ruling, and the payload of its link."""
    before = answers[label.question]
    if allowed is not None and label.value not in allowed:
        left = " or ".join(map(show, allowed))
        raise InvalidEvent(
            f"the ruling {show(label.value)} goes against a failed hard check or a constraint, which leaves {left}"
        )
    reasons = [f"ruled by {label.by or 'a person'}", *before["reasons"]]
    ruled: AnswerRecord = {"value": label.value, "status": "ok", "by": "human", "confidence": 1.0, "reasons": reasons}
    if "evidence" in before and before["status"] == "abstain":  # that of an answer is for that answer
        ruled["evidence"] = before["evidence"]
    answers = answers | {label.question: ruled}
    return answers, dump({"label": label.model_dump(exclude_none=True), "answers": answers})
