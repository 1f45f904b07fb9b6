"""TLS, SASL/SCRAM and the ACLs of docs/guides/secure-kafka.md, on the real broker."""

import json
import os
import re
from pathlib import Path

import httpx
import pytest
from confluent_kafka.admin import NewTopic

from tests.deployment import VOUCHLINE, Deployment, Run, eventually, here
from tests.processors.tables.shop import order, profile
from tests.secured import PASSWORD
from tests.serving.served_app import opened
from tests.streams.test_tables import SHOP
from vouchline.operations.backfill.cases import dead_letter_times
from vouchline.processors.app.app import compiled
from vouchline.processors.engine.effects import DeadLetter
from vouchline.schemas.records import KafkaRecord
from vouchline.streams.kafka.connection import Connection
from vouchline.streams.kafka.outputs import dead_letter_record
from vouchline.streams.kafka.reader import Reader
from vouchline.streams.kafka.topics import SETTINGS, prepare

PAGE = (Path(__file__).parents[3] / "docs/guides/secure-kafka.md").read_text()
ROWS = re.findall(r"^\| (\w+) \| (\w+) \| `(APP\S*)` \| (.+) \|$", PAGE, re.MULTILINE)
TICKETS = """
from datetime import timedelta
from typing import Literal
from pydantic import BaseModel
from vouchline import App
from vouchline.deciders import Proposal

class Ticket(BaseModel):
    id: str
    customer: str

class Always:
    def __init__(self, cards):
        self.cards, self.fingerprint = cards, f"always:{cards}"

    def propose(self, task, rows):
        return [Proposal.best_of({"cards": self.cards, "fraud": 1 - self.cards}) for row in rows]

app = App(NAME, Ticket, subject="customer", window=timedelta(seconds=1))
team = app.question("team", Literal["cards", "fraud"])
team.learn(reads=["customer"], min_confidence=0.9, audit=0, using=Always(0.6), slow=Always(0.01))
"""


@pytest.fixture(scope="module")
def kafka(secured_broker):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("KAFKA_PASSWORD", PASSWORD)
        patch.delenv("VOUCHLINE_BOOTSTRAP", raising=False)
        yield secured_broker


@pytest.fixture(scope="module")
def app(kafka, tmp_path_factory):
    """Its topics are an administrator's, made from the list."""
    app = Deployment(TICKETS, tmp_path_factory.mktemp("secured") / "app", kafka.bootstrap)
    lines = [line.split() for line in here("topics", app.address, "--partitions", "2").stdout.splitlines()]
    topics = [NewTopic(w[1], int(w[3]), config=dict(one.split("=") for one in w[5::2])) for w in lines]
    for future in kafka.admin.create_topics(topics).values():
        future.result()
    app.command("keygen")
    yield app
    app.close()


def rights(user):
    return [row[:3] for row in ROWS if user in row[3].split(", ")]


def signed_in(kafka, app, granted):
    """The flags of a new user with these rights, from the page's own properties."""
    user = f"user{os.urandom(4).hex()}"
    kafka.add_user(user, [(operation, kind, name.replace("APP", app.name)) for operation, kind, name in granted])
    text = re.search(r"```properties\n(.*?)```", PAGE, re.DOTALL)[1].replace("returns", user)
    text = text.replace("kafka.example.com:9093", kafka.secured).replace("/etc/vouchline/ca.pem", str(kafka.authority))
    (file := app.directory / f"{user}.properties").write_text(text + "compression.type=gzip\n")
    return ["--kafka-config", file]


@pytest.mark.soak
def test_every_role_and_command_works_with_the_listed_permissions(kafka, app):
    own, sender, auditor = (signed_in(kafka, app, rights(user)) for user in ("app", "sender", "auditor"))
    assert here("tail", app.address, "--no-follow", *auditor).returncode == 0  # before anything has been written
    state = ["--state-dir", app.directory / "state"]
    run = Run([*VOUCHLINE, "run", app.address, "--split", "--metrics", "0", *state, *own], app.directory / "run.log")
    serve = Run([*VOUCHLINE, "serve", app.address, "--port", "0", *own], app.directory / "serve.log")
    try:
        (events := app.directory / "events.csv").write_text("id,customer\nt1,ana\nt2,bo\n")
        assert here("send", app.address, events, *sender).returncode == 0
        app.read(count=2)
        (labels := app.directory / "labels.csv").write_text("id,question,value,kind\nt1,team,fraud,outcome\n")
        assert here("send", app.address, labels, "--topic", "labels", *sender).returncode == 0
        decisions = here("tail", app.address, "--count", "2", *auditor).json()
        assert [decision["answers"]["team"]["by"] for decision in decisions] == ["s2", "s2"]

        address = re.search(r"is at (\S+)", serve.await_log("is at").log.read_text())[1].rstrip("/")
        eventually(lambda: httpx.get(f"{address}/ready").is_success)
        assert httpx.post(f"{address}/ask", json={"id": "t3", "customer": "cy"}, timeout=60).is_success

        eventually(lambda: sum(window["cases"] for window in app.read("_windows")))
        eventually(lambda: app.command("query", "from decisions", "--json").stdout.count("\n") == 3)
        eventually(lambda: here("verify", app.address, "--json", *auditor).json()[-1].get("signed") == 3)
        assert here("replay", app.address, "--json", *auditor).json()[-1]["statuses"] == {"ok": 3}
        assert "fraud" in here("explain", app.address, "t1", *auditor).stdout
        assert [here(command, app.address, *auditor).returncode for command in ("dead", "diff")] == [0, 0]

        erased = here("erase", app.address, "--subject", "ana", "--json", *state, *own)
        assert (erased.returncode, len(erased.json()[0]["cases"])) == (0, 1)
        assert f"AlterConfigs on Topic {app.name}." in erased.stderr
        again = here("erase", app.address, "--subject", "ana", "--wait", "0", *state, *own)
        assert again.returncode == 0 and "Nothing was left for --subject" in again.stdout
        assert not re.search(
            "Traceback|permission|uthoriz|starting it again", run.log.read_text() + serve.log.read_text()
        )
    finally:
        for process in (run, serve):
            process.kill()
            print(process.log.read_text())


