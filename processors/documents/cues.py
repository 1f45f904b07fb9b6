"""Reading a typed value from a short message with no model: by its form, and by the words beside it."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from datetime import date
from decimal import Decimal
from itertools import islice
from typing import Any

from vouchline.processors.protocols.decider import Objection, fingerprint_of
from vouchline.processors.protocols.extractor import Reading, Wanted
from vouchline.processors.quoting.grounding import occurrences
from vouchline.processors.quoting.patterns import one_of
from vouchline.schemas.quote_values import MINUS, MONTH, NUMBER, SCALED, options_of, words_of
from vouchline.schemas.quotes import Quote, Span
from vouchline.schemas.stable_names import stable_name

_DAY = r"\d{1,2}(?:st|nd|rd|th)?\b"
DATE = re.compile(
    rf"\b(?:\d{{1,4}}([-/.])\d{{1,2}}\1\d{{1,4}}|\d{{1,2}}/\d{{1,2}}"
    rf"|(?:{_DAY}(?: of)? {MONTH}|{MONTH} {_DAY})(?:,? \d{{4}})?)(?<!\.)(?!\w)",
    re.IGNORECASE,
)
_YES_OR_NO = re.compile(r"\b(?:yes|no|true|false)\b(?! +\w)", re.IGNORECASE)
_CODE = re.compile(r"(?<![\w@.-])(?=[\w.-]*[\d@])\w[\w@.-]*\w")
_MONEY = "RM|EUR|USD|GBP"
_AMOUNT = re.compile(
    rf"(?<![\w@#])(?<!\w[{MINUS}])(?<!\d[.,:/'])[{MINUS}]?(?:[$€£]|{_MONEY})?(?:(?<![\w.])\.)?(?>{NUMBER.pattern})"
    rf"(?!\s*%)(?:{SCALED.pattern}|kg|{_MONEY})?(?![\w@]|[{MINUS}:/]\w)"
)
"""Also one that cannot be parsed, or another number would be taken for it."""
_NAMED = re.compile(
    r"\b(?:(order|invoice|receipt|ticket|case|claim|account|customer|booking|reference|ref|item|parcel|room|flight)"
    r"|(\w+) (?:number|no\.?|id|code)(?: is| was)?):? ?$",
    re.IGNORECASE,
)
"""Digits after this are a thing's name."""
_COUNTED = re.compile(r" (minute|hour|day|week|month|year|time|item)s?\b", re.IGNORECASE)
_DENIED = re.compile(r"(\bnot|\bno|n['\u2019]t|\bnever)( \w+)? $", re.IGNORECASE)
_BREAK = re.compile(r"[.,;!?](?:\s|$)|\n|\band\b|\bbut\b")
_PLAIN_WORDS = frozenset(
    words_of("a an the of in on at to is was it its for how what when which many much date number")
)
_REACH, _MOST = 60, 200
THEN = "\n---\n"
"""Stands between the messages of a thread."""


def form_of(hint: Any) -> Any:
    return Decimal if hint in (int, float, Decimal) else hint


def _stems(text: str) -> set[str]:
    return {word[:5] for word in words_of(text) if word not in _PLAIN_WORDS}


@stable_name("Cues")
@dataclass(frozen=True)
class Cues:
    """It takes a value whose clause has words of the field's name or description. `rivals` are the descriptions of
    the other fields of the same form. With none, the only date, number or option in a text needs no such word."""

    rivals: Mapping[str, str] = field(default_factory=dict)
    pure = True

    @property
    def fingerprint(self) -> str:
        return fingerprint_of("cues", self.rivals)

    def extract(self, wanted: Wanted, text: str) -> Reading:
        own, spans = _stems(f"{wanted.name} {wanted.about}"), list(islice(_candidates(wanted, text), _MOST))
        if len(spans) == _MOST:
            return Reading(failure=Objection("declined", f"the text has over {_MOST - 1} such values"))
        others = [_stems(f"{name} {about}") for name, about in self.rivals.items()]
        cued = []
        for start, end in spans:
            before = _BREAK.split(text[max(start - _REACH, 0) : start])[-1]
            after = _BREAK.split(text[end : end + _REACH])[0]
            near = _stems(before) | _stems(" ".join(after.split()[:2]))
            if len(own & near) > max((len(other & near) for other in others), default=0):
                cued.append((start, end))
        alone = not others and wanted.type not in (str, bool)
        turns = {span: text.count(THEN, 0, span[0]) for span in spans}
        # Bare digits may be an order's number or a count of days, unless they answer a clarifying question.
        meant = [span for span in spans if alone and (turns[span] or not text[slice(*span)].isdigit())]
        taken = {span: turns[span] for span in spans if span in meant or span in cued}
        latest = [span for span in taken if taken[span] == max(taken.values())]  # a reply corrects what came before
        return one_of([Quote.at(text, *span) for span in [one for one in latest if one in cued] or latest], wanted)


def _candidates(wanted: Wanted, text: str) -> Iterator[Span]:
    if options := options_of(wanted.type):
        spelt = (" ".join(words_of(option)) for option in options)
        found = (span for words in spelt for span in occurrences(words, text, any_case=True))
        yield from (span for span in found if not _DENIED.search(text[max(span[0] - 24, 0) : span[0]]))
    elif form_of(wanted.type) is Decimal:
        amounts = _AMOUNT.finditer(DATE.sub(lambda f: " " * len(f[0]), text))
        yield from (found.span() for found in amounts if not _is_of_another_thing(wanted, text, *found.span()))
    else:
        yield from (found.span() for found in {date: DATE, bool: _YES_OR_NO, str: _CODE}[wanted.type].finditer(text))


def _is_of_another_thing(wanted: Wanted, text: str, start: int, end: int) -> bool:
    """As in "paid for order 12345" and "paid 3 days ago", unless the field itself speaks of an order, or of days."""
    found = _NAMED.search(text[max(start - _REACH, 0) : start]) or _COUNTED.match(text, end)
    if not (found and text[start:end].isdigit()):
        return False
    own = words_of(f"{wanted.name} {wanted.about}")
    thing = next(filter(None, found.groups())).lower()
    return thing not in _PLAIN_WORDS and not any(word.startswith(thing) for word in own)
