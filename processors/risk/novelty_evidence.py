"""The evidence that recent inputs give on whether a new one is of an unseen class, as features for a logistic model.

Inputs of a new class resemble each other more than they resemble the examples, and they swell the options that they
are mistaken for. Neither needs a label to be seen. Model files hold weights for these features in this order.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from vouchline.processors.risk.logistic import Floats

SPANS = np.array([150, 1000])
"""In a short and a long view of an option, the number of inputs over which a weight falls by a factor of e."""

_LEANING = math.log(0.3 / 0.7)


def doubt_of(odds: float) -> float:
    """The chance that an input with these log odds is unfamiliar, if three in ten are."""
    return 1 / (1 + math.exp(-odds - _LEANING))


class Around(NamedTuple):
    """What lies around one input among the recent ones."""

    likeness: Floats
    """Of each of its neighbours."""
    neighbours: Floats
    """A row each for their presence (1 or 0), doubt, and `Seen.chance`, `share`, `odds` and `nearest`."""
    is_alike: Any
    """Whether each got the same option."""
    totals: Floats
    """The sums of the first four of those rows over all the recent inputs."""
    of_option: Floats
    """The sums of the first three over the inputs that got the same option, weighted by each of `SPANS`."""


class View(NamedTuple):
    """What the head and the gate make of the input alone. See `Sighting` and `Seen`."""

    nearest: Sequence[float]
    signals: Sequence[float]
    usual: float
    """It is 0 for an option that only labels have taught."""
    examples: int
    share: float


def evidence(views: Sequence[View], surroundings: Sequence[Around]) -> Floats:
    """A row of features for each input."""
    view, around = View._make(map(np.array, zip(*views, strict=True))), _stacked(surroundings)
    count, doubts, _, _ = around.totals
    in_all = [_logit(np.array(view.share)), _logit((doubts + 3) / (count + 20)), np.log((count + 10) / view.examples)]
    parts = _closeness(view, around), _since_the_shift(view, around), _among_the_option(view, around)
    return np.column_stack([view.signals, *in_all, *(feature for part in parts for feature in part)])


def _stacked(surroundings: Sequence[Around]) -> Around:
    """The same fields for many inputs, which are along the last axis."""
    return Around._make(np.stack(field, axis=-1) for field in zip(*surroundings, strict=True))


def _densities(view: View, around: Around, width: float) -> tuple[Floats, Floats]:
    """The weight of each neighbour, and that of the nearest labelled cases together, of which the nearest has 1."""
    labelled = np.transpose(view.nearest)
    return np.exp((around.likeness - labelled[0]) / width), np.exp((labelled - labelled[0]) / width).sum(0)


def _closeness(view: View, around: Around) -> list[Floats]:
    """How near the doubtful inputs are, and the familiar ones, beside the labelled cases and in themselves."""
    _, doubt, _, _, odds, nearest = around.neighbours
    features = []
    for width in (0.04, 0.1):
        weights, labelled = _densities(view, around, width)
        features += [np.log((weights * part).sum(0) / labelled + 0.01) for part in (doubt, 1 - doubt)]
    weights = np.exp((around.likeness - 1) / 0.15)
    features += [np.log((weights * part).sum(0) + 0.01) for part in (doubt, 1 - doubt)]
    gain = around.likeness.clip(min=-1) - nearest  # by how much a neighbour is nearer to this input than to any example
    means = [(weights * part).sum(0) / (weights.sum(0) + 0.1) for part in (odds, gain, gain > 0, around.is_alike)]
    return [*features, *means, gain.max(0).clip(min=-0.2)]


def _since_the_shift(view: View, around: Around) -> list[Floats]:
    """Densities for each input that has come since the share rose, so that they tell as much early on as later."""
    _, doubt, chance, share, _, _ = around.neighbours
    count, _, novel, shares = around.totals
    since = (np.minimum(shares / view.share, count) + 10) / view.examples
    features = [np.log(since), np.log(novel + 5)]
    for width in (0.05, 0.12):
        weights, labelled = _densities(view, around, width)
        weights *= (share / view.share).clip(max=1)
        features += [np.log(((weights * part).sum(0) + 0.1) / (labelled * since + 0.3)) for part in (doubt, 1 - doubt)]
    for width in (0.06, 0.15):
        weights, _ = _densities(view, around, width)
        features.append(np.log(((weights * chance).sum(0) + 0.05) / (novel + 20)))
    return [*features, np.log(((np.exp((around.likeness - 1) / 0.1) * chance).sum(0) + 0.01) / (novel + 20))]


def _among_the_option(view: View, around: Around) -> list[Floats]:
    """How much more often than usual the option has been proposed, and how doubtful those inputs were."""
    counts, doubts, novel = around.of_option
    count, _, all_novel, _ = around.totals
    usual = np.array(view.usual)
    in_view = SPANS[:, None] * (1 - np.exp(-count / SPANS[:, None]))
    excess = np.log((counts + 1) / (usual * (1 - np.array(view.share)) * in_view + 1))
    due = usual.clip(min=1e-6) * (all_novel * in_view[-1] / (count + 1) + 10)
    novel_excess = np.log((novel[-1] + 10 * usual.clip(min=1e-6)) / due)
    return [*(excess * (usual > 0)), novel_excess * (usual > 0), *_logit((doubts + 0.3) / (counts + 1.5))]


def _logit(share: Floats) -> Floats:
    return np.log(share / (1 - share))
