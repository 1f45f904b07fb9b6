"""A decider of whether a text says something that its source does not."""

import zlib
from collections.abc import Sequence
from copy import copy
from functools import lru_cache
from hashlib import sha256
from typing import Self

import numpy as np
import scipy

from vouchline.processors.documents.faithfulness.features import Signs, Source
from vouchline.processors.models.hub import Floats
from vouchline.processors.protocols.decider import UNTRAINED, Objection, Proposal, Row, State, Task, fingerprint_of
from vouchline.processors.risk.logistic import chance
from vouchline.schemas.errors import CatalogError
from vouchline.schemas.quotes import Quote

_VERSION = 1  # of the signs, which a fit's weights stand for
_SLOTS = 2**15
_WORD_SCALE = 0.4  # words are many and each is rare, so their weights are held nearer 0 than the measures'
_PRIOR = -2.5  # the log odds of a sentence before any training
_FLOOR = 1e-6
_SOURCES = 256  # kept indexed within one call, since claims often share one


class Unsupported:
    """Answers True if a sentence of the input `claim` is not supported by the input `source`, and quotes it.

    Each sentence has a logistic model's chance of being unsupported, and the claim is supported if all of them are
    (a noisy-or). So labels of whole claims are enough to train it.
    """

    def __init__(self, claim: str, source: str) -> None:
        if not (isinstance(claim, str) and isinstance(source, str)) or claim == source:
            raise CatalogError(f"Unsupported has claim={claim!r} and source={source!r}; name two different texts")
        self._claim, self._source = claim, source
        self._state: State | None = None
        self.fingerprint = fingerprint_of("unsupported", _VERSION, claim, source)

    def train(self, task: Task, rows: Sequence[Row], answers: Sequence[bool]) -> State:
        self._require(task)
        claims = [(signs, answer) for signs, answer in zip(self._read(task, rows), answers, strict=True) if signs]
        if len({answer for _, answer in claims}) < 2:
            raise CatalogError(f"{task.question} needs examples of both True and False that have both texts; add some")
        return _fit([signs for signs, _ in claims], np.array([answer for _, answer in claims], bool))

    def restore(self, task: Task, state: State) -> Self:
        self._require(task)
        trained, held = copy(self), sha256(state["measures"].tobytes() + state["words"].tobytes()).hexdigest()
        trained._state = state
        trained.fingerprint = fingerprint_of("unsupported", self.fingerprint, held, state["bias"])
        return trained

    def propose(self, task: Task, rows: Sequence[Row]) -> list[Proposal]:
        if self._state is None:
            return [UNTRAINED] * len(rows)
        declined = Proposal(failure=Objection("declined", f"it needs both {self._claim} and {self._source}"))
        return [
            declined if signs is None else _judge(self._state, signs, row[self._claim], task.source is not None)
            for row, signs in zip(rows, self._read(task, rows), strict=True)
        ]

    def _require(self, task: Task) -> None:
        if task.options != (False, True):
            raise CatalogError(f"Unsupported answers True or False; make {task.question} a bool question")
        for name in (self._claim, self._source):
            if task.inputs.get(name) != "text":
                raise CatalogError(f"Unsupported needs the text {name}; have {task.question} read a str of that name")
        if task.source not in (None, self._claim):
            raise CatalogError(f"Unsupported quotes {self._claim}, not {task.source}; have {task.question} cite that")

    def _read(self, task: Task, rows: Sequence[Row]) -> list[list[Signs] | None]:
        """None for a row that lacks a text."""
        memo, indexed = {} if task.memo is None else task.memo, lru_cache(_SOURCES)(Source)

        def read(claim: str | None, source: str | None) -> list[Signs] | None:
            if claim is None or source is None:
                return None
            if (key := (Signs, claim, source)) not in memo:
                memo[key] = indexed(source, task.kind.locale).signs(claim)
            return list(memo[key])

        return [read(row.get(self._claim), row.get(self._source)) for row in rows]


def _slots(sentence: Signs) -> list[int]:
    """Hashed, so that a model's file holds no word of the examples."""
    return sorted({zlib.crc32(mark.encode()) % _SLOTS for mark in sentence.marks})


def _judge(state: State, signs: Sequence[Signs], claim: str, quotes: bool) -> Proposal:
    odds = [state["bias"] + state["measures"] @ one.measures + state["words"][_slots(one)].sum() for one in signs]
    supported = float(np.exp(-np.logaddexp(0, odds).sum()))
    scores = {False: supported, True: 1 - supported}
    if supported >= 0.5:
        return Proposal.best_of(scores)
    worst = signs[int(np.argmax(odds))]
    why = f"the source lacks: {', '.join(worst.lacking[:10])}" if worst.lacking else ""
    return Proposal.best_of(scores, why=why, evidence=[Quote.at(claim, *worst.span)] * quotes)


def _fit(claims: Sequence[Sequence[Signs]], unsupported: Floats) -> State:
    sentences = [sentence for claim in claims for sentence in claim]
    owners = np.repeat(np.arange(len(claims)), [len(claim) for claim in claims])
    measures, slots = np.array([one.measures for one in sentences], float), [_slots(one) for one in sentences]
    used, columns = np.unique(np.array([slot for some in slots for slot in some], int), return_inverse=True)
    words = scipy.sparse.csr_array(
        (np.full(len(columns), _WORD_SCALE), columns, np.cumsum([0, *map(len, slots)])), (len(slots), len(used))
    )
    # The first column is large so that the ridge hardly holds the bias.
    mean, lead = measures.mean(0), 10.0
    design = scipy.sparse.hstack([np.full((len(slots), 1), lead), measures - mean, words], "csr")

    def loss(weights: Floats) -> tuple[float, Floats]:
        odds = design @ weights + _PRIOR
        rate = np.bincount(owners, np.logaddexp(0, odds)) + _FLOOR
        caught = -np.expm1(-rate)
        total = np.where(unsupported, -np.log(caught), rate).sum() + weights @ weights / 2
        return total, design.T @ (np.where(unsupported, 1 - 1 / caught, 1)[owners] * chance(odds)) + weights

    found = scipy.optimize.minimize(loss, np.zeros(design.shape[1]), jac=True, method="L-BFGS-B", tol=1e-7).x
    weights, table = found[1 : 1 + len(mean)], np.zeros(_SLOTS, np.float32)
    table[used] = found[1 + len(mean) :] * _WORD_SCALE
    return {"bias": float(_PRIOR + lead * found[0] - mean @ weights), "measures": weights, "words": table}
