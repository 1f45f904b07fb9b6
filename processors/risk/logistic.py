"""Logistic regression on a few features."""

from typing import Any

import numpy as np
import scipy  # it loads a submodule on first use, so only a fit pays for them
from numpy.typing import ArrayLike, NDArray

Floats = NDArray[np.floating[Any]]


def fit_logistic(features: Floats, outcomes: ArrayLike, ridge: float, offset: Floats | float = 0.0) -> list[float]:
    """Fit a logistic regression with an L2 penalty. Returns the intercept, then a weight for each feature.

    `offset` is added to the log odds. With little data the weights stay near 0, so the offset alone predicts.
    """
    design = np.column_stack([np.ones(len(features)), features])
    observed = np.asarray(outcomes, float)

    def loss_and_gradient(weights: Floats) -> tuple[float, Floats]:
        odds = design @ weights + offset
        loss = np.logaddexp(0, odds).sum() - observed @ odds + ridge * weights @ weights / 2
        return loss, design.T @ (chance(odds) - observed) + ridge * weights

    best = scipy.optimize.minimize(loss_and_gradient, np.zeros(design.shape[1]), jac=True, method="BFGS").x
    return [round(float(weight), 6) for weight in best]


def correction(features: Floats, outcomes: Floats, odds: Floats) -> list[float]:
    """Fit weights that recalibrate the log `odds` to the outcomes.

    All are 0 unless a likelihood-ratio test shows that the odds are off, because fitting noise costs coverage.
    """

    def log_loss(predicted: Floats) -> float:
        return float(np.logaddexp(0, predicted).sum() - outcomes @ predicted)

    weights = fit_logistic(features, outcomes, 1.0, odds)
    improvement = log_loss(odds) - log_loss(odds + log_odds(weights, features))
    p_value = scipy.special.chdtrc(len(weights), 2 * max(improvement, 0))
    return weights if p_value < 0.01 else [0.0] * len(weights)


def chance(odds: Floats) -> Floats:
    """Probabilities from log odds: the logistic function, in a form that cannot overflow."""
    chances: Floats = (1 + np.tanh(odds / 2)) / 2
    return chances


def log_odds(weights: list[float], features: Floats) -> Floats:
    """Apply the weights that `fit_logistic` returned to each row of features."""
    odds: Floats = weights[0] + features @ np.array(weights[1:])
    return odds
