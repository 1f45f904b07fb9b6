"""The default encoder against one that `models tune` has adapted, on Banking77 with a 5% promise and a shift.

It needs the extra `train`. `--dev` streams held-out training rows, and is what settings are chosen on.
"""

import json
import subprocess
import sys
import time
from argparse import ArgumentParser
from pathlib import Path
from statistics import mean
from tempfile import TemporaryDirectory
from typing import Any

from benchmarks import intents, report
from benchmarks.shifts import PROMISE, Embedded, Message
from vouchline import App
from vouchline.deciders import Decider, Head, Tuned
from vouchline.processors.audit.explain import explain


def tune(split: intents.Split, work: Path) -> Path:
    """Tune by the command line, with its defaults. No row is reserved, as the split has its own to calibrate on."""
    (work / "app.py").write_text(intents.APP)
    (work / "rows.jsonl").write_text("\n".join(map(json.dumps, split.fit)))
    command = [sys.executable, "-m", "vouchline", "models", "tune", "app.py:app", "rows.jsonl", "tuned", "--reserve=0"]
    if subprocess.run(command, cwd=work, stdout=sys.stderr, check=False).returncode > 1:  # 1 is for no gain
        sys.exit("the tuning failed")
    return work / "tuned"


def run(decider: Decider, split: intents.Split) -> dict[str, Any]:
    """The accuracy of its proposals before the shift, and for each thousand events the shares answered and wrong."""
    app = App("intents", Message)
    app.question("intent", str).learn(reads=["text"], max_error=PROMISE, using=decider)
    app.fit(split.fit, calibration=split.calibration)
    decisions = [app.decide(intents.event(row)) for row in split.stream]
    proposed = [explain(one.trace).models["intent"]["proposal"]["value"] for one in decisions[: intents.BEFORE]]
    scores = intents.score(split.stream, [decision["intent"].value for decision in decisions])
    return {
        "accuracy": mean(value == row["intent"] for value, row in zip(proposed, split.stream, strict=False)),
        "answered": [answered for answered, _ in scores],
        "wrong": [round(wrong, 4) for _, wrong in scores],
    }


if __name__ == "__main__":
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--dev", action="store_true")
    parser.add_argument("--folder", type=Path, help="an encoder that was tuned on this split before")
    options = parser.parse_args()
    rows = intents.fresh(intents.read("banking77", "train"), [], 1000, 2) if options.dev else intents.published()
    every = [*intents.read("banking77", "train", "test"), *rows.fit, *rows.calibration, *rows.stream]
    base = Embedded([row["text"] for row in every])
    with TemporaryDirectory() as name:
        started = time.monotonic()
        folder = options.folder or tune(rows, Path(name))
        seconds = round(time.monotonic() - started)
        figures = {"base": run(Head(base), rows), "tuned": run(Tuned(Head(base), folder), rows)}
    thousands = ["1st 1,000 after", "2nd"][: len(rows.stream) // 1000 - 1]
    table = [["% answered alone / % wrong", "% right before", "before", *thousands]]
    for title, found in figures.items():
        cells = [f"{100 * a:.1f} / {100 * w:.1f}" for a, w in zip(found["answered"], found["wrong"], strict=True)]
        table.append([title, f"{100 * found['accuracy']:.1f}", *cells])
    report(table, {**figures, "seconds_to_tune": seconds})
