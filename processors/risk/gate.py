"""The gate: a budget of predicted risk, spent on cases in the order that they come.

It uses the four operations and `fsum` alone, so that every machine gets the same bits from a recorded state.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from math import fsum
from typing import Literal

SHARES = (0.01, 0.03, 0.06, 0.1, 0.15, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9)
"""What the share of unfamiliar inputs may be. The gate keeps a belief in each."""

STEP = 0.1
_DOUBT = 0.001  # the chance, at each event, that the share has jumped


@dataclass(frozen=True)
class Promise:
    kind: Literal["max_error", "max_risk"]
    """The wrong among those answered, or among all."""
    limit: float

    @property
    def target(self) -> float:
        """The mean predicted risk that the gate holds. The rest is room for chance."""
        return 0.8 * self.limit

    @property
    def ceiling(self) -> float:
        """No case above this risk is answered, however much has been saved."""
        return min(6 * self.limit, 0.5) if self.kind == "max_error" else 0.5


def cautious(error: float, unfamiliar: float, caution: float) -> float:
    """A case's risk. An answer to an unfamiliar input counts as wrong, `caution` times over."""
    return min(caution * unfamiliar + (1 - unfamiliar) * error, 1.0)


class Gate:
    """Over any n answers (for `max_risk`, any n cases) the admitted risk is at most `target·n + ceiling / STEP`,
    because the threshold falls by `STEP` times each excess, and stays between 0 and the ceiling."""

    def __init__(self, promise: Promise, state: Sequence[float] | None = None) -> None:
        self._promise = promise
        others = len(SHARES) - 1
        self.threshold, *self._belief = state or (promise.target, 0.9, *[round(0.1 / others, 8)] * others)

    @property
    def state(self) -> list[float]:
        return [self.threshold, *self._belief]

    def meet(self, novelty: float | None) -> float:
        """Take in a case. Returns the chance that it is unfamiliar, given the cases before it."""
        if self._promise.kind == "max_risk":
            self._move(self._promise.target)
        if novelty is None:
            return 0.0
        belief = [(1 - _DOUBT) * mass + _DOUBT / len(SHARES) for mass in self._belief]
        share = fsum(mass * g for mass, g in zip(belief, SHARES, strict=True))
        belief = [mass * (1 - g + g * novelty) for mass, g in zip(belief, SHARES, strict=True)]
        total = fsum(belief)
        self._belief = [round(mass / total, 8) for mass in belief]
        return share * novelty / (share * novelty + 1 - share)

    def admit(self, risk: float) -> bool:
        if not risk <= self.threshold:
            return False
        self._move(self._promise.target - risk if self._promise.kind == "max_error" else -risk)
        return True

    def _move(self, saved: float) -> None:
        self.threshold = min(self._promise.ceiling, self.threshold + STEP * saved)
