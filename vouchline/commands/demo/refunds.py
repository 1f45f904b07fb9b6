"""The demo of an app of rules: a killed worker, a ruling, a replay, and a forged record."""

import time
from collections import Counter
from pathlib import Path

from vouchline.commands.demo.support import say, show, take, workers
from vouchline.examples import refunds
from vouchline.examples.refund_requests import requests
from vouchline.examples.refunds import app
from vouchline.processors.app.app import compiled, runtime
from vouchline.schemas import chain
from vouchline.schemas.records import Decision
from vouchline.streams.client.case_reader import CaseReader
from vouchline.streams.client.client import Client
from vouchline.streams.kafka.reader import Reader
from vouchline.streams.runtime.supervisor import Supervisor

COUNT, RESENT = 2000, 200


def tell(reader: Reader, directory: Path) -> bool:
    client = Client(app, reader.connection.bootstrap)
    with workers(refunds, 2, reader.connection, directory) as supervisor:
        decided = _stream(client, supervisor)
        _show(decided)
        _rule(client, next(d for d in decided if d["outcome"].status == "abstain"))
    return _count(client) and _replay(reader) and _tamper(client, reader, decided)


def _stream(client: Client, supervisor: Supervisor) -> list[Decision]:
    say("", f"2. Streaming {COUNT:,} refund requests through two workers that run", f"   {refunds.__file__}")
    events, decisions = list(requests(COUNT)), client.decisions(idle=60)
    client.send_all(events[:500])
    decided = take(decisions, 500)
    for start in range(500, COUNT, 50):
        client.send_all(events[start : start + 50])
        if start == COUNT // 2:
            victim = supervisor.processes[0]
            victim.kill()
            say(f"   kill -9 {victim.pid}: one worker dies at request {start:,}")
        time.sleep(0.02)
    client.send_all(events[-RESENT:])
    say(f"   the producer sends its last {RESENT} requests a second time")
    decided += take(decisions, COUNT - len(decided))
    return sorted(decided, key=lambda decision: int(decision.id[1:]))


def _show(decided: list[Decision]) -> None:
    tally = Counter(decision["outcome"].value or "for a person" for decision in decided)
    say("", "3. Each decision has its reasons: " + ", ".join(f"{n:,} {v}" for v, n in tally.most_common()))
    examples: dict[object, Decision] = {}
    for decision in decided:
        examples.setdefault((decision["outcome"].value, decision["outcome"].status), decision)
    for decision in examples.values():
        show(decision.id, decision)


def _rule(client: Client, review: Decision) -> None:
    say("", f"4. A ruling on {review.id} closes its review and makes the next revision")
    client.label(review.id, "outcome", "inspect", by="demo")
    for decision in take((d for d in client.decisions(idle=60) if d.revision), 1):
        show(decision.id, decision)


def _count(client: Client) -> bool:
    times = Counter(decision.id for decision in client.decisions(idle=0) if not decision.revision)
    lost, doubled = len({event["id"] for event in requests(COUNT)} - times.keys()), times.total() - len(times)
    say("", f"5. Counting the decisions topic: {len(times):,} decided, {lost} lost, {doubled} doubled")
    return not lost and not doubled


def _replay(reader: Reader) -> bool:
    same = sum(finding.ok for finding in CaseReader(reader, compiled(app)).replayed(runtime(app).replay))
    say("", f"6. Running every decision again from the trace topic: {same:,} of {COUNT:,} come out the same")
    return same == COUNT


def _tamper(client: Client, reader: Reader, decided: list[Decision]) -> bool:
    late = next(decision for decision in decided if decision["outcome"].reasons[0].startswith("in_time = False"))
    say("", f"7. Altering the stored trace of {late.id}, so that it seems to have come in time")
    key = f"{late.case}/v0"
    salt, (facts, *rest) = chain.read_values(client.trace(late.case).records[key] or b"")
    forged = chain.write_values(salt, [facts.replace(b'"in_time":false', b'"in_time":true'), *rest])
    producer = reader.connection.producer({})
    producer.produce(f"{app.name}.trace", forged, key, chain.partition_of(late.case))
    producer.flush()
    caught = [finding for finding in CaseReader(reader, compiled(app)).replayed(runtime(app).replay) if not finding.ok]
    say(*(f"   caught {finding}" for finding in caught))
    return [finding.case for finding in caught] == [late.case]
