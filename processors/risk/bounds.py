"""The proved bounds. Each holds for inputs that are exchangeable with the calibration set.

Learn then Test: Angelopoulos et al., arXiv:2110.01052. Conformal Risk Control: Angelopoulos et al., arXiv:2208.02814.
"""

import math
from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import NDArray
from scipy.special import bdtr

from vouchline.processors.risk.gate import Promise

DELTA = 0.05
"""The chance that a calibration set certifies a `max_error` that does not hold."""

Flags = NDArray[np.bool_]


def certified(promise: Promise, outcomes: Iterable[tuple[Flags, Flags]]) -> int:
    """How many of the first policies keep the promise.

    Each outcome says which calibration cases a policy answers, and which it answers wrongly.
    The order must have been fixed before those cases were seen.
    """
    count, ever_wrong = 0, np.zeros(1, bool)
    for answered, wrong in outcomes:
        if promise.kind == "max_error":
            holds = answered.any() and bdtr(int(wrong.sum()), int(answered.sum()), promise.limit) <= DELTA
        else:
            ever_wrong = ever_wrong | wrong  # the proof needs a loss that only grows along the order
            holds = (ever_wrong.sum() + 1) / (len(wrong) + 1) <= promise.limit
        if not holds:
            break
        count += 1
    return count


def fewest(promise: Promise) -> int:
    """The calibration cases that a model needs even if it makes no mistake."""
    if promise.kind == "max_error":
        return math.ceil(math.log(DELTA) / math.log(1 - promise.limit))
    return math.ceil(1 / promise.limit) - 1


def conformal_cut(true_scores: Sequence[float], coverage: float) -> float | None:
    """The score that a new case's true answer reaches with chance `coverage`. None if no score will do."""
    rank = math.floor(round((len(true_scores) + 1) * (1 - coverage), 9))
    cut = sorted(true_scores)[rank - 1] if rank else -math.inf
    return cut if math.isfinite(cut) else None
