"""Streams of intents in which new ones appear, and how answers to them are scored."""

import csv
import json
import random
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from benchmarks import DATA

Row = dict[str, str]
HIDDEN, BEFORE, NOVEL_SHARE = 20, 1000, 0.4

APP = """
from pydantic import BaseModel
from vouchline import App

class Message(BaseModel):
    id: str
    text: str

app = App("intents", Message)
app.question("intent", str).learn(reads=["text"], max_error=0.05)
"""


@dataclass(frozen=True)
class Split:
    fit: list[Row]
    calibration: list[Row]
    stream: list[Row]


def published() -> Split:
    """The split behind solvi's published figures."""
    files = (DATA / "banking77" / "shift" / f"{name}.jsonl" for name in ("fit", "calib", "stream"))
    rows = ([json.loads(line) for line in file.read_text().splitlines()] for file in files)
    return Split(*([{name: row[name] for name in ("id", "text", "intent")} for row in some] for some in rows))


def read(name: str, *parts: str) -> list[Row]:
    rows = []
    for part in parts:
        with (DATA / name / f"{part}.csv").open(newline="", encoding="utf-8") as file:
            listed = enumerate(csv.DictReader(file))
            rows += [{"id": f"{part}{n}", "text": row["text"], "intent": row["category"]} for n, row in listed]
    return rows


def fresh(train: Sequence[Row], test: Sequence[Row], seed: int, thousands: int) -> Split:
    """20 intents are hidden from the fit. After the first thousand events, they are 40% of each thousand.

    The stream is of test rows. Where those run out it goes on with training rows, which the fit then does not get.
    """
    chance = random.Random(seed)
    hidden = set(chance.sample(sorted({row["intent"] for row in train}), HIDDEN))
    rows = [*chance.sample(train, len(train)), *chance.sample(test, len(test))]
    known, novel = ([row for row in rows if (row["intent"] in hidden) == which] for which in (False, True))
    stream = [known.pop() for _ in range(BEFORE)]
    for _ in range(thousands):
        sources = [novel] * round(1000 * NOVEL_SHARE) + [known] * round(1000 * (1 - NOVEL_SHARE))
        stream += chance.sample([source.pop() for source in sources], 1000)
    examples = known[: sum(row["intent"] not in hidden for row in train)]
    return Split(examples[len(examples) // 5 :], examples[: len(examples) // 5], stream)


def event(row: Row) -> Row:
    return {"id": row["id"], "text": row["text"]}


def score(stream: Sequence[Row], answers: Sequence[Any]) -> list[tuple[float, float]]:
    """For each thousand events, the share that was answered alone, and the share of those that was wrong."""
    scores = []
    for start in range(0, len(stream), 1000):
        pairs = zip(stream[start : start + 1000], answers[start : start + 1000], strict=True)
        wrong = [answer != row["intent"] for row, answer in pairs if answer is not None]
        scores.append((len(wrong) / 1000, sum(wrong) / max(len(wrong), 1)))
    return scores
