"""An app has only the internal topics that it needs, and a deploy that changes what it needs strands nothing."""

import json

import pytest
from confluent_kafka.admin import NewTopic

from tests.apps import PAYMENTS, values
from tests.deployment import eventually, here
from tests.kafka import delete, notarised, reader_of
from vouchline.processors.app.app import compiled
from vouchline.streams.admin import compaction
from vouchline.streams.kafka.topics import OPTIONAL, prepare
from vouchline.streams.local.broker import LocalBroker

PUBLIC = {"events", "decisions", "reviews", "labels", "dead", "trace", "drift", "calibration", "checkpoints"}
PUBLIC |= {"erasures", "knowledge", "runs"}
ALWAYS = PUBLIC | {"_catalogs", "_state", "_offsets", "_inbox", "_joined", "_skips", "_summaries", "_windows"}
SPLIT, NOTARY, WINDOWS = {"_decision", "_check", "_dispatch"}, {"_leaves", "_trees"}, {"_tumbling", "_hopping"}
LEARNING = {"_gate", "_models", "_lessons"}

LEARNED = """
from vouchline.deciders import Proposal

class Always:
    def __init__(self, low):
        self.low, self.fingerprint = low, f"always:{low}"

    def propose(self, task, rows):
        return [Proposal.best_of({"low": self.low, "high": 1 - self.low}) for row in rows]

risk = app.question("risk", Literal["low", "high"])
risk.learn(reads=["note"], min_confidence=0.9, audit=0, using=Always(0.99))
"""
SLOW = LEARNED.replace("using=Always(0.99)", "using=Always(0.6), slow=Always(0.01)")
LIMITED = 'outcome.limit("pay", to=1, within=timedelta(days=36500), otherwise="hold")\n'


def topics_of(app):
    listed = reader_of(app).admin.list_topics(timeout=10).topics
    return {name.removeprefix(f"{app.name}.") for name in listed if name.startswith(f"{app.name}.")}


def notice_new_topics_soon(app):
    with (app.directory / "client.properties").open("a") as properties:
        properties.write("topic.metadata.refresh.interval.ms=500\n")


def payments(*ids):
    return [{"id": id, "amount": 5} for id in ids]


@pytest.mark.parametrize(
    "addition, without, expected",
    [
        ("", [], SPLIT | NOTARY | WINDOWS),
        ("", ["split"], NOTARY | WINDOWS),
        ("", ["split", "notary", "windows"], set()),
        (LIMITED, ["split", "notary", "windows"], {"_gate"}),
        (LEARNED, ["split", "notary"], LEARNING | WINDOWS),
        (SLOW, [], OPTIONAL),
    ],
    ids=["rules", "fused", "bare", "limit", "learned", "slow"],
)
def test_the_administrators_list_has_what_the_app_can_need(deploy, addition, without, expected):
    app = deploy(PAYMENTS + addition, bootstrap="unused")
    listed = here("topics", app.address, *(f"--without={one}" for one in without)).stdout.splitlines()
    assert {line.split()[1] for line in listed} == set(map(app.topic, ALWAYS | expected | {"_resolutions", "_desk"}))


def test_an_app_of_rules_works_with_no_optional_topic(deploy, tmp_path):
    app = deploy(PAYMENTS)
    run = app.run()
    app.produce(*payments("a", "b"))
    app.read(count=2)
    assert app.audit("verify") == app.audit("replay") == {"ok": 2}
    assert "no earlier model" in app.command("rollback").stderr
    assert "has not signed" in app.command("checkpoint").stderr

    erased = app.command("erase", "--case", "a", "--wait", "0", "--state-dir", app.directory / "state", "--json")
    assert erased.returncode == 0
    places = {*erased.json()[0]["removed"], *erased.json()[0]["left"]}
    assert app.topic("trace") in places and not places & set(map(app.topic, OPTIONAL))
    assert "moved 2 cases" in app.command("archive", tmp_path / "archive", "--before", "2100-01-01").stdout

    assert topics_of(app) == ALWAYS
    assert "Kafka:" not in run.log.read_text()


@pytest.mark.parametrize(
    "addition, flags, parked_on, created",
    [
        ("", ["--only", "extraction"], "_decision", SPLIT),
        pytest.param(SLOW, ["--skip", "repair"], "_repair", LEARNING | {"_repair"}, marks=pytest.mark.soak),
    ],
    ids=["split", "slow"],
)
def test_a_worker_finishes_cases_on_a_topic_that_was_created_after_it_started(
    deploy, addition, flags, parked_on, created
):
    """The old worker never restarts, as when a rolling deploy is called off."""
    old = deploy(PAYMENTS)
    notice_new_topics_soon(old)
    old_run = old.run()
    old_run.worker("pipeline-0").suspend()
    new = deploy(PAYMENTS + addition, name=old.name)
    new_run = new.run(*flags).await_log("ready, on partitions 0, 1, 2, 3")
    assert topics_of(old) == ALWAYS | created
    old.produce(*payments("a", "b", "c"))
    old.messages(parked_on, 3)
    new_run.stop()
    assert old.read() == []

    old_run.worker("pipeline-0").resume()
    assert values(old.read(count=3)) == {"a": "pay", "b": "pay", "c": "pay"}
    assert old.audit() == {"ok": 3} and len(old.read()) == 3
    assert "starting it again" not in old_run.log.read_text()


