"""The sink on the real broker."""

import duckdb
import pytest
from confluent_kafka.admin import AdminClient

from tests.apps import PAYMENTS
from tests.deployment import eventually, vouchline
from vouchline.schemas import chain
from vouchline.sinks.duckdb.database import opened, retry_for


def ask(app, sql):
    with opened(app.directory / f"{app.name}.duckdb", app.name, retry_for(30)) as store:
        return store.all(sql)


def payments(start, end):
    return [{"id": f"p{n}", "amount": n} for n in range(start, end)]


def await_rows(app, table, count):
    eventually(lambda: ask(app, f"select count(*) from {table}")[0][0] >= count)


def test_the_tables_equal_the_topics_through_a_kill_a_held_file_and_a_second_sink(deploy):
    app = deploy(PAYMENTS)
    run = app.run(skip=["windows"]).await_log("sink-0: ready")
    app.produce(*payments(0, 500), b"junk", {"id": "open", "amount": 1, "note": "unsure"})
    await_rows(app, "decisions", 1)
    app.produce(*payments(500, 1000))
    run.worker("sink-0").kill()
    app.run("--only", "sink")
    run.await_log("sink-0: ready", 2)
    with opened(app.directory / f"{app.name}.duckdb", app.name, retry_for(30)):
        app.produce(*payments(1000, 1500))
        app.produce({"id": "open", "question": "outcome", "value": "hold"}, topic="labels")
        run.await_log("waiting for another process")
    for table, count in {"decisions": 1502, "trace": 4 * 1501 + 1, "labels": 1}.items():
        await_rows(app, table, count)

    published = sorted((d["case"], d["revision"], d["head"]) for d in app.read(count=1502))
    assert ask(app, "select case_id, revision, head from decisions order by all") == published
    links = sorted(key for message in app.messages("trace") if "/v" not in (key := message.key().decode()))
    assert ask(app, "select case_id || '/' || seq from trace order by all") == [(key,) for key in links]
    assert ask(app, "select count(*) from decisions join trace on head = hash") == [(1502,)]
    assert ask(app, "select value, revised from labels") == [("hold", True)]
    (report,) = vouchline("report", app.address, "--json").json()
    assert report["time"][0]["count"] == 1501
    assert {"kind": "dead letter", "name": "event", "count": 1} in report["safeguards"]
    assert run.log.read_text().count("waiting for another process") == 1


@pytest.mark.soak
def test_explain_joins_the_store_to_the_rest_of_the_topic_and_a_new_topic_is_read_from_its_start(deploy):
    app = deploy(PAYMENTS)
    store = app.directory / f"{app.name}.duckdb"
    run = app.run(skip=["windows"]).await_log("sink-0: ready")
    app.produce(*payments(0, 2))
    await_rows(app, "trace", 8)
    assert run.stop() == 0
    run = app.run()
    app.produce(*payments(2, 3))
    cases = {decision["id"]: decision["case"] for decision in app.read(count=3)}
    run.kill()
    app.produce(None, topic="trace", key=f"{cases['p1']}/v0", partition=chain.partition_of(cases["p1"]))

    assert app.command("explain", "p2", "--json").json()[0]["case"] == cases["p2"]
    assert "erased" in app.command("explain", "p1").stdout
    alone = vouchline("explain", app.address, "p1", "--store", store, "--json")
    assert alone.json()[0]["case"] == cases["p1"]
    with duckdb.connect(store) as db:  # only the store has this, so it shows which was read
        db.execute("update _values set payloads = ['{}'] where id = 'p0'")
    assert app.command("explain", "p0").returncode == 1

    admin = AdminClient({"bootstrap.servers": app.bootstrap})
    admin.delete_topics([app.topic("trace")])[app.topic("trace")].result()
    eventually(lambda: app.topic("trace") not in admin.list_topics().topics)
    app.create_topics()
    assert app.command("explain", "p0").returncode == 2
    app.run("--only", "sink")
    app.produce(None, topic="trace", key=f"{cases['p1']}/v0", partition=chain.partition_of(cases["p1"]))
    eventually(lambda: ask(app, "select id from events") == [("p0",)])


def test_explain_finds_a_case_that_is_newer_than_all_of_the_store(deploy):
    app = deploy(PAYMENTS)
    app.run()
    sink = app.run("--only", "sink")
    await_rows(app, "catalogs", 1)
    sink.stop()
    app.produce(*payments(0, 1))
    app.read(count=1)
    assert app.command("explain", "p0").returncode == 0
