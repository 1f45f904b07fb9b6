"""Converts JSON values to clingo's symbols and back, so that data never passes through a program's text."""

from collections.abc import Iterator
from typing import Any

from clingo import Function, Number, String, Symbol, SymbolType, Tuple_

from vouchline.processors.solving.program import LARGEST, ProgramError


def facts(name: str, value: Any) -> Iterator[Symbol]:
    """The facts of the predicate `name`: one for each item of a list or pair of a mapping, or one for a scalar.

    None gives no fact. An item that is itself a list or a mapping supplies several arguments.
    """
    items = [list(pair) for pair in value.items()] if isinstance(value, dict) else _parts(value)
    for item in items:
        if item is not None:
            yield Function(name, [_symbol(name, part) for part in _parts(item)])


def _parts(value: Any) -> list[Any]:
    """A mapping's values, a list's items, or else the value alone."""
    if isinstance(value, dict):
        return list(value.values())
    return value if isinstance(value, list) else [value]


def _symbol(name: str, value: Any) -> Symbol:
    """A value as a term. `name` is its predicate, for the error message."""
    if isinstance(value, list | dict):
        return Tuple_([_symbol(name, item) for item in _parts(value)])
    if value is None or isinstance(value, bool):
        return Function(str(value).lower())
    if isinstance(value, str) and "\0" not in value:
        return String(value)
    if isinstance(value, int | float) and value == int(value) and abs(value) <= LARGEST:
        return Number(int(value))
    raise ProgramError("declined", f"{name} holds {value!r:.80}; clingo takes text, and whole numbers up to {LARGEST}")


def plain(symbol: Symbol) -> Any:
    """A symbol as JSON: a number, a string, a list for a tuple, or else its text."""
    if symbol.type is SymbolType.Number:
        return symbol.number
    if symbol.type is SymbolType.String:
        return symbol.string
    if symbol.type is SymbolType.Function and not symbol.name:
        return list(map(plain, symbol.arguments))
    return str(symbol)


def key(symbol: Symbol) -> str:
    """A symbol as the key of a JSON object. A string loses its quotation marks."""
    return symbol.string if symbol.type is SymbolType.String else str(symbol)
