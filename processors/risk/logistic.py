"""Logistic regression on a few features."""

from typing import Any

import numpy as np
import scipy  # it loads a submodule on first use, so only a fit pays for them
from numpy.typing import ArrayLike, NDArray

Floats = NDArray[np.floating[Any]]


def fit_logistic(features: Floats, outcomes: ArrayLike, ridge: float, offset: Floats | float = 0.0) -> list[float]:
    """The intercept, then a weight for each feature. With little data they stay near 0, which leaves `offset`."""
    design, observed = np.column_stack([np.ones(len(features)), features]), np.asarray(outcomes, float)

    def loss(weights: Floats) -> tuple[float, Floats]:
        odds = design @ weights + offset
        total = np.logaddexp(0, odds).sum() - observed @ odds + ridge * weights @ weights / 2
        return total, design.T @ (chance(odds) - observed) + ridge * weights

    best = scipy.optimize.minimize(loss, np.zeros(design.shape[1]), jac=True, method="BFGS").x
    return [round(float(weight), 6) for weight in best]


def correction(features: Floats, outcomes: Floats, odds: Floats) -> list[float]:
    """Weights to add to log `odds`. All are 0 unless the outcomes show that the odds are off: noise costs coverage."""
    weights = fit_logistic(features, outcomes, 1.0, odds)
    before, after = (np.logaddexp(0, z).sum() - outcomes @ z for z in (odds, odds + log_odds(weights, features)))
    return weights if scipy.special.chdtrc(len(weights), 2 * max(before - after, 0)) < 0.01 else [0.0] * len(weights)


def chance(odds: Floats) -> Floats:
    """From log odds."""
    chances: Floats = (1 + np.tanh(odds / 2)) / 2
    return chances


def log_odds(weights: list[float], features: Floats) -> Floats:
    odds: Floats = weights[0] + features @ np.array(weights[1:])
    return odds
