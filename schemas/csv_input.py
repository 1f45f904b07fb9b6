"""CSV as spreadsheets save it. A cell's column says how to read it; what could mean two things is refused."""

import csv
import logging
import re
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from difflib import get_close_matches
from typing import Any, NamedTuple

from pydantic import BaseModel, PydanticUserError, TypeAdapter
from pydantic.fields import FieldInfo

from vouchline.schemas.errors import InvalidEvent, VouchlineError
from vouchline.schemas.framing import MAX_BYTES
from vouchline.schemas.masks import MASK
from vouchline.schemas.strict_json import EPOCH, json_name
from vouchline.schemas.values import TOO_DEEP, clip, dump, parse, show

NOT_UTF8 = "it is not UTF-8; save the file as UTF-8"
LONGEST = 4 * MAX_BYTES
"""How many characters of one row are read."""
TOO_LONG = f"it has over {LONGEST:,} characters; the limit is {MAX_BYTES:,} bytes"

_MOST_COLUMNS = 16_384
_JSON_NUMBER = re.compile(r"-?(0|[1-9]\d*)(\.\d+)?([eE][+-]?\d+)?", re.ASCII)
_THOUSANDS_OR_FRACTION = r"[+-]?[1-9]\d{0,2}%s\d{3}"
_YEAR_FIRST = re.compile(r"(\d{4})[-/](\d\d?)[-/](\d\d?)(?!\d)(.*)")
_QUOTED = re.compile(r'"[^"]*"?')
log = logging.getLogger("vouchline")


class Row(NamedTuple):
    line: int
    content: bytes | InvalidEvent
    """JSON, or why there is none."""


def given_up(line: int, why: str) -> Row:
    """The last row of a file in which the next one cannot be found."""
    return Row(line, InvalidEvent(f"{why}; nothing after it was read"))


@dataclass(frozen=True)
class _Column:
    name: str
    kinds: frozenset[str]
    """JSON Schema's types and formats."""
    required: bool

    @classmethod
    def of(cls, name: str, field: FieldInfo) -> "_Column":
        try:
            schema = TypeAdapter(field.annotation or Any).json_schema()
        except PydanticUserError:
            schema = {"type": "string"}  # a type of the app's own, whose validator reads the text
        options = [schema, *schema.get("anyOf", ()), *schema.get("oneOf", ())]
        options += [schema["$defs"][o["$ref"].rpartition("/")[2]] for o in options if "$ref" in o]
        kinds = {option[word] for option in options for word in ("type", "format") if word in option}
        return cls(json_name(name, field), frozenset(kinds), field.is_required())

    def json(self, cell: str, delimiter: str) -> bytes | None:
        """None leaves the field out."""
        text, kinds = cell.strip(), self.kinds
        if not text:
            if not self.required:
                return None
            return b"null" if "null" in kinds else dump(text) if kinds == {"string"} else None
        if kinds & {"date", "date-time"}:
            return dump(_date(text))
        if "number" in kinds or kinds - {"null"} == {"integer"}:
            text = _number(text.replace("\u2212", "-"), delimiter, whole="number" not in kinds)
            return text.encode() if _JSON_NUMBER.fullmatch(text) else dump(text)
        if "boolean" in kinds and text.lower() in ("true", "false"):
            return text.lower().encode()
        if kinds & {"array", "object"} and "string" not in kinds:
            try:
                parse(text.encode())
            except ValueError as error:
                why = f"{show(text)} is not JSON, which a list or an object must be"
                raise ValueError(TOO_DEEP if "recursion limit" in str(error) else why) from None
            return text.encode()
        return dump(text)


def _date(text: str) -> str:
    if found := _YEAR_FIRST.fullmatch(text):
        return "{}-{:0>2}-{:0>2}{}".format(*found.groups())
    if re.fullmatch(EPOCH, text):
        return text
    problem = "is ambiguous as a date" if re.match(r"\d[\d/.-]{3}", text) else "is not read as a date"
    raise ValueError(f"{show(text)} {problem}; write year-month-day, as in 2026-04-03")


def _number(text: str, delimiter: str, whole: bool) -> str:
    """Semicolons between cells are what a spreadsheet writes where the comma marks a fraction."""
    if re.fullmatch(_THOUSANDS_OR_FRACTION % ("[.,]" if whole or delimiter == ";" else ","), text):
        raise ValueError(f"{show(text)} is ambiguous: thousands or a fraction? Write it as in 1250, or as in 1.2500")
    if delimiter == ";" and re.fullmatch(r"[+-]?\d+,\d+", text):
        return text.replace(",", ".")
    if re.fullmatch(r"[+-]?[\d.]*,[\d.,]*", text):
        raise ValueError(f"{show(text)} is ambiguous as a number; write it with no comma, as in 1250.5")
    return text


