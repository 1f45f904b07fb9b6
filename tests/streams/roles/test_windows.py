"""The slow loop on the stream: summaries, Faust's windows, drift, and dispatch obeying the calibration."""

import itertools
import json
import random
import time
from datetime import UTC, datetime, timedelta

import pytest
from confluent_kafka import Producer

from tests.apps import TOPICS, fit_topics, messages, payments
from tests.deployment import eventually
from vouchline.processors.windows.aggregation import Aggregation, Hopping

START = datetime(2026, 1, 1, tzinfo=UTC)
HOURLY = payments("time='at', window=timedelta(hours=1)").replace("at: datetime | None = None", "at: datetime")


def hours(first, last, mean):
    """120 payments in each."""
    chance = random.Random(first)
    for number in range(120 * first, 120 * last):
        at = (START + timedelta(seconds=30 * number)).isoformat()
        yield {"id": f"p{number}", "at": at, "amount": round(chance.expovariate(1 / mean), 2)}


def published(app, topic, count=0):
    """By key. A record that comes again must be the same."""
    found = {}
    for message in app.messages(topic, count):
        assert found.setdefault(message.key().decode(), json.loads(message.value())) == json.loads(message.value())
    return found


@pytest.mark.soak
def test_windows_and_drift_of_an_app_of_rules_are_exact_through_kill_9_and_equal_those_of_a_backlog(deploy):
    app = deploy(HOURLY)
    run = app.run("--workers", "2", skip=["sink"]).await_log("windows-0: ready")
    aborting = Producer({"bootstrap.servers": app.bootstrap, "transactional.id": app.name, "log_level": 0})
    aborting.init_transactions()
    for first in range(0, 24, 4):
        events = list(hours(first, first + 4, 40 if first < 12 else 200))
        for partition in range(4):
            app.produce(*events[partition::4], partition=partition)
        app.read(count=120 * (first + 4))
        aborting.begin_transaction()
        doubled = next(summary for summary in reversed(app.read("_summaries", 1)) if "tallies" in summary)
        aborting.produce(app.topic("_summaries"), json.dumps(doubled))
        aborting.flush()
        aborting.abort_transaction()
        if first in (4, 12):
            app.messages("_tumbling" if first == 4 else "_windows", 1)
            run.worker("windows-0").kill()
    app.produce({"id": "late", "at": START.isoformat(), "amount": 1})
    app.read(count=120 * 24 + 1)
    for partition in range(4):
        app.produce({"id": f"next{partition}", "at": "2026-01-03T00:00Z", "amount": 1}, partition=partition)
    eventually(lambda: len(published(app, "_windows")) == 24)

    windows, drift = published(app, "_windows"), published(app, "drift", 2)
    backlog = Aggregation(Hopping(), {})
    again = [out for m in app.messages("_summaries") for out in backlog.take(m.offset(), json.loads(m.value()))]
    assert {out.key: out.record for out in again} == windows | drift
    assert [window["cases"] for window in windows.values()] == [120] * 24
    assert sum(window["late"] for window in windows.values()) == 1
    assert {(d["kind"], d["name"], d["start"][11:16]) for d in drift.values()} == {
        ("field", "amount", "12:00"),
        ("answers", "outcome", "12:00"),
    }
    assert app.command("tail", "--topic", "drift", "--count", "1").json()[0] in drift.values()
    assert run.stop() == 0


def state_of(app):
    return [record["state"] for record in app.read("calibration")][-1:]


def ruled(app, first, count, answer):
    """Send so many messages, label each, and return their answers."""
    events, known = messages(count, first=first), len(app.read())
    app.produce(*events)
    ids = {event["id"] for event in events}
    eventually(lambda: ids <= {decision["id"] for decision in app.read(count=known + count)})
    labels = [{"id": e["id"], "question": "topic", "value": answer(e["text"].split()[0])} for e in events]
    app.produce(*(label | {"kind": "outcome"} for label in labels), topic="labels")
    return [decision["answers"]["topic"] for decision in app.read() if decision["id"] in ids]


def moved(topic):
    return "cards" if topic != "cards" else "fees"


@pytest.mark.soak
def test_a_change_of_meaning_stops_a_question_and_labels_restart_it_with_no_new_fit(deploy):
    source = TOPICS.replace("NAME, Message", "NAME, Message, window=timedelta(seconds=1)")
    app = fit_topics(deploy("from datetime import timedelta" + source.replace("audit=0", "audit=0.5")))
    run = app.run(skip=["sink"]).await_log("windows-0: ready")
    assert sum(answer["by"] == "s1" for answer in ruled(app, 0, 200, str)) > 180
    eventually(lambda: state_of(app) == ["holding"])

    ruled(app, 200, 80, moved)
    app.messages("_lessons", 280)
    eventually(lambda: state_of(app) == ["stopped"])
    run.worker("pipeline-0").kill()
    run.await_log("pipeline-0: ready", 2)
    time.sleep(1)
    held = ruled(app, 300, 200, moved)
    assert {answer["status"] for answer in held} == {"abstain"}
    orders = published(app, "calibration")
    assert {orders[answer["calibration"]]["state"] for answer in held} == {"stopped"}

    eventually(lambda: state_of(app) == ["holding"])
    probes = itertools.count(1000)
    eventually(lambda: ruled(app, next(probes), 1, moved)[0]["by"] == "s1")  # the worker has read that it resumed
    resumed = [answer["value"] for answer in ruled(app, 600, 100, moved)]
    assert set(resumed) <= {"cards", "fees", None} and resumed.count("cards") > 60 and resumed.count("fees") > 20

    run.worker("windows-0").suspend()
    time.sleep(11)
    ruled(app, 800, 1, moved)
    assert app.command("explain", "m800", "--json").json()[0]["models"]["topic"]["gates"][0]["calibration"]["stale"]
    assert app.audit() == {"ok": 581 + next(probes) - 1000}
