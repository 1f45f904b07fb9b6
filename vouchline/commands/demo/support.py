"""What each part of the demo needs: workers, and a way to tell what they did."""

import logging
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from threading import Event
from types import ModuleType

from vouchline.commands.cli.output import print_lines
from vouchline.schemas.errors import Unavailable
from vouchline.schemas.records import Decision
from vouchline.sinks.render import terminal
from vouchline.streams.kafka.connection import Connection
from vouchline.streams.runtime.supervisor import Supervisor, jobs_for
from vouchline.streams.runtime.worker_spec import WorkerSpec


@contextmanager
def workers(example: ModuleType, count: int, connection: Connection, state: Path, *roles: str) -> Iterator[Supervisor]:
    common = WorkerSpec(
        f"{example.__name__}:app", connection, state, store_of(example, state), logging.ERROR, key=key_in(state)
    )
    jobs = jobs_for(example.app.name, common, ["pipeline", *roles], count)
    supervisor, stopping = Supervisor(jobs), Event()
    with ThreadPoolExecutor() as pool:
        running = pool.submit(supervisor.run, stopping)
        try:
            yield supervisor
        finally:
            stopping.set()
            running.result()


def store_of(example: ModuleType, state: Path) -> Path:
    return state / f"{example.app.name}.duckdb"


def key_in(state: Path) -> Path:
    return state / "notary.key"


def take(decisions: Iterator[Decision], count: int) -> list[Decision]:
    taken = list(islice(decisions, count))
    if len(taken) < count:
        raise Unavailable(f"the workers stopped with {count - len(taken):,} decisions still to make")
    return taken


def show(title: str, decision: Decision) -> None:
    answer, *reasons = terminal.answers(decision.answers)
    say(f"   {title:<5} {answer}", *(f"     {reason}" for reason in reasons))


def say(*lines: str) -> None:
    print_lines(lines)
