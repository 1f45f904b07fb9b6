"""Facts as a decider sees them: text, numbers and categories."""

import math
from collections.abc import Callable, Mapping
from datetime import date, timedelta
from decimal import Decimal
from enum import Enum
from typing import Any, Literal, get_origin

from vouchline.processors.introspection.type_hints import NONE, members
from vouchline.processors.protocols.decider import InputKind, Row
from vouchline.schemas.errors import Abstain
from vouchline.schemas.values import dump, millis, plain

_DAY = timedelta(days=1)


def kind_of(hint: Any) -> InputKind:
    """How a decider sees a value of this type. Whatever is no category or number is text, as JSON if need be."""
    given = [member for member in members(hint) if member is not NONE]
    if all(get_origin(member) is Literal or _is(member, bool | Enum) for member in given):
        return "category"
    return "number" if all(_is(member, int | float | Decimal | date | timedelta) for member in given) else "text"


def _is(hint: Any, classes: Any) -> bool:
    return isinstance(hint, type) and issubclass(hint, classes)


def row_maker(kinds: Mapping[str, InputKind]) -> Callable[..., Row]:
    """A function that makes a decider's row of the facts, given in the order of `kinds`. It ignores further ones."""
    by_kind = {"text": _text, "number": _number, "category": plain}
    converters = {name: by_kind[kind] for name, kind in kinds.items()}
    return lambda *values: {
        name: None if value is None else convert(value)
        for (name, convert), value in zip(converters.items(), values, strict=False)
    }


def _text(value: Any) -> str:
    value = plain(value)
    return value if isinstance(value, str) else dump(value).decode()


def _number(value: Any) -> float:
    """A value as a float. Dates and timedeltas count in days."""
    if isinstance(value, date):
        value = timedelta(milliseconds=millis(value))
    number = value / _DAY if isinstance(value, timedelta) else float(value)
    if not math.isfinite(number):
        raise Abstain("an input is not a finite number")
    return number
