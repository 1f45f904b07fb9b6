"""A decider of whether a text says something that its source does not."""

import zlib
from collections.abc import Sequence
from copy import copy
from functools import lru_cache
from hashlib import sha256
from typing import NamedTuple, Self

import numpy as np
import scipy

from vouchline.processors.documents.faithfulness.features import SentenceFeatures, SourceIndex
from vouchline.processors.models.hub import Floats
from vouchline.processors.protocols.decider import UNTRAINED, Objection, Proposal, Row, State, Task, fingerprint_of
from vouchline.processors.risk.logistic import chance
from vouchline.schemas.errors import CatalogError
from vouchline.schemas.quotes import Quote

_VERSION = 1  # of the features; fitted weights are of no use with another
_SLOTS = 2**15  # the size of the hash table of word weights
_WORD_SCALE = 0.4  # words are many and each is rare, so their weights are penalised more than the measures'
_BIAS_SCALE = 10.0  # large, so that the bias is hardly penalised
_PRIOR = -2.5  # the log odds of a sentence before any training
_MIN_RATE = 1e-6  # keeps a logarithm finite
_CACHED_SOURCES = 256  # within one call, since claims often share a source


class _Weights(NamedTuple):
    """What training finds. The field names and their order are stored in model files."""

    bias: float
    measures: Floats
    words: Floats
    """By hash slot."""


class Unsupported:
    """A decider for a yes/no question: does one text say something that another does not support?

    It answers True if a sentence of the claim is unsupported, and quotes the worst one if the question cites the claim.
    A logistic model gives each sentence a chance of being unsupported, and the claim is supported only if all its
    sentences are (a noisy-or). Labels of whole claims are therefore enough to train it.

    Args:
        claim: The name of the text input to judge, such as a generated summary.
        source: The name of the text input that should support it. That text may be JSON.

    Raises:
        CatalogError: They are not two different names.
    """

    def __init__(self, claim: str, source: str) -> None:
        if not (isinstance(claim, str) and isinstance(source, str)) or claim == source:
            raise CatalogError(f"Unsupported has claim={claim!r} and source={source!r}; name two different texts")
        self._claim = claim
        self._source = source
        self._weights: _Weights | None = None
        self.fingerprint = fingerprint_of("unsupported", _VERSION, claim, source)

    def train(self, task: Task, rows: Sequence[Row], answers: Sequence[bool]) -> State:
        """Learn from claims that are labelled True if unsupported. A row that lacks either text is left out.

        Returns:
            The state for `restore`. Words are hashed, so it holds no text of the examples.

        Raises:
            CatalogError: The question is not yes/no, does not read both texts, or cites another text than the claim;
                or the examples do not have both answers.
        """
        self._require_suitable(task)
        labelled = zip(self._features(task, rows), answers, strict=True)
        claims = [(sentences, answer) for sentences, answer in labelled if sentences]
        if len({answer for _, answer in claims}) < 2:
            raise CatalogError(f"{task.question} needs examples of both True and False that have both texts; add some")
        return _fit([sentences for sentences, _ in claims], np.array([answer for _, answer in claims], bool))._asdict()

    def restore(self, task: Task, state: State) -> Self:
        """Return a trained copy, from the `state` that `train` returned.

        Raises:
            CatalogError: The question does not suit this decider, as for `train`.
        """
        self._require_suitable(task)
        weights = _Weights(**state)
        digest = sha256(weights.measures.tobytes() + weights.words.tobytes()).hexdigest()
        trained: Self = copy(self)
        trained._weights = weights
        trained.fingerprint = fingerprint_of("unsupported", self.fingerprint, digest, weights.bias)
        return trained

    def propose(self, task: Task, rows: Sequence[Row]) -> list[Proposal]:
        """Judge each row's claim against its source.

        Returns:
            One proposal per row. For True, its `why` lists numbers and words of the worst sentence that the source
            lacks. It has a `failure` if the decider is untrained or the row lacks either text.
        """
        if self._weights is None:
            return [UNTRAINED] * len(rows)
        declined = Proposal(failure=Objection("declined", f"it needs both {self._claim} and {self._source}"))
        return [
            declined
            if sentences is None
            else _judge(self._weights, sentences, row[self._claim], task.source is not None)
            for row, sentences in zip(rows, self._features(task, rows), strict=True)
        ]

    def _require_suitable(self, task: Task) -> None:
        """Raise unless the question is yes/no, reads both texts, and cites no other text than the claim."""
        if task.options != (False, True):
            raise CatalogError(f"Unsupported answers True or False; make {task.question} a bool question")
        for name in (self._claim, self._source):
            if task.inputs.get(name) != "text":
                raise CatalogError(f"Unsupported needs the text {name}; have {task.question} read a str of that name")
        if task.source not in (None, self._claim):
            raise CatalogError(f"Unsupported quotes {self._claim}, not {task.source}; have {task.question} cite that")

    def _features(self, task: Task, rows: Sequence[Row]) -> list[list[SentenceFeatures] | None]:
        """For each row, the features of its claim's sentences, or None if it lacks either text."""
        memo = {} if task.memo is None else task.memo
        indexed = lru_cache(_CACHED_SOURCES)(SourceIndex)

        def read(claim: str | None, source: str | None) -> list[SentenceFeatures] | None:
            if claim is None or source is None:
                return None
            key = (SentenceFeatures, claim, source)
            if key not in memo:
                memo[key] = indexed(source, task.kind.locale).compare(claim)
            return list(memo[key])

        return [read(row.get(self._claim), row.get(self._source)) for row in rows]


