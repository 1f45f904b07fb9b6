"""Abstentions go to people, and labels come back."""

import json

import pytest

from tests.apps import PAYMENTS, payments

UNSURE = {"id": "a", "amount": 5, "note": "unsure", "payer": "someone"}


def ruling(value, id="a", **more):
    return {"id": id, "question": "outcome", "value": value, "by": "desk-3", **more}


def joined(app, count):
    app.messages("_joined", count)
    return app.command("tail", "--topic", "joined", "--no-follow").json()


@pytest.mark.parametrize("options, flags", [("", []), ("key='payer'", ["--split", "--workers", "2"])])
def test_a_ruling_closes_the_review_and_makes_the_next_revision(deploy, options, flags):
    app = deploy(payments(options))
    app.run(*flags)
    app.produce(UNSURE, key="k", headers={"traceparent": "t"})
    (review,) = app.read("reviews", 1)
    assert review["event"] == UNSURE
    assert "the note is unclear" in review["questions"]["outcome"]["reasons"][0]

    app.produce(ruling("hold"), topic="labels", key="keyed by something else")
    first, second = app.read(count=2)
    assert (first["revision"], first["answers"]["outcome"]["status"]) == (0, "abstain")
    assert (second["revision"], second["case"]) == (1, first["case"])
    assert second["answers"]["outcome"].items() >= {"value": "hold", "status": "ok", "by": "human"}.items()
    assert [(m.key(), m.headers()) for m in app.messages("decisions")] == [(b"k", [("traceparent", b"t")])] * 2
    assert [(m.key().decode(), m.value()) for m in app.messages("reviews", 2)][1] == (first["case"], None)
    assert app.audit() == {"ok": 1}


def test_labels_that_are_early_repeated_or_contradicting_are_joined_once(deploy):
    app = deploy(PAYMENTS)
    app.run("--workers", "2")
    app.produce(ruling("hold"), topic="labels", partition=3)
    app.messages("_state", 1)
    app.produce(UNSURE)
    app.read(count=2)
    late = ruling("hold"), ruling("pay", by="desk-4"), ruling("refuse", kind="outcome")
    app.produce(*late, topic="labels", partition=0)
    assert [(j["value"], j["revised"], j["conflict"]) for j in joined(app, 3)] == [
        ("hold", True, None),
        ("pay", False, "an earlier ruling by desk-3 said 'hold'"),
        ("refuse", False, None),
    ]
    assert app.skips(1) == ["repeat"]
    assert [decision["answers"]["outcome"]["value"] for decision in app.read()] == [None, "hold"]


def test_a_ruling_never_overrides_a_hard_check_and_a_bad_label_is_a_dead_letter(deploy):
    app = deploy(PAYMENTS)
    app.run()
    app.produce({"id": "a", "amount": 5000})
    app.read(count=1)
    bad = ruling("maybe"), ruling("pay") | {"question": "other"}, b"{", {"question": "outcome"}
    app.produce(ruling("pay"), *bad, topic="labels")
    assert [(j["answer"], j["revised"]) for j in joined(app, 1)] == [("refuse", False)]
    assert [letter["kind"] for letter in app.read("dead", 4)] == ["label"] * 4
    assert len(app.read()) == 1


@pytest.mark.soak
def test_a_review_outlasts_the_horizon_and_a_restart_but_a_label_for_nothing_does_not(deploy):
    app = deploy(payments("horizon=timedelta(seconds=1)"))
    run = app.run()
    app.produce(UNSURE)
    app.produce(ruling("pay", id="nobody"), topic="labels")
    assert "within the horizon" in app.read("dead", 1)[0]["reason"]
    run.stop()
    app.run(state="elsewhere")
    assert app.command("send", "-", "--topic", "labels", stdin=json.dumps(ruling("pay")).encode()).returncode == 0
    assert app.read(count=2)[1]["answers"]["outcome"]["value"] == "pay"


def test_where_cases_share_an_id_a_label_must_name_its_case(deploy):
    app = deploy(payments("key='payer'"))
    app.run()
    app.produce(UNSURE, UNSURE | {"payer": "another"})
    cases = [decision["case"] for decision in app.read(count=2)]
    app.produce(ruling("pay"), *(ruling("hold", case=case) for case in cases), topic="labels", partition=0)
    assert "several cases" in app.read("dead", 1)[0]["reason"]
    assert {decision["case"] for decision in app.read(count=4) if decision["revision"]} == set(cases)
