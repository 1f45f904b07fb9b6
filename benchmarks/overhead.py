"""What windows and metrics add to the CPU per decision, at full speed and at 1,000 events a second.

The peer is the same worker with its summaries and its meter taken out. Start-up is left out on both sides.
"""

import json
import re
import time
from pathlib import Path
from statistics import median
from urllib.request import urlopen

from benchmarks import report
from benchmarks.catalogs import LEAVE
from benchmarks.stream import Stream, cpu_seconds, scratch_broker

WARM_UP, BACKLOG, RATE, SECONDS, ROUNDS, PORT = 20_000, 150_000, 1000, 15, 3, 19_464

_WITHOUT = """
from vouchline.processors.windows.summaries import Summary
from vouchline.streams.runtime.progress import WorkerProgress
Summary.written = Summary.decided = WorkerProgress.look = WorkerProgress.committed = lambda *_: None
"""


def measure(bootstrap: str, directory: Path, watched: bool) -> tuple[float, float]:
    directory.mkdir()
    file = Path(LEAVE.write(directory, 0).rpartition(":")[0])
    source = re.sub(r"""App\(['"]\w+['"]""", f"App({directory.name!r}", file.read_text())
    file.write_text(source + _WITHOUT * (not watched))
    stream, events = Stream(bootstrap, f"{file}:app", directory), list(LEAVE.events(WARM_UP + BACKLOG + RATE * SECONDS))
    with stream.run("--metrics", str(PORT), "--skip", "sink", *["--skip", "windows"] * (not watched)) as supervisor:
        stream.produce(events[:WARM_UP])
        list(stream.progress(WARM_UP))
        time.sleep(6)

        def spent(count: int) -> float:
            list(stream.progress(count))
            if watched:
                urlopen(f"http://127.0.0.1:{PORT}/metrics").read()
            time.sleep(1)  # for the windows to catch up
            return cpu_seconds(supervisor)

        first = spent(WARM_UP)
        stream.produce(events[WARM_UP : WARM_UP + BACKLOG])
        second, started = spent(WARM_UP + BACKLOG), time.monotonic()
        for number, event in enumerate(events[WARM_UP + BACKLOG :]):
            time.sleep(max(started + number / RATE - time.monotonic(), 0))
            stream.producer.produce(stream.topics["events"], json.dumps(event), event["id"])
        return 1e6 * (second - first) / BACKLOG, 1e6 * (spent(len(events)) - second) / (RATE * SECONDS)


if __name__ == "__main__":
    with scratch_broker() as (kafka, directory):
        runs = [measure(kafka.bootstrap, directory / f"run{n}", n % 2 == 1) for n in range(2 * ROUNDS)]
    figures, table = {}, [["CPU µs per decision", "without", "with", "added"]]
    for place, pace in enumerate(("full speed", f"{RATE:,} a second")):
        without, watched = (median(run[place] for run in runs[side::2]) for side in (0, 1))
        figures[pace] = {
            "without": round(without, 1),
            "with": round(watched, 1),
            "added": round(watched / without - 1, 3),
        }
        table.append([pace, round(without), round(watched), f"{watched / without - 1:.0%}"])
    report(table, figures)
