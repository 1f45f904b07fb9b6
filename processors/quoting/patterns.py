"""Extractors that are plain code: a regular expression, or a function of the text."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from vouchline.processors.introspection.fingerprint import Fingerprints
from vouchline.processors.protocols.decider import Objection, fingerprint_of
from vouchline.processors.protocols.extractor import Reading, Wanted
from vouchline.processors.quoting.grounding import is_whole, locate
from vouchline.schemas.errors import Abstain
from vouchline.schemas.quotes import NOT_STATED, Quote
from vouchline.schemas.values import show


@dataclass(frozen=True)
class PatternExtractor:
    """Quotes the first group of a regular expression. Matches with different values give no answer."""

    expression: re.Pattern[str]
    pure = True

    @property
    def fingerprint(self) -> str:
        return fingerprint_of("pattern", self.expression.pattern, self.expression.flags)

    def extract(self, wanted: Wanted, text: str) -> Reading:
        quotes = [quote for quote in map(Quote[Any].matched, self.expression.finditer(text)) if quote.text.strip()]
        whole = [quote for quote in quotes if is_whole(text, quote.start, quote.end)]
        return one_of(whole or quotes, wanted)  # one that cuts a word is refused later, with that as the reason


def one_of(quotes: list[Quote[Any]], wanted: Wanted) -> Reading:
    """The first quote if all have the same value, "not stated" if there is none, and otherwise a failure."""
    by_value: dict[Any, Quote[Any]] = {}
    for quote in quotes:
        try:
            by_value.setdefault(wanted.parse(quote.text), quote)
        except ValueError:
            by_value.setdefault(quote.text, quote)
        if len(by_value) > 1:
            both = " and ".join(show(one.text) for one in by_value.values())
            return Reading(failure=Objection("declined", f"the text has both {both}"))
    return Reading(next(iter(by_value.values()), None), 1.0)


@dataclass(frozen=True)
class FunctionExtractor:
    """Calls a function of the text, which returns a `Quote`, a match, a piece of the text, or None for "not stated"."""

    function: Callable[[str], Any]
    pure = True

    @property
    def fingerprint(self) -> str:
        name = getattr(self.function, "__name__", "function")
        return fingerprint_of(name, Fingerprints([self.function]).of(name, self.function))

    def extract(self, wanted: Wanted, text: str) -> Reading:
        try:
            found = self.function(text)
        except Abstain as error:
            return Reading(failure=Objection("declined", str(error)))
        if found is None or found is NOT_STATED:
            return Reading(None, 1.0)
        if isinstance(found, str):
            span = locate(found, text)
            found = Quote.at(text, *span) if span else Quote(text=found, start=0, end=0)  # which is refused later
        quote = Quote.matched(found) if isinstance(found, re.Match) else found
        if not isinstance(quote, Quote):
            raise TypeError(f"it gave a {type(found).__name__}, and must give a Quote, a match, a str or None")
        return Reading(quote, 1.0 if quote.confidence is None else quote.confidence)
