"""Fits the tagger's weights.

The model is a softmax over a text's candidates and "not stated". Training maximises the total probability of all
the candidates that match the label.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.sparse import csr_array

from vouchline.processors.documents.tagger.candidates import PASSAGE, Candidates, candidates, likeness, sums
from vouchline.processors.documents.tagger.features import Array
from vouchline.processors.documents.tagger.weights import Weights
from vouchline.processors.protocols.extractor import Marked, Wanted

_SAMPLED_CANDIDATES = 3000
"""About how many wrong candidates of a passage are kept. If it has more, they are sampled."""
_SAMPLED_PASSAGES = 2
"""Of one text, the most passages with the label that are kept, and the most without it."""
_PENALTY = 0.1
_ABSENT_WEIGHT = 0.1
"""Each text also counts, at this weight, as if its right candidates were removed. Else a lone one is always sure."""


class _Passage(NamedTuple):
    """The sampled candidates of one passage."""

    text: int
    """The number of the text that it is from."""
    tokens: Array
    """The features of each scored token."""
    own: Array
    """The features of each candidate as a whole."""
    places: Array
    """For each candidate: its first token, its last, and the two ends of its pool."""
    weight: Array
    right: Array
    stands_for: Array
    """How many candidates each represents, which undoes the sampling."""


def fit_weights(wanted: Wanted, examples: Sequence[Marked], longest: int) -> Weights | None:
    """Fit the weights, or return None if no label was found in its text."""
    random = np.random.default_rng(0)
    passages: list[_Passage] = []
    for example in examples:
        number = passages[-1].text + 1 if passages else 0
        passages += _passages(wanted, example, longest, number, random)
    if not any(passage.right.any() for passage in passages):
        return None
    objective = _Objective(passages)
    start = np.zeros(3 * len(objective.keys) + len(objective.own_keys) + 1)
    best = minimize(objective, start, jac=True, method="L-BFGS-B", options={"maxiter": 150, "ftol": 1e-5}).x
    weights, own, none = objective.parts(best.astype(np.float32))
    return Weights(objective.keys, weights, objective.own_keys, own, float(none))


def _passages(
    wanted: Wanted, example: Marked, longest: int, number: int, random: np.random.Generator
) -> list[_Passage]:
    """Sample the passages of one text. There are none if it has a label that cannot be found in it."""

    def read(start: int) -> Candidates | None:
        return candidates(wanted, example.text, start, longest)

    starts = range(0, len(example.text), PASSAGE)
    likely = sorted({start - start % PASSAGE for start, _ in example.spans})
    searched: Sequence[int] = starts
    if not example.answers:
        searched = []
    elif likely and wanted.type is str:
        searched = likely  # a typed value may also be written in another way, anywhere
    best = {start: likeness(wanted, example, found).max() for start in searched if (found := read(start))}
    if example.answers and not any(best.values()):
        return []
    top = max(best.values(), default=1)
    holding = [start for start in best if best[start] == top]
    others = [start for start in starts if start not in holding]
    drawn = random.permutation(others)[:_SAMPLED_PASSAGES].tolist()
    shares = dict.fromkeys(holding[:_SAMPLED_PASSAGES], 1.0) | {start: len(others) / len(drawn) for start in drawn}
    return [
        _sampled(found, likeness(wanted, example, found) == top, share, number, random)
        for start, share in shares.items()
        if (found := read(start))
    ]


def _sampled(found: Candidates, right: Array, share: float, number: int, random: np.random.Generator) -> _Passage:
    """Keep the right candidates, those that share an end with one, and a random sample of the others.

    `share` is how many passages this one represents.
    """
    near = np.isin(found.first, found.first[right]) | np.isin(found.last, found.last[right])
    odds = np.where(near, 1, min(_SAMPLED_CANDIDATES / len(right), 1))
    kept = random.random(len(right)) < odds
    return _Passage(
        number,
        np.stack([*found.tokens.columns(found.places)], 1),
        np.stack(found.columns, 1)[kept],
        np.stack([found.first, found.last, *found.pool])[:, kept],
        found.weight[kept],
        right[kept],
        share / odds[kept],
    )


def _matrix(tables: list[Array]) -> tuple[Array, csr_array]:
    """Stack tables of features. Returns the distinct features, sorted, and how often each row has each."""
    table = np.concatenate(tables)
    keys, which = np.unique(table.ravel(), return_inverse=True)
    rows = np.arange(0, table.size + 1, table.shape[1])
    return keys, csr_array((np.ones(table.size), which, rows), shape=(len(table), len(keys)))


class _Objective:
    """The penalised loss and its gradient, as a function of all the weights in one flat array."""

    def __init__(self, passages: list[_Passage]) -> None:
        self.keys, self._tokens = _matrix([one.tokens for one in passages])
        self.own_keys, self._own = _matrix([one.own for one in passages])
        offsets = np.cumsum([0, *(len(one.tokens) for one in passages)])
        self._places = np.concatenate([one.places + at for one, at in zip(passages, offsets, strict=False)], 1)
        self._text = np.concatenate([np.full(len(one.right), one.text) for one in passages])
        self._weight = np.concatenate([one.weight for one in passages])
        self._right = np.concatenate([one.right for one in passages])
        self._prior = np.log(np.concatenate([one.stands_for for one in passages]))

    def parts(self, flat: Array) -> tuple[Array, Array, float]:
        """Split the flat array into the token weights, the candidate weights and the score of "not stated"."""
        cut = 3 * len(self.keys)
        return flat[:cut].reshape(-1, 3), flat[cut:-1], flat[-1]

    def __call__(self, flat: Array) -> tuple[float, Array]:
        weights, own, none = self.parts(flat)
        first, last, low, high = self._places
        as_first, as_last, in_pool = (self._tokens @ weights).T
        scores = (
            as_first[first] + as_last[last] + self._weight * sums(in_pool, low, high) + self._own @ own + self._prior
        )
        loss, slope, none_slope = self._loss(scores - none)

        # Pass each candidate's slope back to its tokens. A pool is a range, so it is added as a running sum.
        def gathered(places: Array, amounts: Array) -> Array:
            return np.bincount(places, amounts, len(as_first) + 1)

        pool = np.cumsum(gathered(low, slope * self._weight) - gathered(high, slope * self._weight))
        by_token = np.stack([gathered(first, slope), gathered(last, slope), pool], 1)[:-1]
        gradient = np.concatenate([(self._tokens.T @ by_token).ravel(), self._own.T @ slope, [none_slope]])
        return loss + _PENALTY / 2 * float(flat @ flat), gradient + _PENALTY * flat

    def _loss(self, scores: Array) -> tuple[float, Array, float]:
        """The loss, its derivative by each score, and its derivative by the score of "not stated"."""
        odds = np.exp(scores.clip(-200, 200))
        text = self._text
        right = self._right
        # For each text, the total odds of its right candidates and of its wrong ones.
        good = np.bincount(text, odds * right)
        bad = np.bincount(text, odds * ~right)
        stated = good > 0
        good = np.where(stated, good, 1)
        absent_weight = np.where(stated, _ABSENT_WEIGHT, 1)
        loss = stated @ np.log((1 + good + bad) / good) + absent_weight @ np.log1p(bad)
        common = stated / (1 + good + bad)
        slope = odds * np.where(right, (common - 1 / good)[text], (common + absent_weight / (1 + bad))[text])
        return float(loss), slope, -float(slope.sum())
