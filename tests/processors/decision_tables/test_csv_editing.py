import csv
import io

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from vouchline.processors.decision_tables.csv_editing import EditedRow, edited, looks_like_formula

TEXTS = st.text(st.sampled_from('ab ,;\t"\n\ré'), max_size=4).map(str.strip)
ROWS = st.lists(st.lists(TEXTS, min_size=3, max_size=3), min_size=1, max_size=4)


@settings(max_examples=100)
@given(ROWS, ROWS, st.sampled_from(",;\t"), st.sampled_from([csv.QUOTE_ALL, csv.QUOTE_MINIMAL]))
def test_the_csv_module_reads_back_what_was_kept_and_what_was_typed(rows, typed, delimiter, quoting):
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter, quoting=quoting).writerows([["a", "b", "c"], *rows])
    content, last = text.getvalue().encode(), len(rows) + 1
    kept = [EditedRow(number) for number in range(2, last + 1)]
    assert edited(content, delimiter, 1, last, kept) == content

    changed = [*(EditedRow(None, cells) for cells in typed), *kept[:0:-1], EditedRow(2, [None, typed[0][1]])]
    written = io.StringIO(edited(content, delimiter, 1, last, changed).decode(), newline="")
    first = [rows[0][0], typed[0][1], rows[0][2]]
    assert list(csv.reader(written, delimiter=delimiter, strict=True))[1:] == [*typed, *rows[:0:-1], first]


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("a,b\n1,2\n3,4", "a,b\n3,4\n1,x\n5,6"),
        ("sep=;\r\na;b\r\n1;2\r\n3;4\r\n;\r\n\r\n", "sep=;\r\na;b\r\n3;4\r\n1;x\r\n5;6\r\n;\r\n\r\n"),
        ('"a","b"\r"1","2"\r"3","4"\r', '"a","b"\r"3","4"\r"1","x"\r"5","6"\r'),
        ("a, b\n1, 2\n3, 4\n", "a, b\n3, 4\n1, x\n5, 6\n"),
    ],
)
def test_edited_rows_are_written_in_the_manner_of_the_file(before, after):
    rows = [EditedRow(3), EditedRow(2, [None, "x"]), EditedRow(None, ["5", "6"])]
    assert edited(before.encode(), ";" if ";" in before else ",", 1, 3, rows).decode() == after


def test_numbers_and_dashes_are_no_formulas():
    assert not any(map(looks_like_formula, ["", "-", "-5", "-5, -3.5", "+1", "-P1D", "? = a", '"=1"', "<= 3"]))
    assert all(map(looks_like_formula, ["=1", " =A1", "@SUM(A1)", "+A1", "-2+cmd|' /C calc'!A0", "-A1"]))
