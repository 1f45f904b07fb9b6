"""The spans of a passage among which the tagger chooses, and which of them a label means."""

import re
from contextlib import suppress
from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from difflib import SequenceMatcher
from functools import lru_cache
from typing import Any

import numpy as np

from vouchline.processors.documents.tagger.features import Array, Tokens, coarse, feature, hashed
from vouchline.processors.protocols.extractor import Marked, Wanted
from vouchline.processors.quoting.grounding import is_whole
from vouchline.schemas.quote_values import MINUS, NUMBER, options_of, parse_as, words_of
from vouchline.schemas.quotes import Span

PASSAGE = 8000
"""Characters read at once, which bounds memory."""
_MARGIN = 1000
_ALIKE = 0.8

_DAY, _MONTH, _GAP = r"\d{1,2}(?:st|nd|rd|th)?", r"[a-z]{3,9}", r"[-/.,\s]{0,3}"
_DATES = (
    r"\d{1,4} ?[-/.] ?\d{1,2} ?[-/.] ?\d{1,4}|\d{8}",
    rf"{_DAY}(?: of)?{_GAP}{_MONTH}{_GAP}\d{{2,4}}",
    rf"\b{_MONTH}{_GAP}{_DAY}[-/.,\s]{{1,3}}\d{{2,4}}",
)
_NUMBERS = (
    # A scale is taken along, so that "5 million" is refused, and not read as 5.
    rf"(?:(?<![{MINUS}\w])[{MINUS}][$€£]?)?(?:(?<![\w.])\.)?{NUMBER.pattern}(?: (?:hundred|thousand|[mb]illion))?",
    rf"\([$€£]?{NUMBER.pattern}\)",
)


@dataclass(frozen=True)
class Candidates:
    """Each is scored by its first token, its last, a pool of tokens, and `columns` of its own."""

    tokens: Tokens
    places: Array
    """The tokens that are scored. `first`, `last` and `pool` count among these."""
    first: Array
    last: Array
    pool: tuple[Array, Array]
    """A range: the tokens of a text, or the first of each mention of a typed value."""
    weight: Array
    """Of the pool."""
    value: Array
    """Equal values have equal hashes."""
    columns: list[Array]

    def span(self, index: int) -> Span:
        first, last = self.places[[self.first[index], self.last[index]]]
        return int(self.tokens.starts[first]), int(self.tokens.ends[last])


def candidates(wanted: Wanted, text: str, start: int, longest: int) -> Candidates | None:
    """Those that begin in the passage at `start`. A text has at most `longest` tokens."""
    tokens = _tokens(text, start)
    own = (start <= tokens.starts) & (tokens.starts < start + PASSAGE)
    if not own.any():
        return None
    found = _runs(tokens, own, longest) if wanted.type is str else _mentions(tokens, own, wanted)
    return found if found and len(found.first) else None


def _tokens(text: str, start: int) -> Tokens:
    return Tokens(text, max(start - _MARGIN, 0), start + PASSAGE + _MARGIN)


def sums(column: Array, low: Array, high: Array) -> Array:
    running = np.concatenate([np.zeros(1, column.dtype), np.cumsum(column)])
    return np.asarray(running[high] - running[low])


def _runs(tokens: Tokens, own: Array, longest: int) -> Candidates:
    spaced = tokens.is_word & np.array([token < "\u2e80" for token in tokens.texts])
    joined = np.append(spaced[:-1] & spaced[1:] & (tokens.after[:-1] == 0), False)
    opens = own & ~np.roll(joined, 1) & (tokens.is_word | (tokens.before > 0))
    first = np.repeat(np.flatnonzero(opens), longest)
    last = first + np.tile(np.arange(longest), opens.sum())
    kept = np.append(~joined, np.zeros(longest, bool))[last]
    first, last = first[kept], last[kept]
    # The sum leaves out punctuation, which makes no other answer.
    value = sums(tokens.word * tokens.is_word, first, last + 1)
    first, last, value = first[value != 0], last[value != 0], value[value != 0]
    depth = np.array([(token in "([") - (token in ")]") for token in tokens.texts])
    columns = [
        feature("value", value),
        feature("length", coarse(last - first)),
        feature("lines", coarse(tokens.line[last] - tokens.line[first])),
        feature("edges", tokens.before[first], tokens.after[last], sums(depth, first, last + 1) == 0),
    ]
    weight = 0.5 / np.sqrt(last - first + 1)
    return Candidates(tokens, np.arange(len(own)), first, last, (first, last + 1), weight, value, columns)


@lru_cache(maxsize=1 << 14)
def _value(hint: Any, locale: str, text: str) -> Any:
    """A date or number that is refused stays a candidate, as its text, or the next best would be given for it."""
    with suppress(ValueError):
        value = parse_as(Decimal if hint in (int, float) else hint, text, locale)
        return value.normalize() if isinstance(value, Decimal) else value
    if hint is date:
        return text if locale == "en" and _value(date, "en_GB", text) else None
    return text if hint in (int, float, Decimal) else None


