"""JSON values as clingo's symbols, and back. Data never passes through a program's text."""

from collections.abc import Iterator
from typing import Any

from clingo import Function, Number, String, Symbol, SymbolType, Tuple_

from vouchline.processors.solving.program import LARGEST, Failure


def facts(name: str, value: Any) -> Iterator[Symbol]:
    """A list gives a fact for each item, a mapping one for each pair, and None gives none."""
    items = map(list, value.items()) if isinstance(value, dict) else value if isinstance(value, list) else [value]
    for item in items:
        if item is not None:
            parts = item.values() if isinstance(item, dict) else item if isinstance(item, list) else [item]
            yield Function(name, [_symbol(name, part) for part in parts])


def _symbol(name: str, value: Any) -> Symbol:
    if isinstance(value, list | dict):
        return Tuple_([_symbol(name, item) for item in (value.values() if isinstance(value, dict) else value)])
    if value is None or isinstance(value, bool):
        return Function(str(value).lower())
    if isinstance(value, str) and "\0" not in value:
        return String(value)
    if isinstance(value, int | float) and value == int(value) and abs(value) <= LARGEST:
        return Number(int(value))
    raise Failure("declined", f"{name} holds {value!r:.80}; clingo takes text, and whole numbers up to {LARGEST}")


def plain(symbol: Symbol) -> Any:
    if symbol.type is SymbolType.Number:
        return symbol.number
    if symbol.type is SymbolType.String:
        return symbol.string
    if symbol.type is SymbolType.Function and not symbol.name:
        return list(map(plain, symbol.arguments))
    return str(symbol)


def key(symbol: Symbol) -> str:
    return symbol.string if symbol.type is SymbolType.String else str(symbol)
