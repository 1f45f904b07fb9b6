"""CPU per decision in process, trace included: `App.decide` beside solvi's `ask` and zen-engine's `evaluate`.

The two take short turns on one core, so that whatever else slows a shared machine slows both.
"""

import os
import time
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import Any

from benchmarks import report
from benchmarks.catalogs import LEAVE, Catalog, arithmetic
from benchmarks.peer import SOLVI, ZEN, rounds
from vouchline.processors.app.loading import load_app

ROUNDS = 40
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
        with rounds(peer, script, directory, mode) as their_turn:
            for _ in range(ROUNDS):
                theirs.append((found := their_turn())["us"])
                started = time.process_time()
                for event in events * 10:
                    app.decide(event)
                ours.append(1e6 * (time.process_time() - started) / many / 10)
    for decision, answers in zip(decisions, found["answers"], strict=True):
        given = {question: answer.value for question, answer in decision.answers.items()}
        assert given == {question: _THEIR_WORDS.get(answer, answer) for question, answer in answers.items()}
    us, peer_us = median(ours), median(theirs)
    ratio = round(peer_us / us, 1)
    return {"catalog": catalog.name, "peer": name, "us": round(us, 1), "peer_us": round(peer_us), "ratio": ratio}


if __name__ == "__main__":
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    runs = [measure(LEAVE, 300, name) for name in PEERS]
    runs += [measure(arithmetic(50, 19), 100, "solvi"), measure(arithmetic(1000, 114), 30, "solvi")]
    heading = ["catalog", "peer", "Vouchline µs", "peer's µs", "times cheaper"]
    report([heading, *(list(run.values()) for run in runs)], {"runs": runs})