def _slots(sentence: SentenceFeatures) -> list[int]:
    """The hash slots of a sentence's marked words. Hashing keeps the examples' words out of a model file."""
    return sorted({zlib.crc32(mark.encode()) % _SLOTS for mark in sentence.marks})


def _judge(weights: _Weights, sentences: Sequence[SentenceFeatures], claim: str, with_evidence: bool) -> Proposal:
    """Combine the sentences' chances of being unsupported into a proposal for the whole claim."""
    odds = [weights.bias + weights.measures @ one.measures + weights.words[_slots(one)].sum() for one in sentences]
    supported = float(np.exp(-np.logaddexp(0, odds).sum()))
    scores = {False: supported, True: 1 - supported}
    if supported >= 0.5:
        return Proposal.best_of(scores)
    worst = sentences[int(np.argmax(odds))]
    why = f"the source lacks: {', '.join(worst.lacking[:10])}" if worst.lacking else ""
    evidence: list[Quote[object]] = [Quote.at(claim, *worst.span)] if with_evidence else []
    return Proposal.best_of(scores, why=why, evidence=evidence)


def _fit(claims: Sequence[Sequence[SentenceFeatures]], unsupported: Floats) -> _Weights:
    """Maximise the noisy-or likelihood of the claims' labels, with an L2 penalty."""
    sentences = [sentence for claim in claims for sentence in claim]
    claim_of = np.repeat(np.arange(len(claims)), [len(claim) for claim in claims])
    measures = np.array([one.measures for one in sentences], float)
    slots = [_slots(one) for one in sentences]
    used_slots, columns = np.unique(np.array([slot for some in slots for slot in some], int), return_inverse=True)
    row_starts = np.cumsum([0, *map(len, slots)])
    words = scipy.sparse.csr_array(
        (np.full(len(columns), _WORD_SCALE), columns, row_starts), (len(slots), len(used_slots))
    )
    mean = measures.mean(0)
    design = scipy.sparse.hstack([np.full((len(slots), 1), _BIAS_SCALE), measures - mean, words], "csr")

    def loss_and_gradient(weights: Floats) -> tuple[float, Floats]:
        odds = design @ weights + _PRIOR
        rate = np.bincount(claim_of, np.logaddexp(0, odds)) + _MIN_RATE  # -log P(the claim is supported)
        flagged = -np.expm1(-rate)  # P(it is unsupported)
        loss = np.where(unsupported, -np.log(flagged), rate).sum() + weights @ weights / 2
        return loss, design.T @ (np.where(unsupported, 1 - 1 / flagged, 1)[claim_of] * chance(odds)) + weights

    start = np.zeros(design.shape[1])
    best = scipy.optimize.minimize(loss_and_gradient, start, jac=True, method="L-BFGS-B", tol=1e-7).x
    measure_weights = best[1 : 1 + len(mean)]
    word_weights = np.zeros(_SLOTS, np.float32)
    word_weights[used_slots] = best[1 + len(mean) :] * _WORD_SCALE
    bias = float(_PRIOR + _BIAS_SCALE * best[0] - mean @ measure_weights)
    return _Weights(bias, measure_weights, word_weights)
