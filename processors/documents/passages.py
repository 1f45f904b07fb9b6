"""An extractor that learns which sentence of a long text holds a clause, or that none does.

A linear model scores each passage by its words. How often the best passage is right, and how often there is none,
is then learned by cross-validation, from texts that the scores were not trained on.
"""

from collections.abc import Sequence
from hashlib import sha256
from typing import Any, NamedTuple

import numpy as np
import scipy

from vouchline.processors.documents.hashed_features import COLUMNS, passage_features
from vouchline.processors.models.hub import Floats
from vouchline.processors.protocols.decider import State, fingerprint_of
from vouchline.processors.protocols.extractor import UNTRAINED, Marked, Reading, Wanted
from vouchline.processors.quoting.grounding import folded
from vouchline.processors.risk.logistic import chance, fit_logistic, log_odds
from vouchline.schemas.errors import CatalogError
from vouchline.schemas.quotes import Quote

_FOLDS = 4
_HARD_NEGATIVES = 20  # per text
_RIDGE = 0.06
_MAX_ITERATIONS = 25
_SECTIONS_LISTED = 3  # the best passages, which a reading lists as its sections


class _PassagesState(NamedTuple):
    """What training finds. The field names and their order are stored in model files."""

    columns: Any
    """The feature columns that have a weight."""
    weights: Floats
    bias: float
    stated: list[float]
    """Logistic weights for the chance that the text has the clause."""
    found: list[float]
    """Logistic weights for the chance that the best passage is the right one, if there is one."""


class Passages:
    """An extractor that learns to find a clause in a long document, such as the governing law of a contract.

    It quotes a whole sentence, with its heading if that is short, so it is for a `Quote[str]`. It scores sentences
    by logistic regression on hashed words, scaled as in Wang and Manning (2012), and needs no neural model.
    """

    fingerprint = fingerprint_of("passages", 1)
    """The same for every untrained one. A trained one has a digest of its weights."""

    def extract(self, wanted: Wanted, text: str) -> Reading:
        """Decline, since this extractor is untrained. `restore` returns one that reads."""
        return UNTRAINED

    def train(self, wanted: Wanted, examples: Sequence[Marked]) -> State:
        """Learn from labelled texts. An example whose label is not in its text is left out.

        Returns:
            The state for `restore`, as arrays and JSON values.

        Raises:
            CatalogError: The wanted type is not text, or no example is usable.
        """
        if wanted.type is not str:
            raise CatalogError(f"Passages quotes whole sentences, so {wanted.name} must be a str or a Quote[str]")
        # A label that is not in its text shows neither where the clause is nor that there is none.
        usable = [one for one in examples if one.text.strip() and (one.spans or not one.answers)]
        if not usable:
            raise CatalogError(f"no label of {wanted.name} is in its text; copy each from the text as it stands")
        right_by_text = list(map(_right_passages, usable))
        right = np.concatenate(right_by_text)
        rows = scipy.sparse.vstack([passage_features(one.text).rows for one in usable], "csr")
        sizes = list(map(len, right_by_text))
        borders = np.cumsum(sizes)[:-1]  # the row at which each later text begins
        stated = np.array([bool(one.spans) for one in usable])
        # The folds are stratified, so that each has its share of a rare clause.
        text_folds = np.argsort(np.argsort(stated, kind="stable")) % _FOLDS
        folds = text_folds.repeat(sizes)

        # 1. Fit a model for each fold, on the other folds. Their mean is the one that is used.
        sampled = right | _negatives(rows, right, borders)
        sample = rows[sampled]
        columns = np.flatnonzero(np.bincount(sample.indices, minlength=COLUMNS) > 2)
        sample = sample[:, columns]
        weights = np.zeros((COLUMNS, _FOLDS), np.float32)
        biases = np.zeros(_FOLDS)
        for fold in range(_FOLDS):
            kept = folds[sampled] != fold
            weights[columns, fold], biases[fold] = _regress(sample[kept], right[sampled][kept])

        # 2. Calibrate, with each text scored by the model that has not seen it.
        held_out_scores = np.split((rows @ weights + biases)[np.arange(len(folds)), folds], borders)
        signals = np.array(list(map(_signals, held_out_scores)))
        found = np.array([flags[scores.argmax()] for flags, scores in zip(right_by_text, held_out_scores, strict=True)])
        return _PassagesState(
            columns=columns.astype(np.int32),
            weights=weights[columns].mean(1).astype(np.float16),
            bias=float(biases.mean()),
            stated=fit_logistic(signals, stated, 0.3),
            found=fit_logistic(signals[stated], found[stated], 1.0),
        )._asdict()

    def restore(self, wanted: Wanted, state: State) -> "TrainedPassages":
        """Return a trained extractor from the `state` that `train` returned."""
        return TrainedPassages(_PassagesState(**state))


