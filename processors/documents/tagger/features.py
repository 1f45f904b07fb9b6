"""The features of each token of a passage, for the tagger.

A feature is a 64-bit hash. A column is an array with one feature for each token. The names passed to `feature` are
hashed into fitted models, so changing one needs a new `_VERSION` in extractor.py.
"""

import re
from collections.abc import Iterator
from functools import lru_cache
from hashlib import blake2b
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

_TOKEN = re.compile(r"\d+(?:[.,]\d+)*|[^\W\d_\u2e80-\U0010ffff]+|\S")
_MIXER = np.uint64(0x9E3779B97F4A7C15)
_FAR = 100  # lines: what is assumed to lie beyond an end of the passage that is not an end of the text

# What separates two tokens.
NO_GAP = 0
SPACE = 1
LINE_BREAK = 2


@lru_cache(maxsize=1 << 16)
def hashed(text: str) -> int:
    """A 64-bit hash that is the same in every process."""
    return int.from_bytes(blake2b(text.encode(errors="replace"), digest_size=8).digest())


def feature(name: str, *columns: Array) -> Array:
    """Hash the columns into one, so that each combination of their values is a feature of its own under `name`."""
    keys: Any = np.uint64(hashed(name))
    for column in columns:
        keys = (keys ^ column.astype(np.uint64, copy=False)) * _MIXER
        keys ^= keys >> np.uint64(29)
    return np.asarray(keys)


def coarse(counts: Array) -> Array:
    """Put counts into buckets, which are exact for small counts and wider for large ones."""
    return np.searchsorted([1, 2, 3, 4, 6, 9, 14, 22, 35, 60], counts, "right")


class _TokenForms(NamedTuple):
    """The hashes of four views of a token. The examples are for "Invoice"."""

    word: int
    """As in "invoice"."""
    shape: int
    """As in "Aaaaa"."""
    kind: int
    """As in "Aa"."""
    stem: int
    """As in "invo". For a number it is the shape."""


def _character_class(character: str) -> str:
    """The character that stands for this one in a shape: 9 for a digit, A or a for a letter, or else itself."""
    if character.isdigit():
        return "9"
    if character.isupper():
        return "A"
    return "a" if character.isalpha() else character


@lru_cache(maxsize=1 << 16)
def _forms(token: str) -> _TokenForms:
    word = token.casefold()
    shape = "".join(map(_character_class, token[:12]))
    kind = re.sub(r"(.)\1+", r"\1", shape)
    if token[0].isdigit():
        stem = shape
    else:
        shape = re.sub(r"(.)\1{3,}", r"\1\1\1\1", shape)
        stem = word[:4]
    return _TokenForms(hashed(word), hashed(shape), hashed(kind), hashed(stem))


def _at(column: Array, places: Array) -> Array:
    """The column's values at `places`, with 0 for a place beyond either end."""
    return np.append(column, column.dtype.type(0))[np.where((places < 0) | (places > len(column)), -1, places)]


