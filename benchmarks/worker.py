"""CPU per decision of `vouchline run`, start-up and Kafka client included, beside solvi's batched ask-and-store and
the same work on Quix Streams."""

import json
import time
from contextlib import AbstractContextManager
from statistics import mean
from typing import Any

import psutil

from benchmarks import report
from benchmarks.catalogs import LEAVE
from benchmarks.peer import QUIX, command, solvi
from benchmarks.stream import Stream, cpu_seconds, running, scratch_broker

EVENTS, PEER_EVENTS = 200_000, 5000


def measure(stream: Stream, java: psutil.Process, run: AbstractContextManager[psutil.Process], name: str) -> Any:
    """`name` is that of the consumer group, and starts those of the topics."""
    broker, started = cpu_seconds(java), time.monotonic()
    with run as process:
        list(stream.progress(EVENTS, name))
        seconds, cpu, broker = time.monotonic() - started, cpu_seconds(process), cpu_seconds(java) - broker
    return {
        "us": round(1e6 * cpu / EVENTS, 1),
        "with_broker_us": round(1e6 * (cpu + broker) / EVENTS, 1),
        "per_second": round(EVENTS / seconds),
    }


def written(stream: Stream, name: str) -> tuple[dict[str, Any], int]:
    """The answers by id, and the bytes of trace for each."""
    decisions = [json.loads(record.value) for record in stream.reader.whole(f"{name}.decisions")]
    assert len(decisions) == EVENTS
    size = sum(len(record.key) + len(record.value) for record in stream.reader.whole(f"{name}.trace"))
    return {decision["id"]: decision["answers"] for decision in decisions}, round(size / EVENTS)


if __name__ == "__main__":
    with scratch_broker() as (kafka, directory):
        stream, java = Stream(kafka.bootstrap, LEAVE.write(directory, PEER_EVENTS), directory), kafka.process.pid
        stream.produce(LEAVE.events(EVENTS))
        python, *script = command(QUIX, "quix_leave", kafka.bootstrap, stream.topics["events"], directory / "quix")
        quix = measure(stream, psutil.Process(java), running(*script, python=python), "quix")
        before = solvi("ask", directory, "store")
        ours = measure(stream, psutil.Process(java), stream.run("--only", "pipeline"), stream.app.name)
        after = solvi("ask", directory, "store")
        (answers, ours["bytes"]), (same, quix["bytes"]) = written(stream, stream.app.name), written(stream, "quix")
        assert answers == same

    us = round(mean([before["us"], after["us"]]))
    theirs = {"us": us, "with_broker_us": us, "per_second": round(1e6 / us), "bytes": round(after["bytes"])}
    ratios = {"ratio": round(us / ours["us"], 1), "quix_ratio": round(quix["us"] / ours["us"], 1)}
    rows = {"Vouchline": ours, "solvi": theirs, "Quix Streams": quix}
    table = [[name, *row.values(), round(row["us"] / ours["us"], 1)] for name, row in rows.items()]
    heading = ["per 5-step decision", "CPU µs", "with the broker's", "a second", "bytes of trace", "times our CPU"]
    report([heading, *table], ours | ratios | {"solvi": theirs, "quix": quix})
