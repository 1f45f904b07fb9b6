"""Python values as JSON: how they are parsed, recorded and shown."""

import dataclasses
import json
import math
import time
from collections import deque
from collections.abc import Iterator, Mapping
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from enum import Enum
from functools import lru_cache
from typing import Any

import jiter
from pydantic import BaseModel
from pydantic_core import to_json, to_jsonable_python

AS_IS = frozenset({str, int, bool, type(None)})
"""Types whose values are recorded unchanged."""

MAX_DEPTH = 64
TOO_DEEP = f"it is nested past the limit of {MAX_DEPTH} levels"

_SHOWN = 200
"""The most characters of a value in a reason."""
_SHOWN_AS_TEXT = frozenset({float, Decimal, date, datetime, timedelta})
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)

dump = to_json
"""Compact JSON bytes, with the keys in the order that they have."""


def parse(raw: bytes) -> Any:
    """Parse strict JSON: no repeated key, NaN or lone surrogate."""
    return jiter.from_json(raw, allow_inf_nan=False, catch_duplicate_keys=True, cache_mode="keys")


def canonical(value: Any) -> bytes:
    """JSON that is the same for equal values, whatever the order of their keys."""
    return json.dumps(plain(value), sort_keys=True).encode()


def plain(value: Any) -> Any:
    """A JSON snapshot of `value` that is the same in every process. Raises ValueError if there is none."""
    if type(value) in AS_IS:
        return value
    if isinstance(value, Enum):
        return plain(value.value)
    if isinstance(value, float | Decimal):
        if math.isnan(value):
            raise ValueError("it is not a number")
        return float(value) if isinstance(value, float) and math.isfinite(value) else str(value)
    if isinstance(value, list | tuple | deque):
        return [plain(item) for item in value]
    if isinstance(value, Mapping):
        return {str(plain(key)): plain(item) for key, item in value.items()}
    if isinstance(value, set | frozenset):
        return sorted(map(plain, value), key=dump)
    if isinstance(value, BaseModel):
        return plain(dict(value))
    if dataclasses.is_dataclass(value):
        return {field.name: plain(getattr(value, field.name)) for field in dataclasses.fields(value)}
    if hasattr(value, "tolist"):
        return plain(value.tolist())
    if isinstance(value, Iterator):
        raise ValueError("an iterator can be read only once; return a list")
    return to_jsonable_python(value, bytes_mode="base64", fallback=_attributes)


def _attributes(value: object) -> Any:
    """The JSON form of an object that pydantic does not know."""
    if not hasattr(value, "__dict__"):
        raise ValueError(f"a {type(value).__name__} has no JSON form")
    return plain(vars(value))


def show(value: Any) -> str:
    """`value` as it reads in a reason."""
    kind = type(value)
    if kind in AS_IS:
        text = repr(value)
    elif kind in _SHOWN_AS_TEXT:
        text = str(value)
    else:
        text = repr(plain(value))
    return text if len(text) <= _SHOWN else clip(text)


def clip(text: str, limit: int = _SHOWN) -> str:
    """Cut a text down to `limit` characters, the last of which is then an ellipsis."""
    return text if len(text) <= limit else text[: limit - 1] + "…"


def now() -> int:
    """The wall clock in milliseconds since 1970, the unit of every stored time."""
    return time.time_ns() // 1_000_000


def millis(moment: date) -> int:
    """Milliseconds since 1970. A date or naive datetime counts as UTC, so that the host's zone changes nothing."""
    if not isinstance(moment, datetime):
        moment = datetime(moment.year, moment.month, moment.day)
    aware = moment if moment.tzinfo else moment.replace(tzinfo=UTC)
    return (aware - _EPOCH) // timedelta(milliseconds=1)


@lru_cache(maxsize=16)
def iso(at: int) -> str:
    """Milliseconds since 1970 as ISO 8601 in UTC."""
    return f"{_second(at // 1000)}.{at % 1000:03}Z"


@lru_cache(maxsize=16)
def _second(seconds: int) -> str:
    return (_EPOCH + timedelta(seconds=seconds)).isoformat().removesuffix("+00:00")


def texts_in(value: Any) -> Iterator[str]:
    """Each string within a JSON value, other than the keys."""
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from texts_in(item)
