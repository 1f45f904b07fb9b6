"""Saying which guarantees are weaker on topics that lack the settings which we ask for."""

from collections.abc import Iterator, Mapping

from vouchline.streams.admin.compaction import DEADLINE, HOLDING_VALUES, settings_of
from vouchline.streams.kafka.connection import REQUEST_TIMEOUT
from vouchline.streams.kafka.reader import Reader
from vouchline.streams.kafka.topics import BATCH_OVERHEAD, DAY, SETTINGS, Topics


def weaker_guarantees(reader: Reader, topics: Topics) -> Iterator[str]:
    """A sentence for each. A service may have refused a setting or ignored it, or an administrator left it out."""
    actual = settings_of(reader, topics, HOLDING_VALUES)
    if late := [short for short in actual if int(actual[short].get(DEADLINE, 2**63 - 1)) > 7 * DAY]:
        yield (
            f"the erasure deadline of 7 days does not hold, as {DEADLINE} is longer or absent on "
            f"{', '.join(topics[short] for short in late)}: erased values stay on Kafka's disks until it compacts them"
        )
    if _excess("trace", actual["trace"], "min.compaction.lag.ms", default=0) < 0:
        yield (
            f"{topics['trace']} may be compacted within an hour, as min.compaction.lag.ms is shorter or absent: "
            "a link that is written over while the notary is down may go unnoticed"
        )
    if _excess("_state", actual["_state"], "delete.retention.ms", default=DAY) < 0:
        yield (
            f"{topics['_state']} has a delete.retention.ms of under a day: "
            "delete a worker's state directory if it has been stopped for longer than that"
        )
    if actual["trace"].get("min.insync.replicas") == "1" and _replicas(reader, topics["trace"]) >= 3:
        yield f"{topics['trace']} has min.insync.replicas=1: what only one broker has taken is lost with that broker"
    if topics.max_bytes + BATCH_OVERHEAD < SETTINGS["trace"]["max.message.bytes"]:
        yield f"max.message.bytes lets a record have only {topics.max_bytes:,} bytes: a larger case is a dead letter"


def _replicas(reader: Reader, topic: str) -> int:
    return len(reader.admin.list_topics(timeout=REQUEST_TIMEOUT).topics[topic].partitions[0].replicas)


def _excess(short: str, settings: Mapping[str, str], name: str, default: int) -> int:
    """By how much a topic's setting is above ours. `default` is Kafka's, for a broker that does not show it."""
    ours: int = SETTINGS[short][name]
    return int(settings.get(name, default)) - ours
