"""Having Kafka drop replaced records from its disks: by the topics' deadline, or at once."""

import logging
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress

from confluent_kafka import KafkaException
from confluent_kafka.admin import AlterConfigOpType, ConfigEntry, ConfigResource

from vouchline.schemas.errors import VouchlineError
from vouchline.streams.admin.resolutions import CONFIGURATION, RESOLUTIONS
from vouchline.streams.kafka.acl_errors import Denied, refused
from vouchline.streams.kafka.connection import REQUEST_TIMEOUT, Connection, explained
from vouchline.streams.kafka.desk_topic import with_desk
from vouchline.streams.kafka.reader import Reader, TopicPartitionKey
from vouchline.streams.kafka.topics import DESK, OPTIONAL, Topics, configuration_of
from vouchline.streams.kafka.transaction import one_off

HOLDING_VALUES = ("trace", "reviews", "dead", RESOLUTIONS, "_state", "_models", "_lessons", "knowledge", "runs", DESK)
"""The compacted topics that hold users' values, which only compaction removes from the broker's disks."""

DEADLINE = "max.compaction.lag.ms"

_HASTENED = {DEADLINE: "1001", "min.compaction.lag.ms": "0", "file.delete.delay.ms": "0"}
"""Settings under which Kafka compacts within seconds. The odd deadline marks them as ours."""

_KAFKA_DEFAULTS = {"min.compaction.lag.ms": 0, "file.delete.delay.ms": 60_000}
_ROLL_SECONDS = 600.0

log = logging.getLogger("vouchline")


def settings_of(reader: Reader, topics: Topics, shorts: Sequence[str]) -> dict[str, dict[str, str]]:
    """The settings of those of these topics that exist. They are empty where we may not read them."""
    resources = {short: ConfigResource("topic", topics[short]) for short in _existing(reader, topics, shorts)}
    described = reader.admin.describe_configs(list(resources.values()), request_timeout=REQUEST_TIMEOUT)
    settings: dict[str, dict[str, str]] = {}
    for short, resource in resources.items():
        entries = {} if described[resource].exception() else described[resource].result()
        settings[short] = {name: entry.value for name, entry in entries.items() if entry.value is not None}
    return settings


def _existing(reader: Reader, topics: Topics, shorts: Sequence[str]) -> list[str]:
    """`shorts` without the optional topics that are absent now."""
    shorts = [short for short in shorts if short in topics.names]
    existing = reader.existing(topics[short] for short in shorts)
    return [short for short in shorts if short not in OPTIONAL or topics[short] in existing]


def _partitions_holding_values(reader: Reader, topics: Topics) -> list[TopicPartitionKey]:
    return [place for short in _existing(reader, topics, HOLDING_VALUES) for place in reader.places(topics[short])]


def keep_rolling(connection: Connection, topics: Topics, app: str) -> None:
    """Start a thread that has Kafka close due segments every few minutes.

    Without it, a partition to which nothing is written would never be compacted, whatever its deadline.
    """

    def roll() -> None:
        time.sleep(_ROLL_SECONDS / 10)
        while True:
            with suppress(VouchlineError, KafkaException):  # the workers report a broker that is down
                reader = Reader(connection)
                places = _partitions_holding_values(reader, with_desk(reader, topics, app))
                one_off(connection, topics, f"{app}.roll").roll(places)
            time.sleep(_ROLL_SECONDS)

    threading.Thread(target=roll, daemon=True).start()


def compact(reader: Reader, topics: Topics, app: str, seconds: float) -> set[str]:
    """Have Kafka compact the topics that hold values now, and wait up to `seconds` for it.

    Returns the short names of those on which compaction has passed all that was written before the call. To see
    that, it writes an aborted record to each partition as a marker, and waits for compaction to drop it.
    """
    transactions = one_off(reader.connection, topics, f"{app}.roll")
    deadline = time.monotonic() + seconds
    with _hastened(reader, topics) as hastened:
        places = _partitions_holding_values(reader, topics)
        markers = transactions.roll(places)
        unmarked = set(places) - markers.keys()
        while hastened and markers and time.monotonic() < deadline:
            time.sleep(1.1)  # just over the hastened deadline
            transactions.roll(markers)
            markers = reader.holding(markers)
        # A service may accept a setting and ignore it. The files that compaction has replaced may then linger.
        actual = settings_of(reader, topics, HOLDING_VALUES)
        obeying = [short for short, settings in actual.items() if settings.items() >= _HASTENED.items()]
    compacted = {topic for topic, _ in places} - {topic for topic, _ in (*markers, *unmarked)}
    return {short for short in obeying if topics[short] in compacted}


@contextmanager
def _hastened(reader: Reader, topics: Topics) -> Iterator[bool]:
    """Hasten compaction within the block, and then put the settings back. Yields whether the broker allowed it."""
    usual: dict[str, Mapping[str, object]] = {}
    for short, settings in settings_of(reader, topics, HOLDING_VALUES).items():
        if settings.get(DEADLINE) in (None, _HASTENED[DEADLINE]):
            # They are unreadable, or a killed or concurrent command has left them hastened.
            usual[short] = {**_KAFKA_DEFAULTS, **(CONFIGURATION if short == RESOLUTIONS else configuration_of(short))}
        else:
            usual[short] = {**_KAFKA_DEFAULTS, **settings}
    problem = None
    try:
        problem = _alter(reader, topics, dict.fromkeys(usual, _HASTENED))
        if problem:
            log.warning("compaction cannot be hastened: %s", problem)
        yield not problem
    finally:
        problem_restoring = _alter(reader, topics, usual)
        if problem_restoring and not problem:
            log.error("the topics' compaction settings could not be put back; `vouchline erase --finish` tries again")


def _alter(reader: Reader, topics: Topics, settings: Mapping[str, Mapping[str, object]]) -> str | None:
    """Set those of each topic's `settings` that hastening changes. Returns the first problem, if there is one."""
    resources = []
    for short, values in settings.items():
        entries = [
            ConfigEntry(name, str(values[name]), incremental_operation=AlterConfigOpType.SET) for name in _HASTENED
        ]
        resources.append(ConfigResource("topic", topics[short], incremental_configs=entries))
    problems = []
    for resource, future in reader.admin.incremental_alter_configs(resources).items():
        error = future.exception()
        if refused(error):
            problems.append(str(Denied("AlterConfigs", "Topic", resource.name)))
        elif isinstance(error, KafkaException):
            problems.append(explained(error))
    return problems[0] if problems else None