def refusal(capfd, *arguments):
    """The operation, the resource and its name. A worker's message does not pass through this process."""
    done = here(*arguments)
    said = done.stderr + capfd.readouterr().err
    assert done.returncode == 2 and "Traceback" not in said, said
    return re.search(r"lacks the permission (\w+) on (\w+) (\S+)\. ", said).groups()


@pytest.mark.parametrize(
    "right, role",
    [(right, "windows" if right[1:] == ("Group", "APP.*") else "pipeline") for right in rights("app")],
    ids=lambda one: one if isinstance(one, str) else " ".join(one),
)
def test_a_worker_names_each_permission_that_it_lacks(kafka, app, capfd, right, role):
    flags = signed_in(kafka, app, [one for one in rights("app") if one != right])
    flags += ["--only", role, "--metrics", "0", "--state-dir", app.directory / "state"]
    operation, kind, name = refusal(capfd, "run", app.address, *flags)
    assert (operation, kind) == right[:2]
    assert re.fullmatch(re.escape(right[2]).replace("APP", app.name).replace(r"\*", ".+"), name)


@pytest.mark.parametrize("right", rights("sender"), ids=" ".join)
def test_send_names_each_permission_that_it_lacks(kafka, app, capfd, tmp_path, right):
    flags = signed_in(kafka, app, [one for one in rights("sender") if one != right])
    (tmp_path / "none.jsonl").write_text(json.dumps({"id": "x", "customer": "x"}))
    topic = "labels" if right[2] == "APP.labels" else "events"
    operation, kind, name = refusal(capfd, "send", app.address, tmp_path / "none.jsonl", "--topic", topic, *flags)
    assert (operation, kind) == right[:2] and name.startswith(right[2].replace("APP", app.name).rstrip("*"))


def test_a_reader_names_the_topic_that_it_may_not_read(kafka, app, capfd):
    flags = signed_in(kafka, app, rights("sender"))
    assert refusal(capfd, "tail", app.address, *flags) == ("Read", "Topic", app.topic("decisions"))
    assert refusal(capfd, "verify", app.address, *signed_in(kafka, app, []))[:2] == ("Describe", "Topic")


def test_an_optional_topic_that_may_not_be_seen_is_not_taken_for_absent(kafka, app, capfd):
    visible = [short for short in SETTINGS if short not in ("_leaves", "_lessons")]
    others = [right for right in rights("app") if right[1] != "Topic"]
    on_topics = [(op, "Topic", f"APP.{short}") for op in ("Read", "Write", "DescribeConfigs") for short in visible]
    flags = signed_in(kafka, app, others + on_topics)
    assert refusal(capfd, "verify", app.address, *flags) == ("Describe", "Topic", app.topic("_leaves"))
    assert refusal(capfd, "erase", app.address, "--finish", *flags)[:2] == ("Describe", "Topic")


def test_topics_are_created_only_with_that_permission(kafka, deploy):
    app = deploy(TICKETS, kafka.bootstrap)
    refused = here("run", app.address, *signed_in(kafka, app, rights("app")))
    assert f"Create on Topic {app.name}." in refused.stderr and "`vouchline topics APP`" in refused.stderr
    creating = [row[:3] for row in ROWS if row[0] == "Create"]
    assert here("tail", app.address, "--no-follow", *signed_in(kafka, app, rights("app") + creating)).returncode == 0


def test_a_wrong_password_is_named(kafka, app, monkeypatch):
    monkeypatch.setenv("KAFKA_PASSWORD", "mistyped")
    done = here("tail", app.address, *signed_in(kafka, app, []))
    assert done.returncode == 2 and "invalid credentials" in done.stderr and "--kafka-config" in done.stderr
    assert "mistyped" not in done.stderr


