"""What can be counted of how a source supports each sentence of a claim."""

import json
import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from decimal import Decimal
from itertools import groupby, pairwise
from typing import Any, NamedTuple

from vouchline.processors.quoting.grounding import folded, numbers
from vouchline.schemas.quotes import Span

_STEM = 5  # letters; crude, but it needs no language
_COMMON = 30  # a word in more passages than this points to none, and following it would take quadratic time
_WORD = re.compile(r"[^\W\d_]+|\d+")
_MARKER = r"(?:\d{1,2}[.)]|[-*•]) +"
_INNER_STOP = r"[.!?](?!\s|$)|(?<=\b[A-Z])\.|(?<=\b[A-Z][a-z])\."  # as in 3.5, J. Smith and Dr. Lee
_SENTENCE = re.compile(rf"(?:{_MARKER})?(\S(?:[^.!?\n]|{_INNER_STOP})*+[.!?]?)")
_HUMP = re.compile(r"(?<=[a-z])(?=[A-Z])")
_AFTERNOON = re.compile(r"\b(1[3-9]|2[0-4]|0?0):\d")
_NEGATION = re.compile(r"\b(no|not|never|none|neither|nor|without|cannot|lacks?)\b|n't\b", re.IGNORECASE)


class Signs(NamedTuple):
    span: Span
    measures: list[float]
    marks: set[str]
    """The stems of its words that the source lacks, or has only in a key whose value is false or null."""
    lacking: list[str]
    """The numbers and words that the source lacks, as the sentence has them."""


def sentences(text: str) -> list[Span]:
    """Without their list markers."""
    spans = ((found.start(1), found.start(1) + len(found[1].rstrip())) for found in _SENTENCE.finditer(text))
    return [span for span in spans if _WORD.search(text, *span)]


def _stems(text: str) -> list[str]:
    return [_stem(word) for word in _WORD.findall(text)]


def _stem(word: str) -> str:
    return word.lstrip("0") or "0" if word.isdigit() else word.casefold()[:_STEM].removesuffix("s") or "s"


def _leaves(text: str) -> Iterator[tuple[str, Any]]:
    """Each key of a JSON object or list with its value. Other text has none."""
    try:
        held = json.loads(text, parse_int=str, parse_float=str)
    except (ValueError, RecursionError):
        return
    stack = [("", held)] if isinstance(held, dict | list) else []
    while stack:
        key, value = stack.pop()
        if isinstance(value, dict | list):
            yield key, ""
            stack.extend(value.items() if isinstance(value, dict) else (("", item) for item in value))
        else:
            yield key, value


class Source:
    """Indexed once, so that a sentence takes the same time whatever the source's length."""

    def __init__(self, text: str, locale: str = "en") -> None:
        self._locale = locale
        lines, flags = [], defaultdict(set)
        for key, value in _leaves(text):
            name = _HUMP.sub(" ", key)
            lines.append(f"{key} {name} {value if isinstance(value, str) else ''}")
            for stem in _stems(f"{key} {name}"):
                flags[stem].add("null" if value is None else "false" if value is False else "set")
        # A key whose value is false or null has its words in the source, but does not bear them out.
        self._flags = {stem: min(found) for stem, found in flags.items() if "set" not in found}
        self._is_record, text = bool(lines), "\n".join(lines) or text
        self._places, self._runs = defaultdict[str, list[int]](list), set[tuple[str, ...]]()
        for place, (start, end) in enumerate(sentences(text)):
            stems = _stems(text[start:end])
            self._runs.update(pairwise(stems), zip(stems, stems[1:], stems[2:], strict=False))
            for stem in set(stems):
                self._places[stem].append(place)
        self._numbers = {number for _, number in numbers(text, locale)}
        # Prose gives the parts of a date, and 17:00 as 5 pm.
        self._numbers |= {Decimal(digits) for digits in re.findall(r"\d+", text)}
        self._numbers |= {Decimal(int(hour) % 12 or 12) for hour in _AFTERNOON.findall(text)}

    def signs(self, claim: str) -> list[Signs]:
        return [self._of(claim, span) for span in sentences(claim)]

    def _of(self, claim: str, span: Span) -> Signs:
        text = folded(claim[slice(*span)])
        words, stems = _WORD.findall(text), _stems(text)
        absent = [stem not in self._places and not stem.isdigit() for stem in stems]
        new = [word for word, lacks in zip(words, absent, strict=True) if lacks]
        figures = [text[slice(*at)] for at, number in numbers(text, self._locale) if number not in self._numbers]
        names = sum(word[0].isupper() and lacks for word, lacks in zip(words[1:], absent[1:], strict=True))
        pairs, triples = list(pairwise(stems)), list(zip(stems, stems[1:], stems[2:], strict=False))
        known = [self._places[stem] for stem in set(stems) if 0 < len(self._places.get(stem, ())) <= _COMMON]
        together = max(Counter(place for places in known for place in places).values(), default=0)
        flags, negated = Counter(self._flags.get(stem) for stem in stems), bool(_NEGATION.search(text))
        counts = [
            len(words),
            len(new),
            sum(len(word) > _STEM for word in new),
            max((len(list(run)) for lacks, run in groupby(absent) if lacks), default=0),
            names,
            len(figures),
            sum(stem.isdigit() for stem in stems),
            len(known) - together,
            sum(pair not in self._runs for pair in pairs),
            *(flags[flag] * (negated == sense) for flag in ("null", "false") for sense in (False, True)),
        ]
        shares = [
            len(new) / max(len(words), 1),
            together / max(len(set(stems)), 1),
            *(sum(run in self._runs for run in runs) / max(len(runs), 1) for runs in (pairs, triples)),
        ]
        measures = [*map(math.log1p, counts), *shares, negated, text.endswith(":")]
        # Prose about a record shares few words with it, so the same counts mean something else.
        measures += [measure * self._is_record for measure in (*measures, 1)]
        marks = {f"{stem} {self._flags[stem]}" for stem in stems if stem in self._flags} | {*map(_stem, new)}
        return Signs(span, measures, marks, list(dict.fromkeys(figures + new)))
