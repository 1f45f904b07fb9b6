"""A decision table's file as the console shows and edits it: its rows, its checks, and how two of them differ."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from difflib import SequenceMatcher
from itertools import zip_longest
from typing import Literal, NamedTuple

from vouchline.processors.decision_tables.cell_syntax import is_dash
from vouchline.processors.decision_tables.csv_editing import EditedRow, edited, looks_like_formula
from vouchline.processors.decision_tables.lint import TableFinding
from vouchline.processors.decision_tables.parts import TableFile
from vouchline.schemas.errors import InvalidEvent
from vouchline.schemas.masks import MASK, Mask
from vouchline.schemas.spreadsheets import is_workbook
from vouchline.schemas.values import show

_FORMULA = "a spreadsheet program would take it for a formula; write ? = for =, and put a text in quotes"
_PART_OF_MASK = "what you type takes the place of the masked text, so type the whole cell"


@dataclass(frozen=True)
class Problem:
    """What a check says of a table, of some of its rows, or of their cells in one column."""

    severity: Literal["error", "warning", "note"]
    text: str
    rows: tuple[int, ...] = ()
    column: int | None = None


@dataclass(frozen=True)
class RowChange:
    kind: Literal["changed", "moved", "added", "removed"]
    was: int | None
    now: int | None
    """Its numbers before and after."""
    before: list[str] | None
    after: list[str] | None


class _Line(NamedTuple):
    number: int
    texts: tuple[str, ...]


class Grid:
    """It shows no cell that `mask` hides, as one can give a value away. Raises CatalogError for a bad header."""

    def __init__(self, file: TableFile, mask: Mask) -> None:
        self.file = file
        self._reader = file.reader()
        self._header, self._columns, rules = self._reader.layout()
        self._rules = set(rules)
        self._last = max(file.sheet.rows)
        self._mistakes = list(self._reader.mistakes())
        self._misaligned = {mistake.row for mistake in self._mistakes if not mistake.column}
        self.hidden = {one.index for one in self._columns if one.input and mask.hides_all_of(one.input.path)}
        """The indexes of the columns that test a sensitive value."""

    def described(self) -> dict[str, object]:
        """The header's number, the columns, and each row below them, be it a rule, a remark or blank."""
        columns = [
            {"title": one.title, "role": one.role, "hidden": one.index in self.hidden, "options": self._options(index)}
            for index, one in enumerate(self._columns)
        ]
        rows = [
            {"cells": self.shown(number), "rule": number in self._rules}
            for number in range(self._header + 1, self._last + 1)
        ]
        return {"header": self._header, "columns": columns, "rows": rows}

    def _options(self, index: int) -> list[str]:
        column = self._columns[index]
        options = self.file.answers.options if column.role == "answer" else ()
        if column.input:
            options = (True, False) if column.input.domain.kind == "bool" else tuple(column.input.domain.options)
        return [one if isinstance(one, str) else show(one).lower() for one in options]

    def _texts(self, number: int) -> tuple[str, ...]:
        """As many as there are columns, unless the row has text beyond them."""
        texts = [cell.text for cell in self.file.sheet.rows.get(number, ())]
        while texts and not texts[-1]:
            texts.pop()
        return (*texts, *[""] * (len(self._columns) - len(texts)))

    def shown(self, number: int) -> list[str]:
        """In a remark, or a row whose cells are under the wrong titles, any cell may be a hidden one."""
        texts = self._texts(number)
        if number == self._header or not self.hidden:
            return list(texts)
        is_aligned = number in self._rules and number not in self._misaligned
        hidden = self.hidden if is_aligned else range(len(texts))
        return [MASK if index in hidden and text and not is_dash(text) else text for index, text in enumerate(texts)]

    def errors(self) -> Iterator[Problem]:
        """The rows and cells that cannot be read."""
        for row, column, cause in self._mistakes:
            if column is None:
                yield Problem("error", f"row {row}: {cause}", (row,))
            else:
                cause = "it cannot be read" if column.index in self.hidden else cause
                yield Problem("error", f"row {row}, {column}: {cause}", (row,), column.index)

    def placed(self, finding: TableFinding) -> Problem:
        columns = (one.index for one in self._columns if one.input and one.input.path == finding.path)
        return Problem("warning" if finding.severe else "note", finding.text, finding.rows, next(columns, None))

    def with_rows(self, rows: Sequence[EditedRow]) -> bytes:
        """The file's content with these rows below its header. Raises InvalidEvent."""
        if is_workbook(self.file.path):
            raise InvalidEvent("rewriting a workbook would lose its formulas and styles; edit it there, and upload it")
        for row in rows:
            if row.was is not None and not self._header < row.was <= self._last:
                raise InvalidEvent(f"the table has no row {row.was}")
            if len(row.cells) > len(self._texts(row.was or self._header)):
                raise InvalidEvent(f"a row has {len(row.cells)} cells, and the header has {len(self._columns)}")
        return edited(self.file.content, self.file.sheet.delimiter, self._header, self._last, rows)

    def typing_errors(self, rows: Sequence[EditedRow]) -> Iterator[Problem]:
        """What is wrong with the same rows, and reading the file would not show."""
        for number, row in enumerate(rows, self._header + 1):
            if row.was is None and not any(text and text.strip() for text in row.cells):
                yield Problem("error", f"row {number}: it is empty", (number,))
            for column, text in zip(self._columns, row.cells, strict=False):
                if text and looks_like_formula(text):
                    yield Problem("error", f"row {number}, {column}: {_FORMULA}", (number,), column.index)
                elif text and row.was and self.shown(row.was)[column.index] == MASK and "**" in text:
                    yield Problem("error", f"row {number}, {column}: {_PART_OF_MASK}", (number,), column.index)

    def lines(self) -> list[_Line]:
        return [_Line(number, self._texts(number)) for number in self.file.sheet.rows if number >= self._header]

    def changes_since(self, earlier: "Grid") -> list[RowChange]:
        """The rows that differ, the header included. One that only has another number is left out."""
        old, new = earlier.lines(), self.lines()
        matcher = SequenceMatcher(None, [one.texts for one in old], [one.texts for one in new], autojunk=False)
        blocks = [(old[a:b], new[c:d]) for tag, a, b, c, d in matcher.get_opcodes() if tag != "equal"]
        gone = {line.texts: line for lines, _ in blocks for line in lines}
        moved = {line: gone.pop(line.texts) for _, lines in blocks for line in lines if line.texts in gone}
        left = set(moved.values())
        pairs: list[tuple[_Line | None, _Line | None]] = []
        for before, after in blocks:
            pairs += [(moved[line], line) for line in after if line in moved]
            pairs += zip_longest([one for one in before if one not in left], [one for one in after if one not in moved])
        return [self._change(earlier, *pair) for pair in pairs]

    def _change(self, earlier: "Grid", before: _Line | None, after: _Line | None) -> RowChange:
        change = RowChange("added", None, None, None, None)
        if after:
            change = replace(change, now=after.number, after=self.shown(after.number))
        if before:
            change = replace(change, kind="removed", was=before.number, before=earlier.shown(before.number))
        if before and after:
            change = replace(change, kind="moved" if before.texts == after.texts else "changed")
        return change


def summary_of(changes: Sequence[RowChange]) -> str:
    """Such as "2 rows changed, 1 row added"."""
    counts = Counter(change.kind for change in changes)
    return ", ".join(f"{n:,} row{'s' * (n != 1)} {kind}" for kind, n in counts.items()) or "no row changed"
