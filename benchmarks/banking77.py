"""The published Banking77 split through Kafka, on four partitions, with no label from the stream."""

import json
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

from benchmarks import intents, report
from benchmarks.stream import Stream, scratch_broker

RATE = 100
SOLVI = [(0.576, 0.007), (0.137, 0.007)]
"""As solvi publishes them for this split."""

_REPLAY = """
import sys
from vouchline.commands import main
main(sys.argv[1:])
assert "onnxruntime" not in sys.modules
"""


def fitted(bootstrap: str, directory: Path, split: intents.Split) -> Stream:
    (directory / "intents.py").write_text(intents.APP)
    stream = Stream(bootstrap, f"{directory / 'intents.py'}:app", directory)
    fit = stream.app.fit(split.fit, calibration=split.calibration)
    print(fit, file=sys.stderr)
    fit.save()
    return stream


def measure(bootstrap: str, directory: Path) -> dict[str, Any]:
    split = intents.published()
    stream = fitted(bootstrap, directory, split)
    with stream.run("--workers", "2"):
        time.sleep(10)  # for both workers to have joined
        started = time.monotonic()
        for number, row in enumerate(split.stream):
            time.sleep(max(started + number / RATE - time.monotonic(), 0))
            stream.producer.produce(stream.topics["events"], json.dumps(intents.event(row)), row["id"])
        answers = {d["id"]: d["answers"]["intent"]["value"] for d in stream.decisions(len(split.stream))}
    (directory / "intents.model").unlink()
    replay = [sys.executable, "-c", _REPLAY, "replay", directory / "intents.py", "--json", "--bootstrap", bootstrap]
    statuses = json.loads(subprocess.run(replay, check=True, stdout=subprocess.PIPE).stdout.splitlines()[-1])
    before, after = intents.score(split.stream, [answers[row["id"]] for row in split.stream])
    return {"before": before, "after": after, "replayed_with_no_model": statuses["statuses"].get("ok", 0)}


if __name__ == "__main__":
    with scratch_broker() as (kafka, directory):
        figures = measure(kafka.bootstrap, directory)
    rows = {"Vouchline": (figures["before"], figures["after"]), "solvi, as published": SOLVI}
    table = [[name, *(f"{answered:.1%} / {wrong:.1%}" for answered, wrong in row)] for name, row in rows.items()]
    report([["answered alone / wrong among them", "before the shift", "after"], *table], figures)
