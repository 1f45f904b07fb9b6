"""CPU per decision of `vouchline run`, start-up and Kafka client included, beside solvi's batched ask-and-store."""

import time
from statistics import mean

import psutil

from benchmarks import report
from benchmarks.catalogs import LEAVE
from benchmarks.peer import solvi
from benchmarks.stream import Stream, cpu_seconds, scratch_broker

EVENTS, PEER_EVENTS = 200_000, 5000

if __name__ == "__main__":
    with scratch_broker() as (kafka, directory):
        stream = Stream(kafka.bootstrap, LEAVE.write(directory, PEER_EVENTS), directory)
        stream.produce(LEAVE.events(EVENTS))
        before = solvi("ask", directory, "store")
        java = psutil.Process(kafka.process.pid)
        broker, started = cpu_seconds(java), time.monotonic()
        with stream.run("--only", "pipeline") as supervisor:
            list(stream.progress(EVENTS))
            seconds, cpu, broker = time.monotonic() - started, cpu_seconds(supervisor), cpu_seconds(java) - broker
        after = solvi("ask", directory, "store")
        trace = sum(len(record.key) + len(record.value) for record in stream.reader.whole(stream.topics["trace"]))
        assert sum(1 for _ in stream.reader.whole(stream.topics["decisions"])) == EVENTS

    theirs, ours = mean([before["us"], after["us"]]), 1e6 * cpu / EVENTS
    figures = {
        "us": round(ours, 1),
        "solvi_us": round(theirs),
        "ratio": round(theirs / ours, 1),
        "broker_us": round(1e6 * broker / EVENTS, 1),
        "per_second": round(EVENTS / seconds),
        "trace_bytes": round(trace / EVENTS),
        "solvi_bytes": round(after["bytes"]),
    }
    table = [
        ["per 5-step decision", "Vouchline", "solvi", "ratio"],
        ["CPU µs", figures["us"], figures["solvi_us"], figures["ratio"]],
        [
            "CPU µs, with the broker's",
            round(both := ours + figures["broker_us"], 1),
            round(theirs),
            round(theirs / both, 1),
        ],
        ["bytes of trace", figures["trace_bytes"], figures["solvi_bytes"], round(after["bytes"] * EVENTS / trace, 1)],
    ]
    report(table, figures)
