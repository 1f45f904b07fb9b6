"""What someone with every right on the broker can do to the record, and what an auditor then sees."""

import json
from hashlib import sha256

import pytest

from tests.apps import PAYMENTS
from tests.deployment import Deployment, eventually, here
from tests.kafka import compact, notarised, reader_of, recreate
from tests.processors.audit.tampering import edit
from vouchline import Client
from vouchline.processors.audit.receipts import Receipt
from vouchline.schemas import avro
from vouchline.schemas.checkpoints import Signer
from vouchline.schemas.merkle import Tree

COPIED = ("trace", "decisions", "checkpoints", "_leaves", "_catalogs")


@pytest.fixture(scope="module")
def honest(broker, tmp_path_factory):
    """Six cases on one partition, decided, signed and stopped."""
    app = Deployment(PAYMENTS, tmp_path_factory.mktemp("honest") / "app", broker.bootstrap)
    assert app.command("keygen").returncode == 0
    run = app.run("--partitions", "1")
    app.produce(*({"id": f"p{n}", "amount": 500 * n} for n in range(6)))
    app.decided = {decision["id"]: decision for decision in app.read(count=6)}
    (app.directory / "kept.jsonl").write_text(notarised(app, 24))
    run.kill()
    app.records = [record for short in COPIED for record in reader_of(app).whole(app.topic(short))]
    yield app
    app.close()


@pytest.fixture
def app(honest):
    """Its topics are put back as they were."""
    yield honest
    recreate(honest, "trace", "decisions", "checkpoints", "_leaves")
    producer = reader_of(honest).connection.producer({})
    for record in honest.records:
        producer.produce(record.topic, record.value, record.key, record.partition)
    producer.flush()


def found(app):
    done = app.command("verify", "--checkpoint", app.directory / "kept.jsonl", "--json")
    ids = {decision["case"]: id for id, decision in app.decided.items()}
    findings = {(ids.get(one["case"], one["case"]), one["status"], one["stage"]) for one in done.json()[:-1]}
    assert done.returncode == bool(findings)
    return findings


def rewritten(app, id, stage, old, new, rehash):
    trace = Client(app.load(), app.bootstrap).trace(app.decided[id]["case"])
    before = dict(trace.records)
    return {key: value for key, value in edit(trace, stage, old, new, rehash).records.items() if value != before[key]}


def write(app, records, topic="trace"):
    producer = reader_of(app).connection.producer({})
    for key, value in records.items():
        producer.produce(app.topic(topic), value, key, 0)
    producer.flush()


def of(app, *ids):
    cases = [app.decided[id]["case"].encode() for id in ids]
    return lambda record: any(case in (record.key or b"") + record.value for case in cases)


def test_edits_overwrites_deletions_and_forgeries_are_named_before_and_after_compaction(app):
    assert found(app) == set()
    write(app, rewritten(app, "p0", "decision", b'"pay"', b'"hold"', rehash=False))
    write(app, rewritten(app, "p1", "check", b'"ok"', b'"forced"', rehash=True))
    write(app, {f"{app.decided['p2']['case']}/3": b"something else"})
    write(app, dict.fromkeys(f"{app.decided['p3']['case']}/{key}" for key in ("v0", 0, 1, 2, 3)))
    forged = json.dumps(app.decided["p4"]).replace("refuse", "pay")
    recreate(app, "decisions", keep=lambda record: not of(app, "p3", "p4")(record))
    write(app, {None: forged}, "decisions")
    expected = {
        ("p0", "altered", "decision"),
        ("p1", "altered", "check"),
        ("p2", "altered", "dispatch"),
        ("p3", "missing", "extraction"),
        ("p4", "altered", "dispatch"),
    }
    assert found(app) == expected
    compact(app)
    keys = [record.key for record in reader_of(app).whole(app.topic("trace"))]
    assert len(keys) == len(set(keys))
    assert found(app) == expected


