"""An app's topics: their names, their settings, and the partition on which a key lives."""

import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from confluent_kafka import KafkaError, KafkaException, murmur2
from confluent_kafka.admin import AdminClient, ConfigResource
from confluent_kafka.cimpl import NewTopic

from vouchline.processors.engine.compiled_app import CompiledApp
from vouchline.schemas.errors import Unavailable, VouchlineError
from vouchline.schemas.records import FORMAT
from vouchline.schemas.values import dump, parse
from vouchline.streams.kafka.acl_errors import Denied, needing, refused
from vouchline.streams.kafka.batch import Outgoing
from vouchline.streams.kafka.connection import REQUEST_TIMEOUT, explained
from vouchline.streams.kafka.reader import Reader, TopicPartitionKey

DEFAULT_PARTITIONS = 4
DAY = 86_400_000
LAYOUT = b"layout"
"""The key, on the catalogs topic, of the partition count that the app was created with."""

_LOG = {"cleanup.policy": "delete", "max.message.bytes": 4 << 20}
_TABLE = _LOG | {
    "cleanup.policy": "compact",
    "max.compaction.lag.ms": 7 * DAY,
    "delete.retention.ms": DAY,
    "unclean.leader.election.enable": "false",
}
# A tombstone on the trace shows that values were erased and not lost, so it stays.
_TRACE = _TABLE | {"min.compaction.lag.ms": DAY // 24, "delete.retention.ms": 36_500 * DAY}

SETTINGS: dict[str, Mapping[str, Any]] = {
    "events": _LOG,
    "decisions": _LOG,
    "reviews": _TABLE,
    "labels": _LOG,
    "dead": _TABLE,
    "trace": _TRACE,
    "drift": _TABLE,
    "calibration": _LOG,
    "checkpoints": _TABLE | {"segment.bytes": 8 << 20},
    "erasures": _TABLE,
    "knowledge": _TABLE,
    "runs": _TABLE | {"delete.retention.ms": _TRACE["delete.retention.ms"]},
    "_leaves": _LOG | {"retention.ms": -1, "retention.bytes": -1, "compression.type": "zstd"},
    "_trees": _TABLE | {"segment.bytes": 8 << 20},
    "_catalogs": _TABLE,
    "_state": _TABLE,
    "_offsets": _TABLE | {"segment.bytes": 8 << 20},
    "_inbox": _LOG,
    "_decision": _LOG,
    "_check": _LOG,
    "_dispatch": _LOG,
    "_gate": _LOG,
    "_repair": _LOG,
    "_models": _TABLE | {"max.compaction.lag.ms": DAY},
    # Workers hold only the newest lessons, and read the whole topic when they start.
    "_lessons": _TABLE
    | {"cleanup.policy": "compact,delete", "retention.ms": -1, "retention.bytes": 64 << 20, "segment.bytes": 16 << 20},
    "_joined": _LOG,
    "_skips": _LOG,
    "_summaries": _LOG,
    "_windows": _LOG,
    # They are rewritten twice a second and read whole at each start, so compaction must reach them soon.
    "_tumbling": _TABLE | {"segment.bytes": 8 << 20},
    "_hopping": _TABLE | {"segment.bytes": 8 << 20},
}
_IN_ONE_ORDER: tuple[str, ...] = ("drift", "calibration", "_catalogs", "_gate", "_models", "_lessons", "_offsets")
_IN_ONE_ORDER += ("_summaries", "_windows", "_tumbling", "_hopping", "checkpoints", "erasures", "knowledge", "runs")
_BY_PARTITION = (
    "trace",
    "decisions",
    "reviews",
    "dead",
    "_state",
    "_inbox",
    "_decision",
    "_check",
    "_dispatch",
    "_repair",
    "_leaves",
    "_trees",
)
_KEEPING = ("retention.ms", "retention.bytes")
_OVERHEAD = 1024  # of a record batch, with room to spare


def names_of(app: CompiledApp) -> dict[str, str]:
    return {short: f"{app.name}.{short}" for short in SETTINGS} | (
        {"events": app.events_topic} if app.events_topic else {}
    )


@dataclass(frozen=True)
class Topics:
    names: Mapping[str, str]
    partitions: int
    max_bytes: int
    """The largest record that every topic we write takes."""

    def __getitem__(self, short: str) -> str:
        return self.names[short]

    @property
    def written(self) -> list[str]:
        """All but the inputs."""
        return [name for short, name in self.names.items() if short not in ("events", "labels")]

    @property
    def global_partition(self) -> int:
        """The partition of the changelog that holds the state of gates and budgets."""
        return self.partitions

    @property
    def state_owners(self) -> list[TopicPartitionKey]:
        """For each partition of the changelog, the place whose reader holds it."""
        return [*((self["_inbox"], partition) for partition in range(self.partitions)), (self["_gate"], 0)]

    def partition_for(self, key: str) -> int:
        """Where Kafka's Java client puts `key`, among the partitions that the app was created with."""
        return murmur2(key.encode(), self.partitions)

    def tombstone(self, short: str, key: str) -> Outgoing:
        """On the key's home, where its record is also after partitions were added."""
        return self[short], None, key.encode(), self.partition_for(key), None


def prepare(reader: Reader, app: CompiledApp, partitions: int | None = None) -> Topics:
    """Create the topics that are missing, and refuse those that would lose data."""
    names, cluster = names_of(app), reader.admin.list_topics(timeout=REQUEST_TIMEOUT)
    counts = {short: len(cluster.topics[name].partitions) for short, name in names.items() if name in cluster.topics}
    missing = {short: name for short, name in names.items() if short not in counts}
    reader.require("Describe", missing.values())  # a topic that we may not see looks like one that is not there
    fixed = _layout(reader, names) if "_catalogs" in counts else None
    count = fixed or counts.get("_inbox") or partitions or counts.get("events") or DEFAULT_PARTITIONS
    if partitions and partitions != count:
        raise VouchlineError(f"{app.name} was created with {count} partitions, and its state is spread by that count")
    for short in _BY_PARTITION:
        if counts.get(short, needed := partitions_of(short, count)) < needed:
            raise VouchlineError(f"{names[short]} has {counts[short]} partitions, and {app.name} needs {needed}")

    max_bytes = _vet(reader.admin, {short: names[short] for short in counts})
    if missing:
        alone = _create(reader.admin, missing, count, min(3, len(cluster.brokers)))
        _await(reader, set(missing.values()))
        if not alone:
            return prepare(reader, app, partitions)  # another process was creating them too
    if not fixed:
        with suppress(Denied):  # one who may only read leaves it to the first worker
            reader.require("Write", [names["_catalogs"]])
            producer = reader.connection.producer({})
            producer.produce(names["_catalogs"], dump({"format": FORMAT, "partitions": count}), LAYOUT, 0)
            producer.flush(REQUEST_TIMEOUT)
    return Topics(names, count, max_bytes - _OVERHEAD)


def partitions_of(short: str, partitions: int) -> int:
    return 1 if short in _IN_ONE_ORDER else partitions + (short == "_state")


def _layout(reader: Reader, names: Mapping[str, str]) -> int | None:
    stored = reader.latest(names["_catalogs"]).get(LAYOUT)
    layout = parse(stored) if stored else {}
    if layout.get("format", FORMAT) > FORMAT:
        raise VouchlineError(f"{names['_catalogs']} was written by a later release of Vouchline; upgrade this one")
    count: int | None = layout.get("partitions")
    return count


def _await(reader: Reader, names: set[str]) -> None:
    """A broker confirms a topic before it knows it, and knows it before it serves it."""
    deadline = time.monotonic() + 3 * REQUEST_TIMEOUT
    while not names <= (known := reader.admin.list_topics(timeout=REQUEST_TIMEOUT).topics).keys():
        if time.monotonic() > deadline:
            raise Unavailable(f"the topic {min(names - known.keys())} was created, and does not appear")
        time.sleep(0.02)
    reader.ends((name, partition) for name in names for partition in known[name].partitions)


def _create(admin: AdminClient, names: Mapping[str, str], partitions: int, replicas: int) -> bool:
    """Whether none of them was there yet."""
    safety = {"min.insync.replicas": 2} if replicas == 3 else {}
    topics = [
        NewTopic(
            name,
            partitions_of(short, partitions),
            replicas,
            config={setting: str(value) for setting, value in {**SETTINGS[short], **safety}.items()},
        )
        for short, name in names.items()
    ]
    errors = {name: future.exception() for name, future in admin.create_topics(topics).items()}
    for name, error in errors.items():
        if refused(error):
            raise Denied("Create", "Topic", name, "have an administrator create what `vouchline topics APP` lists")
        if isinstance(error, KafkaException) and error.args[0].code() != KafkaError.TOPIC_ALREADY_EXISTS:
            raise VouchlineError(f"cannot create the topic {name}: {explained(error)}")
    return not any(errors.values())


def _vet(admin: AdminClient, names: Mapping[str, str]) -> int:
    """The smallest size limit of these topics. The events topic is its owner's business."""
    resources = {short: ConfigResource("topic", name) for short, name in names.items() if short != "events"}
    described = admin.describe_configs(list(resources.values()), request_timeout=REQUEST_TIMEOUT) if resources else {}
    limit = int(str(_LOG["max.message.bytes"]))
    for short, resource in resources.items():
        with needing("DescribeConfigs", names[short]):
            actual = {setting: entry.value for setting, entry in described[resource].result().items()}
        for setting in ("cleanup.policy", "unclean.leader.election.enable", *_KEEPING * (short == "_leaves")):
            needed = str(SETTINGS[short].get(setting, ""))
            if needed and sorted(actual.get(setting, needed).split(",")) != needed.split(","):
                raise VouchlineError(
                    f"the topic {names[short]} has {setting}={actual[setting]}, under which Kafka would destroy "
                    f"records that must stay; set {setting}={needed}"
                )
        limit = min(limit, int(actual["max.message.bytes"]))
    return limit