class TrainedPassages:
    """A fitted `Passages`."""

    def __init__(self, state: _PassagesState) -> None:
        self._state = state
        self._weights = np.zeros(COLUMNS, np.float32)
        self._weights[state.columns] = state.weights
        digest = sha256(self._weights.tobytes()).hexdigest()
        self.fingerprint = fingerprint_of("passages", 1, digest, state.bias, state.stated, state.found)

    def extract(self, wanted: Wanted, text: str) -> Reading:
        """Quote the best passage, unless "not stated" is likelier to be right."""
        spans, rows = passage_features(text)
        if not len(spans):
            return Reading(None, 1.0)
        scores = (rows @ self._weights).astype(float) + self._state.bias
        signals = _signals(scores)
        stated = float(chance(log_odds(self._state.stated, signals)))
        found = float(chance(log_odds(self._state.found, signals)))
        best = [(start, end) for start, end in spans[np.argsort(-scores, kind="stable")[:_SECTIONS_LISTED]].tolist()]
        if stated * found > 1 - stated:
            return Reading(Quote.at(text, *best[0]), stated * found, sorted(best))
        return Reading(None, 1 - stated, sorted(best))


def _right_passages(example: Marked) -> Any:
    """A mask of the passages that hold a label. Of a label that recurs, such as a name, only the first place counts."""
    starts, ends = passage_features(example.text).spans.T
    flags = np.zeros(len(starts), bool)
    first_places = {folded(example.text[slice(*span)]): span for span in sorted(example.spans, reverse=True)}
    for start, end in first_places.values():
        overlap = np.minimum(ends, end) - np.maximum(starts, start)
        flags |= 2 * overlap >= np.minimum(ends - starts, end - start)
        flags[overlap.argmax()] = True
    return flags


def _negatives(rows: Any, right: Any, borders: Any) -> Any:
    """A mask of the passages to train against: in each text, those most like the right ones, and an even sample.

    The rest would teach little.
    """
    in_right = rows.T @ right.astype(np.float32)
    overall = rows.T @ np.ones(len(right), np.float32)
    lift = np.log((in_right + 0.1) / (overall * right.mean() + 0.1)).clip(0)
    likeness = rows @ (in_right * lift).astype(np.float32)
    chosen = np.zeros(len(right), bool)
    for start, scores in zip([0, *borders], np.split(likeness, borders), strict=True):
        chosen[start + np.argsort(-scores, kind="stable")[:_HARD_NEGATIVES]] = True
        chosen[start : start + len(scores) : len(scores) // (_HARD_NEGATIVES // 2) + 1] = True
    return chosen


def _regress(rows: Any, right: Any) -> tuple[Floats, float]:
    """Logistic regression with each word scaled by its naive Bayes log-count ratio (Wang and Manning, 2012).

    Returns the weights and the bias.
    """
    if not right.any():
        return np.zeros(rows.shape[1]), 0.0
    in_right = rows.T @ right.astype(np.float32) + 0.1
    in_wrong = rows.T @ (~right).astype(np.float32) + 0.1
    scale = np.abs(np.log(in_right / in_right.sum() * in_wrong.sum() / in_wrong)) ** 0.5
    transposed = rows.T

    def loss_and_gradient(weights: Floats) -> tuple[float, Floats]:
        odds = rows @ (weights[1:] * scale).astype(np.float32) + weights[0]
        errors = chance(odds) - right
        total = np.logaddexp(0, odds).sum() - odds[right].sum()
        total += _RIDGE * weights[1:] @ weights[1:] / 2
        return total, np.append(errors.sum(), transposed @ errors.astype(np.float32) * scale + _RIDGE * weights[1:])

    options = {"maxiter": _MAX_ITERATIONS, "maxcor": 4}
    best = scipy.optimize.minimize(
        loss_and_gradient, np.zeros(len(scale) + 1), jac=True, method="L-BFGS-B", options=options
    ).x
    return best[1:] * scale, best[0]


def _signals(scores: Floats) -> Floats:
    """What a text's confidence is fitted on: the best score, its lead, and the size of the text."""
    second, first = np.sort(np.append(scores, scores.max() - 8))[-2:]  # a lone passage leads by 8
    return np.array([first, min(first - second, 8) / 2, np.log(len(scores) / 100)])
