"""A set of labelled points that scores a new point by kernel ridge regression on its nearest neighbours."""

from collections.abc import Callable
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from vouchline.processors.models.hub import Floats

Ints = NDArray[np.integer[Any]]

Standing = Literal["since the fit", "of unknown age", "borrowed"]
"""What is known of an added point's label. One that is `borrowed` from another case is no evidence of a change."""

NEAREST = 48
_CLOSEST = 10
_SHARPNESS = 2.0  # for unit vectors, the kernel is exp(4(cos - 1))
_CHUNK = 128  # points scored at once, which bounds memory


class Scored(NamedTuple):
    """The scores of some points, a row for each."""

    scores: Floats
    """One per class. It is NaN for a class that none of the neighbours has."""
    signals: Floats
    """Five features that tell how reliable the scores are, from which a confidence can be fitted."""
    doubt: Floats
    """The share of the neighbours' weight that later labels contradict, without agreeing on another class."""
    closest: Floats
    """The squared distances of the ten nearest, in order."""
    scatter: Floats
    """The mean squared distance of those from their centre."""


class Votes(NamedTuple):
    """How the neighbours of some points count, a row for each point and a column for each of its neighbours."""

    shares: Floats
    """For each class, the part of the neighbour's weight that goes to it."""
    noise: Floats
    """What is added to the ridge. The more there is, the less weight the neighbour gets."""


def smallest(values: Floats, count: int) -> Ints:
    """The places of the `count` smallest values along the last axis, in any order."""
    return np.argpartition(values, min(count, values.shape[-1]) - 1)[..., :count]


class Neighbours:
    """The training points, followed by named points that can be added and removed at any time.

    Learning is only adding a point, so a new class needs no refit.
    """

    def __init__(self, points: Floats, classes: Ints, ridge: float) -> None:
        self._points = points.astype(np.float32)
        self._classes = classes.astype(np.int32)
        self._norms = (self._points**2).sum(1)  # squared
        self._ridge = ridge
        self._size = len(points)  # the arrays may have spare rows beyond this
        self._training_size = len(points)
        self._names: list[str] = []  # of the added points, in the order of their rows
        self._row_of: dict[str, int] = {}

    def add(self, name: str, point: Floats, label: int, standing: Standing = "since the fit") -> None:
        """Add a point of the class `label`, in place of any point of the same name. All count alike here."""
        self.remove(name)
        if self._size == len(self._points):
            spare = self._size // 4 + 16
            self._points = np.pad(self._points, ((0, spare), (0, 0)))
            self._classes = np.pad(self._classes, (0, spare))
            self._norms = np.pad(self._norms, (0, spare))
        self._names.append(name)
        self._put(self._size, name, point, label)
        self._size += 1

    def remove(self, name: str) -> None:
        """Remove the named point, if there is one. The last point moves into its row."""
        if name not in self._row_of:
            return
        row = self._row_of.pop(name)
        last_name = self._names.pop()
        self._size -= 1
        if last_name != name:
            self._put(row, last_name, self._points[self._size], self._classes[self._size])

    def _put(self, row: int, name: str, point: Floats, label: int) -> None:
        """Write a named point into a row."""
        self._points[row] = point
        self._classes[row] = label
        self._norms[row] = point @ point
        self._names[row - self._training_size] = name
        self._row_of[name] = row

    def score(self, points: Floats, class_count: int) -> Scored:
        """Score new points."""
        return self._score(points.astype(np.float32), class_count, None)

    def score_held_out(self, rows: Ints, class_count: int, *, whole_class: bool) -> Scored:
        """Score the stored points at `rows`, each with itself hidden or, with `whole_class`, all of its class."""
        group = self._classes[: self._size] if whole_class else np.arange(self._size)
        return self._score(self._points[rows], class_count, lambda chunk: group[rows[chunk], None] == group)

    def _score(self, points: Floats, class_count: int, hidden: Callable[[slice], Any] | None) -> Scored:
        """Score a chunk at a time. `hidden` gives, for a chunk, the mask of stored points that each may not see."""
        parts = []
        for start in range(0, len(points), _CHUNK):
            chunk = slice(start, start + _CHUNK)
            distances = self._norms[: self._size] - 2 * points[chunk] @ self._points[: self._size].T  # squared
            distances += (points[chunk] ** 2).sum(1, keepdims=True)
            if hidden:
                distances[hidden(chunk)] = np.inf
            parts.append(self._score_chunk(distances, class_count))
        return Scored._make(map(np.concatenate, zip(*parts, strict=True)))

    def _score_chunk(self, distances: Floats, class_count: int) -> Scored:
        """Score some points, given their squared distances to all the stored ones."""
        nearest = smallest(distances, NEAREST)
        return self._regress(nearest, np.take_along_axis(distances, nearest, 1).clip(0), class_count)

    def _regress(self, nearest: Ints, distances: Floats, class_count: int, votes: Votes | None = None) -> Scored:
        """Solve one small regression per point, given the rows of its neighbours and their squared distances.

        Without `votes`, each neighbour counts in full, for its own class.
        """
        points = self._points[nearest]
        norms = self._norms[nearest]
        visible = np.isfinite(distances)
        between = (norms[:, :, None] + norms[:, None] - 2 * points @ points.transpose(0, 2, 1)).clip(0).astype(float)
        kernel = np.exp(-_SHARPNESS * between) * (visible[:, :, None] & visible[:, None])
        kernel += (self._ridge + (votes.noise[..., None] if votes else 0)) * np.eye(nearest.shape[1])
        similarity = np.exp(-_SHARPNESS * distances.astype(float))
        weights = np.linalg.solve(kernel, similarity[..., None])[..., 0]

        # A class scores the summed weight of its neighbours. One extra column ensures that there is a runner-up.
        cells = np.arange(len(nearest))[:, None], self._classes[nearest]
        scores = np.zeros((len(nearest), class_count + 1))
        np.add.at(scores, cells, weights)
        present = np.zeros(scores.shape, bool)
        present[cells] = True
        if votes:
            scores[:, :-1] = np.einsum("pn,pnc->pc", weights, votes.shares)
            present[:, :-1] |= votes.shares.any(1)

        second, top = np.sort(scores)[:, -2:].T
        shortfall = 1.05 - top.clip(max=1)
        unexplained = 1.01 - (weights * similarity).sum(1).clip(0, 1)
        isolation = 0.02 + distances.min(1).clip(max=8) / 2
        signals = [top, second, *np.log([shortfall, unexplained, isolation])]
        scores = np.where(present, scores, np.nan)[:, :class_count]
        each, closest = cells[0], distances.argsort(1)[:, :_CLOSEST]
        scatter = between[each[..., None], closest[:, :, None], closest[:, None]].mean((1, 2)) / 2
        return Scored(scores, np.column_stack(signals), np.zeros(len(nearest)), distances[each, closest], scatter)