def test_a_case_rewritten_on_every_topic_is_caught_by_the_kept_checkpoint_alone(app):
    case, records = app.decided["p4"]["case"], rewritten(app, "p4", "dispatch", b'"refuse"', b'"pay"', rehash=True)
    recreate(
        app, "trace", "decisions", keep=lambda r: not of(app, "p4")(r) or (r.key and r.key.decode() not in records)
    )
    write(app, records)
    head = sha256(records[f"{case}/3"]).hexdigest()
    write(app, {None: json.dumps(app.decided["p4"] | {"head": head}).replace('"refuse"', '"pay"')}, "decisions")
    assert found(app) == {("p4", "altered", "dispatch")}

    # The operator has the key, and so can write the log again too.
    latest = reader_of(app).latest(app.topic("trace"))
    links = [value for key, value in latest.items() if b"/v" not in key]
    signer = Signer.model_validate_json((app.directory / f"{app.name}.key").read_text())
    recreate(app, "_leaves", "checkpoints")
    write(app, {None: avro.published("leaves").encode({"first": 0, "links": links})}, "_leaves")
    write(app, {"0": signer.checkpoint(0, 1, Tree().extend(links), 0).model_dump_json()}, "checkpoints")
    assert app.command("verify").returncode == 0
    assert found(app) == {("the log of partition 0", "altered", None)}


def test_a_cut_tail_and_a_recreated_topic_are_named(app):
    cut = f"{app.decided['p5']['case']}/2".encode()
    end = next(record.offset for record in reader_of(app).whole(app.topic("trace")) if record.key == cut)
    recreate(app, "trace", "decisions", keep=lambda r: r.offset < end if r.key else not of(app, "p5")(r))
    assert found(app) == {("p5", "missing", "check")}
    recreate(app, "trace", "decisions")
    assert found(app) == {(f"p{n}", "missing", "extraction") for n in range(6)}
    recreate(app, "_leaves", "checkpoints")
    assert found(app) == {("the log of partition 0", "missing", None)}


def test_a_receipt_is_checked_with_the_public_key_alone(honest, tmp_path):
    key, file = (honest.directory / f"{honest.name}.pub").read_text().strip(), tmp_path / "receipt.txt"
    file.write_text(honest.command("receipt", "p4").stdout)
    assert 'outcome: "refuse" (forced, by s1)' in here("verify", file, "--key", key).stdout
    assert here("verify", file).returncode == 2
    (other := tmp_path / "other.jsonl").write_text(Signer.new("other").checkpoint(0, 1, Tree(), 0).model_dump_json())
    assert "not among the kept" in here("verify", file, "--key", key, "--checkpoint", other).stdout
    assert here("verify", file, "--key", Signer.new("other").key).returncode == 1

    for rehash, why in ((False, "altered in the dispatch stage"), (True, "its last link is not under")):
        receipt = Receipt.model_validate_json(honest.command("receipt", "p4").stdout)
        edit(receipt.trace, "dispatch", b'"refuse"', b'"pay"', rehash)
        file.write_text(receipt.model_dump_json())
        done = here("verify", file, "--key", key)
        assert done.returncode == 1 and why in done.stdout


@pytest.mark.soak
def test_the_log_goes_on_through_a_kill_a_new_key_and_forgotten_offsets(deploy, tmp_path):
    app = deploy(PAYMENTS)
    first_key = app.command("keygen").stdout.split(": ")[1].split()[0]
    assert app.command("keygen").returncode == 2
    assert (app.directory / f"{app.name}.key").stat().st_mode & 0o77 == 0
    run = app.run()
    app.produce(*({"id": f"a{n}", "amount": n} for n in range(300)))
    (old := tmp_path / "old.jsonl").write_text(notarised(app, 1200))
    app.produce(*({"id": f"b{n}", "amount": n} for n in range(3000)))
    run.worker("notary-0").kill()
    app.command("keygen", "--rotate")
    notarised(app, 13_200)
    run.stop()
    admin = reader_of(app).admin
    eventually(lambda: not admin.delete_consumer_groups([f"{app.name}.notary"])[f"{app.name}.notary"].exception())
    app.run(state="elsewhere")
    app.produce({"id": "last", "amount": 1})
    notarised(app, 13_204)

    (new := tmp_path / "new.jsonl").write_text(app.command("checkpoint", "--since", old).stdout)
    exported = [json.loads(line) for line in new.read_text().splitlines()]
    assert sum(one["size"] for one in exported) == 13_204
    assert first_key not in {one["key"] for one in exported}
    assert "the logs only grew" in here("verify", new, "--checkpoint", old, "--key", first_key).stdout
    assert here("verify", old, "--checkpoint", new, "--key", first_key).returncode == 1
    summary = app.command("verify", "--checkpoint", old, "--key", first_key, "--json").json()
    assert summary == [{"cases": 3301, "statuses": {"ok": 3301}, "signed": 300}]
