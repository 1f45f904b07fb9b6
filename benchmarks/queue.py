"""A server with 100,000 open reviews, beside the same server with 1,000, while a worker decides further events.

Its start is compared with a plain loop that reads the same topics into SQLite.
"""

import argparse
import json
import random
import socket
import sqlite3
import statistics
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from http.client import HTTPConnection
from itertools import count, islice
from typing import Any

from benchmarks import report
from benchmarks.stream import Stream, cpu_seconds, running, scratch_broker

FEW, REPEATS, EVENTS_PER_SECOND = 1000, 15, 100

_APP = """
from datetime import timedelta
from decimal import Decimal
from typing import Literal

from pydantic import BaseModel
from vouchline import App

class Refund(BaseModel):
    id: str
    customer: str
    iban: str
    shop: str
    amount: Decimal
    currency: str
    message: str

app = App("refunds", Refund, sensitive=["iban"])
outcome = app.question("outcome", Literal["pay", "decline"])
outcome.review(priority="amount", within=timedelta(days=2))

@app.fact
def euros(amount: Decimal, currency: str) -> Decimal:
    return amount * {"EUR": 1}[currency]

outcome.rule(lambda euros: "pay" if euros < 100 else None)
"""
_WORDS = "the parcel came late broken twice wrong size never ordered please refund my money charged again sent back"


def refunds(reviewed: float, prefix: str) -> Iterator[dict[str, Any]]:
    """A share of them is for a person. One in a hundred has a currency for which a fact fails."""
    draw = random.Random(0)
    for number in count():
        yield {
            "id": f"{prefix}{number}",
            "customer": f"customer{number}@example.com",
            "iban": f"DE{draw.getrandbits(64):020}",
            "shop": f"shop-{draw.randrange(500)}",
            "amount": f"{draw.uniform(100, 5000) if draw.random() < reviewed else draw.uniform(1, 99):.2f}",
            "currency": "CHF" if number % 100 == 7 else "EUR",
            "message": " ".join(draw.choices(_WORDS.split(), k=30)),
        }


def requests(reviews: int, repeat: int) -> dict[str, tuple[str, str]]:
    return {
        "counts": ("GET", "/reviews?limit=0"),
        "first page": ("GET", "/reviews"),
        "page at 70%": ("GET", f"/reviews?skip={reviews * 7 // 10}"),
        "rare cause": ("GET", "/reviews?cause=missing_fact"),
        "common cause": ("GET", "/reviews?cause=no_rule"),
        "next case": ("POST", "/reviews/next"),
        "new search": ("GET", f"/reviews?search=customer{repeat}@"),
        "repeated search": ("GET", "/reviews?search=customer700@"),
        "search that most match": ("GET", "/reviews?search=refund"),
        "new search of decisions": ("GET", f"/decisions?search=customer{repeat}@"),
        "team": ("GET", "/team"),
    }


@contextmanager
def streaming(stream: Stream, events: Iterator[dict[str, Any]]) -> Iterator[None]:
    done = threading.Event()

    def send() -> None:
        while not done.wait(0.1):
            stream.produce(islice(events, EVENTS_PER_SECOND // 10))

    sender = threading.Thread(target=send)
    sender.start()
    try:
        yield
    finally:
        done.set()
        sender.join()


def call(port: int, method: str, path: str) -> Any:
    """Raises OSError unless the status is 200."""
    with closing(HTTPConnection("127.0.0.1", port, timeout=120)) as connection:
        connection.request(method, path, b"{}" if method == "POST" else None)
        response = connection.getresponse()
        if response.status != 200:
            raise OSError(f"{path} gave {response.status}")
        return json.load(response)


def wait_for(condition: Callable[[], object]) -> None:
    deadline = time.monotonic() + 900
    while time.monotonic() < deadline:
        with suppress(OSError):
            if condition():
                return
        time.sleep(0.1)
    raise TimeoutError("the server has not caught up")


def measure(stream: Stream, address: str, reviews: int, further: Iterator[dict[str, Any]]) -> dict[str, float]:
    """Start a server. The figures are its start, its memory, and the median milliseconds of each request."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    began, bootstrap = time.monotonic(), stream.reader.connection.bootstrap
    with running("-m", "vouchline", "serve", address, "--bootstrap", bootstrap, "--port", port) as server:
        wait_for(lambda: call(port, "GET", "/ready"))
        figures = {"start, s": time.monotonic() - began, "start, CPU s": cpu_seconds(server)}
        assert call(port, "GET", "/reviews")["open"] >= reviews
        began = time.monotonic()
        wait_for(lambda: not call(port, "GET", "/decisions?search=x")["searched"]["without_event"])
        figures["reading the events, s"] = time.monotonic() - began
        times: dict[str, list[float]] = {}
        with streaming(stream, further):
            for repeat in range(REPEATS):
                for name, request in requests(reviews, repeat).items():
                    began = time.monotonic()
                    call(port, *request)
                    times.setdefault(f"{name}, ms", []).append(1000 * (time.monotonic() - began))
        figures |= {name: statistics.median(each) for name, each in times.items()}
        return figures | {"memory, MB": server.memory_info().rss / 1e6}


def plain_start(stream: Stream) -> float:
    """The CPU seconds in which a plain loop parses the decisions and the reviews, and files them by case and time."""
    began = time.process_time()
    with closing(sqlite3.connect("")) as database:
        database.executescript("create table held (case_id, at, record); create index by_case on held (case_id, at)")
        for topic in ("decisions", "reviews"):
            for record in stream.reader.whole(stream.topics[topic]):
                found = json.loads(record.value or b"{}")
                database.execute(
                    "insert into held values (?, ?, ?)", (found.get("case"), found.get("at"), record.value)
                )
    return time.process_time() - began


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--reviews", type=int, default=100_000)
    many = parser.parse_args().reviews
    with scratch_broker() as (kafka, directory):
        (directory / "refunds.py").write_text(_APP)
        address = f"{directory}/refunds.py:app"
        stream = Stream(kafka.bootstrap, address, directory)
        backlog, further, measured = refunds(1, "r"), refunds(0.05, "s"), []
        with stream.run("--only", "pipeline"):
            for size, more in ((FEW, FEW), (many, many - FEW)):
                stream.produce(islice(backlog, more))
                list(stream.progress(sum(stream.reader.ends(stream.reader.places(stream.topics["events"])).values())))
                measured.append(measure(stream, address, size, further))
        plain = plain_start(stream)
    few, full = measured
    rows = [[name, f"{few[name]:.1f}", f"{full[name]:.1f}", f"{full[name] / few[name]:.1f}"] for name in few]
    report(
        [
            ["open reviews", f"{FEW:,}", f"{many:,}", "ratio"],
            *rows,
            ["a plain loop's start, CPU s", "", f"{plain:.1f}", ""],
        ],
        {
            "reviews": many,
            "ratio": round(full["first page, ms"] / few["first page, ms"], 2),
            "start_ratio": round((full["start, CPU s"] - few["start, CPU s"]) / plain, 2),
            "memory_ratio": round(full["memory, MB"] / few["memory, MB"], 2),
            "figures": {name: round(figure, 1) for name, figure in full.items()},
        },
    )
