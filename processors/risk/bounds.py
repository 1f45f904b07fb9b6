"""Statistical bounds on a model's error. Each holds for inputs that are exchangeable with the calibration set.

`max_error` uses Learn then Test (Angelopoulos et al., arXiv:2110.01052), and `max_risk` uses Conformal Risk Control
(Angelopoulos et al., arXiv:2208.02814).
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
    """Test policies in order, and count how many keep the promise before the first that does not.

    Each outcome is one policy's pair of masks over the calibration cases: those it answers, and those it answers
    wrongly. The order must have been fixed before those cases were seen.
    """
    count = 0
    ever_wrong = np.zeros(1, bool)
    for answered, wrong in outcomes:
        if promise.kind == "max_error":
            # A binomial test: how likely would so few mistakes be if the true error were at the limit?
            holds = answered.any() and bdtr(int(wrong.sum()), int(answered.sum()), promise.limit) <= DELTA
        else:
            ever_wrong = ever_wrong | wrong  # the proof needs a loss that only grows along the order
            holds = (ever_wrong.sum() + 1) / (len(wrong) + 1) <= promise.limit
        if not holds:
            break
        count += 1
    return count


def calibration_cases_needed(promise: Promise) -> int:
    """How many calibration cases it takes to certify the promise, even for a model that makes no mistake."""
    if promise.kind == "max_error":
        return math.ceil(math.log(DELTA) / math.log(1 - promise.limit))
    return math.ceil(1 / promise.limit) - 1


def conformal_cut(true_scores: Sequence[float], coverage: float) -> float | None:
    """The split conformal threshold: a new case's true answer scores at least this, with probability `coverage`.

    `true_scores` are the scores of the true answers of the calibration cases. Returns None if no finite score will do.
    """
    rank = math.floor(round((len(true_scores) + 1) * (1 - coverage), 9))
    cut = sorted(true_scores)[rank - 1] if rank else -math.inf
    return cut if math.isfinite(cut) else None
