import os
import subprocess
import sys
from itertools import count

import pytest

from vouchline.processors.app.loading import load_app

IMPORTS = """
import functools, re
from dataclasses import dataclass
from datetime import date, timedelta
from decimal import Decimal
from enum import Enum
from typing import Generic, NamedTuple, TypeVar
from pydantic import BaseModel
"""

APP = """
from vouchline import App

class Order(BaseModel):
    id: str

app = App("shop", Order)

@app.fact
def bystander(id: str) -> str:
    return id

@app.question("outcome", str).rule
def decide(bystander: str) -> str:
    return str(USE)
"""

# What the library holds, with § for the digit that changes, and how the rule reaches it.
KINDS = {
    "literal": ("", "§"),
    "constant": ("X = §", "X"),
    "lib.CONST": ("X = §", "lib.X"),
    "getattr": ("X = §", "getattr(lib, 'X')"),
    "imported helper": ("def f(): return §", "f()"),
    "constant of a helper's helper": ("X = §\ndef g(): return X\ndef f(): return g()", "lib.f()"),
    "recursive helper": ("def f(n): return f(n - 1) if n else §", "f(1)"),
    "import inside a function": ("X = §\ndef f():\n from policy import X as y\n return y", "f()"),
    "default argument": ("X = §\ndef f(x=X): return x", "f()"),
    "closure": ("def make(x): return lambda: x\nf = make(§)", "f()"),
    "function attribute": ("def f(): return f.limit\nf.limit = §", "f()"),
    "partial": ("f = functools.partial(max, §)", "f(0)"),
    "lru_cache function": ("@functools.lru_cache\ndef f(): return §", "f()"),
    "singledispatch": ("@functools.singledispatch\ndef f(x): ...\n@f.register\ndef _(x: int): return §", "f(0)"),
    "one of two lambdas": ("F = [lambda: 0, lambda: §]", "F[1]()"),
    "Decimal": ("X = Decimal('0.§')", "X"),
    "timedelta": ("X = timedelta(days=§)", "X"),
    "date": ("X = date(2026, 1, §)", "X"),
    "regex": ("X = re.compile('a' * 300 + '§')", "X"),
    "regex method": ("f = re.compile('a§').match", "f('a')"),
    "numpy array": ("import numpy\nX = numpy.zeros(5000)\nX[2500] = §", "X"),
    "nested containers": ("X = {'a': [{'x', 'y', 'z', '§'}], 'b': frozenset({('p', 1), ('q', 2)})}", "X"),
    "class attribute": ("class C:\n X = §", "C.X"),
    "inherited attribute": ("class B:\n X = §\nclass C(B): ...", "C.X"),
    "generic class": ("class C(Generic[TypeVar('T')]):\n X = §", "C.X"),
    "method": ("class C:\n def f(self): return §\nc = C()", "c.f()"),
    "bound method": ("class C:\n def f(self): return §\nf = C().f", "f()"),
    "static method": ("class C:\n @staticmethod\n def f(): return §", "C.f()"),
    "property": ("class C:\n @property\n def x(self): return §", "C().x"),
    "instance attribute": ("class C: ...\nc = C()\nc.x = §", "c.x"),
    "slots": ("class C:\n __slots__ = ('x',)\nc = C()\nc.x = §", "c.x"),
    "dataclass": ("@dataclass(frozen=True)\nclass C:\n x: int\nc = C(§)", "c.x"),
    "dataclass default": ("@dataclass(slots=True)\nclass C:\n x: int = §", "C().x"),
    "set of dataclasses": (
        "@dataclass(frozen=True)\nclass C:\n x: frozenset\nX = {C(frozenset(p)) for p in ('az', 'by', 'cx', 'd§')}",
        "X",
    ),
    "named tuple": ("class C(NamedTuple):\n x: int\nc = C(§)", "c.x"),
    "named tuple default": ("class C(NamedTuple):\n x: int = §", "C().x"),
    "enum": ("class C(Enum):\n A = §", "C.A.value"),
    "model": ("class C(BaseModel):\n x: int\nc = C(x=§)", "c.x"),
    "model default": ("class C(BaseModel):\n x: int = §", "C().x"),
}


