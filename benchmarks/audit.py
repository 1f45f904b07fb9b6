"""CPU per replayed decision beside solvi's, and the memory of `verify`: `python -m benchmarks.audit [DECISIONS]`."""

import json
import os
import subprocess
import sys
import time
from collections.abc import Iterable
from statistics import median
from typing import Any

from benchmarks import report
from benchmarks.catalogs import LEAVE
from benchmarks.peer import solvi
from benchmarks.stream import Stream, scratch_broker
from vouchline.processors.app.app import compiled
from vouchline.schemas.checkpoints import Signer
from vouchline.streams.client.merkle_log_reader import MerkleLogReader

SAMPLE, ROUNDS = 5000, 3


def command(*arguments: object) -> tuple[Any, float, int]:
    """Its last line, its CPU seconds and its peak MB."""
    process = subprocess.Popen(
        [sys.executable, "-m", "vouchline", *map(str, arguments), "--json"], stdout=subprocess.PIPE
    )
    last = json.loads(process.stdout.read().splitlines()[-1])
    usage = os.wait4(process.pid, 0)[2]
    return last, usage.ru_utime + usage.ru_stime, round(usage.ru_maxrss / 1000)


def in_process(stream: Stream) -> float:
    traces = [stream.app.decide(event).trace for event in LEAVE.events(SAMPLE)]
    started = time.process_time()
    assert all(map(stream.app.replay, traces))
    return 1e6 * (time.process_time() - started) / SAMPLE


def decide(stream: Stream, events: Iterable[dict[str, Any]], total: int, *roles: str) -> None:
    stream.produce(events)
    with stream.run(*(f"--only={role}" for role in roles)):
        list(stream.progress(total))
        while (
            "notary" in roles
            and sum(one.size for one in MerkleLogReader(stream.reader, stream.topics.names).checkpoints()) < 4 * total
        ):
            time.sleep(1)


if __name__ == "__main__":
    many = int(sys.argv[1]) if sys.argv[1:] else 1_000_000
    with scratch_broker() as (kafka, directory):
        stream = Stream(kafka.bootstrap, address := LEAVE.write(directory, SAMPLE), directory)
        events, there, replayed = LEAVE.events(many), (address, "--bootstrap", kafka.bootstrap), many // 10
        decide(stream, (next(events) for _ in range(replayed)), replayed, "pipeline")
        theirs, ours = [], []
        for _ in range(ROUNDS):
            theirs.append(solvi("ask", directory, "replay")["us"])
            ours.append(in_process(stream))
        summary, seconds, _ = command("replay", *there)
        assert summary["statuses"] == {"ok": replayed}
        theirs.append(solvi("ask", directory, "replay")["us"])

        compiled(stream.app).files.notary_key.write_text((signer := Signer.new(stream.app.name)).model_dump_json())
        decide(stream, events, many, "pipeline", "notary")
        kept = directory / "kept.jsonl"
        kept.write_text(
            "\n".join(one.model_dump_json() for one in MerkleLogReader(stream.reader, stream.topics.names).export())
        )
        summary, verifying, peak = command("verify", *there, "--checkpoint", kept, "--key", signer.key)
        assert summary == {"cases": many, "statuses": {"ok": many}, "signed": many}

    peer, whole = median(theirs), 1e6 * seconds / replayed
    figures = {
        "replay_us": round(median(ours), 1),
        "replay_command_us": round(whole, 1),
        "solvi_us": round(peer),
        "ratio": round(peer / median(ours), 1),
        "command_ratio": round(peer / whole, 1),
        "verified": many,
        "verify_mb": peak,
        "verify_us": round(1e6 * verifying / many),
    }
    report([["", "figure"], *figures.items()], figures)
