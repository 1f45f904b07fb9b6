"""The latest inputs of a question, and the evidence that they give on whether the next is of an unseen class.

Inputs of a new class resemble each other more than they resemble the examples, and they swell the options that they
are mistaken for. Neither needs a label to be seen.
"""

import math
from base64 import b64decode, b64encode
from typing import Any, NamedTuple

import numpy as np

from vouchline.processors.risk.logistic import Floats

SIZE = 2000
NEAREST = 10

_LEANING = math.log(0.3 / 0.7)  # an input's own odds are read as if three in ten were unfamiliar
_SPANS = np.array([[150], [1000]])  # in a short and a long view, the inputs over which a weight falls by a factor of e


def packed(vector: Floats) -> str:
    return b64encode(vector.astype("<f2").tobytes()).decode()


def unpacked(text: str) -> Floats:
    return np.frombuffer(b64decode(text), "<f2").astype(np.float32)


class Seen(NamedTuple):
    """One input. The fields mean what they do in a `Sighting`."""

    vector: Floats
    odds: float
    option: str
    nearest: float
    """The likeness of its nearest labelled case."""


class View(NamedTuple):
    """What the head saw around an input, which is not kept. The fields mean what they do in a `Sighting`."""

    nearest: list[float]
    signals: list[float]
    usual: float | None
    examples: int


class RecentInputs:
    """Input number n is kept in the place n % SIZE, until a later one takes that place or it is removed."""

    def __init__(self, width: int) -> None:
        self.count = 0
        """How many inputs there have been."""
        self.vectors = np.zeros((SIZE, width), np.float32)
        self.held = np.zeros(SIZE, bool)
        self._half_norms = np.full(SIZE, np.inf, np.float32)
        self._numbers = np.zeros(SIZE)
        self._odds = np.zeros(SIZE)
        self._doubts = np.zeros(SIZE)
        self._nearest = np.zeros(SIZE)
        self._options = np.full(SIZE, -1)
        self._codes: dict[str, int] = {}

    def put(self, number: int, seen: Seen) -> None:
        place = number % SIZE
        self.count = max(self.count, number + 1)
        self.vectors[place] = seen.vector
        self.held[place] = True
        self._half_norms[place] = seen.vector @ seen.vector / 2
        self._numbers[place] = number
        self._odds[place] = seen.odds
        self._doubts[place] = 1 / (1 + math.exp(-seen.odds - _LEANING))
        self._nearest[place] = seen.nearest
        self._options[place] = self._codes.setdefault(seen.option, len(self._codes))

    def likeness(self, vector: Floats) -> Floats:
        """By place, 1 less half the squared distance, which for unit vectors is the cosine. It is -inf where empty."""
        used = min(max(self.count, NEAREST + 1), SIZE)
        likeness: Floats = 1 - vector @ vector / 2 - self._half_norms[:used] + self.vectors[:used] @ vector
        return likeness

    def evidence(self, seen: Seen, view: View, share: float, own_place: int | None = None) -> list[float]:
        """The features that the rehearsal weighs. `share` is the gate's estimate of how many inputs are unfamiliar.

        An input that is here already, in its `own_place`, is not counted as its own neighbour.
        """
        likeness = self.likeness(seen.vector)
        if own_place is not None:
            likeness[own_place] = -np.inf
        places = np.argpartition(-likeness, NEAREST)[:NEAREST]
        held = int(self.held.sum())
        return [
            _logit(share),
            _logit((self._doubts[self.held].sum() + 3) / (held + 20)),
            math.log((held + 10) / view.examples),
            *view.signals,
            *self._among_neighbours(places, likeness[places].clip(min=-1), seen, np.array(view.nearest)),
            *self._among_the_option(seen.option, view.usual and view.usual * (1 - share)),
        ]

    def _among_neighbours(self, places: Any, likeness: Floats, seen: Seen, labelled: Floats) -> list[float]:
        """How dense the doubtful inputs are here, and the familiar ones, beside the `labelled` cases."""
        doubts, features = self._doubts[places], []
        for width in (0.04, 0.1):
            density = np.exp((likeness - labelled[0]) / width) / np.exp((labelled - labelled[0]) / width).sum()
            features += [math.log(density @ doubts + 0.01), math.log(density @ (1 - doubts) + 0.01)]
        near = np.exp((likeness - 1) / 0.15)
        features += [math.log(near @ doubts + 0.01), math.log(near @ (1 - doubts) + 0.01)]
        gain = likeness - self._nearest[places]  # by how much a neighbour is nearer to this input than to any example
        alike = self._options[places] == self._codes.get(seen.option)
        means = np.array([self._odds[places], gain, gain > 0, alike]) @ near / (near.sum() + 0.1)
        return [*features, *means, max(gain.max(), -0.2)]

    def _among_the_option(self, option: str, usual: float | None) -> list[float]:
        """How much more often than `usual` the option has been proposed, and how doubtful those inputs were."""
        weights = np.exp((self._numbers - self.count) / _SPANS) * self.held
        alike = self._options == self._codes.get(option, -2)
        counts, doubts = weights[:, alike].sum(1), weights[:, alike] @ self._doubts[alike]
        excess = np.log((counts + 1) / (usual * weights.sum(1) + 1)) if usual else np.zeros(len(_SPANS))
        return [*excess, *map(_logit, (doubts + 0.3) / (counts + 1.5))]


def _logit(share: float) -> float:
    return math.log(share / (1 - share))
