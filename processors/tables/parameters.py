"""The changes of an app's parameters, and the value that they put in force at a time."""

import math
import re
from bisect import bisect_right
from contextlib import suppress
from decimal import Decimal
from operator import attrgetter
from typing import Any, NamedTuple

from pydantic import ValidationError
from pydantic.fields import FieldInfo

from vouchline.processors.cases.failures import Failure
from vouchline.processors.introspection.type_hints import ValueType, spell
from vouchline.processors.tables.joins import InForce
from vouchline.schemas.errors import InvalidEvent
from vouchline.schemas.strict_json import read_object, unrounded
from vouchline.schemas.values import dump, parse, plain

_SINCE = attrgetter("since")
_BOUNDS = {"gt": ">", "ge": ">=", "lt": "<", "le": "<=", "min_length": "length >=", "max_length": "length <="}


def stored_value(name: str, hint: Any, value: Any) -> Any:
    """A value for the parameter `name`, as the trace records it. Raises InvalidEvent if it is not of its type."""
    value_type = ValueType(hint)
    try:
        given = plain(value)
        typed = value_type.restore(given)
        stored = plain(typed)
        if type(given) is bool and type(stored) is not bool:
            raise ValueError("a boolean is not a number")
        if isinstance(typed, float | Decimal) and not math.isfinite(typed):
            raise ValueError("it is not a finite number")
        if value_type.restore(stored) != typed:
            raise ValueError("it does not survive being stored")
        dump(stored)
    except ValueError as error:
        why = _complaints(error) if isinstance(error, ValidationError) else error
        raise InvalidEvent(f"{name} is of type {type_in_words(hint)}: {why}") from None
    return stored


def type_in_words(hint: Any) -> str:
    """A type with its bounds, such as "Decimal (> 0)"."""
    field = FieldInfo.from_annotation(hint)
    bounds = [
        f"{words} {bound}"
        for mark in field.metadata
        for key, words in _BOUNDS.items()
        if (bound := getattr(mark, key, None)) is not None
    ]
    name = re.sub(r"('[^']*')|(?:[\w<>]+\.)+(?=[A-Za-z])", r"\1", spell(field.annotation))  # with no modules' names
    return f"{name} ({', '.join(bounds)})" if bounds else name


def value_in_text(name: str, hint: Any, text: str) -> Any:
    """As `stored_value`, for what somebody typed. It is read as text if the type takes that, and otherwise as JSON."""
    readings: list[Any] = [text]
    with suppress(InvalidEvent, ValueError):
        parse(text.encode())  # it must be one value
        parsed = unrounded(read_object(b'{"value":%s}' % text.encode()))["value"]
        readings.insert(0 if hint is Any or text == "null" or text[0] == '"' else 1, parsed)
    for reading in readings[:-1]:
        with suppress(InvalidEvent):
            return stored_value(name, hint, reading)
    return stored_value(name, hint, readings[-1])


def _complaints(error: ValidationError) -> str:
    """They show no value, as the parameter may be sensitive."""
    problems = error.errors()[:5]
    return "; ".join(": ".join([*map(str, problem["loc"][1:]), problem["msg"]]) for problem in problems)


class Setting(NamedTuple):
    """One change of a parameter."""

    since: int
    id: bytes
    value: InForce | Failure


class Settings:
    """Every change of every parameter. Of two that hold from the same time, the one that was added last counts."""

    def __init__(self) -> None:
        self._changes: dict[str, list[Setting]] = {}

    def add(self, name: str, setting: Setting) -> None:
        changes = self._changes.get(name, [])
        place = bisect_right(changes, setting.since, key=_SINCE)
        self._changes[name] = [*changes[:place], setting, *changes[place:]]  # another thread may be reading

    def remove(self, name: str, id: bytes) -> None:
        self._changes[name] = [setting for setting in self._changes.get(name, ()) if setting.id != id]

    def clear(self, name: str) -> None:
        self._changes.pop(name, None)

    def of(self, name: str) -> list[Setting]:
        """A parameter's changes, in the order in which they take effect."""
        return self._changes.get(name, [])

    def at(self, name: str, time: int) -> InForce | Failure | None:
        """The value in force at `time`, or None if no change holds by then."""
        changes = self._changes.get(name, ())
        after = bisect_right(changes, time, key=_SINCE)
        return changes[after - 1].value if after else None
