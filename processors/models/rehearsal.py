"""Staging shifts on a head's own examples, to learn what the recent inputs look like when a new class arrives."""

import math
from collections.abc import Iterator
from typing import NamedTuple, TypedDict

import numpy as np

from vouchline.processors.models.hub import Floats
from vouchline.processors.models.neighbours import Ints, Neighbours, Scored
from vouchline.processors.models.reach import reach_of
from vouchline.processors.risk.gate import Promise, RiskGate
from vouchline.processors.risk.logistic import fit_logistic, log_odds
from vouchline.processors.risk.novelty_evidence import View, evidence
from vouchline.processors.risk.recent_inputs import SIZE, RecentInputs, Seen

LEAST_CLASSES, LEAST_EXAMPLES, LEAST_PER_CLASS = 12, 1000, 30
"""With fewer, the staged shifts are too unlike real ones, and the ring is too bold or costs more than it gains."""

_HIDDEN_PART = 4  # a quarter of the classes are hidden at a time
_SURGE = 1.5  # the standard deviation of the log of how much more often a class comes in a surge


class _Script(NamedTuple):
    """One staged stream."""

    share: float
    """How much of the stream the hidden classes become."""
    calm: float = 1 / 3
    """The part of the familiar inputs that come before they do."""
    surges: bool = False
    """Whether some familiar classes come far more often than among the examples, which is no novelty."""


_SCRIPTS = (
    (_Script(0.3), _Script(0.6, calm=0)),
    (_Script(0.45), _Script(0.15, calm=0)),
    (_Script(0.15), _Script(0.45, calm=0)),
    (_Script(0.6), _Script(0.3, calm=0)),
    (_Script(0.3), _Script(0, surges=True)),
    (_Script(0.45), _Script(0, surges=True)),
)
"""The scripts of one row hide the same classes, so that the inputs are scored only once."""


class Rehearsed(TypedDict):
    """What a model file has of a rehearsal."""

    format: int
    weights: list[float] | None
    """Logistic weights for the features of `evidence`. None if nothing was staged."""
    reach: float
    """See `Sighting`."""


def odds_of(novel: list[float], signals: Floats) -> Floats:
    """The log odds that inputs are of an unseen class, each judged alone."""
    return log_odds(novel, signals).clip(-12, 4)


def outlook(scored: Scored) -> Iterator[tuple[list[float], list[float]]]:
    """For each point, the `nearest` and the `signals` of its sighting."""
    likeness = (1 - scored.closest.astype(float) / 2).clip(-1, 1)
    signals = np.column_stack([scored.signals, likeness.mean(1), scored.scatter])
    return zip(likeness.round(4).tolist(), signals.round(4).tolist(), strict=True)


def rehearse(points: Floats, classes: Ints, ridge: float, novel: list[float] | None) -> Rehearsed:
    """`novel` has the head's weights for the odds that an input is of an unseen class. With none, nothing is staged."""
    count = len(np.unique(classes))
    is_enough = count >= LEAST_CLASSES and len(points) >= max(LEAST_EXAMPLES, LEAST_PER_CLASS * count)
    weights = _weights(points, classes, ridge, novel) if novel and is_enough else None
    return Rehearsed(format=1, weights=weights, reach=reach_of(points, classes))


def _weights(points: Floats, classes: Ints, ridge: float, novel: list[float]) -> list[float]:
    random, features, outcomes = np.random.default_rng(0), [], []
    for number, scripts in enumerate(_SCRIPTS):
        if number % _HIDDEN_PART == 0:
            order = random.permutation(classes.max() + 1)
        is_hidden = np.isin(classes, order[number % _HIDDEN_PART :: _HIDDEN_PART])
        known, hidden = (random.permutation(np.flatnonzero(flags)) for flags in (~is_hidden, is_hidden))
        held, examples = np.split(known, [min(len(known) // 3, SIZE)])
        if len(held) < LEAST_EXAMPLES // 20:  # nearly all the examples are of the hidden classes
            continue
        hidden = hidden[: len(held)]
        stage = _Stage(points, classes, ridge, novel, examples, np.concatenate([held, hidden]))
        for script in scripts:
            rows = _in_order_of(script, held, hidden, classes, random)
            features.append(stage.play(rows))
            outcomes.append(is_hidden[rows])
    return fit_logistic(np.concatenate(features), np.concatenate(outcomes), 1.0)


def _in_order_of(script: _Script, known: Ints, hidden: Ints, classes: Ints, random: np.random.Generator) -> Ints:
    """The rows of the script's stream."""
    if script.surges:
        rates = np.exp(_SURGE * random.normal(size=classes.max() + 1))
        return known[np.argsort(random.exponential(size=len(known)) / rates[classes[known]])]
    before, after = np.split(random.permutation(known), [int(len(known) * script.calm)])
    ratio = script.share / (1 - script.share)
    hidden = hidden[: math.ceil(len(after) * ratio)]
    return np.concatenate([before, random.permutation(np.concatenate([after[: int(len(hidden) / ratio)], hidden]))])


class _Stage:
    """A head that has only the rows `examples`, and what it makes of each of the rows `inputs`."""

    def __init__(
        self, points: Floats, classes: Ints, ridge: float, novel: list[float], examples: Ints, inputs: Ints
    ) -> None:
        usual = np.bincount(classes[examples]) / len(examples)
        vectors = points[inputs].astype(np.float32)
        scored = Neighbours(points[examples], classes[examples], ridge).score(vectors, len(usual))
        judged = odds_of(novel, scored.signals).tolist(), np.nanargmax(scored.scores, 1), outlook(scored)
        self._width = points.shape[1]
        self._inputs = {
            row: (
                Seen(vector, odds, str(option), nearest[0], 0),
                View(nearest, signals, usual[option], len(examples), 0),
            )
            for row, vector, odds, option, (nearest, signals) in zip(inputs.tolist(), vectors, *judged, strict=True)
        }

    def play(self, rows: Ints) -> Floats:
        """The evidence on each row, as they come in this order to a new gate and an empty ring."""
        ring, gate = RecentInputs(self._width), RiskGate(Promise("max_error", 0.05))
        views, surroundings = [], []
        for row in rows.tolist():
            seen, view = self._inputs[row]
            share = gate.share
            views.append(view._replace(share=share))
            surroundings.append(ring.around(seen))
            ring.put(ring.count, seen._replace(share=share))
            gate.observe(math.exp(seen.odds))
        return evidence(views, surroundings)
