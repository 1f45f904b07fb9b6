"""The topic on which an app's servers agree who holds which review.

Only servers need it, and they go on without it. So it is not among the app's `names_of`, for which workers need rights.
"""

from dataclasses import replace

from vouchline.schemas.errors import VouchlineError
from vouchline.streams.kafka.acl_errors import Denied
from vouchline.streams.kafka.connection import REQUEST_TIMEOUT
from vouchline.streams.kafka.reader import Reader
from vouchline.streams.kafka.topics import DESK, Topics, configuration_of, create_topics, wait_until_served


def desk_of(app: str) -> str:
    """The topic's full name."""
    return f"{app}.{DESK}"


def prepare_desk(reader: Reader, app: str) -> str:
    """Create the topic if it is missing, and return its name. Raises VouchlineError if it cannot be used."""
    name = desk_of(app)
    if not reader.existing([name]):
        brokers = len(reader.admin.list_topics(timeout=REQUEST_TIMEOUT).brokers)
        create_topics(reader.admin, {name: (1, configuration_of(DESK))}, brokers)
        wait_until_served(reader, {name})
    for operation in ("Read", "Write"):
        reader.require(operation, [name])
    if (policy := reader.settings([name])[name].get("cleanup.policy", "compact")) != "compact":
        raise VouchlineError(f"the topic {name} has cleanup.policy={policy}; set cleanup.policy=compact")
    return name


def with_desk(reader: Reader, topics: Topics, app: str) -> Topics:
    """`topics`, and the desk's too if it exists and this user may read and write it."""
    name = desk_of(app)
    try:
        if not reader.existing([name]):
            return topics
        for operation in ("Read", "Write"):
            reader.require(operation, [name])
    except Denied:
        return topics
    return replace(topics, names={**topics.names, DESK: name})
