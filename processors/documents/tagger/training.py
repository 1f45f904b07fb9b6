"""The tagger's weights: a softmax over each text's candidates and "none of them", fitted to all the right ones."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.sparse import csr_array

from vouchline.processors.documents.tagger.candidates import PASSAGE, Candidates, candidates, likeness, sums
from vouchline.processors.documents.tagger.features import Array
from vouchline.processors.protocols.decider import State
from vouchline.processors.protocols.extractor import Marked, Wanted

_SAMPLE = 3000
"""Wrong candidates of a passage beyond so many are sampled, as are passages beyond `_PASSAGES`."""
_PASSAGES = 2
_PENALTY = 0.1
_WITHOUT = 0.1
"""Each text also counts, at this weight, as one with no right candidate: a lone candidate is then not always sure."""


class _Passage(NamedTuple):
    text: int
    tokens: Array
    own: Array
    places: Array
    """First, last, and the two ends of the pool."""
    weight: Array
    right: Array
    stands_for: Array


def fitted(wanted: Wanted, examples: Sequence[Marked], longest: int) -> State:
    chance, passages = np.random.default_rng(0), list[_Passage]()
    for example in examples:
        passages += _passages(wanted, example, longest, passages[-1].text + 1 if passages else 0, chance)
    if not any(passage.right.any() for passage in passages):
        return {}
    objective = _Objective(passages)
    start = np.zeros(3 * len(objective.keys) + len(objective.own_keys) + 1)
    found = minimize(objective, start, jac=True, method="L-BFGS-B", options={"maxiter": 150, "ftol": 1e-5}).x
    weights, own, none = objective.parts(found.astype(np.float32))
    return {"keys": objective.keys, "weights": weights, "own_keys": objective.own_keys, "own": own, "none": float(none)}


def _passages(
    wanted: Wanted, example: Marked, longest: int, number: int, chance: np.random.Generator
) -> list[_Passage]:
    """None where the label is not to be found."""

    def read(start: int) -> Candidates | None:
        return candidates(wanted, example.text, start, longest)

    starts = range(0, len(example.text), PASSAGE)
    likely = sorted({start - start % PASSAGE for start, _ in example.spans})
    searched = (likely if likely and wanted.type is str else starts) if example.answers else []
    best = {start: likeness(wanted, example, found).max() for start in searched if (found := read(start))}
    if example.answers and not any(best.values()):
        return []
    top = max(best.values(), default=1)
    holding = [start for start in best if best[start] == top]
    others = [start for start in starts if start not in holding]
    drawn = chance.permutation(others)[:_PASSAGES].tolist()
    shares = dict.fromkeys(holding[:_PASSAGES], 1.0) | {start: len(others) / len(drawn) for start in drawn}
    return [
        _sampled(found, likeness(wanted, example, found) == top, share, number, chance)
        for start, share in shares.items()
        if (found := read(start))
    ]


def _sampled(found: Candidates, right: Array, share: float, number: int, chance: np.random.Generator) -> _Passage:
    near = np.isin(found.first, found.first[right]) | np.isin(found.last, found.last[right])
    odds = np.where(near, 1, min(_SAMPLE / len(right), 1))
    kept = chance.random(len(right)) < odds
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
    """The features that occur, in order, and how often each row has each."""
    table = np.concatenate(tables)
    keys, which = np.unique(table.ravel(), return_inverse=True)
    rows = np.arange(0, table.size + 1, table.shape[1])
    return keys, csr_array((np.ones(table.size), which, rows), shape=(len(table), len(keys)))


class _Objective:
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
        cut = 3 * len(self.keys)
        return flat[:cut].reshape(-1, 3), flat[cut:-1], flat[-1]

    def __call__(self, flat: Array) -> tuple[float, Array]:
        (weights, own, none), (first, last, low, high) = self.parts(flat), self._places
        opens, closes, pooled = (self._tokens @ weights).T
        scores = opens[first] + closes[last] + self._weight * sums(pooled, low, high) + self._own @ own + self._prior
        loss, slope, of_none = self._loss(scores - none)

        def gathered(places: Array, amounts: Array) -> Array:
            return np.bincount(places, amounts, len(opens) + 1)

        pool = np.cumsum(gathered(low, slope * self._weight) - gathered(high, slope * self._weight))
        by_token = np.stack([gathered(first, slope), gathered(last, slope), pool], 1)[:-1]
        gradient = np.concatenate([(self._tokens.T @ by_token).ravel(), self._own.T @ slope, [of_none]])
        return loss + _PENALTY / 2 * float(flat @ flat), gradient + _PENALTY * flat

    def _loss(self, scores: Array) -> tuple[float, Array, float]:
        """With its slope by each score, and by that of "none of them"."""
        odds, text, right = np.exp(scores.clip(-200, 200)), self._text, self._right
        good, bad = np.bincount(text, odds * right), np.bincount(text, odds * ~right)
        stated = good > 0
        good, without = np.where(stated, good, 1), np.where(stated, _WITHOUT, 1)
        loss = stated @ np.log((1 + good + bad) / good) + without @ np.log1p(bad)
        of_all = stated / (1 + good + bad)
        slope = odds * np.where(right, (of_all - 1 / good)[text], (of_all + without / (1 + bad))[text])
        return float(loss), slope, -float(slope.sum())
