"""The sink beside the worker whose output it loads, and `explain` among all those cases. An argument says how many."""

import subprocess
import sys
import time
from contextlib import suppress
from statistics import median
from urllib.request import urlopen

from benchmarks import report
from benchmarks.catalogs import LEAVE
from benchmarks.stream import Stream, cpu_seconds, scratch_broker
from vouchline.processors.app.app import compiled
from vouchline.streams.local.broker import free_port

CASES = int(sys.argv[1]) if sys.argv[1:] else 1_000_000


def loaded(port: int) -> float:
    """The records that the sink has loaded, by its metrics. Asking the file would hold it up."""
    with suppress(OSError), urlopen(f"http://127.0.0.1:{port}/metrics") as page:
        lines = [line for line in page.read().decode().splitlines() if line.startswith("vouchline_records_total")]
        return sum(float(line.split()[-1]) for line in lines if 'topic="decisions"' in line or 'topic="trace"' in line)
    return 0


def timed(*arguments: object) -> float:
    """The median wall time of a command, process start included."""
    times = []
    for _ in range(5):
        started = time.monotonic()
        subprocess.run([sys.executable, "-m", "vouchline", *map(str, arguments)], check=True, stdout=subprocess.DEVNULL)
        times.append(time.monotonic() - started)
    return round(median(times), 2)


if __name__ == "__main__":
    with scratch_broker() as (kafka, directory):
        stream = Stream(kafka.bootstrap, address := LEAVE.write(directory, 0), directory)
        stream.produce(LEAVE.events(CASES))
        started = time.monotonic()
        with stream.run("--only", "pipeline") as supervisor:
            list(stream.progress(CASES))
            worker = time.monotonic() - started, cpu_seconds(supervisor)
        started, port, memory = time.monotonic(), free_port(), 0
        with stream.run("--only", "sink", "--metrics", str(port)) as supervisor:
            while loaded(port) < 6 * CASES:
                time.sleep(0.25)
                memory = max([memory, *(child.memory_info().rss for child in supervisor.children())])
            sink = time.monotonic() - started, cpu_seconds(supervisor)
        store, last = compiled(stream.app).files.store, f"e{CASES - 1}"
        figures = {
            "cases": CASES,
            "worker_us": round(1e6 * worker[1] / CASES, 1),
            "sink_us": round(1e6 * sink[1] / CASES, 1),
            "cpu_ratio": round(sink[1] / worker[1], 2),
            "worker_per_second": round(CASES / worker[0]),
            "sink_per_second": round(CASES / sink[0]),
            "rate_ratio": round(worker[0] / sink[0], 2),
            "sink_mb": memory >> 20,
            "store_bytes": round(store.stat().st_size / CASES),
            "explain_seconds": timed("explain", address, last, "--bootstrap", kafka.bootstrap),
            "explain_store_seconds": timed("explain", address, last, "--store", store),
            "explain_file_seconds": timed("explain", store, last),
            "report_seconds": timed("report", store),
        }

    table = [
        [f"{CASES:,} cases", "sink", "worker", "ratio"],
        ["CPU µs per decision", figures["sink_us"], figures["worker_us"], figures["cpu_ratio"]],
        ["decisions per second", figures["sink_per_second"], figures["worker_per_second"], figures["rate_ratio"]],
        ["peak memory, MB", figures["sink_mb"], "", ""],
        ["bytes per decision", figures["store_bytes"], "", ""],
        ["explain APP ID, s", figures["explain_seconds"], "", ""],
        ["explain APP ID --store FILE, s", figures["explain_store_seconds"], "", ""],
        ["explain FILE ID, s", figures["explain_file_seconds"], "", ""],
        ["report, s", figures["report_seconds"], "", ""],
    ]
    report(table, figures)
