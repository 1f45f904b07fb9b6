"""A 10% promise over time on two streams that drift by nature, beside the fixed threshold of the same fit.

The first fifth of each is fitted on. Labels come 50 to 200 events late.
"""

import csv
import gzip
import heapq
import os
import random
from datetime import timedelta
from itertools import pairwise, product
from multiprocessing import get_context
from typing import Any

from pydantic import create_model

from benchmarks import DATA, report
from benchmarks.loop import Loop
from benchmarks.shifts import DELAY
from vouchline import App

PROMISE, BATCH, PARTS = 0.1, 16, 5
FILES = {"Elec2": ("elec2/elec.csv.gz", 1), "INSECTS": ("insects/gradual_balanced.csv.gz", 0)}
WAYS = {"fixed threshold": {"adapt": False}, "reviews, 5% audits": {}, "every outcome": {"audit": 0}}


def read(name: str) -> list[dict[str, Any]]:
    file, headers = FILES[name]
    with gzip.open(DATA / file, "rt") as lines:
        table = list(csv.reader(lines))[headers:]
    return [
        {"id": str(number), "kind": kind} | {f"x{place}": float(cell) for place, cell in enumerate(cells)}
        for number, (*cells, kind) in enumerate(table)
    ]


def run(name: str, way: str) -> dict[str, Any]:
    rows, chance = read(name), random.Random(0)
    examples, stream, fields = rows[: len(rows) // 5], rows[len(rows) // 5 :], list(rows[0])[2:]
    app = App("stream", create_model("Reading", id=str, **dict.fromkeys(fields, float)), window=timedelta(seconds=48))
    app.question("kind", str).learn(reads=fields, max_error=PROMISE, **WAYS[way])
    app.fit(examples)
    loop, answers, late = Loop(app, apart=1000, obeying=way != "fixed threshold"), [], []
    for start in range(0, len(stream), BATCH):
        while late and late[0][0] <= start:
            loop.label(*heapq.heappop(late)[1:])
        batch = stream[start : start + BATCH]
        for row, decision in zip(batch, loop.decide([row | {"kind": None} for row in batch]), strict=True):
            answers.append(decision["kind"].value)
            if way == "every outcome" or (way != "fixed threshold" and row["id"] in loop.reviewed):
                heapq.heappush(late, (len(answers) + chance.randint(*DELAY), row["id"], "kind", row["kind"]))

    def score(start: int, end: int) -> tuple[float, float]:
        wrong = [
            a != row["kind"] for a, row in zip(answers[start:end], stream[start:end], strict=True) if a is not None
        ]
        return round(len(wrong) / (end - start), 4), round(sum(wrong) / max(len(wrong), 1), 4)

    states = [record["state"] == "stopped" for record in loop.published["calibration"]]
    return {
        "parts": [score(*ends) for ends in pairwise(len(stream) * part // PARTS for part in range(PARTS + 1))],
        "all": score(0, len(stream)),
        "stops": sum(now > before for before, now in pairwise([False, *states])) * (way != "fixed threshold"),
        "last_label_wrong": round(sum(a["kind"] != b["kind"] for a, b in pairwise(stream)) / len(stream), 4),
    }


if __name__ == "__main__":
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    with get_context("spawn").Pool() as pool:
        runs = list(product(FILES, WAYS))
        figures = dict(zip(map(", ".join, runs), pool.starmap(run, runs, 1), strict=True))
    table = [
        [title, *(f"{100 * a:.0f} / {100 * w:.1f}" for a, w in [*found["parts"], found["all"]]), found["stops"]]
        for title, found in figures.items()
    ]
    report(
        [["% answered alone / % wrong", *(f"{n + 1}/{PARTS}" for n in range(PARTS)), "all", "stops"], *table], figures
    )
