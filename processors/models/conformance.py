"""Checks that a decider keeps the protocol, for use in its author's tests."""

import math
from collections.abc import Sequence
from copy import deepcopy
from typing import Any

import numpy as np

from vouchline.processors.protocols.decider import (
    UNTRAINED,
    Decider,
    Lesson,
    Proposal,
    Row,
    Task,
    Teachable,
    Trainable,
    is_remote,
)
from vouchline.schemas.errors import CatalogError
from vouchline.schemas.values import AS_IS, clip

_TOLERANCE = 1e-4  # sums in float32 differ with the size of a batch


def check_decider(decider: Decider, task: Task, rows: Sequence[Row], answers: Sequence[Any] | None = None) -> None:
    """Raises `CatalogError` with the first clause that it breaks. With `answers`, a `Trainable` is trained first.

    Each row is proposed several times, so give a few. A `Teachable` is taught one lesson, which is taken back.
    """
    if not rows or (answers is not None and len(answers) != len(rows)):
        raise CatalogError("check_decider needs examples; give it some rows, and one answer for each or no answers")
    trial = _Trial(type(decider).__name__, task, rows)
    trial.require(hasattr(decider, "propose"), "it has a `propose` method")
    if isinstance(decider, Trainable) and answers is not None:
        decider = trial.training(decider, decider, answers)
    proposals = trial.proposing(decider)
    if all(proposal.failure == UNTRAINED.failure for proposal in proposals):
        raise CatalogError(
            f"{trial.name} is untrained, so nothing was checked; give answers, and have `restore` use them"
        )
    if isinstance(decider, Teachable):
        trial.teaching(decider, decider, proposals)


class _Trial:
    def __init__(self, name: str, task: Task, rows: Sequence[Row]) -> None:
        self.name, self.task = name, task
        self.given, self.rows = list(rows), deepcopy([dict(row) for row in rows])

    def require(self, holds: object, clause: str, *found: object) -> None:
        if not holds:
            seen = "".join(f" (found {clip(repr(one))})" for one in found)
            raise CatalogError(f"{self.name} is not a sound decider; make sure that {clause}{seen}")

    def rows_intact(self) -> None:
        self.require(self.rows == self.given, "it does not change the rows")

    def fingerprint(self, decider: Decider) -> str:
        found = getattr(decider, "fingerprint", None)
        self.require(isinstance(found, str) and found, "its fingerprint is a str that is not empty", found)
        self.require(found == decider.fingerprint, "its fingerprint is stable")
        return decider.fingerprint

    def ask(self, decider: Decider, rows: Sequence[Row]) -> Sequence[Proposal]:
        proposals = decider.propose(self.task, list(rows))
        counted = isinstance(proposals, Sequence) and len(proposals) == len(rows)
        self.require(
            counted and all(isinstance(p, Proposal) for p in proposals), "it gives one Proposal per row", proposals
        )
        self.rows_intact()
        for proposal in proposals:
            self.sound(proposal)
        return list(proposals)

    def sound(self, proposal: Proposal) -> None:
        value, confidence, scores = proposal.value, proposal.confidence, proposal.scores
        if proposal.failure:
            return self.require(value is None, "a proposal with a failure has no value", value)
        for option in (value, *scores):
            listed = any(type(option) is type(one) and option == one for one in self.task.options)
            self.require(
                listed if self.task.options else isinstance(option, str), "values are among the options", option
            )
        in_range = confidence is None or (_is_finite(confidence) and 0 <= confidence <= 1)
        self.require(in_range, "confidence is None or a float from 0 to 1", confidence)
        self.require(all(map(_is_finite, scores.values())), "scores are finite floats", scores)
        return self.require(
            not scores or scores.get(value) == max(scores.values()), "the value has the top score", scores
        )

    def same(self, decider: Decider, before: Sequence[Proposal], after: Sequence[Proposal], clause: str) -> None:
        for one, other in zip(before, after, strict=True):
            self.require(
                is_remote(decider) or _alike(one, other),
                clause,
                (one.value, one.confidence, other.value, other.confidence),
            )

    def proposing(self, decider: Decider) -> Sequence[Proposal]:
        fingerprint, first = self.fingerprint(decider), self.ask(decider, self.rows)
        try:
            empty: list[object] = list(decider.propose(self.task, []))
        except Exception as error:
            empty = [error]
        self.require(not empty, "an empty batch gives no proposals", empty)
        if not is_remote(decider):
            self.same(decider, first, self.ask(decider, self.rows), "a second call gives the same")
            self.same(decider, first, self.ask(decider, self.rows[::-1])[::-1], "another order gives the same")
            alone = [self.ask(decider, [row])[0] for row in self.rows]
            self.same(decider, first, alone, "a row gets the same alone as in a batch")
        self.require(self.fingerprint(decider) == fingerprint, "its fingerprint is stable")
        return first

    def training(self, decider: Decider, learner: Trainable, answers: Sequence[Any]) -> Decider:
        fingerprint, before = self.fingerprint(decider), self.ask(decider, self.rows)
        state, again = (learner.train(self.task, list(self.rows), list(answers)) for _ in range(2))
        self.rows_intact()
        self.require(type(state) is dict and _is_data(state, arrays=True), "its state is only arrays and JSON", state)
        self.require(_equal(state, again), "training is deterministic")
        trained, clause = learner.restore(self.task, state), "train and restore leave the original as it was"
        self.require(self.fingerprint(decider) == fingerprint, clause)
        self.same(decider, before, self.ask(decider, self.rows), clause)
        twin = learner.restore(self.task, again)
        self.require(self.fingerprint(twin) == self.fingerprint(trained), "its fingerprint is stable")
        return trained

    def teaching(self, decider: Decider, learner: Teachable, before: Sequence[Proposal]) -> None:
        digest = learner.digest(self.task, self.rows[0])
        self.require(_is_data(digest, arrays=False), "its digest is JSON", digest)
        # A lesson that it already agrees with might leave no trace to take back.
        answer = next((option for option in self.task.options if option != before[0].value), before[0].value or "other")
        learner.teach(self.task, {"conformance": Lesson(self.rows[0], answer, digest)})
        try:
            self.ask(decider, self.rows)
        finally:
            learner.teach(self.task, {"conformance": None})
        self.same(decider, before, self.ask(decider, self.rows), "taking a lesson back restores the earlier proposals")


