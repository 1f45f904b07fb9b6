"""What an earlier release stored opens whole in this one."""

import gzip
import json
from base64 import b64decode
from pathlib import Path

import pytest

from tests.apps import values
from tests.deployment import eventually, here
from tests.fixtures.record import claim, label, payment
from tests.kafka import notarised
from vouchline.processors.catalog.loading import load_app
from vouchline.processors.guard.journal import Run
from vouchline.processors.guard.waiting import Waiting

FORMATS = sorted((Path(__file__).parent / "fixtures").glob("format-*"))
every_format = pytest.mark.parametrize("folder", FORMATS, ids=lambda folder: folder.name)


def restore(app, folder):
    """The records that the app had consumed are left out, in place of restoring its offsets."""
    for record in map(json.loads, (folder / f"{app.name}.topics.jsonl").read_text().splitlines()):
        if not record["consumed"]:
            key, value = (text and b64decode(text) for text in (record["key"], record["value"]))
            app.produce(value, topic=record["topic"], key=key, partition=record["partition"])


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
    app = deploy((folder / "stored.py").read_text(), name="stored").create_topics()
    restore(app, folder)
    assert app.audit() == {"ok": 4, "unfinished": 1}
    assert [letter["text"] for letter in app.command("dead").json()] == ["not JSON"]
    for topic in ("decisions", "reviews", "trace", "joined", "skips", "windows"):
        shown = app.command("tail", "--topic", topic, "--no-follow").json()
        assert shown
        assert not any("unreadable" in record for record in shown)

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
    app = deploy((folder / "proved.py").read_text(), name="proved").create_topics(1)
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
    assert [held.status for held in Waiting(journal).held()] == ["unknown", "review"]
    done, run = runner.call(payment("done", 40)), Run.model_validate_json((folder / "guarded.runs.jsonl").read_text())
    assert (done.key, done.decision.case, done.result) == (run.key, run.case, "paid 40")
    assert "was started at" in str(runner.call(payment("unknown", 40)))
    assert [runner.call(payment(*one)).status for one in (("done", 1), ("over", 21))] == ["denied", "review"]
    runner.rule(runner.call(payment("held", 30)), "allow", by="desk")
    assert str(runner.call(payment("held", 30))) == "paid 30"

    assert app.knowledge.tell_all([json.loads((folder / "guarded.knowledge.jsonl").read_text())])
    assert "the books are closed" in str(runner.call(payment("late", 1)))
