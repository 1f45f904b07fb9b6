"""Applying a person's ruling on an open question, which makes the case's next revision."""

import re
from datetime import datetime
from decimal import Decimal
from typing import Any, NamedTuple

from vouchline.processors.cases.answers import AnswerRecord
from vouchline.processors.engine.records import CaseEntry, DecisionRecord, QuotedTexts, ReviewRecord
from vouchline.processors.quoting.grounding import flaw, locate
from vouchline.schemas import chain
from vouchline.schemas.errors import InvalidEvent
from vouchline.schemas.records import Label
from vouchline.schemas.values import dump, iso, millis, show

Answers = dict[str, AnswerRecord]


class Revision(NamedTuple):
    trace: dict[str, bytes | None]
    """The records that it adds to the case's trace."""
    decision: DecisionRecord
    review: ReviewRecord | None
    """The questions that are still open, if any."""


def is_open(entry: CaseEntry, question: str) -> bool:
    return "review" in entry and question in entry["review"]["questions"]


def not_open(question: str) -> InvalidEvent:
    """The error for a caller whose ruling makes no revision."""
    return InvalidEvent(f"the question {question} is not open")


def apply_ruling(entry: CaseEntry, label: Label, at: int, salt: bytes) -> Revision:
    """Answer an open question of the case, and close it in `entry`.

    Raises InvalidEvent, and changes nothing, if the ruling goes against a hard check or is no real quote.
    """
    decision, review = entry["decision"], entry["review"]
    if "quoting" in entry:
        label = with_located_quote(entry["quoting"], label)
    answers, payload = revise(decision["answers"], label, review["questions"][label.question]["allowed"])

    at = max(at, millis(datetime.fromisoformat(decision["at"])))  # another worker's clock may have dated the decision
    head, version = bytes.fromhex(decision["head"]), bytes.fromhex(decision["version"])
    trace, head = chain.append(entry["case"], entry["seq"], head, [("review", payload)], version, at, salt)
    revised: DecisionRecord = {
        **decision,
        "revision": decision["revision"] + 1,
        "at": iso(at),
        "head": head.hex(),
        "answers": answers,
    }
    entry["seq"] += 1
    entry["decision"] = revised
    close_question(entry, label.question, label.value)
    return Revision(trace, revised, entry.get("review"))


def close_question(entry: CaseEntry, question: str, answer: Any) -> None:
    """Note the answer that a person gave. With the last open question, the review and all that it needed go."""
    entry["values"][question] = answer
    still_open = {name: shown for name, shown in entry["review"]["questions"].items() if name != question}
    if still_open:
        entry["review"] = {**entry["review"], "questions": still_open}
    else:
        del entry["review"], entry["decision"]
        entry.pop("echo", None)
        entry.pop("quoting", None)


def revise(answers: Answers, label: Label, allowed: list[Any] | None) -> tuple[Answers, bytes]:
    """The answers after a ruling, and the payload of its link in the trace."""
    before = answers[label.question]
    if allowed is not None and label.value not in allowed:
        left = " or ".join(map(show, allowed))
        raise InvalidEvent(
            f"the ruling {show(label.value)} goes against a failed hard check or a constraint, which leaves {left}"
        )
    reasons = [ruled_by(label), *before["reasons"]]
    ruled: AnswerRecord = {"value": label.value, "status": "ok", "by": "human", "confidence": 1.0, "reasons": reasons}
    # An abstention's evidence is what was read for the question. An answer's evidence supports that answer alone.
    if "evidence" in before and before["status"] == "abstain":
        ruled["evidence"] = before["evidence"]
    answers = answers | {label.question: ruled}
    return answers, dump({"label": label.model_dump(exclude_none=True), "answers": answers})


def ruled_by(label: Label) -> str:
    """The first reason of the answer that a ruling gives."""
    return f"ruled by {label.by or 'a person'}"


def with_located_quote(quoting: QuotedTexts, label: Label) -> Label:
    """The ruling with the place of its quote in the text. Raises InvalidEvent if the text does not have it."""
    value = label.value
    if label.question not in quoting["of"] or not isinstance(value, dict):
        return label
    source = quoting["of"][label.question]
    text = quoting["texts"][source]
    span = (value["start"], value["end"]) if "start" in value else locate(value["text"], text)
    is_number = type(value["value"]) is not bool and re.fullmatch(r"-?[\d.]+", str(value["value"]))
    if not span and is_number:
        span = locate(Decimal(str(value["value"])), text, locale=quoting["locales"][label.question])
    if not span or ("start" in value and flaw(value, text)):
        raise InvalidEvent(f"the ruling {show(value['text'])} is no quote of {source}")
    start, end = span
    return label.model_copy(
        update={"value": {"text": text[start:end], "start": start, "end": end, "value": value["value"]}}
    )