class _Rationed:
    """Lines, up to a limit for each row: the csv module bounds only a cell."""

    def __init__(self, lines: Iterable[str]) -> None:
        self._lines, self.used = lines, 0

    def __iter__(self) -> Iterator[str]:
        for line in self._lines:
            self.used += len(line)
            if self.used >= LONGEST:
                raise OverflowError
            yield line


def csv_rows(
    lines: Iterable[str], first: str, model: type[BaseModel], file: str, hidden: Collection[str] = ()
) -> Iterator[Row]:
    """`first` is the first line that is not blank."""
    csv.field_size_limit(max(csv.field_size_limit(), LONGEST))
    delimiter, rationed = max(",;\t", key=_QUOTED.sub("", first).count), _Rationed(lines)
    reader = csv.reader(rationed, delimiter=delimiter, skipinitialspace=delimiter != "\t", strict=True)
    header: list[str] = []
    while True:
        line, rationed.used = reader.line_num + 1, 0
        try:
            cells = next(reader, None)
            if cells is None:
                return
            if not "".join(cells).strip() or (not header and cells == ["sep=", ""]):  # Excel's hint
                continue
            if not header:
                header, columns = cells, _columns(cells, model, f"{file}, line {line}", hidden)
            elif len(cells) == 1 or [cells[0].strip('\ufeff"'), *cells[1:]] != header:  # joined files repeat it
                yield Row(line, _event(cells, columns, delimiter, hidden))
        except csv.Error as error:
            yield Row(line, InvalidEvent(f"its quotes do not pair up, from here to line {reader.line_num}: {error}"))
        except InvalidEvent as error:
            yield Row(line, error)
        except OverflowError:
            yield given_up(line, TOO_LONG + ", or its quotes do not pair up" * (reader.line_num >= line))
            return


def _columns(
    header: list[str], model: type[BaseModel], where: str, hidden: Collection[str]
) -> list[tuple[str, _Column | None]]:
    if len(header) > _MOST_COLUMNS:
        raise VouchlineError(f"{where}: the header has {len(header):,} columns; the limit is {_MOST_COLUMNS:,}")
    known: dict[str, _Column] = {}
    for name, field in model.model_fields.items():
        column = _Column.of(name, field)
        known = {_folded(name): column, _folded(column.name): column} | known | {column.name: column}
    columns = []
    for number, title in enumerate(map(str.strip, header), 1):
        if not _is_utf8(title):
            raise VouchlineError(f"{where}, column {number}: {NOT_UTF8}")
        # Another column is passed on as text, for the model to ignore, keep or refuse.
        other = _Column(title, frozenset(), False) if title else None
        columns.append((title, known.get(title) or known.get(_folded(title)) or other))
    names = [column.name for _, column in columns if column]
    if twice := [column.name for column in known.values() if names.count(column.name) > 1]:
        raise VouchlineError(f"{where}: two columns stand for {twice[0]}")
    if lacking := sorted({column.name for column in known.values() if column.required} - set(names)):
        shown = (title if not hidden or _folded(title) in known else MASK for title in header)  # it may be no header
        found = clip(", ".join(map(show, shown)))
        problem = f"the header has no column for {', '.join(lacking)}"
        raise VouchlineError(f"{where}: {problem}; it must be the first row, which reads {found}")
    unused = {_folded(name): name for name in names if name not in known}
    for name in sorted({column.name for column in known.values()} - set(names)):
        for close in get_close_matches(_folded(name), unused, 1, 0.8):
            log.warning("%s: no column is %s, so it is left out; was %s meant?", where, name, show(unused[close]))
    while columns and not columns[-1][0]:
        columns.pop()
    return columns


def _event(
    cells: list[str], columns: list[tuple[str, _Column | None]], delimiter: str, hidden: Collection[str]
) -> bytes:
    named = len(columns)
    if len(cells) < named or "".join(cells[named:]).strip():
        cause = f"; is a {delimiter!r} in a cell not quoted?" if len(cells) > named else ""
        raise InvalidEvent(f"it has {len(cells)} cells and the header has {named}{cause}")
    members = {}
    for cell, (title, column) in zip(cells, columns, strict=False):
        try:
            if not _is_utf8(cell):
                raise ValueError(NOT_UTF8)
            if column and (value := column.json(cell, delimiter)):
                members[column.name] = dump(column.name) + b":" + value
        except ValueError as error:
            why = str(error).replace(show(cell.strip()), MASK) if column and column.name in hidden else error
            raise InvalidEvent(f"column {title}: {why}") from None
    return b"{" + b",".join(members.values()) + b"}"


def _folded(name: str) -> str:
    return re.sub(r"[\s_-]", "", name).casefold()


def _is_utf8(text: str) -> bool:
    return not re.search("[\udc80-\udcff]", text)
