"""A worker's resident memory as it decides a million events with distinct ids."""

from benchmarks import report
from benchmarks.catalogs import LEAVE
from benchmarks.stream import Stream, scratch_broker

EVENTS, STEP = 1_000_000, 100_000

if __name__ == "__main__":
    peaks: dict[int, int] = {}
    with scratch_broker() as (kafka, directory):
        stream = Stream(kafka.bootstrap, LEAVE.write(directory, 0), directory)
        stream.produce(LEAVE.events(EVENTS))
        with stream.run("--only", "pipeline") as supervisor:
            for done in stream.progress(EVENTS):
                held = sum(process.memory_info().rss for process in supervisor.children(recursive=True))
                upto = max(-(-done // STEP), 1) * STEP
                peaks[upto] = max(peaks.get(upto, 0), round(held / 1e6))
            watching = round(supervisor.memory_info().rss / 1e6)
    figures = {"peak_mb": max(peaks.values()), "mb_by_events": peaks, "supervisor_mb": watching}
    report([["events", "peak MB, with its child"], *([f"to {upto:,}", mb] for upto, mb in peaks.items())], figures)
