"""A 5% promise on Banking77 when 20 of the intents change their meaning, with fading and without.

People rule on the escalated cases and on 5% audits, 50 to 200 events late. Two further runs change nothing, and show
what fading costs: one has the same rulings, and in the other every case gets a label, of which a tenth name the most
similar other intent. Such labels would stop the question, so that run ignores the calibration.
`--dev` streams held-out training rows, and is what settings are chosen on.
"""

import os
import random
from argparse import ArgumentParser
from collections.abc import Sequence
from datetime import timedelta
from functools import partial
from itertools import product
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from benchmarks import intents, report
from benchmarks.intents import Row
from benchmarks.late_labels import RigidHead, by_thousand, cell, run_stream
from benchmarks.shifts import PROMISE, Embedded, Message
from vouchline import App
from vouchline.deciders import Head

CHANGED, THOUSANDS, NOISE = 20, 4, 0.1
CHANGES = ("swapped", "merged", "split", "unchanged", "noisy")
HEADS = {"no fading": RigidHead, "fading": Head}


def relabelled(change: str, stream: Sequence[Row], vectors: Any, chance: random.Random) -> list[str]:
    """Each row's intent after the change. A split halves an intent along the direction of most variance."""
    old = np.array([row["intent"] for row in stream], object)
    chosen, new = chance.sample(sorted(set(old)), 2 * CHANGED), old.copy()
    for place, intent in enumerate(chosen[:CHANGED]):
        rows = np.flatnonzero(old == intent)
        if change == "swapped":
            new[rows] = chosen[place ^ 1]
        elif change == "merged":
            new[rows] = chosen[CHANGED + place]
        elif change == "split":
            centred = vectors[rows] - vectors[rows].mean(0)
            along = centred @ np.linalg.svd(centred, full_matrices=False).Vh[0]
            new[rows[along > np.median(along)]] = f"{intent}, second half"
    return new.tolist()


def with_noise(truths: Sequence[str], vectors: Any, chance: random.Random) -> list[str]:
    names = sorted(set(truths))
    centres = np.array([vectors[np.array(truths) == name].mean(0) for name in names])
    most_similar = ((centres[:, None] - centres) ** 2).sum(2).argsort(1)[:, 1]
    return [names[most_similar[names.index(truth)]] if chance.random() < NOISE else truth for truth in truths]


def declare(head: Head, fitted: Path | None = None) -> App:
    app = App("intents", Message, window=timedelta(seconds=48), fitted=fitted)
    app.question("intent", str).learn(reads=["text"], max_error=PROMISE, using=head)
    return app


def run(encoder: Embedded, fitted: Path, stream: list[Row], seed: int, change: str, head: str) -> dict[str, Any]:
    vectors, chance, noisy = encoder([row["text"] for row in stream]), random.Random(seed), change == "noisy"
    truths = relabelled(change, stream, vectors, chance)
    labels = with_noise(truths, vectors, chance) if noisy else truths
    app, events = declare(HEADS[head](encoder), fitted), list(map(intents.event, stream))
    outcome = run_stream(app, "intent", events, labels, "all" if noisy else "reviews", obeying=not noisy)
    thousands = by_thousand(outcome.answers, truths)
    return {"thousands": thousands, "stops": outcome.stops, "resumptions": outcome.resumptions}


if __name__ == "__main__":
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--splits", type=int, default=2)
    parser.add_argument("--change", choices=CHANGES, action="append")
    parser.add_argument("--dev", action="store_true")
    options = parser.parse_args()
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    train, test = intents.read("banking77", "train"), intents.read("banking77", "test")
    encoder = Embedded([row["text"] for row in train + test])
    runs, splits = list(product(options.change or CHANGES, HEADS)), []
    with TemporaryDirectory() as folder, get_context("spawn").Pool() as pool:
        for seed in range(1000 * options.dev, 1000 * options.dev + options.splits):
            chance = random.Random(seed)
            rows = ([] if options.dev else test) + chance.sample(train, len(train))
            stream = chance.sample(rows[: 1000 * THOUSANDS], 1000 * THOUSANDS)
            fitted = declare(Head(encoder)).fit(rows[len(stream) :]).save(Path(folder) / f"{seed}.model")
            splits.append(pool.starmap(partial(run, encoder, fitted, stream, seed), runs, 1))
    table = [["% answered alone / % wrong", "1st 1,000", "2nd", "3rd", "4th", "stops", "resumptions"]]
    figures = dict(zip(map(", ".join, runs), zip(*splits, strict=True), strict=True))
    for title, found in figures.items():
        scores = np.array([one["thousands"] for one in found])
        answered, wrong = scores[..., 0].sum(0), scores.prod(2).sum(0)
        cells = map(cell, answered / len(found), wrong / answered.clip(1e-9))
        table.append([title, *cells, *(sum(one[name] for one in found) for name in ("stops", "resumptions"))])
    report(table, figures)
