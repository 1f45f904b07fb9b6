"""`demo`: the whole story, with the refunds example, on a broker of its own."""

import logging
import time
from argparse import Namespace
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Event

from vouchline.commands import FOUND, OK
from vouchline.commands.auditing import findings
from vouchline.commands.opening import print_lines
from vouchline.examples import refunds
from vouchline.examples.refund_requests import requests
from vouchline.examples.refunds import app
from vouchline.schemas import chain
from vouchline.schemas.errors import Unavailable
from vouchline.schemas.records import Decision
from vouchline.sinks import terminal
from vouchline.streams.archive import Archive
from vouchline.streams.client import Client
from vouchline.streams.connection import Connection
from vouchline.streams.local.broker import LocalBroker
from vouchline.streams.reading import Reader
from vouchline.streams.supervisor import Supervisor, jobs_for

COUNT, RESENT = 3000, 200


def demo(_arguments: Namespace) -> int:
    logging.getLogger("vouchline").setLevel(logging.ERROR)
    _say("1. Starting Apache Kafka on this machine")
    with TemporaryDirectory(prefix="vouchline-") as directory, LocalBroker(Path(directory)) as kafka:
        client, reader = Client(app, kafka.bootstrap), Reader(Connection(kafka.bootstrap))
        with _workers(reader.connection, Path(directory)) as supervisor:
            decided = _stream(client, supervisor)
            _show(decided)
            _rule(client, next(d for d in decided if d["outcome"].status == "abstain"))
        passed = _count(client) and _replay(reader) and _tamper(client, reader, decided)
    _say("", "All held. The broker and the workers have stopped." if passed else "Something did not hold; see above.")
    return OK if passed else FOUND


@contextmanager
def _workers(connection: Connection, state: Path) -> Iterator[Supervisor]:
    jobs = jobs_for(app, f"{refunds.__name__}:app", ["pipeline"], 2, connection, state, log_level=logging.ERROR)
    supervisor, stopping = Supervisor(jobs), Event()
    with ThreadPoolExecutor() as pool:
        running = pool.submit(supervisor.run, stopping)
        try:
            yield supervisor
        finally:
            stopping.set()
            running.result()


def _stream(client: Client, supervisor: Supervisor) -> list[Decision]:
    _say("", f"2. Streaming {COUNT:,} refund requests through two workers that run", f"   {refunds.__file__}")
    events, decisions = list(requests(COUNT)), client.decisions(idle=60)
    client.send_all(events[:500])
    decided = list(islice(decisions, 500))
    for start in range(500, COUNT, 50):
        client.send_all(events[start : start + 50])
        if start == COUNT // 2:
            victim = supervisor.processes[0]
            victim.kill()
            _say(f"   kill -9 {victim.pid}: one worker dies at request {start:,}")
        time.sleep(0.02)
    client.send_all(events[-RESENT:])
    _say(f"   the producer sends its last {RESENT} requests a second time")
    decided += islice(decisions, COUNT - len(decided))
    if len(decided) < COUNT:
        raise Unavailable(f"the workers stopped after {len(decided):,} decisions")
    return sorted(decided, key=lambda decision: int(decision.id[1:]))


def _show(decided: list[Decision]) -> None:
    tally = Counter(decision["outcome"].value or "for a person" for decision in decided)
    _say("", "3. Each decision has its reasons: " + ", ".join(f"{n:,} {v}" for v, n in tally.most_common()))
    examples: dict[object, Decision] = {}
    for decision in decided:
        examples.setdefault((decision["outcome"].value, decision["outcome"].status), decision)
    for decision in examples.values():
        _print(decision)


def _rule(client: Client, review: Decision) -> None:
    _say("", f"4. A ruling on {review.id} closes its review and makes the next revision")
    client.label(review.id, "outcome", "inspect", by="demo")
    for decision in islice((d for d in client.decisions(idle=60) if d.revision), 1):
        _print(decision)


def _count(client: Client) -> bool:
    times = Counter(decision.id for decision in client.decisions(idle=0) if not decision.revision)
    lost, doubled = len({event["id"] for event in requests(COUNT)} - times.keys()), times.total() - len(times)
    _say("", f"5. Counting the decisions topic: {len(times):,} decided, {lost} lost, {doubled} doubled")
    return not lost and not doubled


def _replay(reader: Reader) -> bool:
    same = sum(finding.ok for finding in findings(Archive(reader, app), app))
    _say("", f"6. Running every decision again from the trace topic: {same:,} of {COUNT:,} come out the same")
    return same == COUNT


def _tamper(client: Client, reader: Reader, decided: list[Decision]) -> bool:
    late = next(decision for decision in decided if decision["outcome"].reasons[0].startswith("in_time = False"))
    _say("", f"7. Altering the stored trace of {late.id}, so that it seems to have come in time")
    key = f"{late.case}/v0"
    salt, (facts, *rest) = chain.read_values(client.trace(late.case).records[key] or b"")
    forged = chain.write_values(salt, [facts.replace(b'"in_time":false', b'"in_time":true'), *rest])
    producer = reader.connection.producer({})
    producer.produce(f"{app.name}.trace", forged, key, chain.partition_of(late.case))
    producer.flush()
    caught = [finding for finding in findings(Archive(reader, app), app) if not finding.ok]
    _say(*(f"   caught {finding}" for finding in caught))
    return [finding.case for finding in caught] == [late.case]


def _print(decision: Decision) -> None:
    answer, *reasons = terminal.answers(decision.answers)
    _say(f"   {decision.id:<5} {answer}", *(f"     {reason}" for reason in reasons))


def _say(*lines: str) -> None:
    print_lines(lines)
