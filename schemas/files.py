"""Events in a file: JSON Lines, JSON or CSV."""

import io
import json
import re
import sys
from collections.abc import Collection, Iterable, Iterator
from itertools import chain
from pathlib import Path

from pydantic import BaseModel

from vouchline.schemas.errors import InvalidEvent, VouchlineError
from vouchline.schemas.spreadsheets import NOT_UTF8, Row, csv_rows

_BETWEEN = re.compile(r"\s*,?\s*")


def rows(name: str, model: type[BaseModel], hidden: Collection[str] = ()) -> Iterator[Row]:
    """`-` is standard input. A row that cannot be read is given as its error; so the rest can go on.

    No error shows a cell of the columns that are `hidden`.
    """
    try:
        stream = sys.stdin.buffer if name == "-" else Path(name).open("rb")  # noqa: SIM115
    except OSError as error:
        raise VouchlineError(f"cannot read {name}: {error.strerror}") from None
    with io.TextIOWrapper(stream, "utf-8-sig", "surrogateescape", newline="") as file:
        opening = []
        for line in file:
            opening.append(line)
            if line.strip():
                break
        first, lines, suffix = "".join(opening).strip(), chain(opening, file), Path(name).suffix.lower()
        source = "standard input" if name == "-" else name
        if "\0" in first:
            raise VouchlineError(f"{source}, line {len(opening)}, column 1: {NOT_UTF8}")
        if suffix in (".jsonl", ".ndjson") or (first.startswith("{") and first.endswith("}")):
            yield from _lines(lines)
        elif suffix == ".json" or first.startswith(("{", "[")):
            yield from _document("".join(lines))
        else:
            yield from csv_rows(lines, first, model, source, hidden)


def _lines(lines: Iterable[str]) -> Iterator[Row]:
    return (_row(number, line.rstrip()) for number, line in enumerate(lines, 1) if line.strip())


def _document(text: str) -> Iterator[Row]:
    """Each object of an array, or of several in a row, exactly as it is written."""
    listed = text.lstrip().startswith("[")
    at, line, counted = text.index("[") + 1 if listed else 0, 1, 0
    decoder = json.JSONDecoder(parse_int=str, parse_float=str)
    while True:
        at = next(_BETWEEN.finditer(text, at)).end()
        line, counted = line + text.count("\n", counted, at), at
        if (text.startswith("]", at) and not text[at + 1 :].strip()) if listed else at == len(text):
            return
        try:
            end = decoder.raw_decode(text, at)[1]
        except json.JSONDecodeError as error:
            yield Row(error.lineno, InvalidEvent(f"column {error.colno}: {error.msg}; nothing after it was read"))
            return
        except RecursionError:
            yield Row(line, InvalidEvent("it is nested too deeply; nothing after it was read"))
            return
        yield _row(line, text[at:end])
        at = end


def _row(line: int, text: str) -> Row:
    try:
        return Row(line, text.encode())
    except UnicodeEncodeError as error:
        column = error.start - text.rfind("\n", 0, error.start)
        return Row(line + text.count("\n", 0, error.start), InvalidEvent(f"column {column}: {NOT_UTF8}"))
