"""The catalogs that speed is measured on: the same functions, declared for Vouchline and for solvi."""

import json
import random
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from datetime import date, timedelta
from itertools import count
from pathlib import Path
from typing import Any


@dataclass(frozen=True)
class Catalog:
    name: str
    ours: str
    solvi: str
    event: Callable[[random.Random], dict[str, Any]]

    def events(self, many: int) -> Iterator[dict[str, Any]]:
        chance = random.Random(0)
        return ({"id": f"e{number}", **self.event(chance)} for number in range(many))

    def named(self, app: str) -> "Catalog":
        """The same catalog on other topics."""
        return replace(self, ours=re.sub(r'App\("\w+"', f'App("{app}"', self.ours))

    def write(self, directory: Path, events: int) -> str:
        """Writes both modules and their events. Returns our app's address."""
        (directory / "ours.py").write_text(self.ours)
        (directory / "theirs.py").write_text(self.solvi)
        (directory / "events.json").write_text(json.dumps(list(self.events(events))))
        return f"{directory / 'ours.py'}:app"


_LEAVE = """
from datetime import date
{opening}

{fact}
def days_off(first: date, last: date) -> int:
    return (last - first).days + 1

{fact}
def notice(first: date, asked: date) -> int:
    return (first - asked).days

{hard}
def covered(days_off: int, balance: int) -> bool:
    return days_off <= balance

{check}
def timely(notice: int) -> bool:
    return notice >= 14

{rule}
def by_notice(timely: bool, days_off: int) -> str:
    return "approve" if timely or days_off <= 2 else "refer"

{closing}
"""
_OUR_LEAVE = """
from typing import Literal
from pydantic import BaseModel
from vouchline import App

class Leave(BaseModel):
    id: str
    asked: date
    first: date
    last: date
    balance: int

app = App("leave", Leave)
outcome = app.question("outcome", Literal["approve", "refer", "reject"])
"""
_SOLVI = "from solvi import Answer, Catalog, Question, System\ncat = Catalog()"


def _leave_event(chance: random.Random) -> dict[str, Any]:
    asked = date(2026, 1, 1) + timedelta(chance.randrange(300))
    first = asked + timedelta(chance.randrange(1, 60))
    last = first + timedelta(chance.randrange(10))
    return {"asked": str(asked), "first": str(first), "last": str(last), "balance": chance.randrange(5, 30)}


LEAVE = Catalog(
    "5 steps",
    _LEAVE.format(
        opening=_OUR_LEAVE,
        fact="@app.fact",
        hard='@outcome.require(otherwise="reject")',
        check="@app.check",
        rule="@outcome.rule",
        closing="",
    ),
    _LEAVE.format(
        opening=_SOLVI,
        fact="@cat.fn",
        hard='@cat.check(hard=True, then={"outcome": "reject"})',
        check="@cat.check",
        rule='@cat.rule("outcome")',
        closing='options = Answer.choice(["approve", "refer", "reject"])\n'
        'system = System(cat, [Question("outcome", "Grant it?", options, requires=["covered"])])',
    ),
    _leave_event,
)

_INPUTS = [f"x{number}" for number in range(20)]
_LAYERS, _QUESTIONS = 12, 5


def arithmetic(parts: int, run: int) -> Catalog:
    """Random integer arithmetic in layers: the first such catalog of which the questions need `run` parts."""
    reads = next(graph for seed in count() if len(_needed(graph := _graph(parts, random.Random(seed)))) == run)
    ours = ["from pydantic import BaseModel\nfrom vouchline import App\nclass Numbers(BaseModel):\n    id: str"]
    ours += [*(f"    {name}: int" for name in _INPUTS), 'app = App("arithmetic", Numbers)']
    theirs = [_SOLVI]
    for number, (name, read) in enumerate(reads.items()):
        value = f"({' + '.join(read)}) * {number + 3} % 1009"
        arguments = ", ".join(f"{other}: {'bool' if other[0] == 'c' else 'int'}" for other in read)
        returns, value = ("int", value) if name[0] == "f" else ("bool", f"{value} < 500")
        function = f"def {name}({arguments}) -> {returns}:\n    return {value}"
        ours += [{"f": "@app.fact", "c": "@app.check", "r": f"@app.question('q{name}', bool).rule"}[name[0]], function]
        theirs += [{"f": "@cat.fn", "c": "@cat.check", "r": f"@cat.rule('q{name}')"}[name[0]], function]
    questions = ", ".join(f"Question('qr{number}', 'Is it?', Answer.yes_no())" for number in range(_QUESTIONS))
    theirs.append(f"system = System(cat, [{questions}])")
    return Catalog(
        f"{parts:,} parts ({run} run)",
        "\n".join(ours),
        "\n".join(theirs),
        lambda chance: {name: chance.randrange(1000) for name in _INPUTS},
    )


def _graph(parts: int, chance: random.Random) -> dict[str, list[str]]:
    """What each fact (f), check (c) and rule (r) reads."""
    reads: dict[str, list[str]] = {}
    below = list(_INPUTS)
    for layer in range(_LAYERS):
        names = [f"{'c' if chance.random() < 0.15 else 'f'}{n}" for n in range(layer, parts - _QUESTIONS, _LAYERS)]
        reads |= {name: chance.sample(below, chance.randint(1, 3)) for name in names}
        below += [name for name in names if name[0] == "f"]
    return reads | {f"r{number}": chance.sample(list(reads), chance.randint(1, 3)) for number in range(_QUESTIONS)}


def _needed(reads: dict[str, list[str]]) -> set[str]:
    needed = [name for name in reads if name[0] == "r"]
    for name in needed:
        needed += [read for read in reads[name] if read in reads and read not in needed]
    return set(needed)
