"""The 5% promise over many fresh splits in which new intents appear:
with no labels, with late ones, and with 100 rulings.

`--dev` streams held-out training rows, and is what settings are chosen on.
"""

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
from vouchline.processors.models.encoder import DEFAULT_ENCODER, SentenceEncoder
from vouchline.schemas.values import dump
from vouchline.streams.local import cache_directory

PROMISE, AUDIT, DELAY = 0.05, 0.05, (50, 200)
TESTS = {"banking77": ["test"], "hwu64": ["valid", "test"]}
NONE, LATE = "no labels", "late labels"
SITTINGS = {"100 rulings": 1, "100 rulings, spread": 10}
COURSES = [NONE, *SITTINGS, LATE]
ON_ALL_SPLITS = {"banking77": [NONE, "100 rulings"], "hwu64": [NONE]}
"""The other courses run on the first quarter of the splits."""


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
    desk, late, chance = rulings.Desk(app), [], random.Random(seed)
    for start in range(0, len(split.stream), rulings.BATCH):
        if due := {row["id"]: row["intent"] for at, row in late if at <= start}:
            late = [(at, row) for at, row in late if at > start]
            desk.label(due)
            desk.driver.catch_up()
        desk.send(batch := split.stream[start : start + rulings.BATCH])
        for number, row in enumerate(batch if labels else (), start):
            if desk.first[row["id"]] is None or chance.random() < AUDIT:
                late.append((number + chance.randint(*DELAY), row))
    return intents.score(split.stream, [desk.first[row["id"]] for row in split.stream])


def run(encoder: Embedded, train: list[Row], test: list[Row], seed: int, courses: Sequence[str]) -> dict[str, Any]:
    """One split is fitted once. Each course starts from that fit, with a gate that has seen nothing."""
    split, app = intents.fresh(train, test, seed, 3), declared(encoder)
    app.fit(split.fit, calibration=split.calibration)
    return {
        course: rulings.run(app, split, SITTINGS[course])
        if course in SITTINGS
        else streamed(app, split, course == LATE, seed)
        for course in courses
    }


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
        summary([one.scores for one in results]) | rulings.summary(results) if course in SITTINGS else summary(results)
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
        always = options.course or ON_ALL_SPLITS[name]
        plan = [(seed, courses if place < options.splits / 4 else always) for place, seed in enumerate(seeds)]
        with get_context("spawn").Pool() as pool:
            splits = pool.starmap(partial(run, encoder, train, [] if options.dev else test), plan, 1)
        for course in courses:
            results = [split[course] for split in splits if course in split]
            found = figures[f"{name}, {course}"] = {"splits": len(results)} | summary_of(course, results)
            thousands = zip(found["answered"], found["wrong"], found["over"], strict=True)
            cells = [f"{100 * answered:.1f} / {100 * wrong:.1f} ({over})" for answered, wrong, over in thousands]
            table.append([f"{name}, {course}", *cells, f"{found['over_in_any']} of {len(results)}"])
    report(table, {"splits": options.splits, **figures})
