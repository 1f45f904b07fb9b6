"""CPU per decision of `vouchline run`, start-up and Kafka client included, beside solvi's batched ask-and-store and
the same work on Quix Streams."""

import json
import time
from contextlib import AbstractContextManager
from statistics import median
from typing import Any

import psutil

from benchmarks import report
from benchmarks.catalogs import LEAVE
from benchmarks.peer import QUIX, SOLVI, command, rounds
from benchmarks.stream import Stream, cpu_seconds, running, scratch_broker

EVENTS, PEER_EVENTS, ROUNDS = 200_000, 3000, 3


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
    with scratch_broker() as (kafka, root):
        java, ours, theirs = psutil.Process(kafka.process.pid), [], []
        LEAVE.write(root, PEER_EVENTS)
        with rounds(SOLVI, "ask", root, "store") as solvi:
            for name in (f"leave{number}" for number in range(ROUNDS)):
                (directory := root / name).mkdir()
                stream = Stream(kafka.bootstrap, LEAVE.named(name).write(directory, 0), directory)
                stream.produce(LEAVE.events(EVENTS))
                theirs.append(solvi())
                ours.append(measure(stream, java, stream.run("--only", "pipeline"), name))
                theirs.append(solvi())
        python, *script = command(QUIX, "quix_leave", kafka.bootstrap, stream.topics["events"], root / "quix")
        quix = measure(stream, java, running(*script, python=python), "quix")
        (answers, size), (same, quix["bytes"]) = written(stream, name), written(stream, "quix")
        assert answers == same

    own = {figure: median(one[figure] for one in ours) for figure in ours[0]} | {"bytes": size}
    us = round(median(one["us"] for one in theirs))
    peer = {"us": us, "with_broker_us": us, "per_second": round(1e6 / us), "bytes": round(theirs[0]["bytes"])}
    rows = {"Vouchline": own, "solvi": peer, "Quix Streams": quix}
    times = {name: round(row["us"] / own["us"], 1) for name, row in rows.items()}
    heading = ["per 5-step decision", "CPU µs", "with the broker's", "a second", "bytes of trace", "times our CPU"]
    figures = {"ratio": times["solvi"], "quix_ratio": times["Quix Streams"], "solvi": peer, "quix": quix}
    figures["rounds_us"] = {"ours": [one["us"] for one in ours], "solvi": [round(one["us"]) for one in theirs]}
    report([heading, *([name, *row.values(), times[name]] for name, row in rows.items())], own | figures)
