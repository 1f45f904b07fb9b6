import json
import os

import pytest

from tests.deployment import vouchline

APP = """
from typing import Literal
from pydantic import BaseModel
from vouchline import App

class Parcel(BaseModel):
    id: str
    weight: float
    kind: Literal["box", "tube"]

app = App("parcels", Parcel)
app.question("bulky", bool).learn(["weight", "kind"], max_error=0.1)
"""
ROWS = [{"weight": n % 10 + 20 * (n % 2), "kind": "tube" if n % 3 else "box", "bulky": n % 2 == 1} for n in range(200)]
CSV = ["Weight;Kind;Bulky", *(f"{row['weight']};{row['kind']};{'yes' if row['bulky'] else 'no'}" for row in ROWS)]
LINES = list(map(json.dumps, ROWS))


@pytest.fixture
def fit(tmp_path):
    (tmp_path / "parcels.py").write_text(APP)

    def run(name, lines, *flags, **options):
        (tmp_path / name).write_text("\n".join(lines))
        return vouchline("fit", "parcels.py:app", name, *flags, cwd=tmp_path, **options)

    return run


def test_csv_and_json_lines_give_one_model_which_ask_then_uses(fit, tmp_path):
    done = fit("rows.csv", CSV, env=os.environ | {"PYTHONHASHSEED": "1"})
    assert done.returncode == 0 and "max_error 0.1 is certified" in done.stdout
    assert done.stdout.endswith(f"is in {tmp_path / 'parcels.model'}\n")
    fit("rows.jsonl", LINES, "--output", "other.model", env=os.environ | {"PYTHONHASHSEED": "2"})
    assert (tmp_path / "other.model").read_bytes() == (tmp_path / "parcels.model").read_bytes()
    asked = vouchline("ask", "parcels.py:app", "-", stdin=b'{"id":"p","weight":25,"kind":"box"}', cwd=tmp_path)
    answer = asked.json()[0]["answers"]["bulky"]
    assert (answer["value"], answer["by"], answer["promise"]["limit"]) == (True, "s1", 0.1)


def test_a_promise_that_is_not_certified_exits_with_1_and_replaces_no_model(fit, tmp_path):
    (tmp_path / "held.jsonl").write_text("\n".join(LINES[:10]))
    done = fit("rows.csv", CSV, "--calibration", "held.jsonl")
    assert done.returncode == 1 and "There are 10 to calibrate on" in done.stdout

    fit("rows.csv", CSV)
    good = (tmp_path / "parcels.model").read_bytes()
    assert "stays as it was" in fit("rows.csv", CSV, "--calibration", "held.jsonl").stdout
    assert (tmp_path / "parcels.model").read_bytes() == good


@pytest.mark.parametrize(
    ("name", "lines", "problems"),
    [
        ("rows.csv", [*CSV, "heavy;box;no", "3;box;maybe"], ["line 202: weight", "line 203: bulky", "2 of the rows"]),
        ("rows.jsonl", ["{", *LINES, "[]"], ["rows.jsonl, line 1:", "line 202:", "nothing was fitted"]),
        ("rows.csv", ["weight,kind", "3,box"], ["the header has no column for bulky"]),
    ],
    ids=["bad cells", "bad lines", "no answers"],
)
def test_bad_input_is_named_exits_with_2_and_leaves_the_old_model(fit, tmp_path, name, lines, problems):
    (tmp_path / "parcels.model").write_text("old")
    done = fit(name, lines)
    assert (done.returncode, done.stdout, (tmp_path / "parcels.model").read_text()) == (2, "", "old")
    assert [problem for problem in problems if problem not in done.stderr] == []