def write(directory, library, use, digit="1", app=APP):
    directory.mkdir()
    (directory / "policy.py").write_text(IMPORTS + library.replace("§", digit))
    source = "import policy as lib\nfrom policy import *\n" + app.replace("USE", use)
    (directory / "orders.py").write_text(source.replace("§", digit))
    return str(directory / "orders.py")


@pytest.fixture
def load(tmp_path, monkeypatch):
    """Loads an app and its library from files of their own, as a new process would."""
    monkeypatch.setattr(sys, "path", sys.path.copy())
    numbers = count()

    def forget():
        for name in ("policy", "orders"):
            sys.modules.pop(name, None)

    def load(*sources, **options):
        forget()
        return load_app(write(tmp_path / str(next(numbers)), *sources, **options))

    yield load
    forget()


@pytest.mark.parametrize(("library", "use"), KINDS.values(), ids=KINDS)
def test_a_change_is_seen_in_the_part_that_reaches_it_and_in_no_other(load, library, use):
    before, same, after = (load(library, use, digit) for digit in "112")
    assert before.version == same.version != after.version
    assert after.replay(before.decide({"id": "o1"}).trace).parts == ("decide",)


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("def f(x): return {'a': x + 1000}", '\n# Why.\ndef f(\n x,\n):\n """Doc."""\n return {"a": (x\n+1_000),}  #'),
        ("f = [lambda x: x, lambda x: 2][0]", "f = [\n lambda x: x,\n lambda x: 2,\n][0]"),
        ("f = (lambda y: lambda x: x + y)(1)", "f = (lambda y:\n lambda x: x + y)(1)"),
        ("class f:\n def __init__(self, x): ...", 'class f:\n """Doc."""\n\n def __init__(self, x):\n  ...'),
        ("def f(x): return x\nUNUSED = 1", "def unused(): ...\ndef f(x): return x\nUNUSED = 2"),
    ],
    ids=["function", "lambdas", "nested lambdas", "class", "code that is not reached"],
)
def test_comments_and_formatting_do_not_count(load, one, other):
    assert load(one, "lib.f(1)").version == load(other, "lib.f(1)").version


def test_a_dataclass_brings_in_no_bytecode_which_would_differ_between_pythons(load):
    assert load(*KINDS["dataclass"]).manifest["unseen"] == []


def test_the_version_is_the_same_in_every_process(tmp_path):
    paths = [write(tmp_path / str(index), *kind) for index, kind in enumerate(KINDS.values())]
    script = (
        "import sys; from vouchline.processors.app.loading import load_app\n"
        "for path in sys.argv[1:]: print(load_app(path).version); del sys.modules['policy'], sys.modules['orders']"
    )

    def versions(seed):
        command, environment = [sys.executable, "-c", script, *paths], os.environ | {"PYTHONHASHSEED": seed}
        return dict(zip(KINDS, subprocess.check_output(command, env=environment, text=True).split(), strict=True))

    assert versions("1") == versions("2") == versions("3")


@pytest.mark.parametrize(
    ("old", "new", "changed"),
    [
        ("    id: str\n", "    id: str\n    limit: int = 1\n", "the event model"),
        ('"outcome", str', '"outcome", str, severity=["no"]', "the question outcome"),
        ("@app.fact", "@app.fact(timeout=60)", "bystander"),
    ],
)
def test_a_changed_declaration_is_named(load, old, new, changed):
    trace = load("", "1").decide({"id": "o1"}).trace
    assert load("", "1", app=APP.replace(old, new)).replay(trace).parts == (changed,)


def test_the_secrets_of_a_recorded_part_do_not_count(load):
    app = APP.replace("@app.fact", "@app.fact(recorded=True)").replace("return id", "return TOKEN")
    assert load("TOKEN = '§'", "0", "1", app=app).version == load("TOKEN = '§'", "0", "2", app=app).version


@pytest.mark.parametrize(
    ("library", "unseen"),
    [
        ("import os\ndef f(): return os.environ['LIMIT']", "the environment"),
        ("from pathlib import Path\nP = Path('limits.csv')\ndef f(): return P.read_text()", "the file limits.csv"),
        ("import numpy\ndef f(): return numpy.ones(1)", "the installed package numpy"),
    ],
)
def test_what_cannot_be_fingerprinted_is_listed(load, library, unseen):
    assert load(library, "f()").manifest["unseen"] == [f"decide: {unseen}"]
