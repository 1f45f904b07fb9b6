"""CPU time and peak memory at the usual size of each load, and at ten times that. Start-up is left out of the time.

`--scale` multiplies every size, and further arguments choose the loads whose names have them.
"""

import json
import random
import re
import time
from argparse import ArgumentParser
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ProcessPoolExecutor
from decimal import Decimal
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import psutil
from pydantic import BaseModel

from benchmarks import report
from benchmarks.stream import Stream, cpu_seconds, scratch_broker
from vouchline import App, NotStated, Quote
from vouchline.schemas.files import rows

Cost = tuple[float, int]
"""CPU seconds and peak MB."""
Job = Callable[[], Any]

PAYMENTS = """
from datetime import timedelta
from pydantic import BaseModel
from vouchline import Abstain, App

class Payment(BaseModel):
    id: str
    payer: str
    amount: int

app = App({name!r}, Payment, key="payer")
app.history("earlier", of="amount", within=timedelta(days=7))

@app.question("pay", bool).rule
def by_sum(amount: int, earlier: list[int]) -> bool:
    if amount > 1000:
        raise Abstain("it is large")
    return sum(earlier) < 1000
"""
WORDS = [f"{a}{b}{c}" for a in "bdfgklmnprst" for b in ("a", "ei", "o", "u") for c in ("l", "nd", "rk", "st", "x")]


class Row(BaseModel):
    id: str = "one"
    text: str = ""
    claim: str = ""
    amount: float = 0
    age: float = 0


def payments(prefix: str, count: int, payers: int, amount: int = 10) -> Iterator[dict[str, Any]]:
    return ({"id": f"{prefix}{n}", "payer": f"{prefix}{n % payers}", "amount": amount} for n in range(count))


def peak_mb(process: psutil.Process) -> int:
    return int(re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text())[0]) >> 10


def on_kafka(load: str, bootstrap: str, directory: Path, size: int) -> Cost:
    """One worker, in an app of its own."""
    (file := directory / f"{load.replace(' ', '_')}_{size}.py").write_text(PAYMENTS.format(name=file.stem))
    stream = Stream(bootstrap, f"{file}:app", directory)

    def send(topic: str, records: Iterable[dict[str, Any]]) -> None:
        """Returns once the last has led to a decision."""
        decisions = stream.topics["decisions"]
        starts, count = stream.reader.ends(stream.reader.places(decisions)), 0
        for count, record in enumerate(records, 1):
            stream.producer.produce(stream.topics[topic], json.dumps(record), record.get("payer", record["id"]))
            if count % 50_000 == 0:
                stream.producer.flush()
        stream.producer.flush()
        arrived = zip(range(count), stream.reader.follow(decisions, 120, starts), strict=False)
        assert sum(1 for _ in arrived) == count, "the worker has stopped deciding"

    with stream.run("--only", "pipeline", "--metrics", "0") as supervisor:
        send("events", payments("large", size, size, 5000) if load == "labels" else payments("first", 100, 100))
        before = cpu_seconds(supervisor)
        if load == "labels":
            send("labels", ({"id": f"large{n}", "question": "pay", "value": True} for n in range(size)))
        elif load == "keys":
            send("events", payments("e", 10 * size, size))
        else:
            send("events", payments("e", size, size, 5000 if load == "open reviews" else 10))
        return cpu_seconds(supervisor) - before, max(map(peak_mb, supervisor.children(recursive=True)))


def reading(suffix: str, size: int) -> Job:
    directory, events = TemporaryDirectory(), payments("e", size, size)
    with Path(directory.name, f"events.{suffix}").open("w") as file:
        file.write("[" if suffix == "json" else "id,payer,amount\n")
        for event in events:
            file.write(f"{json.dumps(event)}," if suffix == "json" else "{id},{payer},{amount}\n".format(**event))
        file.write("]" * (suffix == "json"))
    return lambda: sum(type(row.content) is bytes for row in rows(f"{directory.name}/events.{suffix}", Row)) == size


def examples(count: int, seed: int) -> list[dict[str, Any]]:
    chance = random.Random(seed)
    drawn = ((chance.gauss(0, 1), chance.gauss(0, 1)) for _ in range(count))
    return [{"id": str(n), "amount": a, "age": b, "large": a + b > 0} for n, (a, b) in enumerate(drawn)]


def learning() -> App:
    app = App("learning", Row)
    app.question("large", bool).learn(["amount", "age"], max_error=0.1)
    return app


def fitting(size: int) -> Job:
    return partial(learning().fit, examples(size + 100, 0))


