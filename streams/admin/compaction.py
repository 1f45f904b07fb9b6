"""Having Kafka drop replaced records from its disks: by the topics' deadline, or at once."""

import logging
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress

from confluent_kafka import KafkaException
from confluent_kafka.admin import AlterConfigOpType, ConfigEntry, ConfigResource

from vouchline.schemas.errors import VouchlineError
from vouchline.streams.kafka.acl_errors import Denied, refused
from vouchline.streams.kafka.connection import REQUEST_TIMEOUT, Connection, explained
from vouchline.streams.kafka.reader import Reader, TopicPartitionKey
from vouchline.streams.kafka.topics import OPTIONAL, SETTINGS, Topics
from vouchline.streams.kafka.transaction import one_off

HOLDING_VALUES = ("trace", "reviews", "dead", "_state", "_lessons", "knowledge", "runs")
DEADLINE = "max.compaction.lag.ms"
_HASTE = {DEADLINE: "1001", "min.compaction.lag.ms": "0", "file.delete.delay.ms": "0"}
_KAFKAS_OWN = {"min.compaction.lag.ms": 0, "file.delete.delay.ms": 60_000}
_ROLL_EVERY = 600.0

log = logging.getLogger("vouchline")


def settings_of(reader: Reader, topics: Topics, shorts: Sequence[str]) -> dict[str, dict[str, str]]:
    """The settings of those of these topics that exist. They are empty where we may not read them."""
    resources = {short: ConfigResource("topic", topics[short]) for short in _existing(reader, topics, shorts)}
    described = reader.admin.describe_configs(list(resources.values()), request_timeout=REQUEST_TIMEOUT)
    return {
        short: {}
        if described[one].exception()
        else {name: entry.value for name, entry in described[one].result().items()}
        for short, one in resources.items()
    }


def _existing(reader: Reader, topics: Topics, shorts: Sequence[str]) -> list[str]:
    """`shorts` without the optional topics that are absent now."""
    existing = reader.existing(topics[short] for short in shorts)
    return [short for short in shorts if short not in OPTIONAL or topics[short] in existing]


def _places(reader: Reader, topics: Topics) -> list[TopicPartitionKey]:
    return [place for short in _existing(reader, topics, HOLDING_VALUES) for place in reader.places(topics[short])]


def keep_rolling(connection: Connection, topics: Topics, app: str) -> None:
    """On a partition where nothing is written, the deadline would never come."""

    def roll() -> None:
        time.sleep(_ROLL_EVERY / 10)
        while True:
            with suppress(VouchlineError, KafkaException):  # the workers tell of a broker that is away
                one_off(connection, topics, f"{app}.roll").roll(_places(Reader(connection), topics))
            time.sleep(_ROLL_EVERY)

    threading.Thread(target=roll, daemon=True).start()


def compact(reader: Reader, topics: Topics, app: str, seconds: float) -> set[str]:
    """Returns the topics on which compaction has passed all that was written before the call.

    It drops aborted records too, so one that is gone shows how far it has come.
    """
    transactions, deadline = one_off(reader.connection, topics, f"{app}.roll"), time.monotonic() + seconds
    with _hastened(reader, topics) as hastened:
        places = _places(reader, topics)
        marks = transactions.roll(places)
        while hastened and marks and time.monotonic() < deadline:
            time.sleep(1.1)
            transactions.roll(marks)
            marks = reader.holding(marks)
    compacted = {topic for topic, _ in places} - {topic for topic, _ in marks}
    return {short for short in HOLDING_VALUES if topics[short] in compacted}


@contextmanager
def _hastened(reader: Reader, topics: Topics) -> Iterator[bool]:
    """Settings that a killed or concurrent command has left hastened go back to the app's defaults."""
    usual = {
        short: found
        if found.get(DEADLINE, _HASTE[DEADLINE]) != _HASTE[DEADLINE]
        else {**_KAFKAS_OWN, **SETTINGS[short]}
        for short, found in settings_of(reader, topics, HOLDING_VALUES).items()
    }
    problem = None
    try:
        if problem := _alter(reader, topics, dict.fromkeys(usual, _HASTE)):
            log.warning("compaction cannot be hastened: %s", problem)
        yield not problem
    finally:
        if _alter(reader, topics, usual) and not problem:
            log.error("the topics' compaction settings could not be put back; `vouchline erase --finish` tries again")


def _alter(reader: Reader, topics: Topics, settings: Mapping[str, Mapping[str, object]]) -> str | None:
    problem = None
    resources = [
        ConfigResource(
            "topic",
            topics[short],
            incremental_configs=[
                ConfigEntry(n, str(own[n]), incremental_operation=AlterConfigOpType.SET) for n in _HASTE
            ],
        )
        for short, own in settings.items()
    ]
    for resource, future in reader.admin.incremental_alter_configs(resources).items():
        if isinstance(error := future.exception(), KafkaException):
            problem = problem or (
                str(Denied("AlterConfigs", "Topic", resource.name)) if refused(error) else explained(error)
            )
    return problem
