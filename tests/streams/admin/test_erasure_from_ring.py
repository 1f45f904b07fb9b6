"""The ring of recent inputs lies on the global partition, which only the gate's worker may change."""

import json

import pytest

from tests.kafka import in_state, reader_of
from tests.shifting_app import examples, stream
from tests.streams.admin.test_erasure import erase

SOURCE = """
from tests.shifting_app import Message, learning
from vouchline import App
app = learning(App(NAME, Message))
"""


def ring_of(app):
    """By case, its vector."""
    values = reader_of(app).latest(app.topic("_state")).values()
    rows = (json.loads(value[value.index(b'["ring input"') :])[2] for value in values if b'["ring input"' in value)
    return {row["case"]: row["vector"] for row in rows}


@pytest.mark.soak
def test_the_ring_outlasts_a_kill_and_an_erased_vector_leaves_every_disk(deploy, monkeypatch, request):
    monkeypatch.setenv("PYTHONPATH", str(request.config.rootpath))
    app, events = deploy(SOURCE), stream(20, 40)
    app.load().fit(examples()).save()
    run = app.run()
    app.produce(*events[:30])
    app.read(count=30)
    run.kill()
    run = app.run()
    app.produce(*events[30:])
    cases = {decision["id"]: decision["case"] for decision in app.read(count=60)}
    before = ring_of(app)
    assert before.keys() == set(cases.values())

    erased, kept = cases[events[3]["id"]], cases[events[4]["id"]]
    status, record = erase(app, "--case", erased, "--wait", "0")
    assert status == 0 and record["removed"]["the workers' state and learned memory"] == "gone"
    assert ring_of(app).keys() == before.keys() - {erased}
    assert app.audit("replay") == {"erased": 1, "ok": 59}
    run.stop()
    assert in_state(before[kept], app.directory / "state") and not in_state(before[erased], app.directory / "state")
