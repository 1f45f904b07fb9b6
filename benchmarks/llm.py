"""The slow path against a real OpenAI-compatible server, through Kafka: does every reply read, count and replay?

The messages are made up, so the share that is right says nothing of a model's quality.
"""

import os
from argparse import ArgumentParser
from collections import Counter
from statistics import median

from benchmarks import report
from benchmarks.stream import Stream, scratch_broker
from vouchline.examples.triage_messages import KNOWN_TEAMS, messages
from vouchline.processors.app.app import compiled
from vouchline.streams.client.case_reader import CaseReader

APP = """
from typing import Literal
from vouchline import App, Budget
from vouchline.deciders import LLM
from vouchline.examples.triage import Message

app = App("llm", Message)
app.question("team", Literal[{teams}]).learn(  # System 1 is not fitted, so every case takes the slow path
    reads=["text"], min_confidence=0.01, about="Which team of a bank should get this message?",
    slow=LLM({model!r}, timeout=120, prices=(1, 2)), budget=Budget(seconds=240),
)
"""

if __name__ == "__main__":
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--url", default="http://127.0.0.1:8080/v1")
    parser.add_argument("--model", default="local")
    parser.add_argument("--count", type=int, default=20)
    options = parser.parse_args()
    os.environ["OPENAI_BASE_URL"] = options.url
    with scratch_broker() as (kafka, directory):
        (directory / "llm.py").write_text(APP.format(teams=tuple(KNOWN_TEAMS), model=options.model))
        stream = Stream(kafka.bootstrap, f"{directory / 'llm.py'}:app", directory)
        with stream.run("--concurrency", "1"):
            stream.produce({"id": row["id"], "text": row["text"]} for row in messages(options.count))
            by = Counter(decision["answers"]["team"]["by"] for decision in stream.decisions(options.count))
        traces = [stored.trace for stored in CaseReader(stream.reader, compiled(stream.app)).everything()]
    replies = [one["proposal"] for trace in traces for one in stream.app.explain(trace).models["team"]["rounds"]]
    figures = {
        "answered": by["s2"],
        "for_a_person": by[None],
        "replies": len(replies),
        "failed": sum("failure" in reply for reply in replies),
        "with_confidence": sum(reply.get("confidence") is not None for reply in replies),
        "tokens": sum(reply["spent"]["tokens"] for reply in replies),
        "median_seconds": median(reply["spent"]["seconds"] for reply in replies),
        "replayed": sum(stream.app.replay(trace).ok for trace in traces),
    }
    report([["", "figure"], *figures.items()], figures)
