"""What an earlier release stored opens whole in this one."""

import gzip
import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace

import duckdb
import pytest
from confluent_kafka import Producer
from confluent_kafka.admin import AdminClient, NewTopic

from tests.apps import values
from tests.deployment import eventually, here
from tests.fixtures.record import Door, claim, label, order, payment, records
from tests.kafka import notarised
from vouchline import VouchlineError
from vouchline.processors.app.app import compiled
from vouchline.processors.app.loading import load_app
from vouchline.processors.systems.guard.journal import Run
from vouchline.processors.systems.guard.pending_calls import PendingCalls
from vouchline.schemas import avro
from vouchline.schemas.chain import Trace
from vouchline.schemas.formats import FORMAT_OF
from vouchline.schemas.framing import Framer
from vouchline.schemas.records import FORMAT, Label
from vouchline.streams.client.record_decoder import view
from vouchline.streams.kafka.topics import OPTIONAL

FORMATS = sorted((Path(__file__).parent / "fixtures").glob("format-*"))
every_format = pytest.mark.parametrize("folder", FORMATS, ids=lambda folder: folder.name)
LATER = "later release of Vouchline; upgrade"


def restore(app, folder):
    """The records that the app had consumed are left out, in place of restoring its offsets."""
    producer = Producer({"bootstrap.servers": app.bootstrap, "enable.idempotence": True, "retry.backoff.ms": 10})
    producer.list_topics(timeout=30)
    for record in records(folder / f"{app.name}.topics.jsonl"):
        if not record["consumed"]:
            producer.produce(app.topic(record["topic"]), record["value"], record["key"], record["partition"])
    assert producer.flush(120) == 0


def on(file, topic):
    return [record for record in records(file) if record["topic"] == topic and record["value"]]


def schema_of(record):
    """None where it has none: users' events, a model's pieces, the layout, an archive's name, the windows' tables."""
    topic, key = record["topic"], (record["key"] or b"").decode(errors="replace")
    if topic == "trace":
        return None if key.endswith("/archived") else "values" if "/v" in key else "link"
    return None if key == "layout" or (topic == "_models" and key != "current") else FORMAT_OF.get(topic)


def test_the_present_format_is_recorded():
    assert [folder.name for folder in FORMATS] == [f"format-{number + 1}" for number in range(FORMAT)]


@every_format
def test_each_schema_has_a_stored_record_which_names_its_version_and_has_only_its_fields(folder):
    stored = [record for file in folder.glob("*.topics.jsonl") for record in records(file)]
    stored.append({"topic": "runs", "key": None, "value": (folder / "guarded.runs.jsonl").read_bytes()})
    seen = set()
    for name, value in ((schema_of(record), record["value"]) for record in stored):
        if name and value:
            schema = avro.published(name)
            record = schema.decode(value) if value.startswith(avro.MARKER) else json.loads(value)
            fields = {field["name"]: "default" not in field for field in schema.source["fields"]}
            assert {name for name, required in fields.items() if required} <= record.keys() <= fields.keys()
            assert value.startswith(avro.MARKER) or name == "label" or f"format-{record['format']}" == folder.name
            seen.add(name)
    # See the fixtures ordering-1, reviews-2, themes-1 and canaries-1.
    later = {"message", "review2", "review3", "drift2", "decision2"}
    later.add("review4")  # see the fixture reviews-4
    later.add("lesson2")  # see the fixture forms-1
    later |= {"label2", "joined2"}  # see the fixture corrections-1
    assert seen == {file.stem for file in Path(avro.__file__).parent.glob("*.avsc")} - later


@every_format
@pytest.mark.parametrize("topic", ["decisions", "reviews", "labels"])
def test_stored_avro_says_what_its_json_does(folder, topic):
    framer, whole = Framer(FORMAT_OF[topic], topic, False, None), Label.model_validate if topic == "labels" else dict
    framed, plain = (on(folder / f"{name}.topics.jsonl", topic) for name in ("framed", "stored"))
    assert [whole(framer.decode(one["value"])) for one in framed] == [whole(json.loads(one["value"])) for one in plain]


@every_format
@pytest.mark.parametrize("topic", ["decisions", "reviews", "trace", "_joined", "_skips", "_windows"])
def test_tail_shows_each_stored_record(folder, topic):
    shown = view(compiled(load_app(f"{folder}/stored.py:app")), topic.lstrip("_"), None)
    unreadable = {"unreadable" in shown(SimpleNamespace(**one)) for one in on(folder / "stored.topics.jsonl", topic)}
    assert unreadable == {False}


