"""The 1,000 German Credit applications (Hans Hofmann, UCI Statlog) through Kafka, beside a plain reference."""

import json
from collections import Counter
from pathlib import Path
from typing import Any

from benchmarks import DATA, report
from benchmarks.stream import Stream, scratch_broker
from vouchline.streams.casebook import Casebook

FILE = DATA / "german_credit" / "german.data"


def application(number: int, row: list[str]) -> dict[str, Any]:
    def word(column: int, words: str, first: int = 1) -> str:
        return words.split(",")[int(row[column][-1]) - first]

    return {
        "id": f"a{number}",
        "amount": int(row[4]),
        "months": int(row[1]),
        "checking": word(0, "overdrawn,low,ample,none"),
        "repaid": word(2, "all,all here,so far,late,critical", first=0),
        "savings": word(5, "under 100,under 500,under 1000,1000 or more,unknown"),
        "employed": word(6, "no,under 1 year,under 4 years,under 7 years,7 years or more"),
        "instalment_band": int(row[7]),
        "guarantor": row[9] == "A103",
        "age": int(row[12]),
        "personal_status": row[8],
        "foreign_worker": row[19] == "A201",
    }


def reference(row: list[str]) -> tuple[str, set[str]]:
    """The policy again, sharing no code with the app: on the file's own codes, and as points lost from 100."""
    months = int(row[1])
    if int(row[4]) > 15_000 or months > 60:
        return "decline", {"amount or term is over the limit"}
    losses = [
        ({"A11": 25, "A12": 15, "A13": 0, "A14": 5}[row[0]], "balance of the checking account"),
        (7 * (months > 12) + 7 * (months > 24) + 6 * (months > 36), "length of the term"),
        ({"A30": 0, "A31": 0, "A32": 3, "A33": 10, "A34": 15}[row[2]], "repayment of earlier credit"),
        ({"A61": 13, "A62": 8, "A63": 3, "A64": 0, "A65": 10}[row[5]], "savings"),
        ({"A71": 15, "A72": 11, "A73": 6, "A74": 2, "A75": 0}[row[6]], "length of employment"),
        (3 * (int(row[7]) - 1), "instalment against income"),
    ]
    lost = sum(loss for loss, _ in losses) - 10 * (row[9] == "A103")
    if lost <= 40:
        return "approve", set()
    reasons = set()
    for _ in range(3):
        losses.remove(worst := max(losses, key=lambda pair: pair[0]))
        reasons |= {worst[1]} if worst[0] else set()
    return "refer" if lost <= 55 else "decline", reasons


def measure(bootstrap: str, directory: Path) -> dict[str, Any]:
    rows = [line.split() for line in FILE.read_text().splitlines()]
    stream = Stream(bootstrap, "vouchline.examples.credit:app", directory)
    stream.produce(application(number, row) for number, row in enumerate(rows))
    with stream.run():
        list(stream.progress(len(rows)))
    decisions = [json.loads(record.value) for record in stream.reader.whole(stream.topics["decisions"])]
    given = {
        decision["id"]: (decision["answers"]["outcome"]["value"], set(decision["answers"]["adverse_reasons"]["value"]))
        for decision in decisions
    }
    return {
        "applications": len(rows),
        "decisions": len(decisions),
        "equal": sum(given.get(f"a{number}") == reference(row) for number, row in enumerate(rows)),
        "replayed": sum(finding.ok for finding in Casebook(stream.reader, stream.app).replayed()),
        **Counter(sorted(outcome for outcome, _ in given.values())),
    }


if __name__ == "__main__":
    with scratch_broker() as (kafka, directory):
        figures = measure(kafka.bootstrap, directory)
    report([["", "count"], *figures.items()], figures)
