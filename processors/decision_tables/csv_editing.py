"""Editing the rows of a CSV file, so that all that is not edited stays as it was, byte for byte."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from vouchline.schemas.spreadsheets import SEPARATOR_HINT

_BOM = "\ufeff"
_NO_FORMULA = re.compile(r"[^=+@-].*|-?|[-+][\d.][\d.,;eE +-]*|-P[\d.DTHMS]+", re.DOTALL)


@dataclass(frozen=True)
class EditedRow:
    was: int | None
    """Its number in the file, or None for a new row."""
    cells: Sequence[str | None] = ()
    """Its new texts, from the first column on. None keeps a cell."""


@dataclass(frozen=True)
class _Record:
    cells: list[str]
    """As they are written, with their quotes."""
    end: str


def looks_like_formula(text: str) -> bool:
    """Whether a spreadsheet program would calculate a cell of CSV that has this text."""
    return not _NO_FORMULA.fullmatch(text.strip())


def edited(content: bytes, delimiter: str, header: int, last: int, rows: Sequence[EditedRow]) -> bytes:
    """The content with `rows` in place of those below the row `header`, down to the row `last`.

    It must be CSV that can be read. A new row is written in the manner of the row `last`.
    """
    whole = content.decode()
    text = SEPARATOR_HINT.sub("", whole.removeprefix(_BOM))
    records = list(_records(text, delimiter))
    line_end = records[0].end or "\n"
    body = []
    for row in rows:
        model = records[(row.was or last) - 1]
        cells = list(model.cells) if row.was else [""] * len(records[header - 1].cells)
        for index, typed in enumerate(row.cells):
            if typed is not None:
                cells += [""] * (index + 1 - len(cells))
                cells[index] = _written(typed.strip(), delimiter, like=model.cells[index : index + 1])
        body.append(_Record(cells, model.end))
    lines = [*records[:header], *body, *records[last:]]
    ends = [line.end or line_end for line in lines]
    if not records[-1].end:
        ends[-1] = ""
    written = "".join(delimiter.join(line.cells) + end for line, end in zip(lines, ends, strict=True))
    return (whole.removesuffix(text) + written).encode()


def _records(text: str, delimiter: str) -> Iterator[_Record]:
    """Splits as the csv module does, which gives no cell as it was written."""
    spaces = "" if delimiter == "\t" else " *"
    cell = re.compile(rf'({spaces}"(?:[^"]|"")*+"|[^{delimiter}\r\n]*)({delimiter}|\r\n?|\n|\Z)')
    cells: list[str] = []
    for found in cell.finditer(text):
        if found[0] or cells:
            cells.append(found[1])
            if found[2] != delimiter:
                yield _Record(cells, found[2])
                cells = []


def _written(text: str, delimiter: str, like: Sequence[str]) -> str:
    """A cell, indented as the one whose place it takes, and quoted if it must be or if that was for no need."""
    former = "".join(like)
    bare = former.lstrip(" ")
    indent = former.removesuffix(bare) if bare and delimiter != "\t" else ""
    special = re.compile(rf'["{delimiter}\r\n]')
    is_habit = bare.startswith('"') and not special.search(bare[1:-1])
    if is_habit or special.search(text):
        text = '"' + text.replace('"', '""') + '"'
    return indent + text
