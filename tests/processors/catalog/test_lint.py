from pathlib import Path

import pytest

from tests.processors.building import Order, part, shop
from vouchline import App
from vouchline.extractors import Tagger
from vouchline.processors.app.app import compiled
from vouchline.processors.app.loading import load_app
from vouchline.processors.catalog.lint import lint

EXAMPLES = Path(__file__).parents[3] / "examples"
SOURCE = """
from pydantic import BaseModel
from vouchline import App
{above}
class Event(BaseModel):
    id: str
app = App("linted", Event)
@app.fact{options}
def found(id: str) -> str:
    {body}
@app.question("outcome", str).rule
def rule(found: str) -> str:
    return found
"""


def remarks(app):
    return [(remark.severe, f"{remark.about}: {remark.text}") for remark in lint(compiled(app).plan)]


def of_code(folder, above, body, options=""):
    (folder / "linted.py").write_text(SOURCE.format(above=above, body=body, options=options))
    return remarks(load_app(str(folder / "linted.py")))


@pytest.mark.parametrize(
    ("above", "body", "source"),
    [
        ("from datetime import datetime", "return datetime.now()", "the clock (datetime.datetime.now)"),
        ("import datetime as dt", "return dt.date.today()", "the clock"),
        ("import time", "return time.time()", "the clock"),
        ("from time import time as clock", "return clock()", "the clock"),
        ("", "import time; return time.monotonic()", "the clock"),
        ("", "from datetime import date; return date.today()", "the clock"),
        ("from random import random", "return random()", "chance"),
        ("import random", "return [random.choice(id) for _ in id]", "chance"),
        ("from uuid import uuid4", "return uuid4().hex", "chance"),
        ("import numpy as np", "return np.random.rand()", "chance"),
        ("import time\ndef helper(): return helper() + time.time()", "return helper()", "the clock"),
        ("import time, functools\n@functools.cache\ndef helper(): return time.time()", "return helper()", "the clock"),
        ("from urllib.request import urlopen", "return urlopen(id)", "a service"),
        ("", "import requests; return requests.get(id)", "a service"),
    ],
)
def test_a_part_that_would_not_replay_is_a_warning_until_it_is_recorded(tmp_path, above, body, source):
    ((severe, text),) = of_code(tmp_path, above, body)
    assert severe
    assert f"it seems to use {source}" in text
    assert of_code(tmp_path, above, body, "(recorded=True, timeout=1)") == []


def test_a_helper_in_another_file_of_the_project_is_followed(tmp_path):
    (tmp_path / "linted_clock.py").write_text("import time\ndef stamp(): return time.time()")
    assert "the clock" in of_code(tmp_path, "import linted_clock", "return linted_clock.stamp()")[0][1]


@pytest.mark.parametrize(
    ("above", "body"),
    [
        ("from datetime import datetime, time", "return datetime.fromisoformat(id).time() > time(9)"),
        ("from datetime import date", "return date(2026, 1, 1) < id.today"),
        ("import time", "return time.strptime(id, '%Y')"),
        ("import random", "return random.Random(id).random()"),
        ("import uuid", "return uuid.uuid5(uuid.NAMESPACE_DNS, id)"),
        ("import numpy as np", "return np.mean(id.sample)"),
        ("import urllib.parse\nHOSTS = {}", "return HOSTS.get(urllib.parse.urlparse(id).hostname)"),
        ("requests = {}", "return requests.get(id)"),
        ("import time", "time = id; return time.time()"),
    ],
)
def test_pure_code_that_looks_alike_gets_no_remark(tmp_path, above, body):
    assert of_code(tmp_path, above, body) == []


@pytest.mark.parametrize("example", ["credit", "refunds", "triage"])
def test_the_examples_get_no_remark(example):
    assert remarks(load_app(str(EXAMPLES / f"{example}.py"))) == []


def test_a_check_that_nothing_reads_is_a_warning_that_says_how_to_enforce_it():
    app, outcome = shop()
    app.check(part("adult", True, ["age"]))
    outcome.rule(part("always", "refund"))
    ((severe, text),) = remarks(app)
    assert severe
    assert "adult" in text
    assert text.endswith("no question needs it, so it never runs; to enforce it, use @question.require")


def test_a_lookup_with_no_type_and_no_timeout_gets_a_note_for_each():
    app, outcome = shop()
    app.fact(recorded=True)(part("rate", 1))
    outcome.rule(part("by_rate", "refund", ["rate"]))
    (severe, untyped), (also_severe, unbounded) = remarks(app)
    assert (severe, also_severe, "no return type" in untyped, "no timeout=" in unbounded) == (False, False, True, True)


def test_an_extracted_fact_is_not_told_to_take_a_timeout_that_it_cannot_have():
    app, outcome = shop()
    app.extract("total", int, of="id", using=Tagger())
    outcome.rule(part("by_total", "refund", ["total"]))
    assert [text for _, text in remarks(app) if "timeout" in text] == []


@pytest.mark.parametrize(("severity", "notes"), [((), 1), (["decline"], 0)])
def test_checks_that_force_different_answers_get_a_note_unless_severity_settles_it(severity, notes):
    app, outcome = shop(severity=severity)
    outcome.require(otherwise="decline")(part("one", True))
    outcome.require(otherwise="inspect")(part("other", True))
    outcome.rule(part("always", "refund"))
    assert ["one forces 'decline' and other forces 'inspect'" in text for _, text in remarks(app)] == [True] * notes


@pytest.mark.parametrize(("audit", "notes"), [(0, 1), (0.05, 0)])
def test_a_promise_with_no_audit_gets_a_note(audit, notes):
    app, outcome = shop()
    outcome.learn(reads=["amount"], max_error=0.05, audit=audit)
    assert ["audit=0" in text for _, text in remarks(app)] == [True] * notes


@pytest.mark.parametrize(("sensitive", "noted"), [([], ["home_address", "price"]), (["home_address"], ["price"])])
def test_personal_fields_in_the_open_and_money_as_a_float_get_notes(sensitive, noted):
    class Parcel(Order):
        home_address: str
        addressed: bool
        price: float | None
        weight: float

    app = App("parcels", Parcel, sensitive=sensitive)
    app.question("send", bool).rule(part("always", True, ["price", "weight", "amount"]))
    assert [text.split(":")[0] for _, text in remarks(app)] == [f"the field {name}" for name in noted]
