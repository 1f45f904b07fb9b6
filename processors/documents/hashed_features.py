"""The passages of a text as rows of hashed words, which any number of questions then weigh."""

from itertools import chain
from typing import Any, NamedTuple
from zlib import crc32

import numpy as np
import scipy

from vouchline.processors.documents.retrieval import LONGEST, sentences, terms
from vouchline.processors.quoting.cache import Recent
from vouchline.schemas.quotes import Span

COLUMNS = 1 << 18

_HEADING = 60  # characters: a shorter sentence goes with the next
_PLACES = 64  # the first columns say where a passage is and how long


class Wording(NamedTuple):
    spans: Any
    """A start and an end for each passage."""
    rows: Any
    """Sparse, with a row for each passage."""


_KNOWN = Recent[Wording](40_000_000)  # a fit goes through all its texts once for each question


def wording(text: str) -> Wording:
    return _KNOWN.get(text, lambda: _worded(text))


def _passages(text: str) -> list[Span]:
    found: list[Span] = []
    for start, end in sentences(text):
        if not (said := text[start:end].strip()):
            continue
        start = text.index(said[0], start)
        if found and found[-1][1] - found[-1][0] < _HEADING and end - found[-1][0] <= LONGEST + _HEADING:
            found[-1] = found[-1][0], start + len(said)
        else:
            found.append((start, start + len(said)))
    return found


def _worded(text: str) -> Wording:
    spans = _passages(text)
    said = [terms(text[start:end]) for start, end in spans]
    words, lengths, order = list(chain(*said)), np.array(list(map(len, said)), int), np.arange(len(spans))
    codes = {word: crc32(b"0" * len(word) if word.isdigit() else word.encode()) for word in set(words)}
    hashes, owners = np.fromiter(map(codes.__getitem__, words), np.int64, len(words)), order.repeat(lengths)
    paired = owners[1:] == owners[:-1]
    hashes = np.concatenate([hashes, ((hashes[:-1] * 1_000_003 + hashes[1:]) >> 3)[paired]])
    cells = np.concatenate([owners, owners[1:][paired]]) * COLUMNS + _PLACES + hashes % (COLUMNS - _PLACES)
    places = np.log2(order + 1), 24 + 10 * order / max(len(spans), 1), 40 + np.log2(lengths + 1)
    cells = np.sort(np.concatenate([cells, *(order * COLUMNS + place.astype(int) for place in places)]))
    owners, columns = np.divmod(cells[np.diff(cells, prepend=-1) > 0], COLUMNS)
    counts = np.bincount(owners, minlength=len(spans))
    values = np.where(columns < _PLACES, 0.3, (counts[owners] + 20) ** -0.5).astype(np.float32)
    parts = values, columns.astype(np.int32), np.append(0, counts.cumsum()).astype(np.int32)
    return Wording(np.array(spans, int).reshape(-1, 2), scipy.sparse.csr_array(parts, (len(spans), COLUMNS)))
