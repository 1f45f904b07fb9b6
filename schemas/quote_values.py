"""A quote's text as a typed value. What could mean two things is refused."""

import re
import warnings
from datetime import date, datetime
from decimal import Decimal
from enum import Enum
from functools import lru_cache
from typing import Any, Literal, get_args, get_origin

from pydantic import TypeAdapter

from vouchline.schemas.values import show

MINUS = "-\u2212\u2013"
NUMBER = re.compile(r"\d(?:\d|[.,'\u2019](?=\d)|[\xa0\u202f](?=\d{3}(?!\d)))*", re.ASCII)
SCALE = r"(?:hundred|thousand|[mb]illion|trillion|lakh|crore)s?|mil|mio|mrd|mn|bn"
MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)(?:uary|ruary|ch|il|e|y|ust|t|tember|ober|ember)?\b\.?"
SCALED = re.compile(rf"\s*[%¢]|(?:B|MM|p)\b|\s*(?i:{SCALE}|k|m|cr|cents?|pence|per ?cent)\b")
_DASH = f"[{MINUS}\u2010\u2011\u2012\u2014]"
_CURRENCY = r"(?:[A-Z]{0,3}[^\w\s.,:()-]|[A-Z]{1,3}|Rs\.?|kr)"
_DAYS = re.compile(rf"(?<![\d:])\d\d?(?:st|nd|rd|th)? ?(?:{_DASH}|and) ?\d\d?(?![\d:])")
_LONGEST = 200
_BOOL = TypeAdapter(bool)


def is_parsable(hint: Any) -> bool:
    return hint in (str, int, float, Decimal, date, bool) or bool(options_of(hint))


def options_of(hint: Any) -> tuple[Any, ...]:
    if get_origin(hint) is Literal:
        return get_args(hint)
    return tuple(hint) if isinstance(hint, type) and issubclass(hint, Enum) else ()


def words_of(text: object) -> list[str]:
    return re.findall(r"[^\W_]+", str(text.value if isinstance(text, Enum) else text).casefold())


def parse_as(hint: Any, text: str, locale: str = "en") -> Any:
    """Raises ValueError. A `locale` with a territory, such as en_GB, says whether the day or the month comes first."""
    if hint is str:
        return " ".join(text.split())
    try:
        if len(text) > _LONGEST:
            raise ValueError("is too long")
        if options := options_of(hint):
            return _option(options, text)
        return (
            _date(text, locale) if hint is date else _yes_or_no(text) if hint is bool else _number(hint, text, locale)
        )
    except ValueError as error:
        raise ValueError(f"{show(text)} {error}") from None


def _option(options: tuple[Any, ...], text: str) -> Any:
    for option in options:
        if words_of(text) in (words_of(option), words_of(getattr(option, "name", option))):
            return option
    raise ValueError("is none of the options")


def _yes_or_no(text: str) -> bool:
    try:
        return _BOOL.validate_python(text.strip(" .!\n"))
    except ValueError:
        raise ValueError("is neither yes nor no") from None


def _number(hint: Any, text: str, locale: str) -> Any:
    from babel.numbers import parse_decimal

    found = list(NUMBER.finditer(text))
    if len(found) != 1 or SCALED.match(text, found[0].end()) or any(c.isnumeric() for c in NUMBER.sub("", text)):
        raise ValueError("is not one plain number")
    before, digits, after = text[: found[0].start()], found[0][0], text[found[0].end() :]
    if before.endswith((".", ",")) and not (before[-2:-1].isalpha() or before.endswith("..")):
        before, digits = before[:-1], f"0{before[-1]}{digits}"
    try:
        # Strict parsing holds the groups of thousands to the locale, and would refuse a leading zero too.
        number = parse_decimal(re.sub(r"^0+(?=\d)", "", digits), locale, strict=not digits.isdigit())
    except ValueError:
        raise ValueError(f"is no number as the locale {locale} writes them") from None
    number = number.copy_negate() if _is_negative(before, after) else number
    if hint is int and number != int(number):
        raise ValueError("is no whole number")
    return hint(number)


