"""A small spreadsheet, in CSV or Excel's .xlsx, as rows of text that are numbered as its author sees them."""

import csv
import io
import re
import warnings
import zipfile
from collections.abc import Iterator
from datetime import datetime, time, timedelta
from pathlib import Path
from typing import Any, NamedTuple

from vouchline.schemas.tabular.records import folded, is_decoded

NEEDS_EXTRA = "Excel files need an extra: pip install 'vouchline[excel]'"
NO_WORKBOOK = "it is no Excel workbook, or is damaged or has a password"

SEPARATOR_HINT = re.compile(r'\A"?sep=."?(\r\n?|\n)')
"""A first line of CSV that tells Excel the delimiter, and that it does not show as a row."""

_NOT_UTF8 = "it is not UTF-8; save the file as UTF-8"
_DELIMITERS = ",;\t"
_ERROR_VALUE = re.compile(r"#(NULL!|DIV/0!|VALUE!|REF!|NAME\?|NUM!|N/A|SPILL!|CALC!|ERROR!)|#{3,}")
_INVISIBLE = re.compile("[\ufeff\u200b\u200e\u200f\u202a-\u202e\u2060]")


class SheetCell(NamedTuple):
    """One cell. A typed value, such as a number or a date, is written out in one unambiguous way."""

    text: str
    problem: str | None = None
    """Why the text cannot be trusted. It matters only if the cell is used."""


class Sheet(NamedTuple):
    """The rows that are not blank, by their number in a spreadsheet program."""

    name: str
    """Empty for CSV."""
    rows: dict[int, list[SheetCell]]
    delimiter: str = ""
    """Empty for Excel."""
    hidden: bool = False


def read_spreadsheet(file: Path) -> bytes:
    """Raises ValueError, with a sentence that reads on from the file's name, if it cannot be read."""
    suffix = file.suffix.lower()
    if suffix in (".xls", ".xlsb", ".ods", ".numbers", ".dmn"):
        raise ValueError(f"{suffix} files are not read; save it as .xlsx or as CSV")
    try:
        return file.read_bytes()
    except OSError as error:
        raise ValueError(f"cannot read {file}: {error.strerror}") from None


def is_workbook(file: Path) -> bool:
    return file.suffix.lower() in (".xlsx", ".xlsm")


def sheets_in(content: bytes, file: Path, title: str) -> list[Sheet]:
    """The sheets in a file's content. CSV has one, and the `title` of one of its columns shows its delimiter.

    Raises ValueError, as `read_spreadsheet` does.
    """
    if is_workbook(file):
        return _excel_sheets(content)
    return [_csv_sheet(content.decode("utf-8-sig", "surrogateescape"), title)]


def column_letters(index: int) -> str:
    """A for 0, and AA for 26."""
    rest, last = divmod(index, 26)
    return (column_letters(rest - 1) if rest else "") + chr(ord("A") + last)


