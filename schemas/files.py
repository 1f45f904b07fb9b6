"""Events in a file: JSON Lines, JSON or CSV. However long the file or a row, little of it is in memory."""

import io
import json
import re
import sys
from collections.abc import Collection, Iterator
from functools import partial
from itertools import chain, repeat
from pathlib import Path

from pydantic import BaseModel

from vouchline.schemas.csv_input import LONGEST, NOT_UTF8, TOO_LONG, Row, csv_rows, given_up
from vouchline.schemas.errors import InvalidEvent, VouchlineError
from vouchline.schemas.framing import MAX_BYTES
from vouchline.schemas.values import TOO_DEEP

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
        pieces, blank = iter(partial(file.readline, LONGEST), ""), 0
        while (opening := next(pieces, "")).isspace():
            blank += not _is_cut(opening)
        first, suffix, lines = opening.strip(), Path(name).suffix.lower(), chain(repeat("\n", blank), [opening], pieces)
        if "\0" in first:
            raise VouchlineError(f"{source_of(name)}, line {blank + 1}, column 1: {NOT_UTF8}, in CSV or JSON Lines")
        opens_array = first.startswith("[") and not first.endswith("]")
        if (suffix in (".jsonl", ".ndjson") and not opens_array) or (first.startswith("{") and first.endswith("}")):
            yield from _lines(lines)
        elif suffix == ".json" or first.startswith(("{", "[")):
            yield from _document(opening, file, blank + 1)
        else:
            yield from csv_rows(lines, first, model, source_of(name), hidden)


def source_of(name: str) -> str:
    return "standard input" if name == "-" else name


def _is_cut(piece: str) -> bool:
    return len(piece) == LONGEST and not piece.endswith(("\n", "\r"))


def _lines(pieces: Iterator[str]) -> Iterator[Row]:
    for number, piece in enumerate(pieces, 1):
        if _is_cut(piece):
            yield Row(number, InvalidEvent(TOO_LONG))
            while _is_cut(next(pieces, "")):
                pass
        elif piece.strip():
            yield _row(number, piece.rstrip().removeprefix("\ufeff"))  # joined files keep their marks


def _document(text: str, file: io.TextIOWrapper, line: int) -> Iterator[Row]:
    """Each object of an array, or of several in a row, exactly as it is written. `text` is how the file opens."""
    listed = text.lstrip().startswith("[")
    at, counted, dropped, more = text.index("[") + 1 if listed else 0, 0, 0, True
    decoder = json.JSONDecoder(parse_int=str, parse_float=str)
    while True:
        at = next(_BETWEEN.finditer(text, at)).end()
        line, counted = line + text.count("\n", counted, at), at
        if more and len(text) - at < LONGEST:
            dropped = len(text[:at].rpartition("\n")[2]) + dropped * ("\n" not in text[:at])  # of this line
            text, at, counted = text[at:] + (read := file.read(LONGEST)), 0, 0
            more = bool(read)
            continue
        if (text.startswith("]", at) and not text[at + 1 :].strip()) if listed else at == len(text):
            return
        try:
            end = decoder.raw_decode(text, at)[1]
        except json.JSONDecodeError as error:
            if more and (error.pos - at > MAX_BYTES or error.msg.startswith("Unterminated")):
                yield given_up(line, TOO_LONG)
            else:
                column = error.colno + dropped * (error.lineno == 1)
                yield given_up(line + text.count("\n", at, error.pos), f"column {column}: {error.msg}")
            return
        except RecursionError:
            yield given_up(line, TOO_DEEP)
            return
        yield _row(line, text[at:end])
        at = end


def _row(line: int, text: str) -> Row:
    try:
        return Row(line, text.encode())
    except UnicodeEncodeError as error:
        column = error.start - text.rfind("\n", 0, error.start)
        return Row(line + text.count("\n", 0, error.start), InvalidEvent(f"column {column}: {NOT_UTF8}"))
