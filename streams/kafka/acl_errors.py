"""Naming the permission that is missing. Kafka's own errors name neither the operation nor the resource."""

import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from confluent_kafka import KafkaError, KafkaException, TopicCollection
from confluent_kafka.admin import AclOperation, AdminClient

from vouchline.schemas.errors import VouchlineError
from vouchline.streams.kafka.connection import REQUEST_TIMEOUT

_REFUSALS = {
    KafkaError.TOPIC_AUTHORIZATION_FAILED: "Topic",
    KafkaError.GROUP_AUTHORIZATION_FAILED: "Group",
    KafkaError.TRANSACTIONAL_ID_AUTHORIZATION_FAILED: "TransactionalId",
}


class Denied(VouchlineError):
    """The Kafka user lacks a permission.

    `operation` and `kind` are spelled as in Kafka's ACLs. `otherwise` is what the user can do instead of granting it.
    """

    def __init__(self, operation: str, kind: str, name: str | None, otherwise: str = "") -> None:
        advice = f", or {otherwise}" if otherwise else "; docs/guides/secure-kafka.md lists what is needed"
        super().__init__(f"this Kafka user lacks the permission {operation} on {kind} {name}. Have it granted{advice}")


def refused(error: Any) -> str | None:
    """The kind of resource that a Kafka error or exception refuses access to. None for any other error."""
    error = error.args[0] if isinstance(error, KafkaException) else error
    return _REFUSALS.get(error.code()) if isinstance(error, KafkaError) else None


@contextmanager
def needing(operation: str, name: str) -> Iterator[None]:
    """Turn a refusal within the block into Denied, for this operation on the resource `name`."""
    try:
        yield
    except KafkaException as error:
        if kind := refused(error):
            raise Denied(operation, kind, name) from None
        raise


def require(admin: AdminClient, operation: str, topics: Iterable[str]) -> None:
    """Raises Denied if the broker says that it would refuse. A topic that does not exist passes, if it may be seen."""
    if names := list(dict.fromkeys(topics)):
        asked = TopicCollection(names)
        described = admin.describe_topics(asked, include_authorized_operations=True, request_timeout=REQUEST_TIMEOUT)
        for topic in names:
            _raise_if_denied(described[topic], operation, "Topic", topic)


def require_group(admin: AdminClient, group: str) -> None:
    """Raises Denied if the broker says that it would not let this user join `group`."""
    deadline = time.monotonic() + REQUEST_TIMEOUT
    while time.monotonic() < deadline:
        described = admin.describe_consumer_groups([group], include_authorized_operations=True, request_timeout=2)
        _raise_if_denied(described[group], "Read", "Group", group)
        if not described[group].exception():
            return
        time.sleep(0.1)  # a new cluster has no coordinator yet


def _raise_if_denied(future: Any, operation: str, kind: str, name: str) -> None:
    """Raise Denied if a describe request was refused, or if its list of allowed operations lacks `operation`."""
    error = future.exception()
    allowed = None if error else future.result().authorized_operations
    if refused(error) or (allowed and AclOperation[operation.upper()] not in allowed):
        raise Denied(operation, kind, name)
