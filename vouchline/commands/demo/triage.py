"""The tour of a learned question: a new topic appears, people take it over, and the model learns it from them."""

import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from vouchline.commands.demo.support import say, show, store_file, take, workers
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

EXAMPLES = 600
_PER_ROUND = 100
_ROUNDS = 5
_ROUNDS_BEFORE_NEW_TOPIC = 2
_MESSAGES = _ROUNDS * _PER_ROUND
_REPORT = Path("vouchline-report.html")


class _Routed(NamedTuple):
    """A message, with the team that should get it and the app's decision."""

    text: str
    true_team: str
    decision: Decision


def run_tour(reader: Reader, directory: Path) -> bool:
    """Run and narrate steps 8 to 11 of the demo. Returns whether all their claims held."""
    say("", f"8. Fitting a text question on {EXAMPLES} made-up messages, for", f"   {triage.__file__}")
    say(*(f"   {line}" for line in app.fit(messages(EXAMPLES)).lines))
    client = Client(app, reader.connection.bootstrap)
    client.publish()

    familiar = _ROUNDS_BEFORE_NEW_TOPIC * _PER_ROUND
    say("", f"9. Streaming messages. After {familiar}, a topic appears that the model has never seen: {NEW_TEAM}")
    say("   The demo stands in for the reviewers, and rules on what they get.", "")
    say(f"   messages   routed alone   wrongly   {NEW_TEAM}: alone / for a person")
    routed: list[_Routed] = []
    with workers(triage, 1, reader.connection, directory, "windows", "sink"):
        decisions = client.decisions(idle=60)
        for number in range(_ROUNDS):
            routed += _run_round(number, client, reader, decisions)
        final_figures = _wait_for_figures(store_file(triage, directory))

    new = [message for message in routed if message.true_team == NEW_TEAM]
    learned = [message for message in new if message.decision["team"].value == NEW_TEAM]
    if new:
        _show_message("At first", new[0])
    if learned:
        _show_message("In the end", learned[-1])
    same = sum(finding.ok for finding in CaseReader(reader, compiled(app)).replayed(runtime(app).replay))
    say("", f"10. Replaying them, which asks no model: {same} of {_MESSAGES} come out the same")
    _report(final_figures)
    return bool(learned) and same == final_figures["cases"] == _MESSAGES


def team_mix(with_new_team: bool) -> list[str]:
    """The teams to draw messages from. The new one is three times as likely as each of the others."""
    return [*KNOWN_TEAMS, NEW_TEAM, NEW_TEAM, NEW_TEAM] if with_new_team else list(KNOWN_TEAMS)


def _run_round(number: int, client: Client, reader: Reader, decisions: Iterator[Decision]) -> list[_Routed]:
    """Send one round of messages, print its row of the table, and rule on the reviews that it opened."""
    teams = team_mix(with_new_team=number >= _ROUNDS_BEFORE_NEW_TOPIC)
    sent = {message["id"]: message for message in messages(_PER_ROUND, teams, seed=number + 1)}
    client.send_all({"id": message["id"], "text": message["text"]} for message in sent.values())
    routed = []
    for decision in take(decisions, _PER_ROUND):
        message = sent[decision.id]
        routed.append(_Routed(message["text"], message["team"], decision))
    say(_table_row((number + 1) * _PER_ROUND, routed))

    under_review = [parse(review)["id"] for review in reader.latest(f"{app.name}.reviews").values()]
    for id in under_review:
        client.label(id, "team", sent[id]["team"], by="demo")
    take(decisions, len(under_review))  # wait for the revisions
    return routed


def _table_row(sent_so_far: int, routed: list[_Routed]) -> str:
    alone = [message for message in routed if message.decision["team"].by]
    wrong = sum(message.decision["team"].value != message.true_team for message in alone)
    new = sum(message.true_team == NEW_TEAM for message in routed)
    new_alone = sum(message.true_team == NEW_TEAM for message in alone)
    row = f"   {sent_so_far:>8}   {len(alone):>12}   {wrong:>7}"
    if new:
        row += f"   {new_alone:>16} / {new - new_alone}"
    return row


def _show_message(when: str, message: _Routed) -> None:
    say("", f"   {when}: {message.text}")
    show("", message.decision)


def _wait_for_figures(file: Path) -> Figures:
    """The figures for the report, once the last window has closed and the sink has stored it."""
    keep_trying = retry_for(60)
    while keep_trying():
        time.sleep(0.5)
        if file.exists():
            with opened(file, app.name, keep_trying) as store:
                if store.all("select sum(cases + late) from windows") == [(_MESSAGES,)]:
                    return figures(store)
    raise Unavailable("the last window did not reach the store")


def _report(final_figures: Figures) -> None:
    """Print two sections of the report, and write all of it as a page in the working directory."""
    say("", "11. Meanwhile Faust kept windows, and the sink loaded everything into DuckDB")
    report = of_period(final_figures)
    for section in report.sections:
        if section.title in ("The promise", "Drift"):
            say("", *(f"   {line}" for line in section.lines()))
    try:
        _REPORT.write_text(page([report]), encoding="utf-8")
        say("", f"   The whole report, with plots: {_REPORT.absolute()}")
    except OSError as error:
        say("", f"   The report cannot be written to {_REPORT.absolute()}: {error.strerror}")
