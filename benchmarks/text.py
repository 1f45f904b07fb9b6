"""Text decisions per second with the workers and the broker on one core, beside the bare encoder on that core."""

import os
import time

import psutil

from benchmarks import intents, report
from benchmarks.banking77 import fitted
from benchmarks.stream import cpu_seconds, scratch_broker
from vouchline.processors.models.encoder import DEFAULT_ENCODER, SentenceEncoder

WARM_UP = 3000

if __name__ == "__main__":
    rows, core = intents.read("banking77", "train", "test"), {max(os.sched_getaffinity(0))}
    with scratch_broker() as (kafka, directory):
        stream = fitted(kafka.bootstrap, directory, intents.published())
        java = psutil.Process(kafka.process.pid)
        for thread in java.threads():
            os.sched_setaffinity(thread.id, core)
        everywhere = os.sched_getaffinity(0)
        os.sched_setaffinity(0, core)
        with stream.run("--only", "pipeline") as supervisor:
            os.sched_setaffinity(0, everywhere - core or core)
            stream.produce(map(intents.event, rows[:WARM_UP]))
            stream.decisions(WARM_UP)
            cpu, started = cpu_seconds(supervisor), time.monotonic()
            stream.produce(map(intents.event, rows[WARM_UP:]))
            stream.decisions(len(rows))
            seconds, cpu = time.monotonic() - started, cpu_seconds(supervisor) - cpu
            held = sum(process.memory_info().rss for process in supervisor.children(recursive=True))

    encoder, texts = SentenceEncoder(DEFAULT_ENCODER), [row["text"] for row in rows[WARM_UP::3]]
    encoder(["."])
    started = time.monotonic()
    encoder(texts)
    bare, count = len(texts) / (time.monotonic() - started), len(rows) - WARM_UP
    figures = {"per_second": round(count / seconds), "encoder_per_second": round(bare)}
    figures |= {"ratio": round(count / seconds / bare, 2), "worker_cpu_ms": round(1000 * cpu / count, 2)}
    report([["", "figure"], *(figures | {"worker_mb": round(held / 1e6)}).items()], figures)
