"""Which rulings and corrections count, where several are sent on one question."""

from collections.abc import Sequence
from hashlib import sha256
from typing import Any

from vouchline.processors.cases.answers import ruled_by
from vouchline.processors.cases.case import RerunState
from vouchline.processors.catalog.renames import Renames
from vouchline.processors.catalog.waves import dependents_of
from vouchline.processors.checks.constraints import broken_by_change
from vouchline.processors.engine import case_codec
from vouchline.processors.engine.known_labels import MAX_LABELS, RULINGS, KnownLabel, as_counted, known_labels
from vouchline.processors.engine.pipeline import Pipeline
from vouchline.processors.engine.records import CaseEntry, Settled
from vouchline.processors.engine.rulings import checked_ruling, is_open, not_open
from vouchline.processors.engine.settled import may_be_reopened
from vouchline.processors.execution.answers_as_facts import give_as_fact
from vouchline.schemas.errors import InvalidEvent
from vouchline.schemas.records import KafkaRecord, Label
from vouchline.schemas.values import dump, show

LOST = "lost: "
"""How the dead letter of a ruling or a correction starts, if something else changed the answer first."""


def is_repeat(renames: Renames, entry: CaseEntry, label: Label, sent: int) -> bool:
    """Whether a label has been taken before. Raises InvalidEvent if it came too late, or cannot be taken at all.

    `sent` is the timestamp of its record.
    """
    if label.kind == "correction":
        return _is_repeated_correction(renames, entry, label)
    settled = entry.get("settled", {}).get(label.question)
    if label.kind == "ruling" and is_open(entry, label.question):
        return settled is not None and _is_from_before_reopening(renames, entry, label, settled, sent)
    if KnownLabel(label.question, label.by, label.kind, label.value) in known_labels(entry):
        return True
    if label.kind != "ruling":
        return False
    if _was_replaced(renames, entry, label):
        return True
    winner = _ruling_on(entry, label.question)
    was_early = settled and settled["by"] == "human" and 0 < sent < settled["at"]
    is_second_thought = winner and (winner.by, winner.kind) == (label.by, "ruling")
    if (was_early and winner and not is_second_thought) or label.replaces is not None:
        raise _lost(entry, label.question)
    return False


def is_copy(entry: CaseEntry, record: KafkaRecord) -> bool:
    """Whether this very record was taken before, and a later one since. It must not undo what that has done.

    Records of the latest millisecond may be meant anew, as when a program rules, retracts and rules again.
    """
    taken = entry.get("taken", ())
    return bool(taken) and _record_mark(record) in taken and any(record.timestamp < sent for sent, _ in taken)


def note_taken(entry: CaseEntry, record: KafkaRecord) -> None:
    if (mark := _record_mark(record)) not in entry.get("taken", ()):
        entry["taken"] = [*entry.get("taken", ()), mark][-MAX_LABELS:]


def _record_mark(record: KafkaRecord) -> list[Any]:
    return [record.timestamp, sha256(record.value or b"").hexdigest()[:16]]


def _is_from_before_reopening(renames: Renames, entry: CaseEntry, ruling: Label, settled: Settled, sent: int) -> bool:
    """For a question that is open again: whether this is the ruling that it had before."""
    if ruling.replaces is not None and ruling.replaces < settled["revision"]:
        if _was_replaced(renames, entry, ruling):
            return True
        raise InvalidEvent(f"{LOST}{ruling.question} has changed in revision {settled['revision']}; look at it again")
    return 0 < sent < settled["at"] and _was_replaced(renames, entry, ruling)


def _is_repeated_correction(renames: Renames, entry: CaseEntry, label: Label) -> bool:
    question, was_made = label.question, _was_replaced(renames, entry, label)
    is_the_answer = _is_same(entry["values"][question], label.value)
    if was_made and (is_the_answer or label.replaces is not None):
        return True
    if was_made:
        raise InvalidEvent(
            f"{LOST}this correction was made before, and {question} has changed since; "
            "to make it again, give the case's latest revision as replaces"
        )
    settled = require_correctable(entry, question)
    if len(entry.get("replaced", ())) >= MAX_LABELS:
        raise InvalidEvent(f"the case has had {MAX_LABELS} corrections and corrected rulings, which is the limit")
    if is_the_answer and settled["by"] == "human" and not is_open(entry, question):
        remember(renames, entry, [label])  # if it comes again, the answer may be another
        return True
    if label.replaces is not None and label.replaces < settled["revision"]:
        raise _lost(entry, question)
    return False


def _is_same(answer: Any, given: Any) -> bool:
    """A label need not say where its quote is."""
    if isinstance(answer, dict) and isinstance(given, dict) and "text" in given and "start" not in given:
        return bool((answer.get("text"), answer.get("value")) == (given["text"], given["value"]))
    return bool(answer == given)


