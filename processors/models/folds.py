"""Splits labelled rows for cross-validation."""

import numpy as np

from vouchline.processors.models.neighbours import Ints

_FOLDS = 4
_ENOUGH_HELD_OUT = 10_000  # once the folds so far test this many rows, no more are made


def stratified_folds(classes: Ints) -> list[tuple[Ints, Ints]]:
    """Pairs of rows to train and to test on, with each class spread evenly. A class's only row is never tested."""
    shuffled = np.random.default_rng(0).permutation(len(classes))
    by_class = shuffled[np.argsort(classes[shuffled], kind="stable")]
    testable = by_class[np.bincount(classes)[classes[by_class]] > 1]
    folds: list[tuple[Ints, Ints]] = []
    for start in range(min(_FOLDS, len(testable))):
        tested = np.sort(testable[start::_FOLDS])
        folds.append((np.setdiff1d(shuffled, tested), tested))
        if len(folds) * len(tested) >= _ENOUGH_HELD_OUT:
            break
    return folds
