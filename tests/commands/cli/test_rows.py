"""Progress through a file of rows, as `ask` shows it on a terminal."""

import json
import subprocess

import pytest

from tests.deployment import VOUCHLINE
from tests.terminal.screen import on_terminal

APP = """
import time
from pathlib import Path
from pydantic import BaseModel
from vouchline import App

class Order(BaseModel):
    id: str

app = App("orders", Order)

@app.question("fine", bool).rule
def waits(id: str) -> bool:
    while id == "slow" and not Path("go").exists():
        time.sleep(0.01)
    if id == "slow":
        print("the app speaks")
    return True
"""
ROWS = '{"id": "a"}\n{"id": "b"}\n{"id": "slow"}\n{}\n{"id": "c"}'


@pytest.fixture
def ask(tmp_path):
    (tmp_path / "app.py").write_text(APP)
    (tmp_path / "[b]rows.jsonl").write_text(ROWS)
    return lambda file, **options: on_terminal(*VOUCHLINE, "ask", "app.py:app", file, cwd=tmp_path, **options)


def ids_in(text):
    return [json.loads(line)["id"] for line in text.splitlines()]


def test_results_in_a_file_and_logs_on_the_screen_have_no_progress_in_them(ask, tmp_path):
    with (tmp_path / "out").open("w") as out, ask("[b]rows.jsonl", stdout=out) as terminal:
        assert terminal.wait_for("2 of 5 lines").startswith("Deciding [b]rows.jsonl ")
        (tmp_path / "go").touch()
        assert terminal.finish() == 2
    spoken, logged = terminal.lines
    assert spoken == "the app speaks" and logged.startswith("[b]rows.jsonl, line 4: id")
    assert ids_in((tmp_path / "out").read_text()) == ["a", "b", "slow", "c"]


def test_results_on_the_screen_are_not_drawn_over(ask, tmp_path):
    (tmp_path / "app.py").write_text(APP.replace('print("the app speaks")', "pass"))
    (tmp_path / "rows.jsonl").write_text('{"id": "slow"}\n{"id": "a"}\n')
    with ask("rows.jsonl") as terminal:
        terminal.wait_for("0 of 2 lines")
        (tmp_path / "go").touch()
        assert terminal.finish() == 0
    unwrapped = "".join(terminal.screen.display).strip()
    first, end = json.JSONDecoder().raw_decode(unwrapped)
    assert [first["id"], json.loads(unwrapped[end:])["id"]] == ["slow", "a"]


@pytest.mark.parametrize("file", ["-", "/dev/stdin"])
def test_a_pipe_is_read_only_once_and_its_rows_are_counted(ask, tmp_path, file):
    with ask(file, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as terminal:
        terminal.process.stdin.write(ROWS)
        terminal.process.stdin.close()
        terminal.wait_for("2 rows")
        (tmp_path / "go").touch()
        terminal.finish()
        assert ids_in(terminal.process.stdout.read()) == ["a", "b", "slow", "c"]
