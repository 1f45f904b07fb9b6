"""The progress line, on a pseudo-terminal. Each script waits for a line on its standard input before it goes on."""

import signal
import subprocess
import sys
from contextlib import contextmanager
from textwrap import dedent

import pytest

from tests.terminal.screen import on_terminal

PRELUDE = """
import logging, sys
from vouchline.terminal.progress import progress, sharing_stderr
"""


@contextmanager
def running(script, **options):
    with on_terminal(sys.executable, "-c", PRELUDE + dedent(script), stdin=subprocess.PIPE, **options) as terminal:
        yield terminal


def go_on(terminal):
    terminal.process.stdin.write(b"\n")
    terminal.process.stdin.flush()


def test_the_line_counts_the_work_and_leaves_no_trace():
    script = """
    print("before")
    with progress("Counting", "sheep", 2000) as shown:
        for number in shown.track(range(2000)):
            if number == 1200:
                input()
    print("after")
    """
    with running(script) as terminal:
        assert terminal.wait_for("1,200 of 2,000 sheep").startswith("Counting")
        go_on(terminal)
        assert terminal.finish() == 0
    assert terminal.lines == ["before", "after"] and not terminal.screen.cursor.hidden


def test_a_log_line_takes_its_place_and_it_comes_back_below():
    script = """
    with sharing_stderr(), progress("Working") as shown:
        logging.basicConfig(format="%(message)s")
        input()
        logging.error("short")
        sys.stderr.write("in two ")
        sys.stderr.write("pieces\\n")
        shown.description = "Still working"
        input()
    """
    with running(script) as terminal:
        terminal.wait_for("Working")
        go_on(terminal)
        line = terminal.wait_for("Still working")
        assert terminal.lines == ["short", "in two pieces", line]
        go_on(terminal)
        terminal.finish()
    assert terminal.lines == ["short", "in two pieces"]


def test_the_outer_work_shows_again_when_the_inner_ends():
    script = """
    with progress("Outer"):
        with progress("Inner"):
            input()
        input()
    """
    with running(script) as terminal:
        terminal.wait_for("Inner")
        go_on(terminal)
        assert [terminal.wait_for("Outer")] == terminal.lines


def test_a_description_is_text_and_neither_markup_nor_control_codes():
    with running('with progress("[red]a\\x1b[2J\\n:dog:[/b]"): input()') as terminal:
        assert terminal.wait_for("[/b]").startswith(r"[red]a\x1b[2J\n:dog:[/b] ")
    assert b"\x1b[2J" not in terminal.received


def test_an_interrupt_erases_the_line_and_shows_the_cursor():
    script = """
    import signal
    signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with progress("Working"):
            input()
    except KeyboardInterrupt:
        print("stopped")
    """
    with running(script) as terminal:
        terminal.wait_for("Working")
        terminal.process.send_signal(signal.SIGINT)
        terminal.finish()
    assert terminal.lines == ["stopped"] and not terminal.screen.cursor.hidden


@pytest.mark.parametrize("options", [{"term": "dumb"}, {"stderr": subprocess.DEVNULL}])
def test_rich_is_not_even_imported_unless_standard_error_can_redraw_a_line(options, monkeypatch):
    monkeypatch.setenv("FORCE_COLOR", "1")
    with running('with progress("Working"): print("rich" in sys.modules)', **options) as terminal:
        terminal.finish()
    assert terminal.received == b"False\r\n"
