"""Labelled points, and kernel ridge regression on those nearest to a new one."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vouchline.processors.models.hub import Floats

Ints = NDArray[np.integer[Any]]

NEAREST = 48
_SHARPNESS = 2.0  # for unit vectors, the kernel is exp(4(cos - 1))
_AT_ONCE = 128


class Neighbours:
    """Learning is adding a point, so a new class needs no refit."""

    def __init__(self, points: Floats, classes: Ints, ridge: float) -> None:
        self._points, self._classes = points.astype(np.float32), classes.astype(np.int32)
        self._norms = (self._points**2).sum(1)
        self._ridge, self._size = ridge, len(points)
        self._fixed, self._names, self._places = len(points), list[str](), dict[str, int]()

    def add(self, name: str, point: Floats, label: int) -> None:
        self.remove(name)
        if self._size == len(self._points):
            room = self._size // 4 + 16
            self._points = np.pad(self._points, ((0, room), (0, 0)))
            self._classes, self._norms = np.pad(self._classes, (0, room)), np.pad(self._norms, (0, room))
        self._put(self._size, name, point, label)
        self._size += 1

    def remove(self, name: str) -> None:
        if name in self._places:
            place, last = self._places.pop(name), self._names.pop()
            self._size -= 1
            if last != name:
                self._put(place, last, self._points[self._size], self._classes[self._size])

    def _put(self, place: int, name: str, point: Floats, label: int) -> None:
        self._points[place], self._classes[place], self._norms[place] = point, label, point @ point
        self._names[place - self._fixed : place - self._fixed + 1] = [name]
        self._places[name] = place

    def score(self, points: Floats, width: int) -> tuple[Floats, Floats]:
        """A score for each of `width` classes (NaN for one that is not near), and five signs of how sure they are."""
        return self._score(points.astype(np.float32), width, None)

    def score_own(self, chosen: Ints, width: int, whole_class: bool) -> tuple[Floats, Floats]:
        """`score` for some of its own points, each with itself or its whole class hidden."""
        identity = self._classes[: self._size] if whole_class else np.arange(self._size)
        return self._score(self._points[chosen], width, lambda some: identity[chosen[some], None] == identity)

    def _score(self, points: Floats, width: int, hidden: Callable[[slice], Any] | None) -> tuple[Floats, Floats]:
        scores, signs = zip(*self._parts(points, width, hidden), strict=True)
        return np.concatenate(scores), np.concatenate(signs)

    def _parts(self, points: Floats, width: int, hidden: Callable[[slice], Any] | None) -> Iterator[Any]:
        for some in (slice(start, start + _AT_ONCE) for start in range(0, len(points), _AT_ONCE)):
            apart = self._norms[: self._size] - 2 * points[some] @ self._points[: self._size].T
            apart += (points[some] ** 2).sum(1, keepdims=True)
            if hidden:
                apart[hidden(some)] = np.inf
            near = np.argpartition(apart, min(NEAREST, self._size) - 1)[:, :NEAREST]
            yield self._regress(near, np.take_along_axis(apart, near, 1).clip(0), width)

    def _regress(self, near: Ints, apart: Floats, width: int) -> tuple[Floats, Floats]:
        points, norms, seen = self._points[near], self._norms[near], np.isfinite(apart)
        among = (norms[:, :, None] + norms[:, None] - 2 * points @ points.transpose(0, 2, 1)).clip(0).astype(float)
        kernel = np.exp(-_SHARPNESS * among) * (seen[:, :, None] & seen[:, None]) + self._ridge * np.eye(near.shape[1])
        likeness = np.exp(-_SHARPNESS * apart.astype(float))
        weights = np.linalg.solve(kernel, likeness[..., None])[..., 0]

        places = np.arange(len(near))[:, None], self._classes[near]
        scores, present = np.zeros((len(near), width + 1)), np.zeros((len(near), width + 1), bool)
        np.add.at(scores, places, weights)
        present[places] = True
        second, top = np.sort(scores)[:, -2:].T
        unexplained = 1.01 - (weights * likeness).sum(1).clip(0, 1)
        signs = [top, second, *np.log([1.05 - top.clip(max=1), unexplained, 0.02 + apart.min(1).clip(max=8) / 2])]
        return np.where(present, scores, np.nan)[:, :width], np.column_stack(signs)
