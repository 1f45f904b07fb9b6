"""The latest inputs of a question, in memory, and what lies around a new one among them."""

import math
from base64 import b64decode, b64encode
from typing import NamedTuple

import numpy as np

from vouchline.processors.risk.logistic import Floats
from vouchline.processors.risk.novelty_evidence import SPANS, Around, doubt_of

SIZE = 2000
_NEIGHBOURS = 16


def packed(vector: Floats) -> str:
    return b64encode(vector.astype("<f2").tobytes()).decode()


def unpacked(text: str) -> Floats:
    return np.frombuffer(b64decode(text), "<f2").astype(np.float32)


class Seen(NamedTuple):
    """One input. `odds` and `option` mean what they do in a `Sighting`."""

    vector: Floats
    odds: float
    option: str
    nearest: float
    """The likeness of its nearest labelled case."""
    share: float
    """The gate's estimate, when it came, of how many inputs were unfamiliar."""

    @property
    def chance(self) -> float:
        """That it is of an unseen class, judged alone."""
        novel = self.share * math.exp(self.odds)
        return novel / (novel + 1 - self.share)


class RecentInputs:
    """Input number n is kept in the place n % SIZE, until a later one takes that place."""

    def __init__(self, width: int) -> None:
        self.count = 0
        """How many inputs there have been."""
        self.vectors = np.zeros((SIZE, width), np.float32)
        self._half_norms = np.full(SIZE, np.inf, np.float32)
        self._numbers = np.zeros(SIZE)
        self._facts = np.zeros((6, SIZE))  # the rows are those of `Around.neighbours`, and 0 in an empty place
        self._options = np.full(SIZE, -1)
        self._codes: dict[str, int] = {}

    def put(self, number: int, seen: Seen) -> None:
        place = number % SIZE
        self.count = max(self.count, number + 1)
        self.vectors[place] = seen.vector
        self._half_norms[place] = seen.vector @ seen.vector / 2
        self._numbers[place] = number
        self._facts[:, place] = 1, doubt_of(seen.odds), seen.chance, seen.share, seen.odds, seen.nearest
        self._options[place] = self._codes.setdefault(seen.option, len(self._codes))

    def mean_share(self) -> float:
        """Of the gate's estimates when the inputs came. It is 0 if there are none."""
        return float(self._facts[3].sum() / max(self._facts[0].sum(), 1))

    def likeness(self, vector: Floats) -> Floats:
        """By place, 1 less half the squared distance, which for unit vectors is the cosine. It is -inf where empty."""
        used = min(max(self.count, _NEIGHBOURS + 1), SIZE)
        likeness: Floats = self.vectors[:used] @ vector - self._half_norms[:used] + (1 - vector @ vector / 2)
        return likeness

    def around(self, seen: Seen, own_place: int | None = None) -> Around:
        """An input that is here already, in its `own_place`, is not its own neighbour."""
        likeness = self.likeness(seen.vector)
        if own_place is not None:
            likeness[own_place] = -np.inf
        places = np.argpartition(likeness, -_NEIGHBOURS)[-_NEIGHBOURS:]
        is_alike = self._options == self._codes.get(seen.option, -2)
        alike = np.flatnonzero(is_alike)
        recency = np.exp((self._numbers[alike] - self.count) / SPANS[:, None])
        return Around(
            likeness=likeness[places],
            neighbours=self._facts[:, places],
            is_alike=is_alike[places],
            totals=self._facts[:4].sum(1),
            of_option=self._facts[:3, alike] @ recency.T,
        )