def _is_negative(before: str, after: str) -> bool:
    """A dash may only part a label from its number, and brackets may only repeat one, as in "thirty (30) days"."""
    if (
        re.search(rf"(?<![{MINUS}\w])[{MINUS}](?:{_CURRENCY} ?)?\Z", before)
        or re.fullmatch(rf"[{MINUS}]\s*", after)
        or (re.fullmatch(rf"\s*{_CURRENCY}? ?\({_CURRENCY}? ?", before) and re.fullmatch(r"\)[.,;]?\s*", after))
    ):
        return True
    if re.search(rf"(?:{_DASH}|\(|\b[Mm]inus)\s*{_CURRENCY}?\s*\Z", before) or re.match(rf" ?{_DASH}(?!\w)", after):
        raise ValueError("may or may not be negative")
    return False


def _date(text: str, locale: str) -> date:
    """It is read under each order that the locale allows, and with two sets of defaults, and must come out the same."""
    from dateutil import parser

    readings: set[tuple[str, date, bool]] = set()
    year_first = bool(re.match(r"\D*(\d{4}\D|(19|20)\d\d(0\d|1[0-2])\d\d\b)|.*\b\d{4}[-/.]\d\d?[-/.]\d", text))
    orders = ("ymd",) if year_first else _orders(locale)
    if not year_first and orders == ("ymd",) and re.search(r"\d{4}", text):
        orders = "dmy", "mdy"  # the locale does not say how to read a date that ends with its year
    short = re.search(r"(?<![\d:])(\d\d)([-/.])\d\d\2\d\d(?!\d)", text)
    if short and "mdy" in orders and not year_first and (len(orders) > 1 or int(short[1]) > 12):
        orders = "dmy", "mdy", "ymd"  # the locale does not say which end has the year
    if _DAYS.search(text) and re.search(rf"\b{MONTH}", text, re.IGNORECASE):
        raise ValueError("is more than one day")
    for order in orders:
        for default in (datetime(2004, 1, 1), datetime(2008, 3, 20)):  # over a week apart, as a weekday moves them
            try:
                with warnings.catch_warnings(action="ignore"):
                    found = parser.parse(
                        text, default=default, dayfirst=order == "dmy", yearfirst=order == "ymd", ignoretz=True
                    )
            except (ValueError, OverflowError, ArithmeticError):
                raise ValueError("is no date") from None
            if found.year < 1000:
                raise ValueError("is no date")
            # The library takes a short year to lie near today, which would not replay.
            year = found.year if str(found.year) in text else _century(found.year % 100)
            readings.add((order, found.date().replace(year=year), found.year == default.year))
    if all(defaulted for *_, defaulted in readings):
        raise ValueError("has no year")
    if len({(order, day) for order, day, _ in readings}) > len({order for order, *_ in readings}):
        raise ValueError("lacks the day or the month")
    if len(days := {day for _, day, _ in readings}) > 1:
        other = "year" if "ymd" in orders else "month"
        raise ValueError(f"could be day first or {other} first; give a locale with a territory, such as en_GB")
    return days.pop()


def _century(year: int) -> int:
    return year + (1900 if year >= 69 else 2000)


@lru_cache
def _orders(locale: str) -> tuple[str, ...]:
    from babel import Locale

    known = Locale.parse(locale)
    if known.language == "en" and not known.territory:
        return "dmy", "mdy"
    return ("".join(dict.fromkeys(re.findall("[dmy]", known.date_formats["short"].pattern.lower()))),)


def require_locale(locale: str) -> None:
    try:
        if locale != "en":
            _orders(locale)
    except Exception:  # Babel's errors have no common root
        raise ValueError(f"{locale!r} is no locale; write it as in en_GB") from None
