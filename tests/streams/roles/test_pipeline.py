"""Fused or split, the answers are the same."""

from pathlib import Path

import pytest

from tests.apps import PAYMENTS, values
from vouchline.examples import refunds
from vouchline.examples.refund_requests import requests

REFUNDS = Path(refunds.__file__).read_text().replace('"refunds"', "NAME")


def test_split_stages_give_the_answers_of_decide(deploy):
    app, events = deploy(REFUNDS), list(requests(500))
    run = app.run("--split")
    assert len(run.workers()) == 4
    app.produce(*events, partition=0)
    local = app.load()
    assert {d["id"]: d["answers"] for d in app.read(count=500)} == {
        event["id"]: local.decide(event).to_dict()["answers"] for event in events
    }
    assert app.audit() == {"ok": 500}


@pytest.mark.soak
def test_cases_in_flight_are_finished_by_a_fused_worker_with_newer_code(deploy):
    app = deploy(PAYMENTS)
    run = app.run("--only", "extraction", "--only", "decision")
    app.produce({"id": "a", "amount": 800}, {"id": "b", "amount": 5})
    app.messages("_check", 2)
    assert run.stop() == 0
    assert app.audit() == {"unfinished": 2}
    app.edit("LIMIT = 1000", "LIMIT = 500")
    app.run()
    assert values(app.read(count=2)) == {"a": "refuse", "b": "pay"}
    assert app.audit() == {"ok": 2}
