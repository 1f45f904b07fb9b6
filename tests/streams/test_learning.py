"""A question under a promise, on the stream: the gate's lane, new models, and lessons."""

from collections import Counter

import pytest

from tests.apps import KNOWN, TOPICS, fit_topics, messages, values
from vouchline import Client
from vouchline.processors.app.app import compiled
from vouchline.processors.risk.gate import Promise, RiskGate
from vouchline.streams.client.case_reader import CaseReader
from vouchline.streams.kafka.connection import Connection
from vouchline.streams.kafka.reader import Reader


def label(id, value, **more):
    return {"id": id, "question": "topic", "value": value, "by": "desk", **more}


def stories(app):
    loaded = app.load()
    stored = CaseReader(Reader(Connection(app.bootstrap)), compiled(loaded)).everything()
    return [loaded.explain(one.trace) for one in stored]


@pytest.mark.soak
def test_every_case_meets_the_state_that_the_one_before_left_through_kills_and_a_lost_disk(deploy):
    app = fit_topics(deploy(TOPICS))
    run = app.run("--workers", "2")
    for first in (0, 200):
        app.produce(*messages(200, [*KNOWN, "travel"], first))
        app.read(count=first + 1)
        run.workers()[first // 200].kill()
    app.read(count=400)
    run.kill()
    app.run(state="elsewhere")
    app.produce(*messages(200, first=400))
    assert Counter(d["id"] for d in app.read(count=600)) == {f"m{n}": 1 for n in range(600)}

    # The recorded beliefs must form one line from a new gate's: none met twice, none skipped.
    promise = Promise("max_error", 0.05)
    met, left = Counter(), Counter([tuple(RiskGate(promise).state[1:])])
    for heard in (story.models["topic"] for story in stories(app)):
        gate = RiskGate(promise, heard["gates"][0]["state"])
        met[tuple(gate.state[1:])] += 1
        gate.observe(heard["proposal"]["novelty"])
        left[tuple(gate.state[1:])] += 1
    assert len(met) > 400
    assert met <= left
    assert app.audit() == {"ok": 600}


def test_rulings_teach_every_worker_a_new_class_and_retractions_take_it_back(deploy):
    app = fit_topics(deploy(TOPICS))
    run = app.run("--workers", "2")
    app.produce(*messages(30, ["travel"]))
    assert set(values(app.read(count=30), "topic").values()) == {None}
    app.produce(*(label(f"m{n}", "travel") for n in range(30)), topic="labels")
    app.messages("_lessons", 30)

    app.produce(*messages(200, [*KNOWN, "travel"], 100))
    given = values(app.read(count=260), "topic")
    assert sum(given[f"m{n}"] == "travel" for n in range(104, 300, 5)) > 20
    assert all(given[row["id"]] in (None, row["text"].split()[0]) for row in messages(200, [*KNOWN, "travel"], 100))

    app.produce(*(label(f"m{n}", None, kind="retract") for n in range(30)), topic="labels")
    assert [m.value() for m in app.messages("_lessons", 60)][30:] == [None] * 30
    run.stop()
    app.run()
    app.produce(*messages(10, ["travel"], 500))
    given = values(app.read(count=270), "topic")
    assert {given[f"m{n}"] for n in range(500, 510)} == {None}
    assert app.audit() == {"ok": 240}


@pytest.mark.soak
def test_a_new_fit_takes_over_while_events_flow_and_a_rollback_brings_the_old_one_back(deploy):
    app = fit_topics(deploy(TOPICS))
    first = (model := app.directory / f"{app.name}.model").read_bytes()
    run = app.run()
    app.produce(*messages(50))
    app.read(count=50)
    fit_topics(app, str.upper, "--force")
    app.produce(*messages(50, first=50))
    run.await_log("using the model", 2)
    app.produce(*messages(50, first=100))
    app.read(count=150)
    assert app.command("rollback").returncode == 0
    assert model.read_bytes() == first
    run.await_log("using the model", 3)
    app.produce(*messages(50, first=150))

    decisions = app.read(count=200)
    given = values(decisions, "topic")
    assert len(decisions) == len(given) == 200
    for start, name in ((0, str), (100, str.upper), (150, str)):
        assert {given[f"m{n}"] for n in range(start, start + 50)} - {None} == set(map(name, KNOWN))
    audit = app.audit()
    assert audit["model changed"] >= 50 and audit["model changed"] + audit["ok"] == 200
    model.unlink()
    assert app.audit() == {"ok": 200}


def test_a_worker_with_no_model_file_takes_the_model_from_the_topic(deploy):
    app = fit_topics(deploy(TOPICS))
    Client(app.load(), app.bootstrap).publish()
    (app.directory / f"{app.name}.model").unlink()
    app.run()
    app.produce(*messages(20))
    assert set(values(app.read(count=20), "topic").values()) - {None} == set(KNOWN)


def test_with_no_fit_a_person_gets_every_case_and_is_told_why(deploy):
    app = deploy(TOPICS)
    app.run().await_log("there is no fitted model")
    app.produce(*messages(1))
    assert "run `vouchline fit`" in app.read("reviews", 1)[0]["questions"]["topic"]["reasons"][0]


def test_an_audited_answer_stands_and_its_ruling_is_joined_with_its_propensity(deploy):
    source = TOPICS.replace("audit=0", "audit=0.5").replace("NAME, Message", "NAME, Message, output='avro'")
    app = fit_topics(deploy(source))
    app.run()
    app.produce(*messages(100))
    app.messages("decisions", 100)
    reviews = app.command("tail", "--topic", "reviews", "--no-follow").json()
    audits = [review for review in reviews if review["questions"]["topic"]["audit"] == 0.5]
    assert 25 < len(audits) < 75

    app.produce(label(audits[0]["id"], "other"), topic="labels")
    app.messages("decisions", 101)
    first, second = (d for d in Client(app.load(), app.bootstrap).decisions(idle=0) if d.id == audits[0]["id"])
    assert (first["topic"].by, first["topic"].promise["kind"], second["topic"].by) == ("s1", "max_error", "human")
    (joined,) = app.command("tail", "--topic", "joined", "--no-follow").json()
    assert (joined["audit"], joined["answer"], joined["value"]) == (0.5, first["topic"].value, "other")
    assert app.audit() == {"ok": 100}
