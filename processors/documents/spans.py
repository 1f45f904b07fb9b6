"""Reads a field that is given only in words, with an extractive question-answering model.

A span's score is its start and end logits less those of "no answer": Devlin, Chang, Lee and Toutanova, 2019.
"""

import os
from collections.abc import Iterator, Sequence
from copy import copy
from functools import cached_property
from math import exp, fsum
from typing import Any, Self

import numpy as np
import scipy

from vouchline.processors.documents.retrieval import LONGEST, Retriever
from vouchline.processors.documents.token_windows import OVERLAP, Window, Windows
from vouchline.processors.models.hub import Floats, Network
from vouchline.processors.protocols.decider import Objection, State, fingerprint_of
from vouchline.processors.protocols.extractor import Marked, Reading, Wanted
from vouchline.processors.quoting.grounding import is_whole
from vouchline.schemas.errors import CatalogError
from vouchline.schemas.quotes import Quote, Span
from vouchline.schemas.stable_names import hashed_name

DEFAULT_SPAN_MODEL = "onnx-community/tinyroberta-squad2-ONNX"
"""Trained on SQuAD 2, so unlike a SQuAD 1 model it can tell that a text has no answer."""

_CANDIDATES = 100


class SpanModel:
    """`source` is a hub name, or a folder with `model.onnx` and `tokenizer.json`. The field's `about` is its question.

    The field is not stated if the model gives "no answer" a share of more than `no_answer` against its best span.
    Of a text of more than `sections` thousand characters, it reads that many sections, which `retriever` picks.
    """

    def __init__(
        self,
        source: str | os.PathLike[str] = DEFAULT_SPAN_MODEL,
        *,
        no_answer: float = 0.5,
        sections: int = 4,
        retriever: Retriever | None = None,
    ) -> None:
        if not isinstance(source, str | os.PathLike) or not source:
            raise CatalogError(f"SpanModel has source={source!r}; give a folder or the name of a hub model")
        if not (isinstance(no_answer, int | float) and 0 < no_answer <= 1):
            raise CatalogError(f"SpanModel has no_answer={no_answer!r}; give a share over 0, or use FittedSpanModel")
        if not (isinstance(sections, int) and sections > 0):
            raise CatalogError(f"SpanModel has sections={sections!r}; give a whole number above 0")
        if not isinstance(retriever, Retriever | None):
            raise CatalogError(f"SpanModel has retriever={retriever!r}; give a Retriever")
        self._network, self._retriever, self._count = Network(source), retriever or Retriever(), sections
        self._least = float(-scipy.special.logit(no_answer))  # the score that a span must reach

    @property
    def fingerprint(self) -> str:
        models = self._network.fingerprint, self._retriever.fingerprint
        return fingerprint_of("span-model", 1, hashed_name(type(self)), models, self._count, repr(self._least))

    def warm(self) -> None:
        self._scores("What is it?", "It is warm.", ())
        self._retriever.warm()

    def extract(self, wanted: Wanted, text: str) -> Reading:
        sections = self._sections(wanted, text)
        if not (scores := self._scores(wanted.about, text, sections)):
            return Reading(None, 1.0, sections)
        if (top := max(scores.values())) < self._least:
            return Reading(None, float(scipy.special.expit(self._least - top)), sections)
        whole = {span: score for span, score in scores.items() if is_whole(text, *span)}
        values, refusals = dict[Span, Any](), list[str]()
        for span in whole:
            try:
                values[span] = wanted.parse(text[slice(*span)])
            except ValueError as error:
                refusals.append(str(error))
        best = next(iter(values), None)
        if best is None or whole[best] < self._least:
            # The text does say something, such as an ambiguous date, so "not stated" would be false.
            why = refusals[0] if refusals else "the model points at only a part of a word or number"
            return Reading(sections=sections, failure=Objection("unreadable", why))
        # What cannot be parsed counts against it: the model may have meant "5 million", and not the "5" in that.
        weights = {span: exp(score - max(whole.values())) for span, score in whole.items()}
        share = fsum(weights[span] for span in values if values[span] == values[best]) / fsum(weights.values())
        return Reading(Quote.at(text, *best), share * float(scipy.special.expit(whole[best] - self._least)), sections)

    def _sections(self, wanted: Wanted, text: str) -> list[Span]:
        return self._retriever.sections(text, wanted.about, self._count) if len(text) > self._count * LONGEST else []

    @cached_property
    def _windows(self) -> Windows:
        return Windows(self._network.tokenizer)

    def _scores(self, question: str, text: str, sections: Sequence[Span]) -> dict[Span, float]:
        """Of the best spans, the best first."""
        scores: dict[Span, float] = {}
        for passage in _joined(sections) or [(0, len(text))]:
            for window in self._windows(question, text, passage):
                for span, score in _best_in(window, *self._logits(window)):
                    scores[span] = max(score, scores.get(span, score))
        return dict(sorted(scores.items(), key=lambda scored: -scored[1])[:_CANDIDATES])

    def _logits(self, window: Window) -> list[Floats]:
        outputs = self._network.outputs([window.ids], [window.types])
        pair = [outputs[name] for name in ("start_logits", "end_logits") if name in outputs] or [*outputs.values()]
        if [one.shape for one in pair] != [(1, len(window.ids))] * 2 or not np.isfinite(pair).all():
            raise CatalogError(
                f"the model {self._network.source} is no span model; name one that gives finite start_logits and "
                "end_logits for each token"
            )
        return [one[0].astype(float) for one in pair]


class FittedSpanModel(SpanModel):
    """A SpanModel whose `no_answer` is set by `fit`, for each field. Until then it has the one given."""

    def train(self, wanted: Wanted, examples: Sequence[Marked]) -> State:
        """The threshold that gets stated and not stated wrong least often; of several, the nearest to the given."""
        tops: tuple[list[float], list[float]] = [], []
        for text, answers, _ in examples:
            if scores := self._scores(wanted.about, text, self._sections(wanted, text)):
                tops[bool(answers)].append(max(scores.values()))
        absent, stated = map(np.sort, tops)
        seen = np.unique(np.r_[absent, stated])
        given = self._least if np.isfinite(self._least) else seen.min(initial=0) - 2
        tried = np.r_[given, seen[:1] - 2, (seen[:-1] + seen[1:]) / 2, seen[-1:] + 2]
        wrong = np.searchsorted(stated, tried) + len(absent) - np.searchsorted(absent, tried)
        return {"least": float(tried[np.lexsort((abs(tried - given), wrong))[0]])}

    def restore(self, wanted: Wanted, state: State) -> Self:
        fitted = copy(self)
        fitted._least = float(state["least"])
        return fitted


def _joined(sections: Sequence[Span]) -> list[Span]:
    """An answer may run on into the next section."""
    passages: list[Span] = []
    for start, end in sections:
        passages.append((passages.pop()[0] if passages and passages[-1][1] == start else start, end))
    return passages


def _best_in(window: Window, starts: Floats, ends: Floats) -> Iterator[tuple[Span, float]]:
    solid = np.flatnonzero([start < end for start, end in window.offsets])
    lengths = solid[None, :] - solid[:, None]
    firsts, lasts = (solid[at] for at in np.nonzero((lengths >= 0) & (lengths < OVERLAP)))
    scores = starts[window.first + firsts] + ends[window.first + lasts] - starts[0] - ends[0]
    for at in np.argsort(-scores, kind="stable")[:_CANDIDATES]:
        yield (window.offsets[firsts[at]][0], window.offsets[lasts[at]][1]), float(scores[at])
