"""Added partitions, lost offsets and a full disk, as docs/reference/failures.md tells of them."""

import resource
import time

import psutil
import pytest
from confluent_kafka import TopicPartition
from confluent_kafka.admin import NewPartitions

from tests.apps import COUNTING, PAYMENTS, values
from tests.deployment import eventually
from tests.kafka import reader_of
from vouchline.processors.app.app import compiled
from vouchline.sinks.duckdb.database import opened
from vouchline.sinks.duckdb.errors import StoreUnwritable
from vouchline.sinks.duckdb.loader import Load
from vouchline.streams.consumer.offset_backup import OffsetBackup
from vouchline.streams.kafka.topics import OPTIONAL, SETTINGS, prepare


def payments(start, end, **fields):
    return [{"id": f"p{n}", "amount": 1, **fields} for n in range(start, end)]


def done(futures):
    for future in futures.values():
        future.result()


def expire(app, short, before=-1):
    """As retention does. By default, all of the first partition."""
    admin = reader_of(app).admin
    done(admin.delete_records([TopicPartition(app.topic(short), 0, before)]))


def rows(app, sql):
    return app.command("query", sql, "--json").json()


@pytest.mark.soak
def test_partitions_added_to_every_topic_of_a_running_app_lose_nothing(deploy):
    app = deploy(PAYMENTS).create_topics(2, OPTIONAL)
    (app.directory / "client.properties").write_text("topic.metadata.refresh.interval.ms=500\n")
    run = app.run(skip=[])
    app.produce(*payments(0, 20, note="unsure"), *[b"junk"] * 10)
    app.read(count=20), app.read("dead", 10), app.read("_hopping", 1)
    admin = reader_of(app).admin
    done(admin.create_partitions([NewPartitions(app.topic(short), 5) for short in SETTINGS]))
    reader = reader_of(app)
    eventually(lambda: all(len(reader.places(app.topic(short))) == 5 for short in SETTINGS))
    app.reconnect()
    app.produce(*payments(0, 20, note="unsure"), *payments(20, 40), partition=4)
    ruling = {"question": "outcome", "value": "pay"}
    app.produce(*({"id": f"p{n}", **ruling} for n in range(20)), topic="labels", partition=3)
    assert app.skips(20) == ["repeat"] * 20
    assert len({(decision["id"], decision["revision"]) for decision in app.read(count=60)}) == len(app.read()) == 60

    assert app.command("redrive").returncode == 0
    for short, count in {"reviews": 40, "dead": 30}.items():
        messages = app.messages(short, count)
        assert len({(one.key(), one.partition()) for one in messages}) == len({one.key() for one in messages})
    eventually(lambda: rows(app, "select count(*) n from decisions") == [{"n": 60}])
    eventually(lambda: app.read("_hopping")[-1]["reached"].get("4"))
    assert app.audit() == {"ok": 40}
    assert "starting it again" not in run.log.read_text()

    # While that role is up, which is slow to start: summaries that are deleted while it is away.
    (windows := run.worker("windows-0")).suspend()
    app.produce(*payments(40, 41))
    app.read(count=61)
    app.produce(*payments(41, 42))
    app.read(count=62)
    expire(app, "_summaries")
    windows.kill()
    app.produce(*payments(42, 43))
    run.await_log(r"deleted offsets \d+ to \d+ of \S+_summaries.*The windows lack those cases")


@pytest.mark.soak
def test_expired_offsets_double_nothing_and_deleted_events_leave_a_dead_letter(deploy):
    # With a horizon this short, only the offsets keep an event from being decided again.
    app = deploy(COUNTING.replace('time="at"', 'time="at", horizon=timedelta(milliseconds=1)')).create_topics(1)
    run = app.run()
    app.produce(*payments(0, 5, payer="p"))
    app.read(count=5)
    run.stop()
    admin = reader_of(app).admin
    eventually(lambda: not admin.delete_consumer_groups([app.name])[app.name].exception())
    app.produce(*payments(5, 8, payer="p"))
    app.produce(*payments(0, 3), topic="labels")
    expire(app, "labels")
    run = app.run().await_log("has forgotten offsets")
    assert [decision["answers"]["before"]["value"] for decision in app.read(count=8)] == list("01234567")
    app.read("dead", 1)
    run.stop()

    app.produce(*payments(8, 12, payer="p"))
    expire(app, "events", 10)
    app.run().await_log(f"deleted offsets 8 to 9 of {app.topic('events')}")
    assert list(values(app.read(count=10), "before"))[8:] == ["p10", "p11"]
    letters = app.read("dead", 2)
    assert [(one["kind"], one["origin"]["topic"], one["origin"]["offset"]) for one in letters] == [
        ("gap", app.topic("labels"), 0),
        ("gap", app.topic("events"), 8),
    ]
    app.produce(*payments(8, 10, payer="p"))
    assert len(values(app.read(count=12), "before")) == len(app.read()) == 12
    assert app.command("redrive").returncode == 0 and app.command("dead").json() == []