@every_format
def test_each_kind_of_fitted_model_answers_as_it_did(folder):
    """Its confidence too: if that moved, a stored calibration would no longer hold."""
    app = load_app(f"{folder}/fitted.py:app")
    for record in records(folder / "fitted.topics.jsonl"):
        (event, right), then = order(int(record["key"][1:])), json.loads(record["value"])["answers"]
        now = app.decide(event).to_dict()["answers"]
        assert [now[name]["value"] for name in ("invented", "governed", "van", "dear")] == [
            *(right[name] for name in ("invented", "governed", "van")),
            float(right["total"]) > 500,
        ]
        assert now["amount"]["value"]["text"] == right["total"]
        assert right["law"] in str(now["law"]["value"])
        assert now["days"]["value"]["low"] < right["days"] < now["days"]["value"]["high"]
        for name, answer in then.items():
            assert now[name]["value"] == pytest.approx(answer["value"], abs=1e-4)
            assert now[name]["confidence"] == pytest.approx(answer["confidence"], abs=1e-4)


@every_format
def test_an_agent_replays_its_stored_step_and_acts_on_its_stored_knowledge(folder):
    app = load_app(f"{folder}/acting.py:app")
    chain, manifests, items = (
        {record["key"].decode(): record["value"] for record in on(folder / "acting.topics.jsonl", topic)}
        for topic in ("trace", "_catalogs", "knowledge")
    )
    assert app.replay(Trace(min(chain).partition("/")[0], chain, manifests)).status == "ok"
    assert app.knowledge.tell_all(map(json.loads, items.values())) == list(items)
    episode = app.run(Door(), {"open": True})
    assert (episode.status, episode.slow, episode.count("harmed")) == ("reached", 0, 0)


@every_format
def test_a_stored_model_file_is_used(folder):
    answer = load_app(f"{folder}/stored.py:app").decide(claim("a", "ana", 800))["size"]
    assert (answer.value, answer.promise["limit"]) == ("large", 0.05)


@every_format
def test_a_stored_duckdb_file_is_read(folder, tmp_path):
    (store := tmp_path / "stored.duckdb").write_bytes(gzip.decompress((folder / "stored.duckdb.gz").read_bytes()))
    assert here("query", store, "select count(*) n from decisions", "--json").json() == [{"n": 5}]
    assert 'outcome: "hold" (ok, by human)' in here("explain", store, "ruled").stdout
    assert "max_error 5%" in here("report", store).stdout


@every_format
def test_an_app_goes_on_from_its_stored_topics(deploy, folder):
    app = deploy((folder / "stored.py").read_text(), name="stored").create_topics(optional=OPTIONAL)
    restore(app, folder)
    assert app.audit() == {"ok": 4, "unfinished": 1}
    assert [letter["text"] for letter in app.command("dead").json()] == ["not JSON"]

    app.run(skip=["sink"])
    app.read(count=6)
    app.produce(claim("paid", "ana", 10), claim("again", "ana", 800), claim("late", "fay", 0), claim("over", "gil", 8))
    app.produce(label("open", "outcome", "pay"), topic="labels")
    decisions = app.read(count=11)
    outcomes = {"paid": "pay", "open": "pay", "ruled": "hold", "slow": "pay"}
    assert values(decisions) == outcomes | {"parked": "pay", "again": "hold", "late": "pay", "over": "hold"}
    assert (values(decisions, "second_look")["slow"], values(decisions, "size")["again"]) == ("large", "large")
    assert "has queued for over" in str(decisions[[d["id"] for d in decisions].index("parked")])
    assert app.command("explain", "again", "--json").json()[0]["models"]["size"]["proposal"]["taught"] == 1
    assert app.skips(2) == ["repeat", "repeat"]
    assert app.audit() == {"ok": 8}
    assert values(decisions, "plan")["slow"]["assignment"] == {"half": 475}
    eventually(lambda: app.read("_hopping")[-1]["late"][0] == 4)  # their window had closed before the stop


@every_format
def test_a_receipt_and_an_archive_open_with_no_broker(folder):
    assert "paid: true" in here("verify", folder / "proved.receipt.json", "--key", folder / "proved.pub").stdout
    replayed = here("replay", folder / "proved.py", "--archive", folder, "--offline", "--json").json()
    assert replayed[0]["statuses"] == {"ok": 1, "erased": 1}