def taken_ruling(entry: CaseEntry, label: Label) -> Label:
    """A ruling or a correction, checked for its revision. Raises InvalidEvent if it can make none."""
    if label.kind == "correction":
        require_correctable(entry, label.question)
    elif not is_open(entry, label.question):
        raise not_open(label.question)
    return checked_ruling(entry, label)


def require_correctable(entry: CaseEntry, question: str) -> Settled:
    """Raises InvalidEvent, with the cause, unless a correction can replace the answer to this question."""
    settled = entry.get("settled", {}).get(question)
    if settled and not may_be_reopened(entry) and "follows" in entry:
        raise InvalidEvent(f"the case {entry['case']} has been superseded by a later revision of its event")
    if entry["values"].get(question) is None and not is_open(entry, question):
        raise InvalidEvent(f"{question} has no answer to correct")
    if entry["values"].get(question) is None or _is_audited(entry, question):
        raise InvalidEvent(f"{question} has yet to be ruled on; send a ruling, and not a correction")
    if settled and may_be_reopened(entry):
        return settled
    decision = entry.get("decision") or entry.get("closed", {}).get("decision")
    if decision:
        was_ruled = question in decision["answers"] and decision["answers"][question]["by"] == "human"
    else:
        was_ruled = "seq" in entry and _ruling_on(entry, question) is not None
    if settled:
        cause = f"the answer to {question} is no longer kept for a correction"
    elif was_ruled:
        cause = f"{question} was ruled on under an earlier release, which kept too little of the case to correct it"
    else:
        cause = f"the app gave the answer to {question}, and no ruling has revised it"
    raise InvalidEvent(f"{cause}; send the right answer as an outcome")


def _is_audited(entry: CaseEntry, question: str) -> bool:
    return is_open(entry, question) and bool(entry["review"]["questions"][question]["audit"])


def require_constraints(pipeline: Pipeline, entry: CaseEntry, correction: Label) -> None:
    """Raise InvalidEvent if a correction breaks a constraint with the answers that stay. It calls no service."""
    plan, question = pipeline.plan, correction.question
    if not any(one.name == question for asked in plan.constraints.values() for one in asked):
        return
    redone = dependents_of(plan, [question])
    staying = {name: value for name, value in entry["values"].items() if value is not None and name not in redone}
    case = case_codec.as_decided(pipeline, entry["basis"])
    case.rerun = RerunState({})
    for name in staying.keys() & plan.types.keys() - {question}:
        give_as_fact(plan, case, name, staying[name])
    if constraint := broken_by_change(plan, case, staying, question, correction.value):
        raise InvalidEvent(f"the correction {show(correction.value)} goes against the constraint {constraint}")


def note_correction(renames: Renames, entry: CaseEntry, correction: Label) -> None:
    """Remember a correction and the rulings that it replaces, so that none of them counts if it comes again."""
    rulings = [one for one in known_labels(entry) if (one.question, one.kind) == (correction.question, "ruling")]
    remember(renames, entry, rulings if correction.value is None else [*rulings, correction])


def remember(renames: Renames, entry: CaseEntry, labels: Sequence[Label | KnownLabel]) -> None:
    marks = [*entry.get("replaced", ()), *(_mark(renames, label) for label in labels)]
    entry["replaced"] = list(dict.fromkeys(marks))


def _was_replaced(renames: Renames, entry: CaseEntry, label: Label) -> bool:
    return "replaced" in entry and _mark(renames, label) in entry["replaced"]


def _mark(renames: Renames, label: Label | KnownLabel) -> str:
    said: list[Any] = [*as_counted(renames, label)]
    if isinstance(label, Label) and label.kind == "correction":
        said += [label.note, label.replaces]
    return sha256(dump(said)).hexdigest()[:16]


def _ruling_on(entry: CaseEntry, question: str) -> KnownLabel | None:
    """The first that stands, which is the one that gave the answer, if any did."""
    rulings = (one for one in known_labels(entry) if one.question == question and one.kind in RULINGS)
    return next((one for one in rulings if one.value is not None), None)


def _lost(entry: CaseEntry, question: str) -> InvalidEvent:
    """It names no answer, as one may be sensitive."""
    settled, ruling = entry.get("settled", {}).get(question), _ruling_on(entry, question)
    if entry["values"][question] is None or settled is None:
        return InvalidEvent(f"{LOST}{question} is not open")
    if settled["by"] == "human":
        how = ruled_by(ruling.by, ruling.kind) if ruling else ruled_by(None)
    else:
        how = "given its default" if settled["by"] == "timeout" else "answered by the app"
    return InvalidEvent(
        f"{LOST}{question} had been {how} already, in revision {settled['revision']}; a correction can replace that"
    )
