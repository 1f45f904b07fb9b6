"""Learns which sentence of a long text holds a clause, or that none does.

A linear model scores each passage by its words. How often the best passage is right, and how often there is none,
is then learned from texts that the scores were not trained on.
"""

from collections.abc import Sequence
from hashlib import sha256
from typing import Any

import numpy as np
import scipy

from vouchline.processors.documents.hashed_features import COLUMNS, wording
from vouchline.processors.models.hub import Floats
from vouchline.processors.protocols.decider import State, fingerprint_of
from vouchline.processors.protocols.extractor import UNTRAINED, Marked, Reading, Wanted
from vouchline.processors.quoting.grounding import folded
from vouchline.processors.risk.logistic import chance, fit_logistic, log_odds
from vouchline.schemas.errors import CatalogError
from vouchline.schemas.quotes import Quote

_FOLDS = 4
_RIVALS = 20
_RIDGE = 0.06
_STEPS = 25
_SHOWN = 3  # passages that a reading lists


class Passages:
    """It quotes a whole sentence, with its heading if that is short, so it is for a `Quote[str]`."""

    fingerprint = fingerprint_of("passages", 1)

    def extract(self, wanted: Wanted, text: str) -> Reading:
        return UNTRAINED

    def train(self, wanted: Wanted, examples: Sequence[Marked]) -> State:
        if wanted.type is not str:
            raise CatalogError(f"Passages quotes whole sentences, so {wanted.name} must be a str or a Quote[str]")
        # A label that is not in its text shows neither where the clause is nor that there is none.
        usable = [one for one in examples if one.text.strip() and (one.spans or not one.answers)]
        if not usable:
            raise CatalogError(f"no label of {wanted.name} is in its text; copy each from the text as it stands")
        marks = list(map(_marks, usable))
        rows = scipy.sparse.vstack([wording(one.text).rows for one in usable], "csr")
        sizes, right = list(map(len, marks)), np.concatenate(marks)
        borders, owners = np.cumsum(sizes)[:-1], np.arange(len(usable)).repeat(sizes)
        stated = np.array([bool(one.spans) for one in usable])
        folds = np.argsort(np.argsort(stated, kind="stable")) % _FOLDS  # each has its share of a rare clause

        # 1. A model for each fold. Their mean is the one that serves.
        taught = right | _rivals(rows, right, borders)
        some = rows[taught]
        columns = np.flatnonzero(np.bincount(some.indices, minlength=COLUMNS) > 2)
        some, weights = some[:, columns], np.zeros((COLUMNS, _FOLDS), np.float32)
        biases = np.zeros(_FOLDS)
        for fold in range(_FOLDS):
            kept = folds[owners[taught]] != fold
            weights[columns, fold], biases[fold] = _regress(some[kept], right[taught][kept])

        # 2. What a text's scores mean, by the model that has not seen it.
        unseen = np.split((rows @ weights + biases)[np.arange(len(owners)), folds[owners]], borders)
        signs = np.array(list(map(_signs, unseen)))
        found = np.array([mark[scores.argmax()] for mark, scores in zip(marks, unseen, strict=True)])
        return {
            "columns": columns.astype(np.int32),
            "weights": weights[columns].mean(1).astype(np.float16),
            "bias": float(biases.mean()),
            "stated": fit_logistic(signs, stated, 0.3),
            "found": fit_logistic(signs[stated], found[stated], 1.0),
        }

    def restore(self, wanted: Wanted, state: State) -> "TrainedPassages":
        return TrainedPassages(state)


class TrainedPassages:
    def __init__(self, state: State) -> None:
        self._state, self._weights = state, np.zeros(COLUMNS, np.float32)
        self._weights[state["columns"]] = state["weights"]
        held = sha256(self._weights.tobytes()).hexdigest()
        self.fingerprint = fingerprint_of("passages", 1, held, state["bias"], state["stated"], state["found"])

    def extract(self, wanted: Wanted, text: str) -> Reading:
        spans, rows = wording(text)
        if not len(spans):
            return Reading(None, 1.0)
        scores = (rows @ self._weights).astype(float) + self._state["bias"]
        signs = _signs(scores)
        stated, found = (float(chance(log_odds(self._state[name], signs))) for name in ("stated", "found"))
        best = [(start, end) for start, end in spans[np.argsort(-scores, kind="stable")[:_SHOWN]].tolist()]
        if stated * found > 1 - stated:
            return Reading(Quote.at(text, *best[0]), stated * found, sorted(best))
        return Reading(None, 1 - stated, sorted(best))


def _marks(example: Marked) -> Any:
    """Which passages are right. Of a text that recurs, such as a name, only its first place is."""
    starts, ends = wording(example.text).spans.T
    marks = np.zeros(len(starts), bool)
    firsts = {folded(example.text[slice(*span)]): span for span in sorted(example.spans, reverse=True)}
    for start, end in firsts.values():
        shared = np.minimum(ends, end) - np.maximum(starts, start)
        marks |= 2 * shared >= np.minimum(ends - starts, end - start)
        marks[shared.argmax()] = True
    return marks


def _rivals(rows: Any, right: Any, borders: Any) -> Any:
    """In each text, the passages most like the right ones, and a few others. The rest would teach little."""
    among, overall = rows.T @ right.astype(np.float32), rows.T @ np.ones(len(right), np.float32)
    likeness = rows @ (among * np.log((among + 0.1) / (overall * right.mean() + 0.1)).clip(0)).astype(np.float32)
    chosen = np.zeros(len(right), bool)
    for start, scores in zip([0, *borders], np.split(likeness, borders), strict=True):
        chosen[start + np.argsort(-scores, kind="stable")[:_RIVALS]] = True
        chosen[start : start + len(scores) : len(scores) // (_RIVALS // 2) + 1] = True
    return chosen


def _regress(rows: Any, right: Any) -> tuple[Floats, float]:
    """Logistic regression, with each word scaled by how well it alone tells: Wang and Manning, 2012."""
    if not right.any():
        return np.zeros(rows.shape[1]), 0.0
    among, others = (rows.T @ side.astype(np.float32) + 0.1 for side in (right, ~right))
    scale = np.abs(np.log(among / among.sum() * others.sum() / others)) ** 0.5
    across = rows.T

    def loss(weights: Floats) -> tuple[float, Floats]:
        odds = rows @ (weights[1:] * scale).astype(np.float32) + weights[0]
        errors = chance(odds) - right
        total = np.logaddexp(0, odds).sum() - odds[right].sum()
        total += _RIDGE * weights[1:] @ weights[1:] / 2
        return total, np.append(errors.sum(), across @ errors.astype(np.float32) * scale + _RIDGE * weights[1:])

    options = {"maxiter": _STEPS, "maxcor": 4}
    best = scipy.optimize.minimize(loss, np.zeros(len(scale) + 1), jac=True, method="L-BFGS-B", options=options).x
    return best[1:] * scale, best[0]


def _signs(scores: Floats) -> Floats:
    """The best score, its lead, and the size of the text."""
    first, second = np.sort(np.append(scores, scores.max() - 8))[:-3:-1]
    return np.array([first, min(first - second, 8) / 2, np.log(len(scores) / 100)])
