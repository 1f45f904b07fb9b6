"""From a spreadsheet to a decision table: finding the header, and reading each row by the types of its columns."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from vouchline.processors.decision_tables.cell_syntax import CellParser, is_dash
from vouchline.processors.decision_tables.domains import Domain
from vouchline.processors.decision_tables.inputs import Input, Inputs, UnknownName
from vouchline.processors.decision_tables.literals import QUOTED, option_named, read_literal, unquoted
from vouchline.processors.decision_tables.table import DecisionTable, HitPolicy, Row
from vouchline.schemas.answers import AnswerType
from vouchline.schemas.errors import CatalogError
from vouchline.schemas.spreadsheets import Sheet, SheetCell, column_letters
from vouchline.schemas.tabular.records import folded
from vouchline.schemas.values import clip

_NOTE_TITLES = frozenset(
    word + plural for word in ("note", "comment", "remark", "annotation", "description") for plural in ("", "s")
)
_EMPTY = SheetCell("")


@dataclass(frozen=True)
class Column:
    index: int
    title: str
    role: Literal["input", "answer", "because", "note", "untitled"]
    input: Input | None = None

    def __str__(self) -> str:
        letters = column_letters(self.index)
        return f"column {letters} ({clip(self.title, 60)})" if self.title else f"column {letters}"


class Layout(NamedTuple):
    """Where a table is on its sheet."""

    header: int
    columns: list[Column]
    rules: list[int]
    """The numbers of the rows that are no remark, no repeated header and not blank."""


class Mistake(NamedTuple):
    """Why a cell cannot be read, or with no `column` a row."""

    row: int
    column: Column | None
    cause: str


def choose_sheet(sheets: Sequence[Sheet], question: str, name: str | None) -> Sheet:
    """The sheet of this `name`, or else the one visible sheet with the question's column. Raises ValueError."""
    if name is not None:
        named = [sheet for sheet in sheets if sheet.name.casefold() == name.casefold()]
        if not named:
            names = ", ".join(repr(sheet.name) for sheet in sheets if sheet.name) or "none, as it is CSV"
            raise ValueError(f"it has no sheet {name!r}; its sheets are {names}")
        sheets = named
    titled = [sheet for sheet in sheets if _rows_naming(sheet, question)]
    titled = [sheet for sheet in titled if not sheet.hidden] or titled
    if not titled:
        raise ValueError(f"no row has the title {question}, which the column of the answers must have")
    if len(titled) > 1:
        names = " and ".join(repr(sheet.name) for sheet in titled)
        raise ValueError(f"the sheets {names} each have a column {question}; choose one with sheet=")
    return titled[0]


def _rows_naming(sheet: Sheet, question: str) -> list[int]:
    return [number for number, cells in sheet.rows.items() if folded(question) in _titles(cells)]


def _titles(cells: Sequence[SheetCell]) -> list[str]:
    return [folded(cell.text) for cell in cells if cell.text]


