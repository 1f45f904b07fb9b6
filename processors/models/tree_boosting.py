"""Trains boosted trees with LightGBM (Ke et al., 2017). Cross-validation chooses their depth and number."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from vouchline.processors.models.folds import stratified_folds
from vouchline.processors.models.hub import Floats
from vouchline.processors.models.neighbours import Ints
from vouchline.schemas.errors import VouchlineError

if TYPE_CHECKING:
    from lightgbm import Booster

_DEPTHS = (2, 5)
_MAX_ROUNDS = 600
_MAX_TREES = 4000  # each round adds a tree for each class
_PATIENCE = 20


class _Trial(NamedTuple):
    """The best that one depth did in cross-validation. The smallest is the best."""

    loss: float
    depth: int
    rounds: int


def boost(table: Floats, categorical: Sequence[int], classes: Ints) -> "Booster":
    """Train on a table whose `categorical` columns hold codes. `classes` are numbered from 0, and are at least two.

    Raises:
        VouchlineError: LightGBM is not installed, or cannot be loaded.
    """
    try:
        import lightgbm
    except ImportError:
        raise VouchlineError("fitting Trees needs an extra: pip install 'vouchline[trees]'") from None
    except OSError as error:
        raise VouchlineError(f"LightGBM cannot be loaded; install OpenMP (libgomp1, or libomp): {error}") from None

    settings = _settings(classes)
    examples = lightgbm.Dataset(table, classes, categorical_feature=list(categorical), params=settings)
    folds = stratified_folds(classes)
    max_rounds = min(_MAX_ROUNDS, max(_MAX_TREES // settings["num_class"], _PATIENCE))
    settings["learning_rate"] = float(np.clip(15 / max_rounds, 0.1, 0.3))  # fewer rounds need longer steps

    def trial(depth: int) -> _Trial:
        stop = lightgbm.early_stopping(_PATIENCE, verbose=False, min_delta=1e-5)
        results: Any = lightgbm.cv(settings | _shape(depth), examples, max_rounds, folds, callbacks=[stop])
        losses = results[f"valid {settings['metric']}-mean"]
        return _Trial(losses[-1], depth, len(losses))

    best = min(map(trial, _DEPTHS)) if folds else _Trial(0.0, _DEPTHS[0], 1)
    return lightgbm.train(settings | _shape(best.depth), examples, best.rounds)


def _shape(depth: int) -> dict[str, Any]:
    return {"max_depth": depth, "num_leaves": 2**depth}


def _settings(classes: Ints) -> dict[str, Any]:
    counts = np.bincount(classes)
    is_binary = len(counts) == 2
    smallest_leaf = int(np.clip(np.median(counts) // 10, 2, 10))
    return {
        "objective": "binary" if is_binary else "multiclass",
        "metric": "binary_logloss" if is_binary else "multi_logloss",
        "num_class": 1 if is_binary else len(counts),
        "feature_fraction_bynode": 0.5,
        "min_data_in_leaf": smallest_leaf,
        "min_data_per_group": smallest_leaf,
        "min_data_in_bin": 1,
        # A rare class has almost no curvature, so without these one leaf could take a step of any size.
        "lambda_l2": 1.0,
        "max_delta_step": 5.0,
        "deterministic": True,
        "force_col_wise": True,
        "num_threads": 1,
        "seed": 0,
        "verbosity": -1,
    }
