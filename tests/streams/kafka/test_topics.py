import pytest
from confluent_kafka.admin import (
    AdminClient,
    AlterConfigOpType,
    ConfigEntry,
    ConfigResource,
    NewPartitions,
    NewTopic,
)

from tests.apps import COUNTING, PAYMENTS, values
from tests.deployment import eventually
from vouchline.streams.kafka.topics import Topics


@pytest.fixture
def admin(broker):
    return AdminClient({"bootstrap.servers": broker.bootstrap})


def test_a_key_lives_where_the_java_client_puts_it():
    # Utils.murmur2 of these keys, from Apache Kafka's UtilsTest
    hashes = {"21": -973932308, "foobar": -790332482, "a-little-bit-long-string": -985981536, "abc": 479470107}
    assert {key: Topics({}, 12, 0).partition_for(key) for key in hashes} == {
        k: (h & 0x7FFFFFFF) % 12 for k, h in hashes.items()
    }


def test_topics_are_created_with_settings_that_keep_the_trace(deploy, admin):
    app = deploy(PAYMENTS).create_topics()
    for short in ("trace", "reviews", "dead", "_state"):
        (described,) = admin.describe_configs([ConfigResource("topic", app.topic(short))]).values()
        assert described.result()["cleanup.policy"].value == "compact"
        assert described.result()["max.compaction.lag.ms"].value == str(7 * 24 * 3600 * 1000)


@pytest.mark.parametrize(
    "short, setting, value",
    [("trace", "cleanup.policy", "compact,delete"), ("decisions", "cleanup.policy", "compact")],
)
def test_run_refuses_a_topic_that_would_lose_records(deploy, admin, short, setting, value):
    app = deploy(PAYMENTS)
    admin.create_topics([NewTopic(app.topic(short), 4, config={setting: value})])[app.topic(short)].result()
    refused = app.command("run")
    assert refused.returncode == 2
    assert f"{app.topic(short)} has {setting}={value}" in refused.stderr


@pytest.mark.soak
def test_adding_partitions_moves_no_key_away_from_its_history(deploy, admin):
    app = deploy(COUNTING)
    run = app.run("--partitions", "2")
    app.produce(*({"id": f"a{n}", "payer": f"p{n}"} for n in range(20)))
    app.read(count=20)
    run.stop()
    grown = [NewPartitions(app.topic(short), 5) for short in ("events", "_state", "_inbox", "trace")]
    for future in admin.create_partitions(grown).values():
        future.result()
    assert "was created with 2 partitions" in app.command("run", "--partitions", "5").stderr
    app.run(state="elsewhere")
    app.produce(*({"id": f"b{n}", "payer": f"p{n}"} for n in range(20)))
    assert values(app.read(count=40), "before") == {f"{ab}{n}": str(int(ab == "b")) for ab in "ab" for n in range(20)}


def test_the_trace_verifies_and_state_is_restored_after_the_broker_has_compacted_them(deploy, admin):
    app = deploy(COUNTING)
    run = app.run("--partitions", "1")
    eager = {"min.compaction.lag.ms": "0", "segment.ms": "100", "min.cleanable.dirty.ratio": "0"}
    changes = [ConfigEntry(name, v, incremental_operation=AlterConfigOpType.SET) for name, v in eager.items()]
    for short in ("trace", "_state"):
        resource = ConfigResource("topic", app.topic(short), incremental_configs=changes)
        admin.incremental_alter_configs([resource])[resource].result()
    app.produce({"id": "first", "payer": "p"})
    link = app.messages("trace", 5)[1]
    app.produce(link.value(), topic="trace", key=link.key())  # the same again: compaction drops the earlier one
    sent = ["first"]

    def compacted():
        sent.append(f"e{len(sent)}")
        app.produce({"id": sent[-1], "payer": "p"})
        keys = [record["key"] for record in app.command("tail", "--topic", "trace", "--no-follow").json()]
        return keys.count(link.key().decode()) == 1

    eventually(compacted)
    app.read(count=len(sent))
    run.stop()
    app.run(state="elsewhere")
    app.produce({"id": "last", "payer": "p"})
    assert values(app.read(count=len(sent) + 1), "before")["last"] == str(len(sent))
    assert app.audit("verify") == app.audit("replay") == {"ok": len(sent) + 1}
