"""A 10% promise over time on two streams that drift by nature, with fading and without, beside two plain baselines.

The first fifth of each is fitted on. Labels come 50 to 200 events late. Settings were chosen within the first two
fifths, which is all that `--dev` reads, so the totals are over the last three.
"""

import csv
import gzip
import os
from argparse import ArgumentParser
from datetime import timedelta
from functools import partial
from itertools import product
from multiprocessing import get_context
from typing import Any, NamedTuple

from pydantic import create_model

from benchmarks import DATA, report
from benchmarks.late_labels import Outcome, RigidHead, by_thousand, cell, run_stream, score
from benchmarks.shifts import DELAY
from vouchline import App
from vouchline.deciders import Head

PROMISE = 0.1
FILES = {"Elec2": ("elec2/elec.csv.gz", 1), "INSECTS": ("insects/gradual_balanced.csv.gz", 0)}


class Way(NamedTuple):
    head: type[Head]
    labels: str
    terms: dict[str, Any]


WAYS = {
    "frozen": Way(Head, "none", {"adapt": False}),
    "audits, no fading": Way(RigidHead, "reviews", {}),
    "audits, fading": Way(Head, "reviews", {}),
    "every outcome, no fading": Way(RigidHead, "all", {"audit": 0}),
    "every outcome, fading": Way(Head, "all", {"audit": 0}),
}
LAGS = {"last label": 1, "last label, as late as ours": sum(DELAY) // 2}
USUAL = [*LAGS, "frozen", "audits, no fading", "audits, fading"]


def read(name: str) -> list[dict[str, Any]]:
    file, headers = FILES[name]
    with gzip.open(DATA / file, "rt") as lines:
        table = list(csv.reader(lines))[headers:]
    return [
        {"id": str(number), "kind": kind} | {f"x{place}": float(value) for place, value in enumerate(values)}
        for number, (*values, kind) in enumerate(table)
    ]


def answer(way: Way, examples: list[dict[str, Any]], stream: list[dict[str, Any]]) -> Outcome:
    fields = list(examples[0])[2:]
    app = App("stream", create_model("Reading", id=str, **dict.fromkeys(fields, float)), window=timedelta(seconds=48))
    app.question("kind", str).learn(reads=fields, max_error=PROMISE, using=way.head(), **way.terms)
    app.fit(examples)
    events, labels = [row | {"kind": None} for row in stream], [row["kind"] for row in stream]
    return run_stream(app, "kind", events, labels, way.labels, obeying=way.labels != "none")


def run(dev: bool, name: str, way: str) -> dict[str, Any]:
    rows = read(name)
    fifth = len(rows) // 5
    end = fifth * (2 if dev else 5)
    if way in LAGS:
        answers, stops, resumptions = [row["kind"] for row in rows[fifth - LAGS[way] : end - LAGS[way]]], 0, 0
    else:
        answers, stops, resumptions = answer(WAYS[way], rows[:fifth], rows[fifth:end])
    truths, counted = [row["kind"] for row in rows[fifth:end]], slice(0 if dev else fifth, None)
    thousands = by_thousand(answers[counted], truths[counted])
    return {
        "fifths": [score(answers[at : at + fifth], truths[at : at + fifth]) for at in range(0, len(truths), fifth)],
        "total": score(answers[counted], truths[counted]),
        "thousands_over": sum(wrong > PROMISE for _, wrong in thousands),
        "thousands": len(thousands),
        "stops": stops,
        "resumptions": resumptions,
    }


if __name__ == "__main__":
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--dev", action="store_true")
    parser.add_argument("--data", choices=FILES, action="append")
    parser.add_argument("--way", choices=[*LAGS, *WAYS], action="append", help="by default, all but every outcome")
    options = parser.parse_args()
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    runs = list(product(options.data or FILES, options.way or USUAL))
    with get_context("spawn").Pool() as pool:
        figures = dict(zip(map(", ".join, runs), pool.starmap(partial(run, options.dev), runs, 1), strict=True))
    fifths = ["2nd fifth"] if options.dev else ["2nd fifth", "3rd", "4th", "5th"]
    table = [["% answered alone / % wrong", *fifths, "total", "thousands over 10%", "stops", "resumptions"]]
    for title, found in figures.items():
        cells = [cell(*scored) for scored in (*found["fifths"], found["total"])]
        over = f"{found['thousands_over']} of {found['thousands']}"
        table.append([title, *cells, over, found["stops"], found["resumptions"]])
    report(table, figures)
