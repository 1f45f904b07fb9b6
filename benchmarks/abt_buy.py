"""The 1,916 test pairs of Abt-Buy through Kafka, with the app in `offers.py`. An abstention counts as no match."""

import json
import os
from collections import Counter

from benchmarks import report
from benchmarks.stream import Stream, scratch_broker
from vouchline.processors.app.app import compiled, runtime
from vouchline.streams.client.case_reader import CaseReader

SOLVI = 0.933

if __name__ == "__main__":
    os.environ["OMP_NUM_THREADS"] = "1"
    from benchmarks.offers import read

    rows = read("test")
    with scratch_broker() as (kafka, directory):
        stream = Stream(kafka.bootstrap, "benchmarks.offers:app", directory)
        with stream.run("--only", "pipeline"):
            stream.produce([rows[0] | {"id": "first", "right": dict.fromkeys(rows[0]["right"], "0")}])
            list(stream.progress(1))  # the worker is up, so all that follow are gathered together
            stream.produce({name: row[name] for name in ("id", "left", "right")} for row in rows)
            answers = {d["id"]: d["answers"]["match"] for d in stream.decisions(len(rows) + 1)}
        replayed = (
            sum(
                finding.ok
                for finding in CaseReader(stream.reader, compiled(stream.app)).replayed(runtime(stream.app).replay)
            )
            - 1
        )

    def f1(matched: list[dict]) -> float:
        return round(2 * sum(row["label"] for row in matched) / (len(matched) + sum(row["label"] for row in rows)), 4)

    def twice(matched: list[dict]) -> int:
        return sum(
            n > 1 for n in Counter((s, json.dumps(row[s])) for row in matched for s in ("left", "right")).values()
        )

    matched = [row for row in rows if answers[row["id"]]["value"]]
    proposed = matched + [row for row in rows if answers[row["id"]]["status"] == "forced"]
    table = [["with the limit", f1(matched), twice(matched)], ["without", f1(proposed), twice(proposed)]]
    figures = {"f1": f1(matched), "matched_twice": twice(matched), "f1_without": f1(proposed), "replayed": replayed}
    report([["", "F1", "offers matched twice"], *table, ["solvi, as published", SOLVI, 0]], figures)
