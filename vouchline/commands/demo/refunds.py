"""The tour of an app of rules: a killed worker, a ruling, a replay, and a forged record."""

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

REQUESTS = 2000
_FIRST_BATCH = 500
_BATCH = 50
_RESENT = 200


def run_tour(reader: Reader, directory: Path) -> bool:
    """Run and narrate steps 2 to 7 of the demo. Returns whether all their claims held."""
    client = Client(app, reader.connection.bootstrap)
    with workers(refunds, 2, reader.connection, directory) as supervisor:
        decided = _stream_and_kill_a_worker(client, supervisor)
        _show_outcomes(decided)
        _rule_on(client, next(decision for decision in decided if decision["outcome"].status == "abstain"))
    return _each_was_decided_once(client) and _all_replay(reader) and _forgery_is_caught(client, reader, decided)


def _stream_and_kill_a_worker(client: Client, supervisor: Supervisor) -> list[Decision]:
    """Send the requests, kill a worker halfway, and send the last ones twice. Returns the decisions in order."""
    say("", f"2. Streaming {REQUESTS:,} refund requests through two workers that run", f"   {refunds.__file__}")
    events = list(requests(REQUESTS))
    decisions = client.decisions(idle=60)
    client.send_all(events[:_FIRST_BATCH])
    decided = take(decisions, _FIRST_BATCH)  # so the workers are running before one is killed
    for start in range(_FIRST_BATCH, REQUESTS, _BATCH):
        client.send_all(events[start : start + _BATCH])
        if start == REQUESTS // 2:
            victim = supervisor.processes[0]
            victim.kill()
            say(f"   kill -9 {victim.pid}: one worker dies at request {start:,}")
        time.sleep(0.02)
    client.send_all(events[-_RESENT:])
    say(f"   the producer sends its last {_RESENT} requests a second time")
    decided += take(decisions, REQUESTS - len(decided))
    return sorted(decided, key=lambda decision: int(decision.id[1:]))  # an id is a letter and a number


def _show_outcomes(decided: list[Decision]) -> None:
    """Print how often each outcome came, and the first decision with each."""
    tally = Counter(decision["outcome"].value or "for a person" for decision in decided)
    counts = ", ".join(f"{count:,} {outcome}" for outcome, count in tally.most_common())
    say("", f"3. Each decision has its reasons: {counts}")
    examples: dict[object, Decision] = {}
    for decision in decided:
        examples.setdefault((decision["outcome"].value, decision["outcome"].status), decision)
    for decision in examples.values():
        show(decision.id, decision)


def _rule_on(client: Client, review: Decision) -> None:
    say("", f"4. A ruling on {review.id} closes its review and makes the next revision")
    client.label(review.id, "outcome", "inspect", by="demo")
    revisions = (decision for decision in client.decisions(idle=60) if decision.revision)
    (revised,) = take(revisions, 1)
    show(revised.id, revised)


def _each_was_decided_once(client: Client) -> bool:
    times = Counter(decision.id for decision in client.decisions(idle=0) if not decision.revision)
    lost = len({event["id"] for event in requests(REQUESTS)} - times.keys())
    doubled = times.total() - len(times)
    say("", f"5. Counting the decisions topic: {len(times):,} decided, {lost} lost, {doubled} doubled")
    return not lost and not doubled


def _all_replay(reader: Reader) -> bool:
    same = sum(finding.ok for finding in CaseReader(reader, compiled(app)).replayed(runtime(app).replay))
    say("", f"6. Running every decision again from the trace topic: {same:,} of {REQUESTS:,} come out the same")
    return same == REQUESTS


def _forgery_is_caught(client: Client, reader: Reader, decided: list[Decision]) -> bool:
    """Overwrite a fact in one stored trace, and check that a replay finds that case and no other."""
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
