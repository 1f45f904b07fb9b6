"""The demo of a learned question: a new topic appears, people take it over, and the model learns it from them."""

import time
from collections.abc import Iterator
from pathlib import Path

from vouchline.commands.demo.support import say, show, store_of, take, workers
from vouchline.examples import triage
from vouchline.examples.triage import app
from vouchline.examples.triage_messages import KNOWN_TEAMS, NEW_TEAM, messages
from vouchline.processors.app.app import compiled, runtime
from vouchline.schemas.errors import Unavailable
from vouchline.schemas.records import Decision
from vouchline.schemas.values import parse
from vouchline.sinks.duckdb.database import opened, retry_for
from vouchline.sinks.report.html import page
from vouchline.sinks.report.queries import Figures, figures
from vouchline.sinks.report.sections import of_period
from vouchline.streams.client.case_reader import CaseReader
from vouchline.streams.client.client import Client
from vouchline.streams.kafka.reader import Reader

EXAMPLES, ROUND, BEFORE, AFTER = 600, 100, 2, 3
REPORT = Path("vouchline-report.html")

Routed = list[tuple[dict[str, str], Decision]]


def tell(reader: Reader, directory: Path) -> bool:
    say("", f"8. Fitting a text question on {EXAMPLES} made-up messages, for", f"   {triage.__file__}")
    say(*(f"   {line}" for line in app.fit(messages(EXAMPLES)).lines))
    client = Client(app, reader.connection.bootstrap)
    client.publish()
    say("", f"9. Streaming messages. After {BEFORE * ROUND}, a topic appears that the model has never seen: {NEW_TEAM}")
    say("   The demo stands in for the reviewers, and rules on what they get.", "")
    say(f"   messages   routed alone   wrongly   {NEW_TEAM}: alone / for a person")
    with workers(triage, 1, reader.connection, directory, "windows", "sink"):
        decisions = client.decisions(idle=60)
        rounds = [_round(number, client, reader, decisions) for number in range(BEFORE + AFTER)]
        found = _settled(store_of(triage, directory))

    new = [(message, decision) for routed in rounds for message, decision in routed if message["team"] == NEW_TEAM]
    learned = [pair for pair in new if pair[1]["team"].value == NEW_TEAM]
    for when, (message, decision) in zip(("At first", "In the end"), new[:1] + learned[-1:], strict=False):
        say("", f"   {when}: {message['text']}")
        show("", decision)
    same = sum(finding.ok for finding in CaseReader(reader, compiled(app)).replayed(runtime(app).replay))
    say("", f"10. Replaying them, which asks no model: {same} of {len(rounds) * ROUND} come out the same")
    _report(found)
    return bool(learned) and same == found["cases"] == len(rounds) * ROUND


def _settled(store: Path) -> Figures:
    """The figures, once the last window has closed and the sink has it."""
    waiting = retry_for(60)
    while waiting():
        time.sleep(0.5)
        if store.exists():
            with opened(store, app.name, waiting) as stored:
                if stored.all("select sum(cases + late) from windows") == [((BEFORE + AFTER) * ROUND,)]:
                    return figures(stored)
    raise Unavailable("the last window did not reach the store")


def _report(found: Figures) -> None:
    say("", "11. Meanwhile Faust kept windows, and the sink loaded everything into DuckDB")
    report = of_period(found)
    for section in report.sections:
        if section.title in ("The promise", "Drift"):
            say("", *(f"   {line}" for line in section.lines()))
    try:
        REPORT.write_text(page([report]), encoding="utf-8")
        say("", f"   The whole report, with plots: {REPORT.absolute()}")
    except OSError as error:
        say("", f"   The report cannot be written to {REPORT.absolute()}: {error.strerror}")


def _round(number: int, client: Client, reader: Reader, decisions: Iterator[Decision]) -> Routed:
    teams = KNOWN_TEAMS + [NEW_TEAM] * 3 * (number >= BEFORE)
    sent = {message["id"]: message for message in messages(ROUND, teams, seed=number + 1)}
    client.send_all({"id": message["id"], "text": message["text"]} for message in sent.values())
    routed = [(sent[decision.id], decision) for decision in take(decisions, ROUND)]

    alone = [(message["team"], decision["team"].value) for message, decision in routed if decision["team"].by]
    new = sum(message["team"] == NEW_TEAM for message in sent.values())
    new_alone = sum(team == NEW_TEAM for team, _ in alone)
    row = f"   {(number + 1) * ROUND:>8}   {len(alone):>12}   {sum(team != given for team, given in alone):>7}"
    say(row + f"   {new_alone:>16} / {new - new_alone}" * bool(new))

    reviews = [parse(review)["id"] for review in reader.latest(f"{app.name}.reviews").values()]
    for id in reviews:
        client.label(id, "team", sent[id]["team"], by="demo")
    take(decisions, len(reviews))
    return routed
