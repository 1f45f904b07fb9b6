"""The app under faults. Each deploy runs a copy of this file with another `LIMIT`."""

import os
import zlib
from datetime import datetime, timedelta
from typing import Literal

import numpy as np
from pydantic import BaseModel

from vouchline import App, Budget
from vouchline.deciders import LLM, Head, Proposal

LIMIT = 900


class Ticket(BaseModel):
    id: str
    customer: str
    at: datetime
    amount: int
    text: str
    hard: bool


class Scatter:
    """An encoder that needs no download: a text lies near the others with its first word."""

    fingerprint = "scatter"

    def __call__(self, texts):
        vectors = np.array([_draw(text.split()[0]) + 0.3 * _draw(text) for text in texts])
        return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


def _draw(text):
    return np.random.default_rng(zlib.crc32(text.encode())).normal(size=32)


class SureOfTheEasy:
    fingerprint = "sure of the easy"

    def propose(self, task, rows):
        sure, unsure = {"later": 0.99, "now": 0.01}, {"later": 0.6, "now": 0.4}
        return [Proposal.best_of(unsure if row["hard"] else sure) for row in rows]


app = App("desk", Ticket, key="customer", time="at", window=timedelta(seconds=5))
app.history("earlier", of="id", within=timedelta(days=1))


@app.question("before", str).rule
def count(earlier: list[str]) -> str:
    """One lost or doubled update of state shows in every later answer."""
    return str(len(earlier))


@app.question("refund", Literal["pay", "hold"]).rule
def by_size(amount: int) -> str:
    return "pay" if amount < LIMIT else "hold"


app.question("team", str).learn(reads=["text"], max_error=0.05, using=Head(Scatter()))
app.question("when", Literal["now", "later"]).learn(
    reads=["text", "hard"],
    min_confidence=0.9,
    audit=0,
    using=SureOfTheEasy(),
    slow=LLM("scripted", url=os.environ["SCRIPTED_LLM"]),
    budget=[Budget(seconds=2)],
)
