"""Calling a decider so that no fault of its escapes, and recording what it proposed."""

import math
from collections.abc import Sequence
from dataclasses import asdict, replace
from heapq import nlargest
from typing import Any, NamedTuple, NotRequired, TypedDict

from vouchline.processors.protocols.decider import Decider, Objection, Proposal, Row, Spent, Task
from vouchline.schemas.answers import AnswerType
from vouchline.schemas.errors import Unavailable
from vouchline.schemas.quotes import NOT_STATED
from vouchline.schemas.values import clip, dump, parse, plain, show

Route = list[float | None]
"""The risk of the slow path's answer where it agrees with System 1, and where it does not. None rules it out."""


class ProposalRecord(TypedDict):
    """A `Proposal` as the trace stores it. Keys with nothing to say are left out."""

    value: Any
    by: str
    """The fingerprint of the decider."""
    failure: NotRequired[list[Any]]
    """The kind and detail of an `Objection`. A record has either this, or `scores` and `confidence`."""
    scores: NotRequired[list[list[Any]]]
    """The best three options, each with its score."""
    confidence: NotRequired[float | None]
    novelty: NotRequired[float]
    why: NotRequired[str]
    spent: NotRequired[dict[str, Any]]
    evidence: NotRequired[list[dict[str, Any]]]
    sections: NotRequired[list[list[int]]]
    parts: NotRequired[list["ProposalRecord"]]

    # System 1's records also hold all that dispatch needs of the fit, so neither dispatch nor replay needs the model.
    draw: NotRequired[float]
    """A pseudo-random number from 0 to 1. The case is audited if it is below the audit rate."""
    fit: NotRequired[str]
    """The version of the fitted model."""
    risk: NotRequired[float]
    """The chance that the proposal is wrong, for an input like the examples."""
    taught: NotRequired[int]
    """How many labels the model has learned from since it was fitted."""
    strange: NotRequired[int]
    """From 0 to 2: how unusual the input is beside the calibration examples."""
    shortlist: NotRequired[list[Any]]
    limit: NotRequired[float]
    """The highest risk at which the fit certified System 1 to answer."""
    routes: NotRequired[dict[str, Route]]
    """For each slice (see `slice_of`) that the slow path is certified to answer, its risks."""
    unfit: NotRequired[str]
    """Why no promise covers the case. A record has either this, or `limit` and `routes`."""


NEAR_TIE = 0.05
"""The least by which the best score must lead the next."""


class RecordedProposal(NamedTuple):
    proposal: Proposal
    record: ProposalRecord


def propose_safely(decider: Decider, task: Task, rows: Sequence[Row]) -> list[RecordedProposal]:
    """Whatever the decider raises or gives, each row gets a sound proposal or a failure."""
    by = decider.fingerprint
    try:
        proposals = decider.propose(task, [dict(row) for row in rows])
        sound = [_ranked(_sound(proposal, task), task) for proposal, _ in zip(proposals, rows, strict=True)]
        records = [record_of(proposal, by) for proposal in sound]
        parse(dump(records))  # what no trace can hold must fail here
        return list(map(RecordedProposal, sound, records))
    except Unavailable:
        raise
    except Exception as error:
        if len(rows) > 1:  # one row must not cost the others their answers
            return [propose_safely(decider, task, [row])[0] for row in rows]
        failed = Proposal(failure=Objection("unavailable", f"it raised {error!r}"))
        return [RecordedProposal(failed, record_of(failed, by)) for _ in rows]


def _sound(proposal: Proposal, task: Task) -> Proposal:
    if proposal.failure:
        return proposal
    numbers = [proposal.confidence or 0, proposal.novelty or 0, *proposal.scores.values()]
    value = plain(proposal.value)
    if not (all(map(math.isfinite, numbers)) and 0 <= numbers[0] <= 1 and numbers[1] >= 0):
        failure = Objection("unreadable", "its confidence, novelty or scores are out of range")
    elif value is None:
        failure = Objection("declined", "it gave no answer")
    elif task.options and not (task.kind.top and type(value) is list) and not _is_option(value, task.options):
        failure = Objection("no such option", f"{show(value)} is not an option")
    else:
        return proposal
    return Proposal(value, failure=failure, spent=proposal.spent, by=proposal.by, parts=proposal.parts)


