"""Races and corrections on the real broker, and the commands that read a corrected case."""

from tests.deployment import eventually
from vouchline import Client
from vouchline.operations.rulings import read_rulings
from vouchline.processors.app.app import compiled
from vouchline.schemas import avro
from vouchline.streams.client.client import connection_of

SOURCE = """
from typing import Literal
from pydantic import BaseModel
from vouchline import App
from vouchline.deciders import Proposal

class Ticket(BaseModel):
    id: str
    text: str

class Unsure:
    fingerprint = "unsure"

    def propose(self, task, rows):
        return [Proposal("card", 0.5) for _ in rows]

app = App(NAME, Ticket)
app.question("topic", Literal["card", "loan", "fraud"]).learn(["text"], using=Unsure(), min_confidence=0.8, audit=0)
app.question("urgent", bool).rule(lambda topic: topic == "fraud")
"""
LAST_NOTE = "the customer rang about it"


def test_the_loser_is_told_and_a_correction_reaches_the_trace_the_fit_the_archive_and_an_erasure(deploy, tmp_path):
    app = deploy(SOURCE).create_topics(2)
    client = Client(app.load(), app.bootstrap)
    client.send({"id": "t1", "text": "help"})
    client.label("t1", "topic", "card", by="ann", note="looks like a card")
    client.label("t1", "topic", "fraud", by="bob")
    app.run()

    def fitted_on():
        rulings = read_rulings(compiled(app.load()), connection_of(client).reader)
        return [example.answers["topic"] for example in rulings.examples]

    (letter,) = app.read("dead", 1)
    assert letter["reason"].startswith("lost: topic had been ruled by ann already")
    assert fitted_on() == ["card"]

    (file := tmp_path / "corrections.csv").write_text(
        "id,question,value,by,kind,note,replaces\n" + 2 * 't1,topic,fraud,ann,correction,"wrong key, sorry",1\n'
    )
    assert app.command("send", file, "--topic", "labels").returncode == 0
    assert app.skips(1) == ["repeat"]
    assert fitted_on() == ["fraud"]
    in_avro = {"id": "t1", "question": "topic", "value": "loan", "by": "cy", "kind": "correction", "replaces": 2}
    app.produce(avro.published("label2").encode(in_avro), topic="labels")
    answers = [[one["value"] for one in decision["answers"].values()] for decision in app.read(count=4)]
    assert answers == [[None, None], ["card", False], ["fraud", True], ["loan", False]]
    assert app.audit() == app.audit("verify") == {"ok": 1}
    assert app.command("diff").stdout.startswith("0 of 1 case")
    assert "flipped: 0; unknown: 0" in app.command("backtest").stdout
    story = " ".join(app.command("explain", "t1").stdout.split())
    assert "ann ruled on topic: 'looks like a card'" in story
    assert "ann corrected topic: 'wrong key, sorry'" in story
    joined = app.command("tail", "--topic", "joined", "--no-follow").json()
    assert [(one["kind"], one["by"]) for one in joined] == [
        ("ruling", "ann"),
        ("correction", "ann"),
        ("correction", "cy"),
    ]

    archive = tmp_path / "archive"
    assert "moved 1 case" in app.command("archive", archive, "--before", "0s").stdout
    client.label("t1", "topic", "card", by="di", kind="correction", note=LAST_NOTE)
    case = app.read(count=5)[-1]["case"]
    assert app.audit() == {"archived": 1}
    assert app.command("replay", "--archive", archive, "--json").json()[0]["statuses"] == {"ok": 1}
    app.command("erase", "--case", case, "--archive", archive, "--wait", "0", "--state-dir", app.directory / "state")
    latest = connection_of(client).reader.latest
    for topic in ("trace", "_state"):
        eventually(lambda topic=topic: not any(LAST_NOTE.encode() in one for one in latest(app.topic(topic)).values()))
