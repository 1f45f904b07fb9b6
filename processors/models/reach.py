"""How alike two inputs must be to share a theme."""

import numpy as np

from vouchline.processors.models.hub import Floats
from vouchline.processors.models.neighbours import Ints

_CLOSEST_PAIRS = 1 / 3
_SAMPLE = 1500


def reach_of(points: Floats, classes: Ints) -> float:
    """Encoders differ in scale, so it is the likeness of the closest third of the pairs of examples within a class."""
    rows = np.random.default_rng(0).permutation(len(points))[:_SAMPLE]
    points = points[rows].astype(np.float32)
    half_norms = (points**2).sum(1) / 2
    likeness = 1 - half_norms - half_norms[:, None] + points @ points.T
    within = likeness[np.triu(classes[rows, None] == classes[rows], 1)]
    return round(float(np.quantile(within, 1 - _CLOSEST_PAIRS)), 4) if len(within) else 1.0
