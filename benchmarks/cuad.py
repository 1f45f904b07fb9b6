"""CUAD through Kafka: an event for each contract, and a question for each of the 41 kinds of clause.

A seed sets 100 of the 510 contracts aside to be scored. `--dev` leaves them out, and scores 100 of the others.
`--scale` shows what one document costs as it grows.
"""

import argparse
import csv
import gzip
import json
import os
import random
import re
import time
import tracemalloc
from collections.abc import Callable
from functools import partial
from typing import Any

from pydantic import BaseModel

from benchmarks import DATA, report
from benchmarks.stream import Stream, scratch_broker
from vouchline import App, NotStated, Quote
from vouchline.processors.app.app import compiled
from vouchline.processors.audit.explain import explain
from vouchline.processors.documents.passages import Passages
from vouchline.processors.documents.retrieval import Retriever
from vouchline.streams.client.case_reader import CaseReader

SCORED, CALIBRATING = 100, 10
TERMS = {"min_confidence": 0.87}
"""No promise. On the dev contracts `max_error` and `max_risk`, certified for each question, answer too few."""
SOLVI = ["solvi with a 120B LLM, as published", 0.899, "", 0.676, 0.04]

Row = dict[str, Any]


class Contract(BaseModel):
    id: str
    text: str


def name_of(kind: str) -> str:
    return re.sub(r"\W+", "_", kind.lower())


with (DATA / "cuad" / "category_descriptions.csv").open(encoding="utf-8-sig") as file:
    KINDS = {name_of(row[0].partition(": ")[2]): row[1].partition(": ")[2] for row in list(csv.reader(file))[1:]}


def build(**terms: float) -> App:
    app = App("contracts", Contract, fitted=os.environ.get("CUAD_MODEL"))
    for name, about in KINDS.items():
        question = app.question(name, Quote[str] | NotStated).cites("text", overlap=0.9)
        question.learn(["text"], about=about, using=Passages(), audit=0, **terms)
    return app


app = build(**TERMS)


def read(dev: bool) -> tuple[list[Row], list[Row]]:
    """Those to score, and those to fit on."""
    with gzip.open(DATA / "cuad" / "contracts.jsonl.gz") as lines:
        rows = sorted(map(json.loads, lines), key=lambda row: row["id"])
    random.Random(0).shuffle(rows)
    rows = [
        {"id": str(number), "text": row["text"], "gold": {name_of(k): v["spans"] for k, v in row["labels"].items()}}
        for number, row in enumerate(rows[SCORED * dev :])
    ]
    return rows[:SCORED], rows[SCORED:]


def fit(app: App, rows: list[Row]) -> Any:
    examples = [
        {"text": row["text"]} | {name: [span["text"] for span in row["gold"][name]] or "not stated" for name in KINDS}
        for row in rows
    ]
    return app.fit(examples[CALIBRATING:], calibration=examples[:CALIBRATING])


def is_right(value: Any, gold: list[Row]) -> bool:
    if isinstance(value, dict):
        return any(span["start"] < value["end"] and value["start"] < span["end"] for span in gold)
    return value == "not stated" and not gold


def score(rows: list[Row], answers: dict[str, Row]) -> dict[str, float]:
    """Accuracy is of the model's proposal, whether it stood alone or went to review. No proposal counts as wrong."""
    asked = [(row["text"], row["gold"][name], *answers[row["id"]][name]) for row in rows for name in KINDS]
    quotes = [(text, value) for text, _, value, _ in asked if isinstance(value, dict)]
    stated = [(is_right(value, gold), alone) for _, gold, value, alone in asked if gold]
    alone = [is_right(value, gold) for _, gold, value, alone in asked if alone]
    figures = {
        "accuracy": sum(is_right(value, gold) for _, gold, value, _ in asked) / len(asked),
        "found": sum(right for right, _ in stated) / len(stated),
        "alone": len(alone) / len(asked),
        "wrong_of_alone": alone.count(False) / max(len(alone), 1),
        "found_alone": sum(map(all, stated)) / len(stated),
        "always_absent": 1 - len(stated) / len(asked),
        "literal": sum(text[q["start"] : q["end"]] == q["text"] for text, q in quotes) / max(len(quotes), 1),
        "mean_quote": sum(len(q["text"]) for _, q in quotes) / max(len(quotes), 1),
    }
    return {name: round(figure, 4) for name, figure in figures.items()}


def said(answer: Row, model: Row) -> tuple[Any, bool]:
    """What was proposed, and whether it stood alone. Only the trace has a proposal that went to review."""
    if answer["status"] == "ok":
        return answer["value"], True
    return None if "failure" in model["proposal"] else model["proposal"]["value"], False


def main(dev: bool) -> None:
    (rows, training), began = read(dev), time.monotonic()
    fitted = fit(app, training)
    seconds = round(time.monotonic() - began)
    with scratch_broker() as (kafka, directory):
        os.environ["CUAD_MODEL"] = str(fitted.save(directory / "contracts.model"))
        stream = Stream(kafka.bootstrap, "benchmarks.cuad:app", directory)
        with stream.run("--only", "pipeline"):
            stream.produce({"id": row["id"], "text": row["text"]} for row in rows)
            decisions = stream.decisions(len(rows))
        traced = {
            one.id: one.models
            for one in (explain(s.trace) for s in CaseReader(stream.reader, compiled(app)).everything())
        }
    figures = score(rows, {d["id"]: {n: said(d["answers"][n], traced[d["id"]][n]) for n in KINDS} for d in decisions})
    assert figures["literal"] == 1, "a quote is not the text at its offsets"
    table = [
        ["", "accuracy", "clauses found", "answered alone", "of them wrong"],
        ["Passages", *(figures[name] for name in ("accuracy", "found", "alone", "wrong_of_alone"))],
        ['always "absent"', figures["always_absent"], 0, 1, round(1 - figures["always_absent"], 4)],
    ]
    report([*table, SOLVI], figures | {"fit_seconds": seconds, "fitted_on": len(training), "scored": len(rows)})


def cost(work: Callable[[str], Any], text: str) -> list[float]:
    """Seconds, and the peak in MB that Python and numpy allocate. Each run has a text that no cache has seen."""
    began = time.process_time()
    work(text + " a")
    seconds = time.process_time() - began
    tracemalloc.start()
    work(text + " b")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return [round(seconds, 2), round(peak / 1e6, 1)]


def retrieve(retriever: Retriever, text: str) -> None:
    for about in KINDS.values():
        retriever.sections(text, about, 8)


def scale() -> None:
    rows = read(dev=True)[1]
    fit(app, rows[:30])
    works = {
        "decide": lambda text: app.decide({"id": "long", "text": text}),
        "retrieve": partial(retrieve, Retriever()),
    }
    for work in works.values():
        work(rows[0]["text"][:2000])
    joined = "\n\n".join(row["text"] for row in rows[30:90])
    figures = {
        f"{name}_{kb}_kb": cost(work, joined[: kb * 1000]) for name, work in works.items() for kb in (10, 100, 950)
    }
    report([["41 questions", "CPU seconds", "peak MB"], *([name, *both] for name, both in figures.items())], figures)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--dev", action="store_true")
    parser.add_argument("--scale", action="store_true")
    flags = parser.parse_args()
    scale() if flags.scale else main(flags.dev)
