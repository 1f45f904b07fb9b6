"""The 5% promise over many fresh splits in which new intents appear, with no labels and with late ones.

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

from benchmarks import intents, report
from benchmarks.intents import Row
from vouchline import App
from vouchline.deciders import Head
from vouchline.processors.models.encoder import DEFAULT_ENCODER, SentenceEncoder
from vouchline.schemas.values import dump
from vouchline.streams.local import cache_directory

PROMISE, AUDIT, DELAY = 0.05, 0.05, (50, 200)
TESTS = {"banking77": ["test"], "hwu64": ["valid", "test"]}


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


def run(encoder: Embedded, train: list[Row], test: list[Row], labels: bool, seed: int) -> list[tuple[float, float]]:
    split, chance = intents.fresh(train, test, seed, 4 if labels else 1), random.Random(seed)
    app = App("intents", Message)
    app.question("intent", str).learn(reads=["text"], max_error=PROMISE, audit=AUDIT, using=Head(encoder))
    app.fit(split.fit, calibration=split.calibration)
    answers, late = [], []
    for number, row in enumerate(split.stream):
        while late and late[0][0] <= number:
            app.teach(*heapq.heappop(late)[2:])
        decision = app.decide(intents.event(row))
        answers.append(decision["intent"].value)
        if labels and (answers[-1] is None or audited(app, decision)):
            heapq.heappush(late, (number + chance.randint(*DELAY), number, decision, "intent", row["intent"]))
    return intents.score(split.stream, answers)


def audited(app: App, decision: Any) -> bool:
    return app.explain(decision.trace).models["intent"]["proposal"]["draw"] < AUDIT


def summary(splits: list[list[tuple[float, float]]]) -> dict[str, Any]:
    by_thousand = list(zip(*splits, strict=True))
    return {
        "answered": [round(mean(answered for answered, _ in scores), 4) for scores in by_thousand],
        "wrong": [round(mean(wrong for _, wrong in scores), 4) for scores in by_thousand],
        "over": [sum(wrong > PROMISE for _, wrong in scores) for scores in by_thousand],
        "over_in_any": sum(any(wrong > PROMISE for _, wrong in scores) for scores in splits),
    }


if __name__ == "__main__":
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--splits", type=int, default=40)
    parser.add_argument("--data", choices=TESTS, action="append")
    parser.add_argument("--dev", action="store_true")
    options = parser.parse_args()
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    figures, table = {}, [["% answered alone / % wrong (splits over 5%)", "before", "1st 1,000", "2nd", "3rd", "4th"]]
    for name in options.data or TESTS:
        train, test = intents.read(name, "train"), intents.read(name, *TESTS[name])
        encoder = Embedded([row["text"] for row in train + test])
        seeds = range(1000 * options.dev, 1000 * options.dev + options.splits)
        for labels, title in ((False, "no labels"), (True, "late labels")):
            with get_context("spawn").Pool() as pool:
                found = summary(pool.map(partial(run, encoder, train, [] if options.dev else test, labels), seeds))
            figures[f"{name}, {title}"] = found
            cells = [f"{100 * a:.1f} / {100 * w:.1f} ({o})" for a, w, o in zip(*list(found.values())[:3], strict=True)]
            table.append([f"{name}, {title}", *cells, *[""] * (5 - len(cells))])
    report(table, {"splits": options.splits, **figures})
