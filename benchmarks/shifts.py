"""The 5% promise over many fresh splits in which new intents appear:
with no labels, with late ones, and with 100 rulings.

`--dev` streams held-out training rows, and is what settings are chosen on.
"""

import heapq
import os
import random
from argparse import ArgumentParser
from collections.abc import Sequence
from functools import partial
from hashlib import sha256
from multiprocessing import get_context
from statistics import mean
from typing import Any

import numpy as np
from pydantic import BaseModel

from benchmarks import intents, report, rulings
from benchmarks.intents import Row, Split
from vouchline import App
from vouchline.deciders import Head
from vouchline.processors.app.app import runtime
from vouchline.processors.models.encoder import DEFAULT_ENCODER, SentenceEncoder
from vouchline.schemas.values import dump
from vouchline.streams.local import cache_directory

PROMISE, AUDIT, DELAY = 0.05, 0.05, (50, 200)
TESTS = {"banking77": ["test"], "hwu64": ["valid", "test"]}
COURSES = NONE, LATE, RULINGS = "no labels", "late labels", "100 rulings"


class Message(BaseModel):
    id: str
    text: str


class Embedded:
    """The default encoder's vectors, computed once for all splits."""

    def __init__(self, texts: Sequence[str]) -> None:
        encoder, texts = SentenceEncoder(DEFAULT_ENCODER), sorted(set(texts))
        self.fingerprint = encoder.fingerprint
        self._file = cache_directory() / f"vectors-{sha256(dump([self.fingerprint, texts])).hexdigest()[:16]}.npy"
        if not self._file.exists():
            self._file.parent.mkdir(parents=True, exist_ok=True)
            np.save(self._file, encoder(texts))
        self._places = {text: place for place, text in enumerate(texts)}
        self._vectors = np.load(self._file)

    def __call__(self, texts: Sequence[str]) -> Any:
        return self._vectors[[self._places.get(text, 0) for text in texts]]


Scores = list[tuple[float, float]]


def declared(encoder: Embedded) -> App:
    app = App("intents", Message)
    app.question("intent", str).learn(reads=["text"], max_error=PROMISE, audit=AUDIT, using=Head(encoder))
    return app


def streamed(app: App, split: Split, labels: bool, seed: int) -> Scores:
    """With `labels`, each case that a person gets is labelled late, and so is each audited answer."""
    answers, late, chance = [], [], random.Random(seed)
    for number, row in enumerate(split.stream):
        while late and late[0][0] <= number:
            app.teach(*heapq.heappop(late)[2:])
        decision = app.decide(intents.event(row))
        answers.append(decision["intent"].value)
        if labels and (answers[-1] is None or chance.random() < AUDIT):
            heapq.heappush(late, (number + chance.randint(*DELAY), number, decision, "intent", row["intent"]))
    return intents.score(split.stream, answers)


def run(encoder: Embedded, train: list[Row], test: list[Row], courses: Sequence[str], seed: int) -> dict[str, Any]:
    """One split is fitted once. Each course starts from that fit, with a gate that has seen nothing."""
    split, found = intents.fresh(train, test, seed, 3), {}
    artifact = declared(encoder).fit(split.fit, calibration=split.calibration).artifact
    for course in courses:
        app = declared(encoder)
        runtime(app).use_model(artifact)
        found[course] = rulings.run(app, split) if course == RULINGS else streamed(app, split, course == LATE, seed)
    return found


def summary(splits: list[Scores]) -> dict[str, Any]:
    by_thousand = list(zip(*splits, strict=True))
    return {
        "answered": [round(mean(answered for answered, _ in scores), 4) for scores in by_thousand],
        "wrong": [round(mean(wrong for _, wrong in scores), 4) for scores in by_thousand],
        "over": [sum(wrong > PROMISE for _, wrong in scores) for scores in by_thousand],
        "over_in_any": sum(any(wrong > PROMISE for _, wrong in scores) for scores in splits),
    }


def summary_of(course: str, results: list[Any]) -> dict[str, Any]:
    return (
        summary([one.scores for one in results]) | rulings.summary(results) if course == RULINGS else summary(results)
    )


if __name__ == "__main__":
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--splits", type=int, default=40)
    parser.add_argument("--data", choices=TESTS, action="append")
    parser.add_argument("--course", choices=COURSES, action="append")
    parser.add_argument("--dev", action="store_true")
    options = parser.parse_args()
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    courses, figures = options.course or COURSES, {}
    table = [["% answered alone / % wrong (splits over 5%)", "before", "1st 1,000", "2nd", "3rd", "over in any"]]
    for name in options.data or TESTS:
        train, test = intents.read(name, "train"), intents.read(name, *TESTS[name])
        encoder = Embedded([row["text"] for row in train + test])
        seeds = range(1000 * options.dev, 1000 * options.dev + options.splits)
        with get_context("spawn").Pool() as pool:
            splits = pool.map(partial(run, encoder, train, [] if options.dev else test, courses), seeds, chunksize=2)
        for course in courses:
            found = figures[f"{name}, {course}"] = summary_of(course, [split[course] for split in splits])
            thousands = zip(found["answered"], found["wrong"], found["over"], strict=True)
            cells = [f"{100 * answered:.1f} / {100 * wrong:.1f} ({over})" for answered, wrong, over in thousands]
            table.append([f"{name}, {course}", *cells, str(found["over_in_any"])])
    report(table, {"splits": options.splits, **figures})
