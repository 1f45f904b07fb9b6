"""A long text as sentences and sections, and the sections that bear on a query.

BM25 and embeddings are fused by reciprocal rank: Cormack, Clarke and Büttcher, 2009.
"""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import lru_cache
from math import log

import numpy as np

from vouchline.processors.models.encoder import DEFAULT_ENCODER, Encoder, SentenceEncoder
from vouchline.processors.models.hub import Floats
from vouchline.processors.protocols.decider import fingerprint_of
from vouchline.processors.quoting.cache import Recent
from vouchline.schemas.errors import CatalogError
from vouchline.schemas.quotes import Span

LONGEST = 1000
"""Of a section, in characters. So much is about what a small transformer reads."""

_EMBEDDED = 100_000  # characters of one text, however long: a few seconds on a core
_K1, _B, _FUSION = 1.2, 0.75, 60
_STEM = 6
_BORDER = re.compile(
    r"\n[^\S\n]*+\n\s*+"
    r"|(?<!\b\w)(?<!\b[A-Z][a-z])[.!?][\"'\u201d\u2019)]?\s++(?![a-z])"  # not after an initial, "Mr" or "No"
    r"|[\u3002\uff01\uff1f]\s*+"
)
_UNSPACED = "\u0e00-\u0eff\u2e80-\u9fff"
_WORD = re.compile(rf"[{_UNSPACED}]|[^\W_{_UNSPACED}]+")


def terms(text: str) -> list[str]:
    """The beginning of each word, which stands for its stem in any language."""
    return [word if word.isdigit() else word[:_STEM] for word in _WORD.findall(text.casefold())]


def sentences(text: str) -> Iterator[Span]:
    """They cover the text. One that is longer than a section is cut, between clauses or words if it can be."""
    start = 0
    for end in (*(found.end() for found in _BORDER.finditer(text)), len(text)):
        while end - start > LONGEST:
            cuts = (text.rfind(gap, start + LONGEST // 2, start + LONGEST) for gap in ("\n", "; ", ", ", " "))
            yield start, (start := next((cut + 1 for cut in cuts if cut >= 0), start + LONGEST))
        if start < end:
            yield start, (start := end)


def split(text: str) -> list[Span]:
    """Sections that cover the text. One that is a third full ends with its paragraph."""
    sections: list[Span] = []
    for start, end in sentences(text):
        begun = sections[-1][0] if sections else -LONGEST
        ended = start - begun >= LONGEST // 3 and text.count("\n", max(start - 4, 0), start) > 1
        if ended or end - begun > LONGEST:
            sections.append((start, end))
        else:
            sections[-1] = begun, end
    return sections


class _Index:
    def __init__(self, text: str) -> None:
        self.spans = split(text)
        self._postings, lengths = defaultdict[str, list[int]](list), []
        for number, (start, end) in enumerate(self.spans):
            counts = Counter(terms(text[start:end]))
            lengths.append(counts.total())
            for term, count in counts.items():
                self._postings[term] += number, count
        self._damping = _K1 * (1 - _B + _B * np.array(lengths) * len(lengths) / (sum(lengths) or 1))

    def bm25(self, query: str) -> Floats:
        scores = np.zeros(len(self.spans))
        for term in sorted(set(terms(query)) & self._postings.keys()):
            having, counts = np.reshape(self._postings[term], (-1, 2)).T
            rarity = log(1 + (len(scores) - len(having) + 0.5) / (len(having) + 0.5))
            scores[having] += rarity * counts * (_K1 + 1) / (counts + self._damping[having])
        return scores


_INDEXES = Recent[_Index](4_000_000)
_VECTORS = Recent[Floats](8_000_000)
_encoder_of = lru_cache(maxsize=4)(SentenceEncoder)  # so that retrievers share a loaded model


class Retriever:
    """`encoder` is a hub name or a folder with `model.onnx` and `tokenizer.json`. With None, BM25 ranks alone."""

    def __init__(self, encoder: str | os.PathLike[str] | Encoder | None = DEFAULT_ENCODER) -> None:
        self._encoder = _encoder_of(os.fspath(encoder)) if isinstance(encoder, str | os.PathLike) else encoder
        if not (self._encoder is None or callable(self._encoder)):
            raise CatalogError(f"Retriever has encoder={encoder!r}; give a folder, the name of a hub model, or None")

    @property
    def fingerprint(self) -> str:
        return fingerprint_of("retriever", 1, self._encoder and self._encoder.fingerprint)

    def warm(self) -> None:
        if self._encoder:
            self._encoder(["."])

    def sections(self, text: str, query: str, count: int) -> list[Span]:
        """The best `count`, in the order of the text."""
        return sorted(self.ranked(text, query)[:count])

    def ranked(self, text: str, query: str) -> list[Span]:
        """All sections, the best first."""
        index = _INDEXES.get(text, lambda: _Index(text))
        if len(index.spans) < 2:
            return list(index.spans)
        matches = index.bm25(query)
        fused = _votes(matches) * (matches > 0)
        if encoder := self._encoder:
            # The bound is on the text, not on a query, so it holds for any number of questions.
            most = _EMBEDDED // len(index.spans) + 1 if len(text) > _EMBEDDED else LONGEST
            openings = (" ".join(text[start:end].split())[:most] for start, end in index.spans)
            vectors = _VECTORS.get(text, lambda: encoder(list(openings)), encoder.fingerprint)
            fused += _votes(vectors @ encoder([query])[0])
        return [index.spans[number] for number in np.lexsort((-matches, -fused))]


def _votes(scores: Floats) -> Floats:
    """Equal scores have one rank."""
    votes: Floats = 1 / (_FUSION + 1 + np.searchsorted(np.sort(-scores), -scores))
    return votes