class TableReader:
    """Reads one sheet. Every mistake is a CatalogError that names the `file`, the row and the column."""

    def __init__(self, file: str, sheet: Sheet, question: str, answers: AnswerType, inputs: Inputs) -> None:
        self._source = f"{file}, sheet {sheet.name!r}" if sheet.name else file
        self._sheet = sheet
        self._question = question
        self._answers = answers
        self._inputs = inputs

    def read(self, hit_policy: HitPolicy) -> DecisionTable:
        header, columns, numbers = self.layout()
        rows = [self._row(number, self._sheet.rows[number], columns) for number in numbers]
        if not rows:
            raise CatalogError(f"{self._source}: there is no row below the header, which is row {header}")
        return DecisionTable(self._source, rows, hit_policy)

    def layout(self) -> Layout:
        header = max(_rows_naming(self._sheet, self._question), key=self._known_titles)
        self._require_nothing_above(header)
        columns = self._columns(header)
        titles = _titles(self._sheet.rows[header])
        rules = [
            number
            for number, cells in self._sheet.rows.items()
            if number > header and _titles(cells) != titles and not _is_remark(cells, columns)
        ]
        return Layout(header, columns, rules)

    def mistakes(self) -> Iterator[Mistake]:
        """All those below the header, of which `read` raises the first."""
        _, columns, numbers = self.layout()
        for number in numbers:
            cells = self._sheet.rows[number]
            try:
                self._require_width(cells, columns)
            except ValueError as error:
                yield Mistake(number, None, str(error))
                continue
            for column in columns:
                try:
                    self._cell(cells, column)
                except ValueError as error:
                    yield Mistake(number, column, str(error))

    @contextmanager
    def _at(self, row: int, column: Column | None = None) -> Iterator[None]:
        try:
            yield
        except ValueError as error:
            place = f"row {row}, {column}" if column else f"row {row}"
            raise CatalogError(f"{self._source}, {place}: {error}") from None

    # The header

    def _known_titles(self, number: int) -> tuple[int, int]:
        """How much a row looks like the header. A title above it may name the question too."""
        cells, known = self._sheet.rows[number], set()
        for cell in cells:
            with suppress(ValueError):
                known.add(self._inputs.find(cell.text))
        return len(known), len(set(_titles(cells)))

    def _require_nothing_above(self, header: int) -> None:
        """Sorting a sheet can move the header down, and the rows above it must not be lost."""
        titles = [folded(cell.text) for cell in self._sheet.rows[header]]
        index = titles.index(folded(self._question))
        for number, cells in self._sheet.rows.items():
            if number < header and index < len(cells) and len(set(_titles(cells))) > 1:
                with suppress(ValueError):
                    if self._answer(cells[index].text) in self._answers.options:
                        problem = f"it has an answer, but stands above the header, which is row {header}"
                        raise CatalogError(f"{self._source}, row {number}: {problem}")

    def _columns(self, header: int) -> list[Column]:
        columns: list[Column] = []
        for index, cell in enumerate(self._sheet.rows[header]):
            with self._at(header, Column(index, cell.text, "untitled")):
                if cell.problem:
                    raise ValueError(cell.problem)
                column = self._column(index, cell.text, header)
                if column.role in ("answer", "because") and column.role in (one.role for one in columns):
                    raise ValueError("an earlier column has the same title")
            columns.append(column)
        return columns

    def _column(self, index: int, title: str, header: int) -> Column:
        if not title:
            return Column(index, title, "untitled")
        if title.startswith("#"):
            return Column(index, title, "note")
        if folded(title) == folded(self._question):
            return Column(index, title, "answer")
        try:
            found = self._inputs.find(title)
        except UnknownName as error:
            if folded(title) in _NOTE_TITLES:
                return Column(index, title, "note")
            if folded(title) == "because":
                return Column(index, title, "because")
            raise ValueError(f"{error} (to keep a column of notes, start its title with #)") from None
        if folded(title) in (*_NOTE_TITLES, "because") and found.domain.kind == "text" and not found.domain.options:
            below = (cells[index].text for n, cells in self._sheet.rows.items() if n > header and index < len(cells))
            if any(text and not is_dash(text) and not QUOTED.search(text) and "null" not in text for text in below):
                raise ValueError(
                    f"it could hold notes, or tests of {found.path}; "
                    "for notes start its title with #, and for tests put their texts in quotes"
                )
        return Column(index, title, "input", found)

    # The rows

    def _row(self, number: int, cells: Sequence[SheetCell], columns: Sequence[Column]) -> Row:
        with self._at(number):
            self._require_width(cells, columns)
        conditions, answer, because = [], None, ""
        for column in columns:
            with self._at(number, column):
                read = self._cell(cells, column)
            if column.input:
                conditions.append(read)
            elif column.role == "answer":
                answer = read
            elif column.role == "because":
                because = read
        return Row(number, tuple(filter(None, conditions)), answer, because)

    def _cell(self, cells: Sequence[SheetCell], column: Column) -> Any:
        """A condition, an answer or words, by the column's role. Raises ValueError."""
        cell = cells[column.index] if column.index < len(cells) else _EMPTY
        if cell.problem and column.role != "note":
            raise ValueError(cell.problem)
        if column.input:
            return CellParser(column.input, self._inputs, self._sheet.delimiter).parse(cell.text)
        if column.role == "answer":
            return self._answer(cell.text)
        if column.role == "untitled" and cell.text:
            raise ValueError("the column has no title; for notes, give it one that starts with #")
        return " ".join(cell.text.split())

    def _require_width(self, cells: Sequence[SheetCell], columns: Sequence[Column]) -> None:
        """A CSV row with too many or too few cells has them under the wrong titles."""
        needed = 1 + max(column.index for column in columns if column.role in ("input", "answer"))
        counts = f"it has {len(cells)} cells and the header has {len(columns)}"
        if any(cell.text for cell in cells[len(columns) :]):
            raise ValueError(f"{counts}; put a cell that has a {self._sheet.delimiter!r} in quotes")
        if len(cells) < needed:
            raise ValueError(f"{counts}; to keep it as a remark, start it with # and a space")

    def _answer(self, text: str) -> Any:
        if not text:
            raise ValueError(
                "it has no answer; write - to leave the case to a person, or start a remark with # and a space"
            )
        if text not in self._answers.options and (is_dash(text) or text.lower() == "null"):
            return None
        if item_type := self._answers.item_type:
            if self._answers.optional and folded(text) == "notstated":
                return self._answers.read(text)
            items = [item.strip() for item in re.split("[,;]", text.removeprefix("[").removesuffix("]"))]
            return self._answers.admit([self._option(item, item_type) for item in items if item])
        return self._option(text, self._answers)

    def _option(self, text: str, answers: AnswerType) -> Any:
        quoted = unquoted(text)
        text = text if quoted is None or text in answers.options else quoted
        try:
            return answers.read(text)
        except ValueError:
            names = {member.value: member.name for member in answers.enum or ()}
            words = {one: names.get(one, "") for one in answers.options if isinstance(one, str) or one in names}
            if (named := option_named(text, Domain("text", options=words))) is not None:
                return named
            with suppress(ValueError):
                number = read_literal(text, Domain("number"), self._sheet.delimiter)
                for option in answers.options:
                    if type(option) in (int, float) and Domain("number").key_of(option) == number:
                        return option
            raise


def _is_remark(cells: Sequence[SheetCell], columns: Sequence[Column]) -> bool:
    """Whether a row has only notes, or starts with # and a space. A value such as #7 is no remark."""
    notes = {column.index for column in columns if column.role == "note"}
    used = [cell for index, cell in enumerate(cells) if (cell.text or cell.problem) and index not in notes]
    return not used or used[0].text.split()[:1] == ["#"]