def iso_duration(span: timedelta) -> str:
    """In days and less, since a year has no one length."""
    if span < timedelta(0):
        return f"-{iso_duration(-span)}"
    minutes, seconds = divmod(span.seconds, 60)
    exact_seconds = f"{seconds}.{span.microseconds:06}".rstrip("0").rstrip(".")
    parts = ((str(minutes // 60), "H"), (str(minutes % 60), "M"), (exact_seconds, "S"))
    clock = "".join(number + unit for number, unit in parts if number != "0")
    days = f"{span.days}D" if span.days or not clock else ""
    return f"P{days}T{clock}" if clock else f"P{days}"


def _cell(text: str, problem: str | None = None) -> SheetCell:
    text = _INVISIBLE.sub("", text).strip()
    if _ERROR_VALUE.fullmatch(text):
        advice = "; Excel takes what starts with = for a formula, so write ? = NAME" if text == "#NAME?" else ""
        problem = f"it holds the spreadsheet's error {text}{advice}"
    return SheetCell(text, problem)


def _is_blank(cells: list[SheetCell]) -> bool:
    return not any(cell.text or cell.problem for cell in cells)


# CSV


def _csv_sheet(text: str, title: str) -> Sheet:
    if "\0" in text:
        raise ValueError(f"row 1, column A: {_NOT_UTF8}")
    text = SEPARATOR_HINT.sub("", text)
    delimiter = max(_DELIMITERS, key=lambda delimiter: _header_width(text, delimiter, title))
    rows: dict[int, list[SheetCell]] = {}
    number = 0
    try:
        for number, texts in enumerate(_records(text, delimiter, strict=True), 1):
            for index, one in enumerate(texts):
                if not is_decoded(one):
                    raise ValueError(f"row {number}, column {column_letters(index)}: {_NOT_UTF8}")
            cells = [_cell(one) for one in texts]
            if not _is_blank(cells):
                rows[number] = cells
    except csv.Error as error:
        advice = 'put the whole cell in quotes and double those inside it, as in """a"", ""b"""'
        raise ValueError(f"row {number + 1}: its quotes do not pair up ({error}); {advice}") from None
    return Sheet("", rows, delimiter)


def _records(text: str, delimiter: str, strict: bool) -> Iterator[list[str]]:
    lines = io.StringIO(text, newline="")
    return csv.reader(lines, delimiter=delimiter, skipinitialspace=delimiter != "\t", strict=strict)


def _header_width(text: str, delimiter: str, title: str) -> int:
    """With this delimiter, the most cells in a row that has the `title`. Rows above the header cannot mislead it."""
    try:
        rows = list(_records(text, delimiter, strict=False))
    except csv.Error:
        return 0
    return max((len(row) for row in rows if folded(title) in (folded(_cell(one).text) for one in row)), default=0)


# Excel


def _excel_sheets(content: bytes) -> list[Sheet]:
    try:
        from openpyxl import load_workbook
    except ImportError:
        raise ValueError(NEEDS_EXTRA) from None
    try:
        with warnings.catch_warnings(action="ignore"):  # of styles and extensions that it would not write back
            # One reading has each formula's text, and the other the result that the spreadsheet program saved.
            written, computed = (load_workbook(io.BytesIO(content), data_only=flag) for flag in (False, True))
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            uncalculated = is_uncalculated(archive)
    except Exception as error:  # a damaged file fails in the zip, the XML or any of openpyxl's classes
        raise ValueError(f"{NO_WORKBOOK} ({error})") from None
    return [
        Sheet(
            sheet.title, _excel_rows(sheet, written[sheet.title], uncalculated), hidden=sheet.sheet_state != "visible"
        )
        for sheet in computed.worksheets
    ]


def is_uncalculated(workbook: zipfile.ZipFile) -> bool:
    """Whether the program that wrote it left its formulas for Excel to calculate."""
    return bool(re.search(rb'fullCalcOnLoad="(1|true)"', workbook.read("xl/workbook.xml")))


def _excel_rows(computed: Any, written: Any, uncalculated: bool) -> dict[int, list[SheetCell]]:
    # `iter_rows` would make every cell up to the last formatted one, which can be in row 1,048,576.
    cells = {place: excel_cell(cell, written.cell(*place), uncalculated) for place, cell in computed._cells.items()}  # noqa: SLF001
    cells = {place: cell for place, cell in cells.items() if not _is_blank([cell])}
    for merged in computed.merged_cells.ranges:
        if first := cells.get((merged.min_row, merged.min_col)):
            cells |= dict.fromkeys(merged.cells, first)
    width = max((column for _, column in cells), default=0)
    return {
        row: [cells.get((row, column), SheetCell("")) for column in range(1, width + 1)]
        for row in sorted({row for row, _ in cells})
    }


def excel_cell(computed: Any, written: Any, uncalculated: bool) -> SheetCell:
    """A cell, from openpyxl's reading of it with saved results and its reading with formulas."""
    value = computed.value
    if written.data_type == "f":
        # A program that writes formulas and cannot calculate them leaves no result, or 0.
        no_result = value is None and computed.data_type != "str"
        if no_result or (uncalculated and value in (0, None)):
            return SheetCell("", "its formula has no saved result; open the file in a spreadsheet program and save it")
    if value is None:
        return SheetCell("")
    struck = "it is struck through, but would still count; delete it" if computed.font.strike else None
    return _cell(_text_of(value, computed.number_format), struck)


def _text_of(value: Any, number_format: str) -> str:
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, int | float):
        text = f"{value:.15G}"  # Excel's own precision, which hides the binary error of 0.1 + 0.2
        return text.zfill(len(number_format)) if re.fullmatch("0+", number_format) else text
    if isinstance(value, datetime) and value.time() == time() and "h" not in number_format.lower():
        return value.date().isoformat()
    return iso_duration(value) if isinstance(value, timedelta) else str(value)
