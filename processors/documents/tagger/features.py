"""What the tagger sees of each token of a passage. A feature is a 64-bit hash; a column has one for each token."""

import re
from collections.abc import Iterator
from functools import lru_cache
from hashlib import blake2b
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

_TOKEN = re.compile(r"\d+(?:[.,]\d+)*|[^\W\d_\u2e80-\U0010ffff]+|\S")
_MIXER = np.uint64(0x9E3779B97F4A7C15)


@lru_cache(maxsize=1 << 16)
def hashed(text: str) -> int:
    return int.from_bytes(blake2b(text.encode(errors="replace"), digest_size=8).digest())


def feature(name: str, *columns: Array) -> Array:
    """Each combination of the columns' values is a feature of its own."""
    keys: Any = np.uint64(hashed(name))
    for column in columns:
        keys = (keys ^ column.astype(np.uint64, copy=False)) * _MIXER
        keys ^= keys >> np.uint64(29)
    return np.asarray(keys)


def coarse(counts: Array) -> Array:
    """Exact for small counts, and ever rougher for large ones."""
    return np.searchsorted([1, 2, 3, 4, 6, 9, 14, 22, 35, 60], counts, "right")


@lru_cache(maxsize=1 << 16)
def _looks(token: str) -> tuple[int, ...]:
    """As a word, a shape, a kind, and a stem."""
    shape = "".join("9" if c.isdigit() else "A" if c.isupper() else "a" if c.isalpha() else c for c in token[:12])
    kind = re.sub(r"(.)\1+", r"\1", shape)
    word, is_number = token.casefold(), token[0].isdigit()
    shape = shape if is_number else re.sub(r"(.)\1{3,}", r"\1\1\1\1", shape)
    return hashed(word), hashed(shape), hashed(kind), hashed(shape if is_number else word[:4])


def _at(column: Array, places: Array) -> Array:
    """0 beyond either end."""
    return np.append(column, column.dtype.type(0))[np.where((places < 0) | (places > len(column)), -1, places)]


class Tokens:
    """Those of `text` from `start` to `end`."""

    def __init__(self, text: str, start: int, end: int) -> None:
        found = list(_TOKEN.finditer(text, start, end))
        self.text, self.texts = text, [one[0] for one in found]
        self.starts, self.ends = np.array([one.span() for one in found], int).reshape(-1, 2).T
        self.word, self.shape, self.kind, self.stem = np.array([*map(_looks, self.texts)], np.uint64).reshape(-1, 4).T
        self.is_alpha = np.array([token[0].isalpha() for token in self.texts], bool)
        self.is_word = np.array([token[0].isalnum() for token in self.texts], bool)
        gaps = [text[a:b] for a, b in zip(self.ends, self.starts[1:], strict=False)]
        parted = np.array([2, *(2 if "\n" in gap else bool(gap) for gap in gaps), 2])[: len(found) + 1]
        self.before, self.after = parted[:-1], parted[1:]
        """What parts a token from its neighbour: 0 for nothing, 1 for space, 2 for a line's end."""
        self.line = np.cumsum(self.before == 2) - 1
        self._unseen = 100 * (start > 0), 100 * (end < len(text))

    def columns(self, places: Array) -> Iterator[Array]:
        """For the tokens at `places`. Columns under one name are a bag of words."""
        before, after, line = self.before[places], self.after[places], self.line[places]
        kind, stem = self.kind[places], self.stem[places]
        yield feature("word", self.word[places])
        yield feature("shape", self.shape[places])
        yield feature("stem", stem)
        yield feature("kind", kind, before, after)
        for side, gap in ((-1, before), (1, after)):
            near, far = places + side, places + 2 * side
            yield feature(f"gap {side}", gap)
            yield feature(f"stem, gap {side}", stem, gap)
            yield feature(f"word {side}", _at(self.word, near))
            yield feature(f"kind {side}", _at(self.kind, near), gap)
            yield feature(f"shapes {side}", _at(self.shape, near), kind)
            yield feature(f"pair {side}", _at(self.stem, near), stem)
            yield feature(f"stem {2 * side}", _at(self.stem, far))
            yield feature(f"two {side}", _at(self.stem, near), _at(self.stem, far))
        yield feature("line", coarse(line + self._unseen[0]))
        yield feature("early", coarse(line + self._unseen[0]) // 3)
        yield feature("last lines", coarse(self.line[-1] - line + self._unseen[1]) // 2)
        yield feature("share", 5 * self.starts[places] // len(self.text))
        yield from self._words_around(places)
        yield from self._lines_around(line)

    def _words_around(self, places: Array) -> Iterator[Array]:
        """Numbers and punctuation are passed over, as they often stand between a value and what names it."""
        stems, passed = self.stem[self.is_alpha], np.cumsum(self.is_alpha)[places]
        left = [_at(stems, passed - self.is_alpha[places] - step) for step in range(1, 7)]
        right = [_at(stems, passed + step) for step in range(3)]
        numbers = np.cumsum(self.is_word & ~self.is_alpha)
        since = numbers[places] - _at(numbers[self.is_alpha], passed - 1)
        until = _at(numbers[self.is_alpha], passed) - numbers[places]
        yield feature("named", left[0], coarse(since))
        yield feature("named by two", left[0], left[1])
        yield feature("followed", right[0], coarse(until))
        yield feature("numbers around", coarse(since), coarse(until))
        yield from (feature("just left", stem) for stem in left[:2])
        yield from (feature("left", stem) for stem in left)
        yield from (feature("right", stem) for stem in right)

    def _lines_around(self, line: Array) -> Iterator[Array]:
        firsts, lasts = np.flatnonzero(self.before == 2), np.flatnonzero(self.after == 2)
        letters = np.add.reduceat(self.is_alpha * (self.ends - self.starts), firsts, dtype=int)
        digits = np.add.reduceat((self.is_word & ~self.is_alpha) * (self.ends - self.starts), firsts, dtype=int)
        for step in (-1, 0, 1):
            first, last = _at(firsts + 1, line + step) - 1, _at(lasts + 1, line + step) - 1
            yield feature(f"opens {step}", _at(self.stem, first))
            yield feature(f"closes {step}", _at(self.stem, last))
            yield feature(f"mix {step}", *(coarse(_at(count, line + step)) // 3 for count in (letters, digits)))
            for nth in range(6):
                yield feature(f"holds {step}", _at(self.stem, np.where(first + nth <= last, first + nth, -1)))