def _is_finite(number: object) -> bool:
    return isinstance(number, int | float) and math.isfinite(number)


def _alike(one: Proposal, other: Proposal) -> bool:
    if one.failure != other.failure or one.scores.keys() != other.scores.keys():
        return False
    # Rounding may swap two options that are tied.
    tied = one.scores and _close(one.scores.get(one.value), one.scores.get(other.value))
    numbers = [(one.confidence, other.confidence), (one.novelty, other.novelty)]
    numbers += [(score, other.scores[option]) for option, score in one.scores.items()]
    return bool(one.value == other.value or tied) and all(_close(*pair) for pair in numbers)


def _close(one: float | None, other: float | None) -> bool:
    if one is None or other is None:
        return one is other
    return math.isclose(one, other, rel_tol=10 * _TOLERANCE, abs_tol=_TOLERANCE)


def _is_data(value: Any, arrays: bool) -> bool:
    if type(value) is dict:
        return all(type(key) is str and _is_data(item, arrays) for key, item in value.items())
    if type(value) is list:
        return all(_is_data(item, arrays) for item in value)
    if isinstance(value, np.ndarray):
        return arrays and not value.dtype.hasobject
    return type(value) in AS_IS or (isinstance(value, float) and math.isfinite(value))


def _equal(one: Any, other: Any) -> bool:
    if type(one) is not type(other):
        return False
    if isinstance(one, dict):
        return one.keys() == other.keys() and all(_equal(item, other[key]) for key, item in one.items())
    if isinstance(one, list):
        return len(one) == len(other) and all(map(_equal, one, other))
    if isinstance(one, np.ndarray):
        return bool(one.shape == other.shape and one.tobytes() == other.tobytes())
    return bool(one == other)
