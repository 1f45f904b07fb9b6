"""The desk that servers share, on a real broker."""

from concurrent.futures import ThreadPoolExecutor
from unittest.mock import patch

from confluent_kafka import TopicPartition, murmur2

from tests.deployment import eventually
from tests.kafka import configure, delete, reader_of
from tests.serving.served_app import opened
from vouchline.schemas.values import now
from vouchline.serving.desk import kafka_store, leases
from vouchline.serving.desk.kafka_store import KafkaDeskStore
from vouchline.serving.desk.store import HOUR

TICKETS = """
from pydantic import BaseModel
from vouchline import App, Quote

class Ticket(BaseModel):
    id: str
    text: str = "red or blue"

app = App(NAME, Ticket)
app.question("colour", Quote[str]).cites("text").rule(lambda text: None)
"""


def rule(who, case, value):
    return who.post(f"/reviews/{case}?wait=0", json={"question": "colour", "value": value})


def fate(who, case):
    return who.get(f"/reviews/{case}/rulings").json()["colour"]


def test_two_servers_share_the_queue_while_the_workers_are_stopped(deploy):
    app = deploy(TICKETS).create_topics(2)
    app.produce(*({"id": str(number)} for number in range(8)))
    workers = app.run("--skip=notary")
    app.read("reviews", 8)
    workers.stop()
    with opened(app.load(), reader_of(app)) as one, opened(app.load(), reader_of(app)) as other:
        eventually(lambda: all(served.ann.get("/reviews").json()["open"] == 8 for served in (one, other)))
        tabs = [(who, str(tab)) for tab in range(4) for who in (one.ann, other.bob)]
        with ThreadPoolExecutor(8) as pool:
            given = list(pool.map(lambda pair: pair[0].post("/reviews/next", json={"tab": pair[1]}).json(), tabs))
            cases = [each["review"]["case"] for each in given]
            assert len(set(cases)) == 8 and not any("warning" in each for each in given)
            raced, refused, handed, erased, overtaken = cases[0], cases[2], cases[4], cases[6], cases[1]
            both = list(pool.map(rule, [one.ann, other.bob], [raced] * 2, ["red", "blue"]))
        assert sorted(response.status_code for response in both) == [202, 409]
        winner, value = ("ann", "red") if both[0].status_code == 202 else ("bob", "blue")
        assert f"{winner} has ruled on colour already" in max(both, key=lambda response: response.status_code).text
        assert [rule(getattr(served, winner), raced, value).json()["state"] for served in (one, other)] == ["sent"] * 2
        assert len(app.read("labels", 1)) == 1

        assert rule(one.ann, refused, "green").status_code == 202
        first = given[1]["review"]
        app.produce(
            {"id": first["id"], "question": "colour", "value": "red", "by": "cy"},
            topic="labels",
            partition=murmur2(first["id"].encode(), 2),
        )
        assert rule(other.bob, overtaken, "blue").status_code == 202
        for case in (handed, erased):
            assert one.ann.post(f"/reviews/{case}/hand-over", json={"to": "ada", "note": f"on {case}"}).is_success
        assert other.bob.post("/reviews/next", json={"search": refused}).json() == {"review": None}

    with opened(app.load(), reader_of(app)) as late:
        eventually(lambda: late.nobody.get("/ready").is_success)
        got = late.ada.post("/reviews/next").json()["review"]
        assert got["case"] in (handed, erased) and got["desk"]["note"] == f"on {got['case']}"
        assert fate(late.ann, refused)["state"] == "sent"
        app.run("--skip=notary")
        asked = [(getattr(late, winner), raced), (late.ann, refused), (late.bob, overtaken)]
        eventually(lambda: [fate(*each)["state"] for each in asked] == ["taken", "refused", "lost"])
        assert "no quote of text" in fate(late.ann, refused)["detail"]
        assert "ruled by cy" in fate(late.bob, overtaken)["detail"]
        assert rule(getattr(late, winner), raced, value).json()["revision"] == 1
        assert late.bob.post("/reviews/next", json={"search": refused}).json()["review"]["case"] == refused

        report = app.command("erase", "--case", erased, "--wait", "0", "--state-dir", app.directory / "elsewhere")
        assert app.topic("_desk") in report.stdout
        left = b"".join(reader_of(app).latest(app.topic("_desk")).values()).decode()
        assert (f"on {handed}" in left, f"on {erased}" in left) == (True, False)


def test_a_store_goes_by_the_brokers_clock_and_follows_what_is_done_to_its_topic(deploy, monkeypatch):
    monkeypatch.setattr(kafka_store, "_PROBE_SECONDS", 0.2)
    monkeypatch.setattr(kafka_store, "_RETRY_SECONDS", 0.2)
    app = deploy(TICKETS)
    reader, topic = reader_of(app), app.topic("_desk")
    with patch.object(kafka_store, "now", lambda: now() + HOUR):
        fast = KafkaDeskStore(reader, app.name)
    other = KafkaDeskStore(reader, app.name)
    hold = lambda store, case: store.change(case, lambda state, at: leases.hold(state, at, "ann", ""))  # noqa: E731
    try:
        assert abs(hold(fast, "0-a").at - now()) < HOUR / 2

        delete(app, "_desk")
        eventually(lambda: not fast.states() and not other.states())
        hold(other, "0-b")
        eventually(lambda: fast.states().keys() == {"0-b"})

        configure(app, "_desk", {"cleanup.policy": "delete"})
        admin = reader_of(app).admin
        (end,) = reader.ends([(topic, 0)]).values()
        (deletion,) = admin.delete_records([TopicPartition(topic, 0, end)]).values()
        deletion.result()
        eventually(lambda: not fast.states() and not other.states())
        other.close()
        other = KafkaDeskStore(reader, app.name)
        assert hold(other, "0-c").lease and "set cleanup.policy=compact" in other.warning
        configure(app, "_desk", {"cleanup.policy": "compact"})
        eventually(lambda: other.warning is None)
    finally:
        fast.close()
        other.close()
