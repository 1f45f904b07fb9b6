"""The gates that a fit must pass to take the place of the model that is in use."""

from collections.abc import Iterator, Sequence
from hashlib import sha256
from typing import Any, NamedTuple

from scipy.special import bdtrc

from vouchline.processors.cases.case import Case
from vouchline.processors.catalog.plan import PlannedQuestion
from vouchline.processors.engine.pipeline import Pipeline
from vouchline.processors.learning.question_model import QuestionModel
from vouchline.processors.learning.registry import ModelRegistry
from vouchline.processors.protocols.proposals import ProposalRecord, is_right, slice_of
from vouchline.processors.training.examples import Example
from vouchline.schemas.artifacts import read_artifact
from vouchline.schemas.values import dump

_UNCERTIFIED = "calibration gate: its promise is not certified"
_LEVEL = 0.05
_MOST_LOST = 0.05
"""A loss of accuracy that is refused even where the rows are too few to make it certain."""


class Gate(NamedTuple):
    passed: bool
    line: str


def mark_of(question: PlannedQuestion, case: Case) -> int:
    """By which a model knows the rows that it was trained on. It is too short to give one back."""
    return int.from_bytes(sha256(dump(case.trace_values[question.rule.name])).digest()[:3])


def gates(pipeline: Pipeline, candidate: bytes, incumbent: bytes | None, rows: Sequence[Example]) -> Iterator[Gate]:
    """`rows` are prepared. Of them it uses those on which neither model was trained."""
    new, old = ModelRegistry(pipeline.plan, pipeline.manifest), ModelRegistry(pipeline.plan, pipeline.manifest)
    new.load(candidate)
    if incumbent:
        old.load(incumbent)
    documents = [read_artifact(artifact)["questions"] for artifact in (candidate, incumbent) if artifact]
    for question in (one for one in pipeline.plan.learned if one.name in documents[0]):
        name, models = question.name, [new.of[question.name], old.of[question.name]]
        seen = {int(mark) for document in documents for mark in document.get(name, {}).get("trained_on", ())}
        held = [(case, answers[name]) for case, answers in rows if name in answers and question.rule.name in case.facts]
        # A few categories repeat, and then no row is new to a model.
        held = [one for one in held if mark_of(question, one[0]) not in seen] or held
        records = _proposals(models[0], held)
        if question.learning.promise:
            yield _calibration(question, documents[0][name]["certified"], records, held)
        if not models[1].unfit:
            yield _held_out(question, records, _proposals(models[1], held), held)


def _proposals(model: QuestionModel, held: Sequence[tuple[Case, Any]]) -> list[ProposalRecord]:
    return model.propose([case for case, _ in held]) if held else []


def _calibration(
    question: PlannedQuestion, certified: bool, records: Sequence[ProposalRecord], held: Sequence[tuple[Case, Any]]
) -> Gate:
    promise, title = question.learning.promise, f"{question.name}, calibration gate"
    assert promise
    if not certified:
        return Gate(False, f"{question.name}, {_UNCERTIFIED}")
    wrong = [
        not is_right(question.type, record, answer)
        for record, (_, answer) in zip(records, held, strict=True)
        if slice_of(record, "failure" not in record) != "near tie" and record["risk"] <= record.get("limit", -1)
    ]
    among = len(wrong) if promise.kind == "max_error" else len(held)
    passed = not any(wrong) or bdtrc(sum(wrong) - 1, among, promise.limit) >= _LEVEL
    counts = f"{sum(wrong):,} wrong of the {len(wrong):,} held-out rows that it would answer alone"
    return Gate(bool(passed), f"{title}: certified; {counts}" + f", which breaks {promise.limit:g}" * (not passed))


def _held_out(
    question: PlannedQuestion,
    new: Sequence[ProposalRecord],
    old: Sequence[ProposalRecord],
    held: Sequence[tuple[Case, Any]],
) -> Gate:
    """A sign test on the rows that only one of the two gets right."""
    name, kind = question.name, question.type
    if not held:
        return Gate(False, f"{name}, held-out gate: no row of the holdout has that column and reaches the model")
    right = [
        (is_right(kind, a, answer), is_right(kind, b, answer)) for a, b, (_, answer) in zip(new, old, held, strict=True)
    ]
    won, lost = right.count((True, False)), right.count((False, True))
    worse = lost > won and (lost - won > _MOST_LOST * len(held) or bdtrc(lost - 1, lost + won, 0.5) < _LEVEL)
    shares = [sum(column) / len(held) for column in zip(*right, strict=True)]
    return Gate(
        not worse, f"{name}, held-out gate: right on {shares[0]:.1%} of {len(held):,} rows, against {shares[1]:.1%}"
    )


def refusals(artifact: bytes, replacing: bool) -> list[str]:
    """The gates that it failed when it was fitted. A first model need not be certified: it then answers nothing."""
    document = read_artifact(artifact)
    if document.get("forced"):
        return []
    uncertified = [name for name, fitted in document["questions"].items() if replacing and not fitted["certified"]]
    return [*document.get("refused", ()), *(f"{name}, {_UNCERTIFIED}" for name in uncertified)]