def _is_option(value: Any, options: Sequence[Any]) -> bool:
    """To Python, True is 1 and 1 is 1.0."""
    if type(value) is str:
        return value in options
    return any(type(option) is type(value) and option == value for option in options)


def _ranked(proposal: Proposal, task: Task) -> Proposal:
    """A ranking is right if it has the true option, so its confidence is that of all its options together."""
    if not task.kind.top or proposal.failure or isinstance(proposal.value, list) or proposal.value == NOT_STATED:
        return proposal
    others = [
        (option, score) for option, score in proposal.scores.items() if option not in (proposal.value, NOT_STATED)
    ]
    best = nlargest(task.kind.top - 1, others, key=lambda scored: scored[1])
    confidence = proposal.confidence and min(proposal.confidence + sum(max(score, 0) for _, score in best), 1.0)
    return replace(proposal, value=[proposal.value, *(option for option, _ in best)], confidence=confidence, scores={})


def failure_of(record: ProposalRecord) -> Objection | None:
    """Why the decider gave no answer, if it gave none."""
    return Objection(*record["failure"]) if "failure" in record else None


def decider_kind(record: ProposalRecord) -> str:
    """The kind of decider that made the proposal, such as `cascade`. A fingerprint is `kind:hash`."""
    return record["by"].partition(":")[0]


def is_right(kind: AnswerType, proposal: ProposalRecord, label: Any) -> bool:
    try:
        return "failure" not in proposal and kind.agrees(kind.admit(proposal["value"]), label)
    except ValueError:
        return False


def concur(kind: AnswerType, one: ProposalRecord, other: ProposalRecord) -> bool:
    """Whether two proposals give the same answer."""
    try:
        return kind.agrees(kind.admit(one["value"]), kind.admit(other["value"]))
    except ValueError:
        return False


def record_of(proposal: Proposal, fingerprint: str) -> ProposalRecord:
    """What is absent is left out."""
    record: ProposalRecord = {"value": plain(proposal.value), "by": proposal.by or fingerprint}
    if proposal.failure:
        record["failure"] = [proposal.failure.kind, _text(proposal.failure.detail)]
    else:
        best = nlargest(3, proposal.scores.items(), key=lambda scored: scored[1])
        record["scores"] = [[plain(option), round(float(score), 4)] for option, score in best]
        record["confidence"] = None if proposal.confidence is None else round(float(proposal.confidence), 6)
    if proposal.novelty is not None:
        record["novelty"] = max(round(float(proposal.novelty), 6), 1e-6)
    if why := _text(proposal.why):
        record["why"] = why
    if proposal.spent != Spent():
        record["spent"] = asdict(proposal.spent)
    if evidence := [{"text": quote.text, "start": quote.start, "end": quote.end} for quote in proposal.evidence]:
        record["evidence"] = evidence
    if sections := [[int(start), int(end)] for start, end in proposal.sections]:
        record["sections"] = sections
    if parts := [record_of(part, "") for part in proposal.parts]:
        record["parts"] = parts
    return record


def _text(text: Any) -> str:
    return clip(str(text), 1000).encode(errors="backslashreplace").decode()


def lead(record: ProposalRecord) -> float:
    """By how much the best score leads the next."""
    scores = [score for _, score in record.get("scores", ())]
    return float(scores[0] - scores[1]) if len(scores) > 1 else 1.0


def slice_of(record: ProposalRecord, passed: bool) -> str:
    """Why System 1 would hand this proposal over. `passed` is whether its checks did."""
    if not passed:
        return "refused"
    if lead(record) < NEAR_TIE:
        return "near tie"
    return "unfamiliar" if record.get("novelty", 0) > 1 else "unsure"
