"""The sources of apps that several tests deploy."""

import json

from tests.deployment import vouchline

PAYMENTS = """
import os, time
from datetime import datetime, timedelta
from decimal import Decimal
from typing import Literal
from pydantic import BaseModel
from vouchline import Abstain, App

LIMIT = 1000

class Payment(BaseModel):
    id: str
    amount: Decimal
    payer: str = "anyone"
    note: str = ""
    at: datetime | None = None

app = App(NAME, Payment)
outcome = app.question("outcome", Literal["pay", "hold", "refuse"])

@app.fact
def words(note: str) -> int:
    if note.encode() == b"kill":  # as bytes, or `explain` would try the word
        os.abort()
    if note.encode() == b"hang":
        time.sleep(600)
    if note == "unsure":
        raise Abstain("the note is unclear")
    return len(note.split())

@outcome.require(otherwise="refuse")
def within_limit(amount: Decimal) -> bool:
    return amount <= LIMIT

@outcome.rule
def by_size(amount: Decimal, words: int) -> str:
    return "pay" if amount < 100 else "hold"
"""

# Each answer is how many events of the payer came before, so one lost or doubled update of state shows.
COUNTING = """
from datetime import datetime, timedelta
from pydantic import BaseModel
from vouchline import App

class Payment(BaseModel):
    id: str
    payer: str
    at: datetime = datetime(2026, 1, 1)

app = App(NAME, Payment, key="payer", time="at")
app.history("earlier", of="id", within=timedelta(days=7))

@app.question("before", str).rule
def count(earlier: list[str]) -> str:
    return str(len(earlier))
"""


def payments(options):
    return PAYMENTS.replace("App(NAME, Payment)", f"App(NAME, Payment, {options})")


def values(decisions, question="outcome"):
    return {decision["id"]: decision["answers"][question]["value"] for decision in decisions}


# A text is a topic and a number. Its vector lies near the topic's, so a new topic is far from all that is known.
TOPICS = """
import zlib
import numpy as np
from pydantic import BaseModel
from vouchline import App
from vouchline.deciders import Head

class Message(BaseModel):
    id: str
    text: str

class Scatter:
    fingerprint = "scatter"

    def __call__(self, texts):
        draw = lambda text: np.random.default_rng(zlib.crc32(text.encode())).normal(size=32)
        vectors = np.array([draw(text.split()[0]) + 0.3 * draw(text) for text in texts])
        return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)

app = App(NAME, Message)
app.question("topic", str).learn(reads=["text"], max_error=0.05, audit=0, using=Head(Scatter()))
"""
KNOWN = ["cards", "fraud", "loans", "fees"]


def messages(count, topics=KNOWN, first=0):
    return [{"id": f"m{n}", "text": f"{topics[n % len(topics)]} {n}"} for n in range(first, first + count)]


def fit_topics(app, names=str, *flags):
    """`names` gives the answer for a topic."""
    examples = [row | {"topic": names(row["text"].split()[0])} for row in messages(500, first=10**6)]
    done = vouchline("fit", app.address, "-", *flags, stdin="\n".join(map(json.dumps, examples)).encode())
    assert done.returncode == 0, done.stdout + done.stderr
    return app
