"""RAGTruth through Kafka: does a response say what its source does not? No source is in two parts of the split.

`--dev` splits the training sources in the same way, and reads no others.
"""

import argparse
import json
import random
import sys
import time
from pathlib import Path
from typing import Any

from benchmarks import DATA, report
from benchmarks.stream import Stream, scratch_broker
from vouchline.processors.app.app import compiled
from vouchline.processors.audit.explain import explain
from vouchline.processors.documents.faithfulness.features import sentences
from vouchline.streams.client.case_reader import CaseReader

TASKS = ("qa", "summary", "data2txt")
PUBLISHED = {"a 120B LLM, as published": 0.784, "that inside solvi, as published": 0.766}
APP = """
from pydantic import BaseModel
from vouchline import App
from vouchline.processors.documents.faithfulness.decider import Unsupported

class Reply(BaseModel):
    id: str
    response: str
    source: str

app = App("replies", Reply)
app.question("unsupported", bool).cites("response", required=[True]).learn(
    ["response", "source"], using=Unsupported(claim="response", source="source"), max_risk=0.10
)
"""

Row = dict[str, Any]


def parts_of(sources: list[Row]) -> list[list[Row]]:
    half, most = len(sources) // 2, len(sources) * 7 // 10
    return [sources[:half], sources[half:most], sources[most:]]


def rows_of(task: str, source: Row) -> list[Row]:
    text = source["source"]
    if task != "summary":
        text = f"{text['question']}\n{text['passages']}" if task == "qa" else json.dumps(text, ensure_ascii=False)
    return [
        {"id": f"{source['source_id']}-{number}", "response": one["response"], "source": text}
        | {"unsupported": bool(one["labels"]), "task": task, "spans": [(s["start"], s["end"]) for s in one["labels"]]}
        for number, one in enumerate(source["responses"])
    ]


def split(dev: bool) -> list[list[Row]]:
    """Training, calibration and evaluation: 50, 20 and 30% of each task's sources."""
    rows: list[list[Row]] = [[], [], []]
    for task in TASKS:
        with (DATA / "ragtruth" / f"{task}.jsonl").open() as lines:
            sources = sorted(map(json.loads, lines), key=lambda source: source["source_id"])
        random.Random(0).shuffle(sources)
        for some, part in zip(rows, parts_of(parts_of(sources)[0] if dev else sources), strict=True):
            some.extend(row for source in part for row in rows_of(task, source))
    return rows


def decided(bootstrap: str, directory: Path, dev: bool) -> list[Row]:
    """The evaluation rows, each with its `answer` from the decisions topic and its `proposal` from the trace."""
    (directory / "replies.py").write_text(APP)
    stream, (training, held, rows) = Stream(bootstrap, f"{directory / 'replies.py'}:app", directory), split(dev)
    fields = ("id", "response", "source")
    training, held = ([{name: row[name] for name in (*fields, "unsupported")} for row in s] for s in (training, held))
    fit = stream.app.fit(training, calibration=held)
    print(fit, file=sys.stderr)
    fit.save()
    with stream.run("--only", "pipeline"):
        stream.produce({name: row[name] for name in fields} for row in rows)
        decisions = {decision["id"]: decision for decision in stream.decisions(len(rows))}
    traces = CaseReader(stream.reader, compiled(stream.app)).traces([decisions[row["id"]]["case"] for row in rows])
    for row, trace in zip(rows, traces, strict=True):
        row["answer"] = decisions[row["id"]]["answers"]["unsupported"]
        row["proposal"] = explain(trace, False).models["unsupported"]["proposal"]
        row["replayed"] = stream.app.replay(trace).ok
    return rows


def mean(values: list[Any]) -> float:
    return round(sum(values) / max(len(values), 1), 4)


def is_labelled(row: Row, start: int, end: int) -> bool:
    return any(first < end and start < last for first, last in row["spans"])


def score(rows: list[Row]) -> dict[str, float]:
    flagged = [row for row in rows if row["proposal"]["value"] and "failure" not in row["proposal"]]
    found, true = [row for row in flagged if row["unsupported"]], sum(row["unsupported"] for row in rows)
    alone = [row for row in rows if row["answer"]["status"] == "ok"]
    quotes = [(row, row["proposal"]["evidence"][0]) for row in found]
    return {
        "f1": round(2 * len(found) / (len(flagged) + true), 4),
        "f1_always": round(2 * true / (len(rows) + true), 4),
        "answered_alone": round(len(alone) / len(rows), 4),
        "risk": round(sum(row["answer"]["value"] != row["unsupported"] for row in alone) / len(rows), 4),
        "quote_overlaps": mean([is_labelled(row, quote["start"], quote["end"]) for row, quote in quotes]),
        "any_sentence_overlaps": mean(
            [mean([is_labelled(row, *span) for span in sentences(row["response"])]) for row in found]
        ),
    }


def literal_quotes(rows: list[Row]) -> int:
    """How many were proposed or published. It fails if one is not the text, or an "unsupported" has none."""
    given = [(row["response"], row[name]) for row in rows for name in ("proposal", "answer")]
    assert all(one.get("evidence") for _, one in given if one["value"])
    quotes = [(text, quote) for text, one in given for quote in one.get("evidence", ())]
    assert all(text[quote["start"] : quote["end"]] == quote["text"] for text, quote in quotes)
    return len(quotes)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--dev", action="store_true")
    dev, started = parser.parse_args().dev, time.monotonic()
    with scratch_broker() as (kafka, directory):
        rows = decided(kafka.bootstrap, directory, dev)
    scores = {"all": score(rows)} | {task: score([row for row in rows if row["task"] == task]) for task in TASKS}
    header = ["", "F1", 'always "unsupported"', "answered alone", "wrong, of all", "quote on a span", "any sentence"]
    table = [[name, *(f"{figure:.3f}" for figure in one.values())] for name, one in scores.items()]
    table += [[name, f1, *[""] * 5] for name, f1 in PUBLISHED.items()]
    figures = {"responses": len(rows), "literal_quotes": literal_quotes(rows)}
    figures |= {"replayed": sum(row["replayed"] for row in rows), "seconds": round(time.monotonic() - started)}
    report([header, *table], scores.pop("all") | figures | scores)
