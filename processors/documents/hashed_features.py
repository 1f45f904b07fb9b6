"""Splits a text into passages and hashes their words into sparse features, which every `Passages` model shares."""

from itertools import chain
from typing import Any, NamedTuple
from zlib import crc32

import numpy as np
import scipy

from vouchline.processors.documents.retrieval import LONGEST, sentences, terms
from vouchline.processors.quoting.cache import TextCache
from vouchline.schemas.quotes import Span

COLUMNS = 1 << 18

_HEADING = 60  # characters: a shorter sentence is joined to the next
_LAYOUT_COLUMNS = 64  # the first columns hold a passage's position and length; the hashed words follow


class PassageFeatures(NamedTuple):
    """The passages of one text, and their features."""

    spans: Any
    """A start and an end for each passage."""
    rows: Any
    """A sparse matrix with a row for each passage, and `COLUMNS` columns."""


_CACHE = TextCache[PassageFeatures](40_000_000)  # a fit goes through all its texts once for each question


def passage_features(text: str) -> PassageFeatures:
    """The features of a text's passages. Those of recent texts are cached."""
    return _CACHE.get(text, lambda: _compute(text))


def _passages(text: str) -> list[Span]:
    """The sentences without surrounding space. A short one, such as a heading, is joined to the next."""
    passages: list[Span] = []
    for start, end in sentences(text):
        sentence = text[start:end].strip()
        if not sentence:
            continue
        start = text.index(sentence[0], start)
        if passages:
            last_start, last_end = passages[-1]
            if last_end - last_start < _HEADING and end - last_start <= LONGEST + _HEADING:
                passages[-1] = last_start, start + len(sentence)
                continue
        passages.append((start, start + len(sentence)))
    return passages


def _compute(text: str) -> PassageFeatures:
    """Split a text into passages, and build their feature matrix."""
    spans = _passages(text)
    words_by_passage = [terms(text[start:end]) for start, end in spans]
    words = list(chain(*words_by_passage))
    lengths = np.array(list(map(len, words_by_passage)), int)
    passages = np.arange(len(spans))

    # Hash each word, and each pair of neighbouring words in a passage. Of a number only the length counts.
    codes = {word: crc32(b"0" * len(word) if word.isdigit() else word.encode()) for word in set(words)}
    hashes = np.fromiter(map(codes.__getitem__, words), np.int64, len(words))
    owners = passages.repeat(lengths)
    is_pair = owners[1:] == owners[:-1]
    hashes = np.concatenate([hashes, ((hashes[:-1] * 1_000_003 + hashes[1:]) >> 3)[is_pair]])
    owners = np.concatenate([owners, owners[1:][is_pair]])

    # A cell is a row and a column as one number, so that one sort orders them all and exposes the repeats.
    word_cells = owners * COLUMNS + _LAYOUT_COLUMNS + hashes % (COLUMNS - _LAYOUT_COLUMNS)
    position = np.log2(passages + 1)
    relative_position = 24 + 10 * passages / max(len(spans), 1)
    length = 40 + np.log2(lengths + 1)
    layout_cells = [passages * COLUMNS + column.astype(int) for column in (position, relative_position, length)]
    cells = np.sort(np.concatenate([word_cells, *layout_cells]))
    rows, columns = np.divmod(cells[np.diff(cells, prepend=-1) > 0], COLUMNS)

    counts = np.bincount(rows, minlength=len(spans))
    values = np.where(columns < _LAYOUT_COLUMNS, 0.3, (counts[rows] + 20) ** -0.5).astype(np.float32)
    row_starts = np.append(0, counts.cumsum()).astype(np.int32)
    matrix = scipy.sparse.csr_array((values, columns.astype(np.int32), row_starts), (len(spans), COLUMNS))
    return PassageFeatures(np.array(spans, int).reshape(-1, 2), matrix)
