"""A worker's memory as it decides a million events with distinct ids, and how long it then takes to start again."""

import shutil
import time
from itertools import islice

from benchmarks import report
from benchmarks.catalogs import LEAVE
from benchmarks.stream import Stream, scratch_broker

EVENTS, STEP, WAITING = 1_000_000, 100_000, 100


def restart(stream: Stream, done: int) -> float:
    """Seconds from starting `vouchline run` to the outcome of new events that wait on every partition."""
    stream.produce({**event, "id": f"{done}-{event['id']}"} for event in islice(LEAVE.events(EVENTS), WAITING))
    started = time.monotonic()
    with stream.run("--only", "pipeline"):
        list(stream.progress(done + WAITING, pause=0.05))
        return round(time.monotonic() - started, 1)


if __name__ == "__main__":
    peaks: dict[int, int] = {}
    with scratch_broker() as (kafka, directory):
        stream = Stream(kafka.bootstrap, LEAVE.write(directory, 0), directory)
        next(stream.progress(1))  # the broker is ready for groups
        seconds = {"no state": restart(stream, 0)}
        stream.produce(LEAVE.events(EVENTS))
        with stream.run("--only", "pipeline") as supervisor:
            for done in stream.progress(WAITING + EVENTS):
                held = sum(process.memory_info().rss for process in supervisor.children(recursive=True))
                upto = min(max(-(-done // STEP), 1) * STEP, EVENTS)
                peaks[upto] = max(peaks.get(upto, 0), round(held / 1e6))
            watching = round(supervisor.memory_info().rss / 1e6)
        disk = round(sum(path.stat().st_size for path in (directory / "state").rglob("*")) / 1e6)
        seconds["its disk kept"] = restart(stream, WAITING + EVENTS)
        shutil.rmtree(directory / "state")
        seconds["its disk lost"] = restart(stream, 2 * WAITING + EVENTS)
    rows = [[f"peak MB, with its child, to {upto:,} events", mb] for upto, mb in peaks.items()]
    rows += [["MB on disk", disk], *([f"seconds to start, {how}", taken] for how, taken in seconds.items())]
    figures = {"peak_mb": max(peaks.values()), "mb_by_events": peaks, "supervisor_mb": watching, "disk_mb": disk}
    report([["a worker", ""], *rows], figures | {"start_seconds": seconds})