@every_format
def test_a_notary_goes_on_from_its_stored_log_and_key(deploy, folder):
    app = deploy((folder / "proved.py").read_text(), name="proved").create_topics(1, OPTIONAL)
    restore(app, folder)
    assert len(app.command("tail", "--topic", "erasures", "--no-follow").json()[0]["cases"]) == 1
    app.run("--key", folder / "proved.key")
    app.produce({"id": "new", "amount": 1})
    app.read(count=4)
    notarised(app, 28)  # the restored trace is another topic, so its links are logged again
    kept = ("--checkpoint", folder / "proved.checkpoints.jsonl", "--key", folder / "proved.pub", "--archive", folder)
    assert app.command("replay", *kept, "--json").json() == [
        {"cases": 4, "statuses": {"ok": 3, "erased": 1}, "signed": 3}
    ]


@every_format
def test_a_guard_goes_on_from_its_stored_journal_runs_and_knowledge(folder, tmp_path):
    (journal := tmp_path / "journal").write_bytes(gzip.decompress((folder / "guarded.journal.gz").read_bytes()))
    runner = (app := load_app(f"{folder}/guarded.py:app")).runner(journal)
    assert [app.replay(trace).status for trace in runner.traces()] == ["ok"] * 3
    assert [held.status for held in PendingCalls(journal).held()] == ["unknown", "review"]
    done, run = runner.call(payment("done", 40)), Run.model_validate_json((folder / "guarded.runs.jsonl").read_text())
    assert (done.key, done.decision.case, done.result) == (run.key, run.case, "paid 40")
    assert "was started at" in str(runner.call(payment("unknown", 40)))
    assert [runner.call(payment(*one)).status for one in (("done", 1), ("over", 21))] == ["denied", "review"]
    runner.rule(runner.call(payment("held", 30)), "allow", by="desk")
    assert str(runner.call(payment("held", 30))) == "paid 30"

    assert app.knowledge.tell_all([json.loads((folder / "guarded.knowledge.jsonl").read_text())])
    assert "the books are closed" in str(runner.call(payment("late", 1)))


@pytest.fixture
def later(tmp_path):
    """A copy of the newest folder, for a test to give a file the next format."""
    return shutil.copytree(FORMATS[-1], tmp_path / "later")


@pytest.mark.parametrize("name", ["proved.receipt.json", "proved.checkpoints.jsonl", "proved.key"])
def test_a_later_receipt_checkpoint_or_key_asks_for_an_upgrade(later, name):
    (file := later / name).write_text(file.read_text().replace(f'"format":{FORMAT}', f'"format":{FORMAT + 1}'))
    if name == "proved.key":
        done = here("keygen", later / "proved.py", "--key", file, "--rotate")
    else:
        done = here("verify", file, "--key", later / "proved.pub")
    assert (done.returncode, f"{file} was written by a {LATER}" in done.stderr) == (2, True)


def test_a_later_archive_asks_for_an_upgrade(later):
    (file,) = later.glob("*.parquet")
    with duckdb.connect() as db:
        db.execute(f"create table held as from '{file}'")
        db.execute(f"copy held to '{file}' (kv_metadata {{app: 'proved', format: '{FORMAT + 1}'}})")
    done = here("replay", later / "proved.py", "--archive", later, "--offline")
    assert (done.returncode, LATER in done.stderr) == (2, True)


def test_a_later_journal_asks_for_an_upgrade(later):
    with closing(sqlite3.connect(later / "journal")) as db:
        db.execute(f"pragma user_version = {FORMAT + 1}")
    with pytest.raises(VouchlineError, match=LATER):
        load_app(f"{later}/guarded.py:app").runner(later / "journal")


def test_later_topics_ask_for_an_upgrade(deploy):
    """The layout's format stands for all that is on an app's topics, and is read before any of it."""
    app = deploy((FORMATS[-1] / "proved.py").read_text().replace('"proved"', "NAME"))
    admin = AdminClient({"bootstrap.servers": app.bootstrap})
    admin.create_topics([NewTopic(app.topic("_catalogs"), 1)])[app.topic("_catalogs")].result(60)
    app.produce({"format": FORMAT + 1, "partitions": 1}, topic="_catalogs", key="layout")
    for command in ("run", "tail"):
        done = app.command(command)
        assert (done.returncode, LATER in done.stderr) == (2, True)