class Tokens:
    """The tokens of `text` from `start` to `end`, as arrays with one entry per token."""

    def __init__(self, text: str, start: int, end: int) -> None:
        found = list(_TOKEN.finditer(text, start, end))
        self.text = text
        self.texts = [one[0] for one in found]
        self.starts, self.ends = np.array([one.span() for one in found], int).reshape(-1, 2).T
        self.word, self.shape, self.kind, self.stem = np.array([*map(_forms, self.texts)], np.uint64).reshape(-1, 4).T
        self.is_alpha = np.array([token[0].isalpha() for token in self.texts], bool)
        self.is_word = np.array([token[0].isalnum() for token in self.texts], bool)
        gaps = [text[a:b] for a, b in zip(self.ends, self.starts[1:], strict=False)]
        between = [LINE_BREAK if "\n" in gap else min(len(gap), SPACE) for gap in gaps]
        separators = np.array([LINE_BREAK, *between, LINE_BREAK])[: len(found) + 1]
        self.before = separators[:-1]
        """What separates each token from the one before: `NO_GAP`, `SPACE` or `LINE_BREAK`."""
        self.after = separators[1:]
        self.line = np.cumsum(self.before == LINE_BREAK) - 1
        self._lines_before = _FAR if start > 0 else 0
        self._lines_after = _FAR if end < len(text) else 0

    def columns(self, places: Array) -> Iterator[Array]:
        """Yield the feature columns of the tokens at `places`. Columns that share a name form a bag of words."""
        before = self.before[places]
        after = self.after[places]
        line = self.line[places]
        kind = self.kind[places]
        stem = self.stem[places]
        yield feature("word", self.word[places])
        yield feature("shape", self.shape[places])
        yield feature("stem", stem)
        yield feature("kind", kind, before, after)
        for side, gap in ((-1, before), (1, after)):
            near = places + side
            far = places + 2 * side
            yield feature(f"gap {side}", gap)
            yield feature(f"stem, gap {side}", stem, gap)
            yield feature(f"word {side}", _at(self.word, near))
            yield feature(f"kind {side}", _at(self.kind, near), gap)
            yield feature(f"shapes {side}", _at(self.shape, near), kind)
            yield feature(f"pair {side}", _at(self.stem, near), stem)
            yield feature(f"stem {2 * side}", _at(self.stem, far))
            yield feature(f"two {side}", _at(self.stem, near), _at(self.stem, far))
        yield feature("line", coarse(line + self._lines_before))
        yield feature("early", coarse(line + self._lines_before) // 3)
        yield feature("last lines", coarse(self.line[-1] - line + self._lines_after) // 2)
        yield feature("share", 5 * self.starts[places] // len(self.text))
        yield from self._words_around(places)
        yield from self._lines_around(line)

    def _words_around(self, places: Array) -> Iterator[Array]:
        """Features of the nearest words, skipping the numbers and punctuation between a value and its label."""
        stems = self.stem[self.is_alpha]
        words_so_far = np.cumsum(self.is_alpha)[places]
        left = [_at(stems, words_so_far - self.is_alpha[places] - step) for step in range(1, 7)]
        right = [_at(stems, words_so_far + step) for step in range(3)]
        numbers = np.cumsum(self.is_word & ~self.is_alpha)
        numbers_before = numbers[places] - _at(numbers[self.is_alpha], words_so_far - 1)
        numbers_after = _at(numbers[self.is_alpha], words_so_far) - numbers[places]
        yield feature("named", left[0], coarse(numbers_before))
        yield feature("named by two", left[0], left[1])
        yield feature("followed", right[0], coarse(numbers_after))
        yield feature("numbers around", coarse(numbers_before), coarse(numbers_after))
        yield from (feature("just left", stem) for stem in left[:2])
        yield from (feature("left", stem) for stem in left)
        yield from (feature("right", stem) for stem in right)

    def _lines_around(self, line: Array) -> Iterator[Array]:
        """Features of a token's own line, and of the lines above and below it."""
        firsts = np.flatnonzero(self.before == LINE_BREAK)
        lasts = np.flatnonzero(self.after == LINE_BREAK)
        letters = np.add.reduceat(self.is_alpha * (self.ends - self.starts), firsts, dtype=int)
        digits = np.add.reduceat((self.is_word & ~self.is_alpha) * (self.ends - self.starts), firsts, dtype=int)
        for step in (-1, 0, 1):
            # Shifted by one, so that a line that does not exist gives the place -1.
            first = _at(firsts + 1, line + step) - 1
            last = _at(lasts + 1, line + step) - 1
            yield feature(f"opens {step}", _at(self.stem, first))
            yield feature(f"closes {step}", _at(self.stem, last))
            yield feature(f"mix {step}", *(coarse(_at(count, line + step)) // 3 for count in (letters, digits)))
            for nth in range(6):
                yield feature(f"holds {step}", _at(self.stem, np.where(first + nth <= last, first + nth, -1)))
