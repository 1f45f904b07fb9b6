"""The memory of an idle worker that holds 600 open reviews of 500 KB, beside one that holds none."""

import time

from benchmarks import report
from benchmarks.stream import Stream, scratch_broker

REVIEWS, BYTES, IDLE_SECONDS = 600, 500_000, 10

_APP = """
from pydantic import BaseModel
from vouchline import App

class Document(BaseModel):
    id: str
    text: str

app = App("documents", Document)
app.question("signed", bool).rule(lambda id: None)
"""


def idle_megabytes(stream: Stream) -> int:
    """The most that a worker holds while it has nothing to do, from five seconds after its start."""
    with stream.run("--only", "pipeline") as supervisor:
        time.sleep(5)
        held = []
        for _ in range(10 * IDLE_SECONDS):
            held.append(sum(process.memory_info().rss for process in supervisor.children(recursive=True)))
            time.sleep(0.1)
    return round(max(held) / 1e6)


if __name__ == "__main__":
    with scratch_broker() as (kafka, directory):
        (directory / "documents.py").write_text(_APP)
        stream = Stream(kafka.bootstrap, f"{directory}/documents.py:app", directory)
        without = idle_megabytes(stream)
        stream.produce({"id": f"d{number}", "text": f"{number:09} " * (BYTES // 10)} for number in range(REVIEWS))
        with stream.run("--only", "pipeline"):
            list(stream.progress(REVIEWS))
        held = idle_megabytes(stream)
    rows = [["an idle worker", "MB"], ["with no review", without], [f"with {REVIEWS} of {BYTES // 1000} KB", held]]
    report(rows, {"idle_mb": without, "with_reviews_mb": held, "ratio": round(held / without, 2)})
