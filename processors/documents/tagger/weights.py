"""The tagger's fitted weights, and how they score candidate spans."""

from typing import NamedTuple

import numpy as np

from vouchline.processors.documents.tagger.candidates import Candidates, sums
from vouchline.processors.documents.tagger.features import Array


class Weights(NamedTuple):
    """What training finds. The field names and their order are stored in model files."""

    keys: Array
    """The token features that were seen, sorted."""
    weights: Array
    """Three for each of `keys`: in a candidate's first token, in its last, and in its pool."""
    own_keys: Array
    """The features of whole candidates that were seen, sorted."""
    own: Array
    """One weight for each of `own_keys`."""
    none: float
    """The score of "not stated"."""

    def score(self, found: Candidates) -> Array:
        """The score of each candidate, less that of "not stated"."""
        as_first, as_last, in_pool = _total_weights(self.keys, self.weights, [*found.tokens.columns(found.places)]).T
        own = _total_weights(self.own_keys, self.own[:, None], found.columns)[:, 0]
        pool = found.weight * sums(in_pool, *found.pool)
        return np.asarray(as_first[found.first] + as_last[found.last] + pool + own - self.none)


def _total_weights(keys: Array, weights: Array, columns: list[Array]) -> Array:
    """Add up the weights of the features in `columns`. A feature that is not among `keys` weighs nothing."""
    features = np.stack(columns)
    at = keys.searchsorted(features) % len(keys)
    is_known = keys[at] == features
    return np.asarray((weights[at] * is_known[..., None]).sum(0, dtype=float))
