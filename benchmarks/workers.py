"""Decisions a second with one worker and with two, start-up left out. The broker shares the machine with them."""

import time
from pathlib import Path
from statistics import median

from benchmarks import report
from benchmarks.catalogs import LEAVE, Catalog, arithmetic
from benchmarks.stream import Stream, scratch_broker

ROUNDS = 3


def rate(bootstrap: str, directory: Path, catalog: Catalog, events: int, workers: int) -> float:
    """Between a fifth and four fifths of the events, while every worker has some."""
    directory.mkdir()
    stream = Stream(bootstrap, catalog.named(directory.name).write(directory, 0), directory)
    stream.produce(catalog.events(events))
    with stream.run("--only", "pipeline", "--workers", str(workers)):
        marks = [(done, time.monotonic()) for done in stream.progress(events * 4 // 5) if done >= events // 5]
    return (marks[-1][0] - marks[0][0]) / (marks[-1][1] - marks[0][1])


if __name__ == "__main__":
    figures = {}
    with scratch_broker() as (kafka, root):
        for catalog, events in ((LEAVE, 120_000), (arithmetic(1000, 114), 60_000)):
            rates = {1: [], 2: []}
            for turn, workers in enumerate([1, 2] * ROUNDS):
                rates[workers].append(rate(kafka.bootstrap, root / f"run-{events}-{turn}", catalog, events, workers))
            one, two = (round(median(found)) for found in rates.values())
            figures[catalog.name] = {"one": one, "two": two, "gain": round(two / one, 2)}
    rows = [[name, *found.values()] for name, found in figures.items()]
    report([["decisions a second", "one worker", "two", "gain"], *rows], figures)
