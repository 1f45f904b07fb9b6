"""Puts a solution's rows in the order that people expect. clingo's has day10 before day2, and Friday first."""

import re
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from vouchline.schemas.solutions import Solution

_WEEK = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")


def in_order(solution: Solution) -> Solution:
    """The solution with its rows, its witnesses and its assignment sorted."""
    assignment = {name: solution.assignment[name] for name in ordered(solution.assignment)}
    witnesses = list(map(ordered, solution.witnesses))
    return solution.model_copy(
        update={"rows": ordered(solution.rows), "witnesses": witnesses, "assignment": assignment}
    )


def ordered(values: Iterable[Any]) -> list[Any]:
    """Numbers, names and lists of them, sorted. Lists are compared item by item."""
    listed = list(values)
    return sorted(listed, key=_key_among(listed))


def _key_among(values: Sequence[Any]) -> Callable[[Any], Any]:
    if values and all(isinstance(value, list) for value in values):
        places = range(max(map(len, values)))
        keys = [_key_among([value[place] for value in values if place < len(value)]) for place in places]
        return lambda value: [key(item) for key, item in zip(keys, value, strict=False)]
    if all(_weekday(value) is not None for value in values):
        return _weekday
    return _natural


def _weekday(value: Any) -> int | None:
    if not isinstance(value, str) or len(value) < 2:
        return None
    return next((number for number, day in enumerate(_WEEK) if day.startswith(value.lower())), None)


def _natural(value: Any) -> tuple[int, Any]:
    """Numbers come first, then names with their digits as numbers, and then lists."""
    if isinstance(value, list):
        return 2, list(map(_natural, value))
    if re.fullmatch(r"-?[0-9]{1,10}", str(value)):
        return 0, int(value)
    pieces = re.split(r"([0-9]{1,18})", str(value).casefold())
    return 1, [int(piece) if place % 2 else piece for place, piece in enumerate(pieces)]
