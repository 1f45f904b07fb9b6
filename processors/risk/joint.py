"""Promises about one class, or about the share of an amount, and several such promises made together.

Each term of a promise limits a ratio: the weight of the cases that are answered alone and wrongly, over the weight of
the cases that the term is about. Like the risk gate, this uses only basic arithmetic.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property
from typing import Any, NamedTuple

from vouchline.processors.risk.gate import Promise, PromiseKind

STEPS = (1 / 16, 1 / 8, 1 / 4, 1 / 2, 1.0)
"""The fractions of a term's fitted cut to which labels can tighten it."""

NOT_PASSED = 2.0
"""Stands for how much of a cut a case takes that the risk gate did not pass."""

_LEAST_SHARE = 0.01  # of a proposal's risk, for a class that it scores at 0


class Term(NamedTuple):
    """One limit of a promise."""

    kind: PromiseKind
    limit: float
    answer: Any = None
    """The class that `max_missed` is about."""
    weight: str | None = None
    """The field or fact by which cases are weighted."""

    @property
    def name(self) -> str:
        """Such as `max_missed True by amount`. Traces and calibration records store it."""
        of_class = f" {self.answer!r}" if self.kind == "max_missed" else ""
        return f"{self.kind}{of_class} by {self.weight}" if self.weight else f"{self.kind}{of_class}"

    @property
    def is_plain(self) -> bool:
        """Whether it is a `max_error` or `max_risk` that counts cases."""
        return self.kind != "max_missed" and not self.weight

    def __str__(self) -> str:
        return f"{self.name} at {self.limit:g}"

    def is_about(self, truth: Any) -> bool:
        """Whether a case with this true answer counts."""
        return self.kind != "max_missed" or truth == self.answer

    def exposure(self, value: Any, scores: Sequence[Sequence[Any]], risk: float, weight: float) -> float:
        """The weight that answering `value` is expected to add to the term's mistakes."""
        if self.kind != "max_missed":
            return weight * risk
        if value == self.answer:
            return 0.0
        others = {option: max(score, 0) for option, score in scores if option != value}
        if not (total := math.fsum(others.values())):
            return weight * risk
        # Only the best three scores are stored, so a class that is not among them has less than the last.
        score: float = others.get(self.answer, min(others.values()) / 2 if len(scores) >= 3 else 0)
        return weight * risk * max(score / total, _LEAST_SHARE)


@dataclass(frozen=True)
class JointPromise(Promise):
    """A promise with `max_missed` or a weight. `kind` and `limit` are those of its first term."""

    missed: tuple[tuple[Any, float], ...] = ()
    """Classes, each with its limit."""
    weight: str | None = None
    max_weight: float | None = None

    @cached_property
    def terms(self) -> tuple[Term, ...]:
        overall = [] if self.kind == "max_missed" else [Term(self.kind, self.limit, weight=self.weight)]
        return *overall, *(Term("max_missed", limit, answer, self.weight) for answer, limit in self.missed)


def terms_of(promise: Promise | None) -> tuple[Term, ...]:
    if isinstance(promise, JointPromise):
        return promise.terms
    return (Term(promise.kind, promise.limit),) if promise else ()


def size_of(amount: Any) -> float | None:
    """An amount without its sign, so that a refund cannot cancel a payment. None if it is no finite number."""
    if isinstance(amount, bool) or not isinstance(amount, int | float | Decimal):
        return None
    size = abs(float(Decimal(amount)))  # a whole number that is too large for a float becomes infinite
    return size if math.isfinite(size) else None


class Weighed(NamedTuple):
    """A case's weight, from 0 to 1."""

    weight: float
    may_answer: bool


def weigh(amount: Any, max_weight: float) -> Weighed:
    """No sample can bound a share of amounts that have no bound. So a case over `max_weight` is left to a person.

    It counts as only `max_weight` in the total, which can overstate the share of mistakes and never understate it.
    A case with no amount is left to a person too, and counts as nothing.
    """
    size = size_of(amount)
    if size is None:
        return Weighed(0.0, False)
    return Weighed(min(size / max_weight, 1.0), size <= max_weight)