def teaching(size: int) -> Job:
    app, later = learning(), examples(size, 1)
    app.fit(examples(300, 0))
    return lambda: [app.teach(app.decide(row), "large", row["large"]) for row in later]


def document(size: int, seed: int) -> dict[str, Any]:
    """Prose with numbers, and near its end a total and a clause."""
    chance, sentences, length = random.Random(seed), [], 0
    while length < size:
        words = chance.choices(WORDS, k=chance.randrange(6, 20))
        sentences.append(f"{' '.join(words).capitalize()} {chance.randrange(900)}.{chance.choice(' ' * 3 + chr(10))}")
        length += len(sentences[-1])
    total, clause = f"{chance.randrange(10, 900)}.50", f"This contract is governed by the law of {words[0]}."
    sentences.insert(-1, f"\nTotal {total}\n{clause}\n")
    claim = clause if seed % 2 else "Nobody has ever said such things."
    return {"text": "".join(sentences), "total": total, "clause": clause, "claim": claim, "false": not seed % 2}


def documents(reader: str, size: int) -> Job:
    from vouchline.deciders import Unsupported
    from vouchline.extractors import Passages, Tagger

    app = App("documents", Row)
    if reader == "a pattern":
        app.extract("total", Decimal, of="text", using=r"Total (\S+)")
        app.question("small", bool).cites("text").rule(lambda total: total < 100)
    else:
        name, kind, source, using = {
            "Tagger": ("total", Quote[Decimal] | NotStated, "text", Tagger()),
            "Passages": ("clause", Quote[str] | NotStated, "text", Passages()),
            "Unsupported": ("false", bool, "claim", Unsupported(claim="claim", source="text")),
        }[reader]
        app.question(name, kind).cites(source).learn(sorted({source, "text"}), using=using, min_confidence=0.5)
        app.fit([document(500, seed) for seed in range(60)])
    texts = [document(size, seed) for seed in range(100, 103)]
    return lambda: all(app.replay(app.decide(text).trace) for text in texts)


def _measured(prepare: Callable[[int], Job], size: int) -> Cost:
    prepare(50)()  # for the imports
    job, before = prepare(size), time.process_time()
    assert job()
    return time.process_time() - before, peak_mb(psutil.Process())


def in_process(prepare: Callable[[int], Job], size: int) -> Cost:
    with ProcessPoolExecutor(1, get_context("spawn")) as child:
        return child.submit(_measured, prepare, size).result()


ON_KAFKA = {"events": 10_000, "keys": 1000, "open reviews": 5000, "labels": 5000}
IN_PROCESS: dict[str, tuple[Callable[[int], Job], int]] = {
    "rows of CSV": (partial(reading, "csv"), 20_000),
    "objects in a JSON array": (partial(reading, "json"), 50_000),
    "examples fitted": (fitting, 1000),
    "labels taught": (teaching, 300),
    **{
        f"characters, read by {name}": (partial(documents, name), 90_000)
        for name in ("a pattern", "Tagger", "Passages", "Unsupported")
    },
}


def costs(scale: float, chosen: list[str]) -> Iterator[tuple[str, int, Cost, Cost]]:
    def both(name: str, measure: Callable[[int], Cost], usual: int) -> tuple[str, int, Cost, Cost]:
        return name, (size := round(usual * scale)), measure(size), measure(10 * size)

    for name, (prepare, usual) in IN_PROCESS.items():
        if any(word in name for word in chosen):
            yield both(name, partial(in_process, prepare), usual)
    if loads := [name for name in ON_KAFKA if any(word in f"{name}, on Kafka" for word in chosen)]:
        with scratch_broker() as (kafka, directory):
            for name in loads:
                yield both(f"{name}, on Kafka", partial(on_kafka, name, kafka.bootstrap, directory), ON_KAFKA[name])


if __name__ == "__main__":
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--scale", type=float, default=1)
    parser.add_argument("loads", nargs="*", default=[""])
    arguments, ratios = parser.parse_args(), {}
    table: list[list[Any]] = [["load", "usual", "CPU s", "at 10x", "ratio", "peak MB", "at 10x", "ratio"]]
    for name, size, (cpu, mb), (more_cpu, more_mb) in costs(arguments.scale, arguments.loads):
        times, room = ratios[name] = round(more_cpu / cpu, 1), round(more_mb / mb, 1)
        table.append([name, f"{size:,}", f"{cpu:.2f}", f"{more_cpu:.2f}", times, mb, more_mb, room])
    worst_cpu, worst_memory = map(max, zip(*ratios.values(), strict=True))
    report(table, {"worst_cpu_ratio": worst_cpu, "worst_memory_ratio": worst_memory, "ratios": ratios})
