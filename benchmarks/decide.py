"""CPU per decision in process, trace included: `App.decide` beside solvi's `ask` and zen-engine's `evaluate`."""

import time
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import Any

from benchmarks import report
from benchmarks.catalogs import LEAVE, Catalog, arithmetic
from benchmarks.peer import SOLVI, ZEN, printed
from vouchline.processors.catalog.loading import load_app

ROUNDS = 5
PEERS = {
    "solvi": (SOLVI, "ask", "ask"),
    "zen-engine, a node a step": (ZEN, "zen_leave", "nodes"),
    "zen-engine, one node": (ZEN, "zen_leave", "packed"),
}
_THEIR_WORDS = {"yes": True, "no": False}


def measure(catalog: Catalog, many: int, name: str) -> dict[str, Any]:
    ours, theirs, events, (peer, script, mode) = [], [], list(catalog.events(many)), PEERS[name]
    with TemporaryDirectory() as directory:
        app = load_app(catalog.write(Path(directory), many))
        decisions = [app.decide(event) for event in events[:100]]
        for _ in range(ROUNDS):
            found = printed(peer, script, directory, mode)
            theirs.append(found["us"])
            started = time.process_time()
            for event in events * 5:
                app.decide(event)
            ours.append(1e6 * (time.process_time() - started) / many / 5)
    for decision, answers in zip(decisions, found["answers"], strict=True):
        given = {question: answer.value for question, answer in decision.answers.items()}
        assert given == {question: _THEIR_WORDS.get(answer, answer) for question, answer in answers.items()}
    us, peer_us = median(ours), median(theirs)
    ratio = round(peer_us / us, 1)
    return {"catalog": catalog.name, "peer": name, "us": round(us, 1), "peer_us": round(peer_us), "ratio": ratio}


if __name__ == "__main__":
    runs = [measure(LEAVE, 3000, name) for name in PEERS]
    runs += [measure(arithmetic(50, 19), 1000, "solvi"), measure(arithmetic(1000, 114), 150, "solvi")]
    heading = ["catalog", "peer", "Vouchline µs", "peer's µs", "times cheaper"]
    report([heading, *(list(run.values()) for run in runs)], {"runs": runs})
