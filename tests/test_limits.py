"""What is past a limit of docs/reference/limits.md is refused by name, in a process that has little memory to spare."""

import multiprocessing
import os
import resource
import sys
from concurrent.futures import ProcessPoolExecutor
from datetime import timedelta
from decimal import Decimal

import psutil
import pytest

from tests.deployment import here
from tests.llm_server import LLMServer, in_turn
from tests.processors.building import ORDER, Order
from tests.processors.engine.harness import Harness, outcome_of
from tests.processors.engine.test_labels import unsure_shop
from tests.schemas.reading import reader
from tests.schemas.test_framing import MONEY, schema
from vouchline import App, InvalidEvent, solver
from vouchline.schemas import avro

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the cap")
SPARE, HUGE = 150 << 20, 2 << 30
APP = """
from decimal import Decimal
from pydantic import BaseModel
from vouchline import App

class Payment(BaseModel):
    amount: Decimal
    parts: list = []

app = App("payments", Payment)
app.question("small", bool).rule(lambda amount: amount < 100)
"""
GOOD, LONG, DEEP = '{"amount": 1}', "x" * 4_000_000, "[" * 50_000 + "]" * 50_000
SIZE = "the limit is 1,000,000"


def cap():
    held = psutil.Process().memory_info().vms
    resource.setrlimit(resource.RLIMIT_AS, (held + SPARE, resource.RLIM_INFINITY))


@pytest.fixture(scope="module")
def capped():
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), cap) as child:
        yield lambda *call: child.submit(*call).result()


def command(*arguments):
    done = here(*arguments)
    return done.returncode, done.stdout, done.stderr


def write(path, opening, hole, closing):
    """A hole reads as NULs, and takes no room on disk."""
    with path.open("wb") as file:
        file.write(opening.encode())
        file.seek(hole, os.SEEK_CUR)
        file.write(closing.encode())
    return path


def test_the_cap_holds(capped):
    with pytest.raises(MemoryError):
        capped(bytes, 2 * SPARE)


FILES = {
    "line.jsonl": (f'{GOOD}\n{{"amount": "{LONG}', 2 * SPARE, f'"}}\n{GOOD}', 2, SIZE),
    "object.json": (f'[{GOOD},\n{{"amount": "{LONG}', HUGE, '"}]', 1, SIZE),
    "cell.csv": (f'amount\n1\n"{LONG}', HUGE, '"', 1, SIZE),
    "unpaired.csv": ('amount\n1\n"' + ("x" * 99 + "\n") * 50_000, HUGE, "\n", 1, "quotes do not pair up"),
    "header.csv": (LONG, HUGE, "\n", 0, SIZE),
    "columns.csv": ("amount" + "," * 16_384, 0, "\n", 0, "the limit is 16,384"),
    "megabyte.csv": (f"amount\n{LONG[:1_000_000]}", 0, "\n1", 1, SIZE),
    "commas.csv": ('amount\n"' + "," * 900_000, 0, 'x"\n1', 1, "valid decimal"),
    "digits.jsonl": ('{"amount": ' + "1" * 900_000, 0, f"}}\n{GOOD}", 1, "out of range"),
    "deep.jsonl": (f'{{"parts": {DEEP}}}', 0, f"\n{GOOD}", 1, "64 levels"),
    "deep.json": (f'[{GOOD},\n{{"parts": {DEEP}}}', 0, "]", 1, "64 levels"),
    "deep.csv": (f"amount,parts\n1,{DEEP}", 0, "\n1,", 1, "64 levels"),
}


@pytest.mark.parametrize("name", FILES)
def test_a_row_past_a_limit_is_refused_and_the_others_are_decided(capped, tmp_path, name):
    *content, decided, message = FILES[name]
    (tmp_path / "limited.py").write_text(APP)
    status, out, err = capped(command, "ask", f"{tmp_path}/limited.py:app", write(tmp_path / name, *content))
    assert (status, out.count("\n"), len(set(err.splitlines()))) == (2, decided, 1)
    assert message in err
    assert len(err) < 1000


@pytest.mark.parametrize(
    ("program", "hole", "message"),
    [
        ("a.", HUGE, "limit of 1,000,000"),
        ("a. " * 200_000, 0, "the limit is 500,000"),
        ("{ assign(1, 2147483648) }.", 0, "2147483648"),
        ("variable(1..10001). domain(V, 1) :- variable(V). assign(V, 1) :- variable(V).", 0, "10,000"),
    ],
    ids=["file", "program", "number", "atoms"],
)
def test_a_program_past_a_limit_is_refused(capped, tmp_path, program, hole, message):
    status, out, err = capped(command, "solve", "--program", write(tmp_path / "p.lp", program, hole, "\n"))
    assert status == 2
    assert message in out + err


def test_a_problem_of_too_many_words_reaches_no_model():
    with LLMServer(in_turn()) as server:
        assert "20,000 characters" in solver.solve("x" * 20_001, llm=solver.writer("writer", server.url)).message
    assert not server.requests


def decide_avro(kind, datum):
    writer = schema(type=kind)
    reader(Decimal, avro=writer).decide(avro.header(writer) + datum)


@pytest.mark.parametrize(
    ("kind", "datum", "message"),
    [
        ("string", avro.long(HUGE), "does not fit"),
        ({"type": "array", "items": "long"}, avro.long(HUGE), "does not fit"),
        (MONEY, avro.sized(b"1" * 900_000), "the limit is 1,000"),
    ],
    ids=["text", "array", "decimal"],
)
def test_avro_is_not_believed_about_its_size(capped, kind, datum, message):
    with pytest.raises(InvalidEvent, match=message):
        capped(decide_avro, kind, datum)


def test_a_history_holds_a_thousand_events_and_then_gives_no_result():
    app = App("shop", Order, key="note")
    app.history("earlier", of="amount", within=timedelta(days=1))
    app.question("seen", str).rule(lambda earlier: str(len(earlier)))
    answers = [app.decide(ORDER | {"id": str(number), "note": "one key"})["seen"] for number in range(1002)]
    assert answers[1000].value == "1000"
    assert "over 1,000" in answers[1001].reasons[0]


def test_a_hundred_labels_may_wait_and_the_last_hundred_are_remembered():
    engine = Harness(unsure_shop([]))

    def label(by):
        return outcome_of(engine.label(id="o1", question="outcome", value="refund", by=str(by), kind="outcome"))

    assert {label(by) for by in range(100)} == {None}
    assert "100 labels are waiting" in label(100)
    assert len(engine.send(ORDER).joined) == 100
    assert [label(100), label(1), label(0)] == ["joined", "repeat", "joined"]
