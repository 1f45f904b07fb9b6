"""SROIE's four fields through Kafka, with the apps in `receipts.py`. An abstention counts as wrong in `accuracy`.

Of the shuffled receipts 100 train, 150 only calibrate, and the rest are scored, less any copy of those 250.
`strict` compares texts, ignoring case, spaces and punctuation. `accuracy` does so for the company and address, and
also accepts a date or total of the same value, as 8.20 for RM8.20. The ceiling is the share of labels that the text
holds under the strict rule. `--dev` scores the calibration receipts instead, which flatters the promises.
"""

import json
import os
import random
import sys
import time
from contextlib import suppress
from difflib import get_close_matches
from typing import Any

from benchmarks import DATA, report
from benchmarks.stream import Stream, scratch_broker
from vouchline.schemas.quote_values import parse_as, words_of

TRAIN, POOL = 100, 250
Row = dict[str, Any]


def squeezed(text: str) -> str:
    return "".join(words_of(text))


def split(dev: bool) -> tuple[list[Row], list[Row], list[Row]]:
    rows = [json.loads(line) for line in (DATA / "sroie" / "receipts.jsonl").read_text().splitlines()]
    random.Random(0).shuffle(rows)
    # Those with a label that cannot be read go to training, since `max_error` needs 149 to calibrate on.
    rows[:POOL] = sorted(rows[:POOL], key=lambda row: labelled([row])[0].keys() >= FIELDS.keys())
    scored, used = (rows[TRAIN:POOL], rows[:TRAIN]) if dev else (rows[POOL:], rows[:POOL])
    texts, companies = {row["text"] for row in used}, {squeezed(row["company"]) for row in used}
    for row in scored:  # a name that is merely spelt otherwise has been seen
        row["unseen"] = not get_close_matches(squeezed(row["company"]), companies, 1, 0.85)
    return rows[:TRAIN], rows[TRAIN:POOL], [row for row in scored if row["text"] not in texts]


def value_of(field: str, text: str | None) -> Any:
    with suppress(ValueError):
        return text and (squeezed(text) if FIELDS[field] is str else parse_as(FIELDS[field], text, LOCALE))
    return None


def labelled(rows: list[Row]) -> list[Row]:
    """`fit` refuses a label that is no value of its type."""
    return [
        {"text": row["text"]} | {f: row[f] for f in FIELDS if value_of(f, row[f]) not in (None, "")} for row in rows
    ]


def decided(stream: Stream, rows: list[Row]) -> tuple[dict[str, Any], float]:
    """The answers by receipt, and receipts per second once the worker is up."""
    with stream.run("--only", "pipeline"):
        stream.produce([{"id": "first", "text": "TOTAL 1.00"}])
        list(stream.progress(1))
        began = time.perf_counter()
        stream.produce({"id": row["id"], "text": row["text"]} for row in rows)
        list(stream.progress(len(rows) + 1))
        speed = len(rows) / (time.perf_counter() - began)
        return {one["id"]: one["answers"] for one in stream.decisions(len(rows) + 1)}, round(speed, 1)


def marks(rows: list[Row], answers: dict[str, Any], fields: Any) -> dict[str, float]:
    found = []
    for row, field in ((row, field) for row in rows for field in fields if row[field]):
        answer, label = answers[row["id"]][field], row[field]
        quote = answer["value"] if answer["status"] == "ok" else None
        assert not quote or row["text"][quote["start"] : quote["end"]] == quote["text"], f"{quote} is not literal"
        strict = bool(quote) and squeezed(quote["text"]) == squeezed(label)
        equal = bool(quote) and value_of(field, quote["text"]) == value_of(field, label)
        right = equal or (strict and value_of(field, label) is None)
        found.append((right, strict, squeezed(label) in squeezed(row["text"]), bool(quote)))
    right, strict, ceiling, alone = (sum(column) / len(found) for column in zip(*found, strict=True))
    shares = {"accuracy": right, "strict": strict, "ceiling": ceiling, "alone": alone}
    shares |= {"error": (alone - right) / (alone or 1), "risk": alone - right}
    return {name: round(share, 4) for name, share in shares.items()}


if __name__ == "__main__":
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    with scratch_broker() as (kafka, directory):
        os.environ["RECEIPT_MODELS"] = str(directory)
        from benchmarks.receipts import FIELDS, LOCALE

        train, calibration, scored = split("--dev" in sys.argv)
        unseen, answers, speeds = [row for row in scored if row["unseen"]], {}, {}
        for name in ("always", "max_error", "max_risk"):
            stream = Stream(kafka.bootstrap, f"benchmarks.receipts:{name}", directory / name)
            fit = stream.app.fit(labelled(train), calibration=labelled(calibration))
            print(fit, file=sys.stderr)
            fit.save()
            answers[name], speeds[name] = decided(stream, scored)

    lines = {field: marks(scored, answers["always"], [field]) for field in FIELDS}
    for name in answers:
        lines |= {name: marks(scored, answers[name], FIELDS), f"{name}_unseen": marks(unseen, answers[name], FIELDS)}
    figures = {name: lines["always"][name] for name in ("accuracy", "strict", "ceiling")}
    figures |= {"receipts": len(scored), "unseen": len(unseen), "documents_per_second": speeds["always"]}
    table = [[name, *(f"{share:.1%}" for share in line.values())] for name, line in lines.items()]
    report([["", *lines["always"]], *table], figures | lines)
