"""Whether a quote is in its text, and where."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from decimal import Decimal
from functools import lru_cache
from itertools import pairwise
from typing import Any

from vouchline.schemas.quote_values import MINUS, NUMBER, SCALE, parse_as
from vouchline.schemas.quotes import Span
from vouchline.schemas.values import show

_UNSEEN = "\u200b\u200c\u200d\u2060\ufeff\xad"
_ALIKE = ("-\u2010\u2011\u2012\u2013\u2014\u2212", "'\u2018\u2019\u02bc", '"\u201c\u201d\u201e')
_FOLD = {ord(char): group[0] for group in _ALIKE for char in group} | dict.fromkeys(map(ord, _UNSEEN))
_GAP = rf"[\s{_UNSEEN}]"
_CODE = re.compile(r"(?=.*\d{4})(?=.*[A-Za-z])[A-Za-z0-9]{10,}|\d{12,}")
"""Such as an IBAN or a card number, which people type in groups."""
_UNSPACED_SCRIPTS = "\u2e80"
_CURRENCY = re.compile(r"(?<![^\W\d])(RM|Rs|kr|R|[A-Z]{3})\Z")


def folded(text: str) -> str:
    return " ".join(text.translate(_FOLD).split())


def flaw(quote: Mapping[str, Any], text: str) -> str | None:
    """Why it is no quote of `text`."""
    start, end = quote["start"], quote["end"]
    if not 0 <= start < end <= len(text) or text[start:end] != quote["text"] or not quote["text"].strip():
        return f"{show(quote['text'])} is not the text from {start} to {end}"
    return None if is_whole(text, start, end) else f"{show(quote['text'])} is only a part of a word or number there"


def is_whole(text: str, start: int, end: int) -> bool:
    """Whether it cuts no word, number, sign or grouped code."""
    before, quote, after = (
        part.translate(_FOLD) for part in (text[max(start - 12, 0) : start], text[start:end], text[end : end + 12])
    )
    if not quote:
        return False
    if quote[0].isdigit() and re.search(r"(\d[.,']|(?<![\w.])\.|(?<![\w-])-[$€£]?)\Z", before):
        return False
    if quote[0] in "$€£" and re.search(r"(?<![\w-])-\Z", before):
        return False
    if quote[-1].isdigit() and re.match(r"[.,']\d", after) and not _is_list(quote, after):
        return False
    if _joined(before[-1:], quote[0]) and not (quote[0].isdigit() and _is_currency(before)):
        return False
    if _joined(quote[-1], after[:1]) and not (after[0].isalpha() and re.search(r"\d[.,]\d\d$", quote)):
        return False
    return not _goes_on(before, quote, after)


def cuts_amount(text: str, start: int, end: int, locale: str) -> bool:
    """Whether a quote that is read as a number leaves out a sign, a scale or a group of thousands."""
    from babel.numbers import get_group_symbol

    before, quote, after = text[max(start - 12, 0) : start], text[start:end], text[end : end + 12]
    gap = "[ \xa0\u202f]" if get_group_symbol(locale).isspace() else "[\xa0\u202f]"
    signed = rf"(?<![{MINUS}\w])[{MINUS}](?:(?:[$€£¥₹]|[A-Z]{{2,3}}) ?)?\Z"
    return bool(
        re.search(signed, before)
        or re.fullmatch(r"\d[.,]\d", quote[-2:] + after[:1])
        or re.fullmatch(r"\d[.,]\d", before[-1:] + quote[:2])
        or (re.match(r"\d{3}(?!\d)", quote) and re.search(rf"\d{gap}\Z", before))
        or (quote[-1].isdigit() and re.match(rf"{gap}\d{{3}}(?!\d)|[{MINUS}](?!\S)|[kKMB]\b| ?(?i:{SCALE})\b", after))
    )


def _is_list(quote: str, after: str) -> bool:
    """As where a date is followed by a comma and the time."""
    return after[0] == "," and bool(re.search(r"\d[/-]\d+$", quote))


def _joined(left: str, right: str) -> bool:
    return left.isalnum() and right.isalnum() and max(left, right) < _UNSPACED_SCRIPTS


def _is_currency(before: str) -> bool:
    from babel.numbers import is_currency

    found = _CURRENCY.search(before)
    return found is not None and (len(found[1]) < 3 or is_currency(found[1]))


def _goes_on(before: str, quote: str, after: str) -> bool:
    groups = quote.split()
    if len(groups) < 2 or any(len(group) != 4 for group in groups[:-1]) or not _CODE.fullmatch("".join(groups)):
        return False
    longer = len(groups[-1]) == 4 and re.match(r" (?=[A-Z]*\d)[A-Z0-9]{1,4}(?![\w]|[.,]\d)", after)
    return bool(longer or re.search(r"(?<!\w)(?=[A-Z]*\d)[A-Z0-9]{4} \Z", before))


@lru_cache(maxsize=256)
def _pattern(wanted: str, flags: int) -> re.Pattern[str]:
    """Space may differ, except that it may neither split nor join words and numbers."""
    code = bool(_CODE.fullmatch(wanted.replace(" ", "")))
    marks = [(found[1], bool(found[2])) for found in re.finditer(r"(\S)( ?)", wanted)]
    pieces = []
    for (char, spaced), (following, _) in pairwise([*marks, ("", False)]):
        pieces.append(next((f"[{re.escape(group)}]" for group in _ALIKE if char == group[0]), re.escape(char)))
        tight = (char.isalnum() or char in ".,") and following.isdigit() and char.isdigit() | (not spaced)
        if following and not code and (tight or (char.isalnum() and following.isalnum())):
            pieces.append(f"{_GAP}++" if spaced else f"[{_UNSEEN}]*+")
        elif following:
            pieces.append(f"{_GAP}*+")
    return re.compile("".join(pieces), flags)


def occurrences(wanted: str, text: str, within: Sequence[Span] = (), any_case: bool = False) -> Iterator[Span]:
    """Where `text` has it whole, whatever its spaces, dashes, quotation marks and zero-width characters."""
    if not (wanted := folded(wanted)) or len(wanted.replace(" ", "")) > len(text):
        return
    pattern = _pattern(wanted, re.IGNORECASE if any_case else 0)
    for start, end in within or [(0, len(text))]:
        yield from (found.span() for found in pattern.finditer(text, start, end) if is_whole(text, *found.span()))


def numbers(text: str, locale: str = "en") -> Iterator[tuple[Span, Decimal]]:
    """Each that stands by itself, with its sign."""
    for found in NUMBER.finditer(text):
        lead = re.search(
            rf"((?<![{MINUS}\w])[{MINUS}][$€£]?)?((?<![\w.])\.)?\Z", text[max(found.start() - 4, 0) : found.start()]
        )
        span = found.start() - len(lead[0] if lead else ""), found.end()
        if is_whole(text, *span):
            with suppress(ValueError):
                yield span, parse_as(Decimal, text[slice(*span)], locale)


def locate(value: Any, text: str, within: Sequence[Span] = (), locale: str = "en") -> Span | None:
    """The first place that states a text, or a number however it is written."""
    if isinstance(value, str):
        return next(occurrences(value, text, within), None)
    wanted = Decimal(str(value))
    inside = (span for span, number in numbers(text, locale) if number == wanted)
    return next((span for span in inside if not within or any(a <= span[0] < b for a, b in within)), None)