def _patterns(hint: Any) -> tuple[str, ...]:
    if hint in (date, int, float, Decimal):
        return (
            tuple(rf"(?<!\d)(?=({one})(?!\d))" for one in _DATES) if hint is date else tuple(f"({n})" for n in _NUMBERS)
        )
    names = [name for option in options_of(hint) for name in (option, getattr(option, "name", option))]
    spelt = {r"[\W_]{1,3}".join(words_of(name)) for name in names or ("yes", "no", "true", "false", "y", "n")}
    return tuple(f"({one})" for one in sorted(spelt) if one)


def _mentions(tokens: Tokens, own: Array, wanted: Wanted) -> Candidates | None:
    text, found = tokens.text, {}
    for pattern in _patterns(wanted.type):
        for match in re.compile(pattern, re.IGNORECASE).finditer(text, tokens.starts[0], tokens.ends[-1]):
            first, last = tokens.starts.searchsorted(match.start(1)), tokens.ends.searchsorted(match.end(1))
            fits = first <= last and own[first] and (tokens.starts[first], tokens.ends[last]) == match.span(1)
            if fits and is_whole(text, *match.span(1)):
                found[first, last] = _value(wanted.type, wanted.locale, match[1])
    listed = sorted((hashed(str(value)), *ends) for ends, value in found.items() if value is not None)
    if not listed:
        return None
    value = np.array([one[0] for one in listed], np.uint64)
    first, last = np.array([one[1:] for one in listed]).T
    low, high, each = value.searchsorted(value), value.searchsorted(value, "right"), np.arange(len(value))
    form = sums(tokens.kind, first, last + 1)
    columns = [
        feature("form", form),
        feature("mentions", coarse(high - low), form),
        feature("mention", coarse(each - low), each == high - 1),
        feature("order", coarse(first.argsort().argsort())),
        *_relations([found[one[1:]] for one in listed], form),
    ]
    places = np.concatenate([first, last])
    return Candidates(tokens, places, each, each + len(each), (low, high), 0.5 / np.sqrt(high - low), value, columns)


def _relations(values: list[Any], forms: Array) -> list[Array]:
    """How each stands to the others that are written like it: its rank, and the sums that it takes part in."""
    table = np.zeros((6, len(values)), int)
    sizes = np.array([v.toordinal() if isinstance(v, date) else float(v) if type(v) is Decimal else 0 for v in values])
    sizes = np.round(sizes.clip(-1e12, 1e12) * 1000).astype(np.int64)
    for form in np.unique(forms):
        distinct, which = np.unique(sizes[forms == form], return_inverse=True)
        ranks, part = np.arange(len(distinct)), distinct[distinct > 0][-100:]
        is_sum = np.isin(distinct[:, None] - part, part).any(1)
        adds_up = np.isin(distinct[:, None] + part, part)
        to_largest = np.isin(distinct[-1] - distinct, part)
        own = [coarse(ranks[::-1]), ranks == 0, is_sum, adds_up.any(1), to_largest, distinct <= 0]
        table[:, forms == form] = np.array(own)[:, which]
    rank, least, is_sum, adds_up, to_largest, nothing = table
    return [
        feature("rank", rank, forms),
        feature("least", least, nothing),
        feature("sum", is_sum, forms),
        feature("part", adds_up, to_largest, forms),
        feature("rank and sums", rank, is_sum, to_largest, forms),
    ]


def likeness(wanted: Wanted, example: Marked, found: Candidates) -> Array:
    """For each candidate 2 where the label is, up to 1 where it is spelt otherwise, and else 0."""
    tokens, alike = found.tokens, np.zeros(len(found.first))
    if wanted.type is not str:
        values = [_label(wanted, answer) for answer in example.answers]
        return alike + np.isin(found.value, np.array([hashed(str(value)) for value in values], np.uint64))
    starts, ends = tokens.starts[found.first], tokens.ends[found.last]
    for start, end in example.spans:
        if starts[0] <= start <= starts[-1]:
            alike[(starts == start) & (ends == end)] = 2
    for answer in () if alike.any() else example.answers:
        label = answer.casefold().replace(" ", "")
        for index in _nearest(answer, found):
            quoted = "".join(tokens.texts[found.first[index] : found.last[index] + 1]).casefold()
            ratio = SequenceMatcher(None, label, quoted, autojunk=False).ratio()
            alike[index] = max(alike[index], ratio * (ratio >= _ALIKE))
    return alike


def _label(wanted: Wanted, answer: str) -> Any:
    """It is written as the document has it, or as JSON would."""
    value = _value(wanted.type, wanted.locale, answer)
    return _value(wanted.type, "en", answer) if value is None or value == answer else value


def _nearest(answer: str, found: Candidates) -> Array:
    """The few runs worth comparing closely, by the share of pairs of letters in common."""
    label = "".join(words_of(answer))
    pairs = {label[at : at + 2] for at in range(len(label))}
    words = [token.casefold() * token[0].isalnum() for token in found.tokens.texts]
    shared = [
        len(w) * (w in label) or sum(w[at : at + 2] in pairs for at in range(len(w) - 1)) ** 2 / (len(w) or 1)
        for w in words
    ]
    common, size = (sums(np.array(column, float), *found.pool) for column in (shared, [*map(len, words)]))
    return np.argsort(-np.minimum(common, len(label)) / (size + len(label)), kind="stable")[:40]
