"""The kinds of value that an argument can have."""

import re
from argparse import ArgumentTypeError
from contextlib import suppress
from datetime import UTC, datetime, timedelta

MOMENT = "an ISO 8601 date or time, in UTC unless it has a zone, or a span ago, such as 30m, 12h or 7d"
_UNITS = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days"}


def address(text: str) -> tuple[str, int]:
    host, _, port = text.rpartition(":")
    if not port.isdecimal() or int(port) > 65_535:
        raise ArgumentTypeError(f"{text!r} is neither PORT nor HOST:PORT")
    return host or "127.0.0.1", int(port)


def moment(text: str) -> datetime:
    """In UTC, with no zone, as the store has its times."""
    try:
        if text[:-1].isdecimal() and text[-1] in _UNITS:
            found = datetime.now(UTC) - timedelta(**{_UNITS[text[-1]]: int(text[:-1])})
        else:
            found = datetime.fromisoformat(text)
        return found.astimezone(UTC).replace(tzinfo=None) if found.tzinfo else found
    except (ValueError, OverflowError):
        raise ArgumentTypeError(f"{text!r} is not {MOMENT}") from None


def whole(text: str) -> int:
    if not text.isdecimal():
        raise ArgumentTypeError(f"{text!r} is no whole number")
    return int(text)


def positive(text: str) -> int:
    if not text.isdecimal() or not int(text):
        raise ArgumentTypeError(f"{text!r} is no whole number above 0")
    return int(text)


def rate(text: str) -> float:
    with suppress(ValueError):
        if 0 < float(text) < 1:
            return float(text)
    raise ArgumentTypeError(f"{text!r} is no number between 0 and 1")


def allowance(text: str) -> tuple[float, bool]:
    """A number, and whether it is a percentage."""
    if not re.fullmatch(r"\d+|\d+(\.\d+)? ?%", text):
        raise ArgumentTypeError(f"{text!r} is neither a number of cases nor a share such as 0.5%")
    return float(text.rstrip(" %")), text.endswith("%")