@pytest.mark.soak
def test_a_limit_that_a_rolling_deploy_adds_is_kept_by_whoever_reads_the_gate(deploy):
    old = deploy(PAYMENTS)
    notice_new_topics_soon(old)
    old_run = old.run()
    new = deploy(PAYMENTS + LIMITED, name=old.name)
    first = new.run("--workers", "2")
    ids = [f"before{number}" for number in range(40)]
    old.produce(*payments(*ids))
    assert sorted(decision["id"] for decision in old.read(count=40)) == sorted(ids)

    old_run.stop()
    new.produce(*payments("fills"))
    new.read(count=41)
    first.stop()
    new.run(state="elsewhere")  # the count is restored from the changelog's last partition
    new.produce(*payments("over"))
    decisions = new.read(count=42)
    assert values(decisions)["over"] == "hold"
    assert list(values([one for one in decisions if one["version"] == new.load().version]).values()).count("pay") == 1


def test_a_notary_that_starts_later_signs_earlier_cases_and_the_loss_of_its_log_is_reported(deploy):
    app = deploy(PAYMENTS)
    run = app.run("--partitions", "1")
    app.produce(*payments("a", "b"))
    app.read(count=2)
    run.stop()
    app.command("keygen")
    notary = app.run("--only", "notary")
    notarised(app, 8)
    notary.stop()
    assert topics_of(app) == ALWAYS | NOTARY
    assert app.command("verify", "--json").json()[-1]["signed"] == 2

    delete(app, "_leaves")
    app.produce(None, topic="checkpoints", key="0")  # so that only the layout tells that there was a notary
    refused = app.command("verify")
    assert refused.returncode == 2 and f"{app.topic('_leaves')} was deleted" in refused.stderr


def test_a_deleted_topic_is_reported_and_created_again_even_if_the_app_has_no_more_need_of_it(deploy):
    app = deploy(PAYMENTS).create_topics(optional=["_repair"])
    delete(app, "_repair")
    assert f"{app.topic('_repair')} was deleted" in app.command("tail", "--no-follow").stderr
    assert topics_of(app) == ALWAYS | {"_repair"}
    assert app.command("tail", "--no-follow").stderr == ""


def test_the_layout_lists_the_topics_that_never_existed_and_one_without_that_list_had_them_all(deploy):
    app = deploy(PAYMENTS).create_topics(1, OPTIONAL - NOTARY)

    def layout():
        return reader_of(app).latest(app.topic("_catalogs"))[b"layout"]

    assert json.loads(layout()) == {"format": 1, "partitions": 1, "uncreated": ["_leaves", "_trees"]}
    app.produce(b'{"format":1,"partitions":1}', topic="_catalogs", key="layout")
    assert "was deleted" in app.command("verify").stderr
    app.create_topics()
    assert topics_of(app) == ALWAYS | OPTIONAL
    assert layout() == b'{"format":1,"partitions":1}'


def test_compaction_reaches_a_topic_that_appears_later(deploy):
    app = deploy(PAYMENTS).create_topics(1)
    reader = reader_of(app)
    topics = prepare(reader, compiled(app.load()))
    assert compaction.settings_of(reader, topics, ["trace", "_lessons"]).keys() == {"trace"}
    app.create_topics(optional=["_lessons"])
    assert "_lessons" in compaction.compact(reader, topics, app.name, 100)


def test_an_optional_topic_that_would_lose_records_is_refused_before_it_is_needed(deploy):
    app = deploy(PAYMENTS).create_topics(1)
    gate = NewTopic(app.topic("_gate"), 1, config={"cleanup.policy": "compact"})
    admin = reader_of(app).admin
    admin.create_topics([gate])[gate.topic].result()
    eventually(lambda: "_gate" in topics_of(app))
    assert f"{gate.topic} has cleanup.policy=compact" in app.command("run").stderr


@pytest.mark.soak
def test_a_broker_that_creates_topics_on_request_is_asked_for_none(deploy, tmp_path):
    with LocalBroker(tmp_path / "kafka", settings={"auto.create.topics.enable": "true"}) as broker:
        app = deploy(PAYMENTS, broker.bootstrap)
        (app.directory / "client.properties").write_text("allow.auto.create.topics=true\n")
        notice_new_topics_soon(app)
        run = app.run()
        app.produce(*payments("a"))
        app.read(count=1)
        assert app.audit("verify") == {"ok": 1}
        assert app.command("erase", "--case", "a", "--state-dir", app.directory / "state").returncode == 0
        run.stop()
        assert topics_of(app) == ALWAYS
