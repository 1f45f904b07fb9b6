"""The risk gate: a running budget of predicted risk, which cases spend in the order that they arrive.

It uses only basic arithmetic and `fsum`, so that every machine gets the same bits from a recorded state.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from math import fsum
from typing import Literal

SHARES = (0.01, 0.03, 0.06, 0.1, 0.15, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9)
"""The candidate values for the share of inputs that are unfamiliar. The gate keeps a probability for each."""

STEP = 0.1
"""How far the threshold moves for each unit of risk that is saved or overspent."""

_JUMP_CHANCE = 0.001  # the chance, at each event, that the share has changed

PromiseKind = Literal["max_error", "max_risk", "max_missed"]


@dataclass(frozen=True)
class Promise:
    """An upper limit on how often a question is answered wrongly without a person."""

    kind: PromiseKind
    """`max_error` limits the wrong answers among the cases answered, `max_risk` among all cases, and
    `max_missed` among those of one class."""
    limit: float

    @property
    def target(self) -> float:
        """The mean predicted risk that the gate aims for. It is under the limit, to leave room for chance.

        `max_missed` says nothing of the mean risk, so under it alone the threshold stays at the ceiling.
        """
        return self.ceiling if self.kind == "max_missed" else 0.8 * self.limit

    @property
    def ceiling(self) -> float:
        """The highest risk at which a case is answered, however much of the budget has been saved."""
        return min(6 * self.limit, 0.5) if self.kind == "max_error" else 0.5


def case_risk(error: float, unfamiliar: float, caution: float) -> float:
    """A case's risk, from its predicted `error` and the chance that it is `unfamiliar`.

    An answer to an unfamiliar input counts as wrong, weighted by `caution`.
    """
    return min(caution * unfamiliar + (1 - unfamiliar) * error, 1.0)


class RiskGate:
    """Admits an answer if its risk is under a threshold, which rises after safe answers and falls after risky ones.

    Over any n answers (for `max_risk`, any n cases) the admitted risk is at most `target·n + ceiling / STEP`,
    because the threshold falls by `STEP` times each excess, and stays between 0 and the ceiling.

    For each case, call `observe` once and then `admit`. Pass a saved `state` to resume.
    Under a weighted promise the case counts as `weight`, which is from 0 to 1, in both that risk and n.
    """

    def __init__(self, promise: Promise, state: Sequence[float] | None = None, weight: float = 1.0) -> None:
        self._promise = promise
        self.weight = weight
        if state:
            self.threshold, *self._belief = state
        else:
            others = len(SHARES) - 1
            self.threshold = promise.target
            self._belief = [0.9] + [round(0.1 / others, 8)] * others

    @property
    def state(self) -> list[float]:
        """The threshold, then the probability of each of `SHARES`. This is what is stored."""
        return [self.threshold, *self._belief]

    @property
    def share(self) -> float:
        """The estimated share of the inputs that are unfamiliar."""
        return fsum(mass * share for mass, share in zip(self._belief, SHARES, strict=True))

    def observe(self, novelty: float | None) -> float:
        """Count a new case, and return the chance that it is unfamiliar, given the cases before it.

        `novelty` is the likelihood ratio of unfamiliar to familiar. It updates the belief by Bayes' rule.
        """
        if self._promise.kind == "max_risk":
            self._move_threshold(self._promise.target)  # every case adds to the budget, answered or not
        if novelty is None:
            return 0.0
        prior = [(1 - _JUMP_CHANCE) * mass + _JUMP_CHANCE / len(SHARES) for mass in self._belief]
        expected = fsum(mass * share for mass, share in zip(prior, SHARES, strict=True))
        posterior = [mass * (1 - share + share * novelty) for mass, share in zip(prior, SHARES, strict=True)]
        total = fsum(posterior)
        self._belief = [round(mass / total, 8) for mass in posterior]
        return expected * novelty / (expected * novelty + 1 - expected)

    def admit(self, risk: float) -> bool:
        """Whether an answer with this risk may be given. If so, its risk is charged to the budget."""
        if not risk <= self.threshold:  # written so that NaN is refused
            return False
        self._move_threshold(-risk if self._promise.kind == "max_risk" else self._promise.target - risk)
        return True

    def _move_threshold(self, saved: float) -> None:
        self.threshold = min(self._promise.ceiling, self.threshold + STEP * saved * self.weight)