def test_after_a_log_has_lost_its_end_events_are_read_again_and_cases_are_not(deploy):
    app = deploy(PAYMENTS).create_topics(1, ["_gate"])
    for short in ("events", "_gate"):
        app.produce(*payments(0, 3), topic=short)
    reader, reached = reader_of(app), {(app.topic("events"), 0): 9, (app.topic("_gate"), 0): 9}
    starts = OffsetBackup(reader, prepare(reader, compiled(app.load())), app.name).resume(reached, reached)
    assert starts == {(app.topic("events"), 0): 0, (app.topic("_gate"), 0): 3}


@pytest.mark.soak
def test_running_roles_that_retention_overtakes_say_what_they_missed(deploy):
    app = deploy(PAYMENTS).create_topics(1)
    run = app.run(skip=["windows"]).await_log("sink-0: ready")
    app.produce(*payments(0, 2))
    eventually(lambda: len(rows(app, "from decisions")) == 2)
    frozen = [run.worker("pipeline-0"), run.worker("sink-0")]
    for worker in frozen:
        worker.suspend()
    time.sleep(0.6)  # until the fetches that they had sent are answered
    app.produce(*payments(2, 6))
    expire(app, "events", 5)
    (first,) = reader_of(app).ends([(app.topic("decisions"), 0)]).values()
    app.produce(*[b"unread"] * 3, topic="decisions")
    expire(app, "decisions")
    for worker in frozen:
        worker.resume()
    assert "offsets 2 to 4 of" in app.read("dead", 1)[0]["reason"]
    eventually(lambda: rows(app, "select id from decisions") == [{"id": id} for id in ("p0", "p1", "p5")])
    (missed,) = rows(app, "from unreadable")
    assert (missed["topic"], missed["kafka_offset"]) == (app.topic("decisions"), first)
    assert missed["problem"] in run.log.read_text() and "starting it again" not in run.log.read_text()


@pytest.mark.skipif(not hasattr(psutil.Process, "rlimit"), reason="only Linux limits another process")
@pytest.mark.soak
def test_a_full_disk_stops_only_the_sink_which_then_goes_on_where_it_was(deploy):
    app = deploy(PAYMENTS).create_topics(1)
    run = app.run(skip=["windows"])
    app.produce(*payments(0, 10))
    eventually(lambda: ": ready, loading" in run.log.read_text() and len(rows(app, "from decisions")) == 10)
    run.worker("sink-0").rlimit(psutil.RLIMIT_FSIZE, (30_000, 30_000))
    app.produce(*payments(10, sent := 500))
    run.await_log("cannot write the store .*File too large")

    heads = sorted(decision["head"] for decision in app.read(count=sent))
    eventually(lambda: len(rows(app, "select 1 from trace")) >= 4 * sent and len(rows(app, "from decisions")) >= sent)
    assert sorted(row["head"] for row in rows(app, "from decisions")) == heads
    assert len(rows(app, "select 1 from trace")) == 4 * sent
    assert "Traceback" not in run.log.read_text() and "pipeline-0 ended" not in run.log.read_text()


@pytest.mark.parametrize("room", [20_000, 400_000])
def test_a_store_whose_own_files_cannot_grow_keeps_its_rows_and_offsets_together(tmp_path, room):
    def load():
        with opened(tmp_path / "app.duckdb", "app", bool, write=True) as store:
            start, some = store.offsets().get(source, 0), Load(None, "")
            assert store.all("select count(*), count(distinct kafka_offset) from unreadable") == [(start, start)]
            for offset in range(start, start + room // 2000):
                some.unreadable("topic", 0, offset, "x" * 1000)
            some.commit(store, {source: start + room // 2000})
        return start

    source, limits = ("topic", "id", 0), resource.getrlimit(resource.RLIMIT_FSIZE)
    load()
    resource.setrlimit(resource.RLIMIT_FSIZE, (room, limits[1]))
    try:
        with pytest.raises(StoreUnwritable, match="File too large"):
            for _ in range(20):
                load()
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert 0 < load() < load()
