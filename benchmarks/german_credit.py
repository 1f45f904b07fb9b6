"""The 1,000 German Credit applications (Hans Hofmann, UCI Statlog) through Kafka, beside a plain reference."""

import json
import subprocess
import sys
from collections import Counter
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

from benchmarks import DATA, report
from benchmarks.stream import Stream, scratch_broker
from vouchline.examples import credit
from vouchline.processors.app.app import compiled, runtime
from vouchline.streams.client.case_reader import CaseReader

FILE = DATA / "german_credit" / "german.data"

SECOND_VERSION = {
    "table": (
        '"overdrawn": 0, "low": 10, "ample": 25, "none": 20',
        '"overdrawn": 0, "low": 6, "ample": 25, "none": 25',
    ),
    "limit": ("MAX_MONTHS = 15_000, 60", "MAX_MONTHS = 12_000, 72"),
    "threshold": ("REFER_FROM = 60, 45", "REFER_FROM = 63, 45"),
    "guarantor": ("(10 if guarantor", "(5 if guarantor"),
}
"""Edits of the example's source."""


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


def reference(row: list[str], edits: Collection[str] = ()) -> tuple[str, set[str]]:
    """The policy again, sharing no code with the app: on the file's own codes, and as points lost from 100."""
    months = int(row[1])
    most, longest = (12_000, 72) if "limit" in edits else (15_000, 60)
    checking = {"A11": 25, "A12": 15, "A13": 0, "A14": 5} | ({"A12": 19, "A14": 0} if "table" in edits else {})
    if int(row[4]) > most or months > longest:
        return "decline", {"amount or term is over the limit"}
    losses = [
        (checking[row[0]], "balance of the checking account"),
        (7 * (months > 12) + 7 * (months > 24) + 6 * (months > 36), "length of the term"),
        ({"A30": 0, "A31": 0, "A32": 3, "A33": 10, "A34": 15}[row[2]], "repayment of earlier credit"),
        ({"A61": 13, "A62": 8, "A63": 3, "A64": 0, "A65": 10}[row[5]], "savings"),
        ({"A71": 15, "A72": 11, "A73": 6, "A74": 2, "A75": 0}[row[6]], "length of employment"),
        (3 * (int(row[7]) - 1), "instalment against income"),
    ]
    lost = sum(loss for loss, _ in losses) - (5 if "guarantor" in edits else 10) * (row[9] == "A103")
    if lost <= (37 if "threshold" in edits else 40):
        return "approve", set()
    reasons = set()
    for _ in range(3):
        losses.remove(worst := max(losses, key=lambda pair: pair[0]))
        reasons |= {worst[1]} if worst[0] else set()
    return "refer" if lost <= 55 else "decline", reasons


def reference_flips(row: list[str]) -> Iterator[tuple[Any, ...]]:
    """The edits are made one by one, from the answer back to the application. The first to give the new answer is
    responsible, unless the limit has changed sides."""
    for place, (question, rule) in enumerate([("outcome", "by_score"), ("adverse_reasons", "where_most_was_lost")]):
        was, now = (reference(row, edits)[place] for edits in ((), SECOND_VERSION))
        if was == now:
            continue
        parts = {"threshold": rule, "guarantor": "score", "table": "points"}
        if reference(row) != reference(row, ["limit"]):
            part = "within_limits"
        else:
            made = (list(parts)[:count] for count in (1, 2, 3))
            part = next(parts[edits[-1]] for edits in made if reference(row, edits)[place] == now)
        yield question, _comparable(was), _comparable(now), part


def _comparable(answer: Any) -> Any:
    return answer if isinstance(answer, str) else frozenset(answer)


def diff(bootstrap: str, directory: Path, rows: list[list[str]]) -> dict[str, int]:
    source = Path(credit.__file__).read_text()
    for old, new in SECOND_VERSION.values():
        assert source.count(old) == 1, old
        source = source.replace(old, new)
    (second := directory / "second_credit.py").write_text(source)
    command = [sys.executable, "-m", "vouchline", "diff", f"{second}:app", "--json", "--bootstrap", bootstrap]
    *flips, summary = map(json.loads, subprocess.run(command, stdout=subprocess.PIPE, check=False).stdout.splitlines())
    given = {(f["id"], f["question"], _comparable(f["was"]), _comparable(f["now"]), f["part"]) for f in flips}
    expected = {(f"a{number}", *flip) for number, row in enumerate(rows) for flip in reference_flips(row)}
    return {
        "cases that flip": summary["flipped"],
        "flips": len(flips),
        "flips in the reference": len(expected),
        "flips equal": len(given & expected),
        **{f"flips by {part}": count for part, count in Counter(flip["part"] for flip in flips).most_common()},
    }


def measure(bootstrap: str, directory: Path) -> dict[str, Any]:
    rows = [line.split() for line in FILE.read_text().splitlines()]
    stream = Stream(bootstrap, "vouchline.examples.credit:app", directory)
    stream.produce(application(number, row) for number, row in enumerate(rows))
    with stream.run("--skip=sink", "--skip=windows"):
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
        "replayed": sum(
            finding.ok
            for finding in CaseReader(stream.reader, compiled(stream.app)).replayed(runtime(stream.app).replay)
        ),
        **Counter(sorted(outcome for outcome, _ in given.values())),
        **diff(bootstrap, directory, rows),
    }


if __name__ == "__main__":
    with scratch_broker() as (kafka, directory):
        figures = measure(kafka.bootstrap, directory)
    report([["", "count"], *figures.items()], figures)