@pytest.mark.soak
def test_a_table_needs_only_read_on_its_topic_and_workers_need_not_write_parameters(kafka, deploy):
    shop = deploy(SHOP.replace('NAME + ".crm"', '"crm.customers"'), kafka.bootstrap).create_topics(1)
    kafka.admin.create_topics([NewTopic("crm.customers", 1)])["crm.customers"].result()
    shop.produce(profile("gold", 1), topic="crm.customers", key="7")
    shop.produce(order(2))
    own = [right for right in rights("app") if right != ("Write", "Topic", "APP.*")]
    own += [("Write", "Topic", f"APP.{short}") for short in (*SETTINGS, "_erased_rows")]

    refused = here("run", shop.address, *signed_in(kafka, shop, own))
    assert refused.returncode == 2 and "lacks the permission Read on Topic crm.customers" in refused.stderr

    flags = signed_in(kafka, shop, [*own, ("Read", "Topic", "crm.customers")])
    assert "lacks the permission Write on Topic" in here("set", shop.address, "ceiling=1", *flags).stderr
    command = [*VOUCHLINE, "run", shop.address, "--only", "pipeline", "--metrics", "0", *flags]
    run = Run([*command, "--state-dir", shop.directory / "state"], shop.directory / "log")
    try:
        assert shop.read(count=1)[0]["answers"]["outcome"]["value"] == "gold"
    finally:
        run.kill()

    analyst = [*rights("sender"), ("Write", "TransactionalId", "APP.set.*")]
    analyst += [("Write", "Topic", "APP.parameters"), ("Read", "Topic", "APP.parameters")]
    assert here("set", shop.address, "ceiling=1", *signed_in(kafka, shop, analyst)).returncode == 0


@pytest.mark.parametrize("lacking", ["Create", "Write", "DescribeConfigs"])
def test_a_worker_names_the_permission_that_it_lacks_on_a_topic_that_it_emits_to(kafka, app, capfd, lacking):
    topic = f"out.{lacking}"
    (file := app.directory / f"{lacking}.py").write_text(f"{app.file.read_text()}app.emit({topic!r})")
    granted = [(one, "Topic", topic) for one in ("Describe", "Create", "Write", "DescribeConfigs") if one != lacking]
    flags = signed_in(kafka, app, rights("app") + granted)
    flags += ["--only", "pipeline", "--metrics", "0", "--state-dir", app.directory / "state"]
    assert refusal(capfd, "run", f"{file}:app", *flags) == (lacking, "Topic", topic)


def test_a_server_with_no_right_to_the_desks_topic_serves_and_says_that_leases_are_its_own(kafka, deploy):
    app = deploy(TICKETS, kafka.bootstrap).create_topics(1)
    others = [right for right in rights("app") if right[1] != "Topic"]
    on_topics = [(op, "Topic", f"APP.{short}") for op in ("Read", "Write", "DescribeConfigs") for short in SETTINGS]
    _, file = signed_in(kafka, app, [*others, *on_topics])
    reader = Reader(Connection.of(kafka_config=file))
    review = {"format": 1, "case": "0-1-a", "id": "t", "app": app.name, "at": "2026-01-01T00:00:00.000Z", "event": {}}
    app.produce(review | {"questions": {"team": {"reasons": [], "allowed": None}}}, topic="reviews", key="0-1-a")
    with opened(app.load(), reader) as served:
        eventually(lambda: served.nobody.get("/ready").is_success)
        given = served.ann.post("/reviews/next").json()
        assert given["review"]["desk"]["held_by"] == "ann"
        assert "only on this server" in given["warning"] and app.topic("_desk") in given["warning"]
        assert served.bob.put("/reviews/0-1-a/lease").status_code == 409
        assert served.bob.post("/reviews/0-1-a?wait=0", json={"question": "team", "value": "fraud"}).status_code == 202


def test_redrive_and_erase_work_with_rights_on_each_topic_but_that_of_the_resolutions(kafka, deploy):
    app = deploy(TICKETS, kafka.bootstrap).create_topics(1, ["_gate"])
    others = [right for right in rights("app") if right[1] != "Topic"]
    on_topics = [(op, "Topic", f"APP.{short}") for op in ("Read", "Write", "DescribeConfigs") for short in SETTINGS]
    flags = signed_in(kafka, app, [*others, *on_topics])
    topics = prepare(Reader(Connection(kafka.bootstrap)), compiled(app.load()))
    for offset, customer in enumerate(("zoe", "yan")):
        record = KafkaRecord(app.topic("events"), 0, offset, 1, None, json.dumps({"customer": customer}).encode(), {})
        _, letter, name, *_ = dead_letter_record(topics, DeadLetter(record, "event", "id: Field required"), 1)
        app.produce(letter, topic="dead", key=name)

    erasure = here("erase", app.address, "--subject=zoe", "--wait=1", "--state-dir", app.directory, *flags)
    assert "1 dead letter" in erasure.stdout
    assert re.search(r"_resolutions +is closed to this Kafka user", erasure.stdout)
    assert dead_letter_times(Reader(Connection.of(kafka_config=flags[1])), topics, [record.place]) == {record.place: 1}
    assert "_resolutions" in here("dismiss", app.address, name.decode(), "--note=n", *flags).stderr
    done = here("redrive", app.address, *flags)
    assert (done.returncode, "is not recorded" in done.stderr, "re-drove 1 of 1" in done.stderr) == (0, True, True)
