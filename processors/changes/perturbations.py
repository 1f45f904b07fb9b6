"""The ways in which one value of an event can be varied."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from decimal import Decimal
from typing import Any, get_args

from pydantic import BaseModel

from vouchline.processors.introspection.source import nested
from vouchline.processors.introspection.type_hints import NONE, members
from vouchline.schemas.answers import answer_type
from vouchline.schemas.strict_json import json_name
from vouchline.schemas.values import plain

_MOST = 60
"""Of the items of a list, and of the words of a text."""
_DAY, _MONTH = timedelta(days=1), timedelta(days=30)
_STOPS = sorted({*range(1, 17), *(int(16 * 1.3**power) for power in range(80))})

Path = tuple[str | int, ...]


@dataclass(frozen=True, eq=False)
class Axis:
    field: str
    path: Path
    """In the event's JSON."""
    value: Callable[[int], Any]
    """After so many steps, as JSON."""
    stops: Sequence[int]
    size: Callable[[int], float]
    """1 is another option, a doubling, or a month."""
    ordered: bool = False

    @property
    def name(self) -> str:
        return ".".join(map(str, self.path))

    @property
    def samples(self) -> Sequence[int]:
        return [*self.stops[20::12], *self.stops[-1:]] if self.ordered else self.stops[:8]

    def move(self, event: Any, steps: int) -> None:
        for key in self.path[:-1]:
            event = event[key]
        event[self.path[-1]] = self.value(steps)


def axes_of(model: BaseModel, readers: Mapping[str, Sequence[Callable[..., Any]]]) -> Iterator[Axis]:
    """For the fields in `readers`. The texts that their code spells out are tried as values."""
    for name, functions in readers.items():
        codes = (code for function in functions if hasattr(function, "__code__") for code in nested(function.__code__))
        constants = [
            item for code in codes for c in code.co_consts for item in (c if type(c) in (tuple, frozenset) else [c])
        ]
        words = sorted({one for one in constants if type(one) is str and len(one) <= 40})
        field = type(model).model_fields[name]
        yield from _axes(name, (json_name(name, field),), getattr(model, name), field.annotation, words)


def _axes(field: str, path: Path, value: Any, hint: Any, words: list[str]) -> Iterator[Axis]:
    options: list[Any] = [None] * (NONE in members(hint))
    for member in members(hint):
        with suppress(ValueError):
            options += kind.options if (kind := answer_type(member)).is_one_option else ()
    if isinstance(value, BaseModel):
        for name, inner in type(value).model_fields.items():
            yield from _axes(field, (*path, json_name(name, inner)), getattr(value, name), inner.annotation, words)
    elif isinstance(value, list):
        options += [plain(value[:place] + value[place + 1 :]) for place in range(len(value))[:_MOST]]
        for place, item in enumerate(value[:_MOST]):
            yield from _axes(field, (*path, place), item, next(iter(get_args(hint)), Any), words)
    elif isinstance(value, dict):
        for key, item in list(value.items())[:_MOST]:
            yield from _axes(field, (*path, str(plain(key))), item, (Any, *get_args(hint))[-1], words)
    elif type(value) in (int, float, Decimal, date, datetime, timedelta) and not any(options):
        yield from (_ordered(field, path, value, sign) for sign in (1, -1))
    elif type(value) is str and not any(options):
        found = list(re.finditer(r"\S+\s*", value))
        without = [(value[: word.start()] + value[word.end() :]).rstrip() for word in found[:_MOST]]
        options += [*without, *words, ""]
    elif type(value) is bool:
        options.append(not value)
    # A value that is left out tells less than one that is changed, so it comes last.
    values = [plain(value), *sorted((one for one in options if one != plain(value)), key=lambda one: one is None)]
    if values[1:]:
        yield Axis(field, path, values.__getitem__, range(1, len(values)), lambda n: 1 + 9 * (values[n] is None))


def _ordered(field: str, path: Path, value: Any, sign: int) -> Axis:
    step: Any
    unit: Any
    reach: Any
    if isinstance(value, date | timedelta):
        step, unit, reach = _DAY if type(value) is date else timedelta(seconds=1), _MONTH, 120 * _MONTH
        start: Any = value
    else:
        start = Decimal(str(value))
        step = 1 if type(value) is int else Decimal(1).scaleb(min(int(start.as_tuple().exponent), -2))
        unit = abs(start) or 1
        # One step past zero meets a rule about the sign. More would propose a negative price or age.
        reach = abs(start) + step if sign * (start or 1) < 0 else max(1000 * unit, 10**6)
    last = int(reach / step)

    def moved(steps: int) -> Any:
        found = start + sign * steps * step if steps else value
        return plain(type(value)(found) if type(value) in (int, float) else found)

    stops = [stop for stop in _STOPS if stop < last] + [last] * bool(last)
    return Axis(field, path, moved, stops, lambda steps: float(steps * step / unit), ordered=True)
