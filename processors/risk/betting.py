"""Tests of a weighted share of mistakes, by betting (Waudby-Smith and Ramdas, arXiv:2010.09686).

A gambler stakes a part of their wealth on each case, in proportion to its weight, which is from 0 to 1. The odds are
fair if the share is exactly at its limit. So where the bet is the wrong way, the wealth reaches `1 / p` with a chance
of at most `p`, however the weights are distributed, and however they go with the mistakes.

In the paper's terms, a case is the observation `limit + weight * (wrong - limit)`. That lies from 0 to 1, and its mean
is the limit just if the weighted share is. Each bet is fixed beforehand, between `-1 / (1 - limit)` and `1 / limit`.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

_BETS_OVER = (0.05, 0.15, 0.4, 0.8)
_BETS_UNDER = (0.1, 0.3, 0.6, 0.9)


class Weights(NamedTuple):
    """The sum of some cases' weights, and the sum of their squares."""

    total: float = 0.0
    squares: float = 0.0

    def plus(self, other: "Weights") -> "Weights":
        return Weights(self.total + other.total, self.squares + other.squares)

    def log_growth(self, gain: float) -> float:
        """A lower bound on the sum of `log(1 + gain * weight)`. It is exact if all weights are 1."""
        if not self.squares:
            return 0.0
        if gain < 0:  # the inequality of Fan, Grama and Liu (2015)
            return gain * self.total + (math.log1p(gain) - gain) * self.squares
        typical = self.squares / self.total  # Jensen's inequality, as log(1 + gain * w) / w is convex
        return self.total / typical * math.log1p(gain * typical)


class Sample(NamedTuple):
    """Labelled cases: those that were answered alone and wrongly, and the others."""

    wrong: Weights = Weights()
    others: Weights = Weights()

    def plus(self, other: "Sample") -> "Sample":
        return Sample(self.wrong.plus(other.wrong), self.others.plus(other.others))

    @property
    def total(self) -> float:
        return self.wrong.total + self.others.total

    @property
    def share(self) -> float | None:
        return self.wrong.total / self.total if self.total else None

    def evidence_over(self, limit: float) -> float:
        """The logarithm of the wealth from betting that the true share is over the limit."""
        odds = 1 / limit - 1
        return _log_mean([self.wrong.log_growth(bet * odds) + self.others.log_growth(-bet) for bet in _BETS_OVER])

    def evidence_under(self, limit: float) -> float:
        """The same, from betting that it is under."""
        odds = limit / (1 - limit)
        return _log_mean([self.wrong.log_growth(-bet) + self.others.log_growth(bet * odds) for bet in _BETS_UNDER])

    def upper_bound(self, chance: float) -> float:
        """A bound on the true share, which is too low with at most this chance."""
        low, high = 0.0, 1.0
        for _ in range(20):
            middle = (low + high) / 2
            low, high = (low, middle) if self.evidence_under(middle) >= -math.log(chance) else (middle, high)
        return high


def _log_mean(logs: Sequence[float]) -> float:
    most = max(logs)
    return most + math.log(sum(math.exp(one - most) for one in logs) / len(logs))
