"""Staging shifts on a head's own examples, to learn what the recent inputs look like when a new class arrives."""

from collections.abc import Iterator
from typing import NamedTuple, TypedDict

import numpy as np

from vouchline.processors.models.hub import Floats
from vouchline.processors.models.neighbours import Ints, Neighbours
from vouchline.processors.risk.gate import Promise, RiskGate
from vouchline.processors.risk.logistic import fit_logistic, log_odds
from vouchline.processors.risk.recent_inputs import NEAREST, SIZE, RecentInputs, Seen, View

_SHARES = (0.3, 0.45, 0.15, 0.6, 0.3, 0.45)
"""For each staged shift, how much of the stream the hidden classes become."""
_HIDDEN_PART = 4
_CHUNK = 128


class Rehearsed(TypedDict):
    """What a model file has of a rehearsal."""

    format: int
    weights: list[float] | None
    """Logistic weights for `RecentInputs.evidence`. None if there were too few examples or classes to find them."""


class _Staged(NamedTuple):
    """One staged stream."""

    evidence: Floats
    is_novel: Floats


def odds_of(novel: list[float], signals: Floats) -> Floats:
    """The log odds that inputs are of an unseen class, each judged alone."""
    return log_odds(novel, signals).clip(-12, 4)


def around(neighbours: Neighbours, points: Floats, signals: Floats) -> Iterator[tuple[list[float], list[float]]]:
    """For each point, the `nearest` and the `signals` of its sighting."""
    for start in range(0, len(points), _CHUNK):
        distances, scatter = neighbours.surroundings(points[start : start + _CHUNK], NEAREST)
        likeness = (1 - distances.astype(float) / 2).clip(-1, 1)
        more = np.column_stack([signals[start : start + _CHUNK], likeness.mean(1), scatter])
        yield from zip(likeness.round(4).tolist(), more.round(4).tolist(), strict=True)


def rehearse(points: Floats, classes: Ints, ridge: float, novel: list[float] | None) -> Rehearsed:
    """`novel` has the head's weights for the odds that an input is of an unseen class. With none, nothing is staged."""
    random, count = np.random.default_rng(0), classes.max() + 1
    if not novel or count < 12 or len(points) < 1000:
        return Rehearsed(format=1, weights=None)
    streams = []
    for number, share in enumerate(_SHARES):
        if number % _HIDDEN_PART == 0:
            order = random.permutation(count)
        is_hidden = np.isin(classes, order[number % _HIDDEN_PART :: _HIDDEN_PART])
        known, hidden = (random.permutation(np.flatnonzero(flags)) for flags in (~is_hidden, is_hidden))
        held, examples = np.split(known, [min(len(known) // 3, SIZE)])
        before, after = np.split(held, [len(held) // 3])
        hidden = hidden[: int(len(after) * share / (1 - share))]
        after = after[: int(len(hidden) * (1 - share) / share)]
        rows = np.concatenate([before, random.permutation(np.concatenate([after, hidden]))])
        evidence = _stream(points[rows].astype(np.float32), points[examples], classes[examples], ridge, novel)
        streams.append(_Staged(evidence, is_hidden[rows]))
    evidence, is_novel = map(np.concatenate, zip(*streams, strict=True))
    return Rehearsed(format=1, weights=fit_logistic(evidence, is_novel, 1.0))


def _stream(inputs: Floats, points: Floats, classes: Ints, ridge: float, novel: list[float]) -> Floats:
    """The evidence on each input as it arrives at a head with these examples, and at an empty ring."""
    neighbours, usual = Neighbours(points, classes, ridge), np.bincount(classes) / len(classes)
    scores, signals, *_ = neighbours.score(inputs, len(usual))
    ring, gate, evidence = RecentInputs(inputs.shape[1]), RiskGate(Promise("max_error", 0.05)), []
    sighted = zip(inputs, odds_of(novel, signals), np.nanargmax(scores, 1), strict=True)
    for (vector, odds, option), (nearest, more) in zip(sighted, around(neighbours, inputs, signals), strict=True):
        seen = Seen(vector, odds, str(option), nearest[0])
        evidence.append(ring.evidence(seen, View(nearest, more, usual[option], len(points)), gate.share))
        gate.observe(float(np.exp(odds)))
        ring.put(ring.count, seen)
    return np.array(evidence)
