import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from vouchline.sinks.render import tables
from vouchline.sinks.render.tables import table


@pytest.fixture(params=["drawn", "too large to draw"])
def any_size(request, monkeypatch):
    if request.param != "drawn":
        monkeypatch.setattr(tables, "_MAX_DRAWN_CELLS", 0)


def test_wide_and_combining_characters_align_and_numbers_stand_right(any_size):
    rows = [["東京都", "7", "x"], ["e\u0301", "1,200", ""], ["🙂", "", "y"]]
    assert list(table(["city", ">n", "note"], rows)) == [
        "city         n   note",
        "東京都       7   x",
        "e\u0301        1,200",
        "🙂               y",
    ]


def test_a_users_text_stays_text(any_size, monkeypatch):
    monkeypatch.setenv("FORCE_COLOR", "1")
    cells = ["[bold red]a[/] [/x] \\[b]", ":smile: 42 https://example.invalid", "a\x1b[2J\n\tb\u202e", "  indented"]
    assert list(table([], [[cell] for cell in cells])) == [*cells[:2], r"a\x1b[2J\n\tb\u202e", cells[3]]


def test_no_cell_is_cut_or_wrapped_in_a_narrow_terminal(any_size, monkeypatch):
    monkeypatch.setenv("COLUMNS", "20")
    monkeypatch.setenv("TERM", "dumb")
    long = "many words " * 500 + "end"
    assert list(table([], [["id", long, "last"]])) == [f"id   {long}   last"]


def test_a_table_may_lack_rows_or_a_header(any_size):
    assert list(table(["a", ">b"], [])) == ["a   b"]
    assert list(table([], [])) == []
    assert list(table([], [["", ""], ["", "x"]])) == ["", "    x"]


CELL = st.text("ab []:東🙂❤\ufe0f\u0301\u200d\n", max_size=6)


@given(st.lists(st.lists(CELL, min_size=3, max_size=3), max_size=4), st.lists(CELL, min_size=3, max_size=3))
def test_a_large_table_is_laid_out_like_a_small_one(rows, names):
    header = [names[0], f">{names[1]}", names[2]]
    drawn = list(table(header, rows))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(tables, "_MAX_DRAWN_CELLS", 0)
        assert list(table(header, rows)) == drawn


def test_rich_is_imported_only_to_draw():
    code = "import sys, vouchline.sinks.render.terminal, vouchline.worker.__main__; print('rich' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False\n"
