"""CPU per decision in process, trace included: `App.decide` beside solvi's `ask`."""

import time
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import Any

from benchmarks import report
from benchmarks.catalogs import LEAVE, Catalog, arithmetic
from benchmarks.peer import solvi
from vouchline.processors.catalog.loading import load_app

ROUNDS = 5
_THEIR_WORDS = {"yes": True, "no": False}


def measure(catalog: Catalog, many: int) -> dict[str, Any]:
    ours, theirs, events = [], [], list(catalog.events(many))
    with TemporaryDirectory() as directory:
        app = load_app(catalog.write(Path(directory), many))
        decisions = [app.decide(event) for event in events[:100]]
        for _ in range(ROUNDS):
            peer = solvi("ask", directory, "ask")
            theirs.append(peer["us"])
            started = time.process_time()
            for event in events * 5:
                app.decide(event)
            ours.append(1e6 * (time.process_time() - started) / many / 5)
    for decision, answers in zip(decisions, peer["answers"], strict=True):
        given = {name: answer.value for name, answer in decision.answers.items()}
        assert given == {name: _THEIR_WORDS.get(answer, answer) for name, answer in answers.items()}
    return {
        "us": round(median(ours), 1),
        "solvi_us": round(median(theirs)),
        "ratio": round(median(theirs) / median(ours), 1),
    }


if __name__ == "__main__":
    sizes = [(LEAVE, 3000), (arithmetic(50, 19), 1000), (arithmetic(1000, 114), 150)]
    figures = {catalog.name: measure(catalog, many) for catalog, many in sizes}
    rows = [[name, *found.values()] for name, found in figures.items()]
    report([["catalog", "Vouchline µs", "solvi µs", "times cheaper"], *rows], figures)
