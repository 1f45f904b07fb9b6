"""Where the broker is, and clients that reach it."""

import os
import re
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

from confluent_kafka import Consumer, KafkaError, KafkaException, Producer
from confluent_kafka.admin import AdminClient

from vouchline.schemas.errors import Unavailable, VouchlineError

DEFAULT_BOOTSTRAP = "127.0.0.1:9092"
REQUEST_TIMEOUT = 10.0
"""Seconds that one request to the broker may take."""

_FIRST_CONTACT_SECONDS = 4.0
_Client = TypeVar("_Client")

# Defaults, which a user's properties override. Settings that our code passes override both: guarantees rest on them.
_COMMON = {"log_level": 2, "retry.backoff.ms": 10, "reconnect.backoff.max.ms": 1000, "enable.metrics.push": False}
_PRODUCER = {"linger.ms": 20}
_CONSUMER = {
    "fetch.queue.backoff.ms": 10,
    "fetch.wait.max.ms": 50,
    "queued.min.messages": 10_000,
    "queued.max.messages.kbytes": 16_384,
    "session.timeout.ms": 10_000,
    "heartbeat.interval.ms": 500,
    "topic.metadata.refresh.interval.ms": 30_000,  # an added partition or a new topic is read within this time
}


@dataclass(frozen=True)
class Connection:
    """The broker's address, the user's client properties and the schema registry's URL. It makes Kafka clients."""

    bootstrap: str
    properties: Mapping[str, Any] = field(default_factory=dict, repr=False)
    registry: str | None = field(default=None, repr=False)

    @classmethod
    def of(
        cls,
        bootstrap: str | None = None,
        kafka_config: Mapping[str, Any] | str | os.PathLike[str] | None = None,
        registry: str | None = None,
    ) -> "Connection":
        """`kafka_config` is client properties, or the path of a file of them.

        An address that is not given comes from the environment, and failing that from the properties.
        """
        if isinstance(kafka_config, str | os.PathLike):
            properties = _read_properties(Path(kafka_config))
        else:
            properties = dict(kafka_config or {})
        configured = properties.pop("bootstrap.servers", DEFAULT_BOOTSTRAP)
        return cls(
            bootstrap or os.environ.get("VOUCHLINE_BOOTSTRAP") or configured,
            properties,
            registry or os.environ.get("VOUCHLINE_REGISTRY"),
        )

    def admin(self) -> AdminClient:
        """An admin client that has reached the broker. Raises Unavailable within seconds if it cannot."""
        errors: list[KafkaError] = []
        admin = self._client(AdminClient, {}, {"error_cb": errors.append})
        deadline = time.monotonic() + _FIRST_CONTACT_SECONDS
        while time.monotonic() < deadline:
            try:
                admin.list_topics(timeout=1)
            except KafkaException:
                admin.poll(0)
                if any(error.code() == KafkaError._AUTHENTICATION and "SASL auth" in error.str() for error in errors):
                    break  # wrong credentials will not get better
            else:
                return admin
        raise self._unreachable(errors)

    def _unreachable(self, errors: list[KafkaError]) -> Unavailable:
        """The error to show for the client's `errors`, with what to do about it."""
        causes = [error.str() for error in errors if error.code() != KafkaError._ALL_BROKERS_DOWN]
        # The client puts the broker's name before the cause, and timings after it.
        cause = re.sub(r"^\S+: | \(after .*", "", causes[-1]) if causes else "no answer"
        advice = "Start a broker with `vouchline broker`, or name yours with --bootstrap."
        if errors and "refused" not in cause and "resolve" not in cause:
            advice = "Check the address, and security.protocol, ssl.* and sasl.* in --kafka-config."
        return Unavailable(f"cannot reach Kafka at {self.bootstrap} ({cause}). {advice}")

    def producer(self, settings: Mapping[str, Any]) -> Producer:
        """An idempotent producer that partitions keys as Kafka's Java client does."""
        required = {"enable.idempotence": True, "partitioner": "murmur2_random"}
        return self._client(Producer, _PRODUCER, {**required, **settings})

    def consumer(self, settings: Mapping[str, Any]) -> Consumer:
        """A consumer that reads only committed records, and commits no offset by itself."""
        required = {
            "isolation.level": "read_committed",
            "enable.auto.commit": False,
            "auto.offset.reset": "earliest",
            "allow.auto.create.topics": False,  # the broker would create an absent topic with the wrong settings
        }
        return self._client(Consumer, _CONSUMER, {**required, **settings})

    def _client(
        self, make: Callable[[dict[str, Any]], _Client], defaults: Mapping[str, Any], required: Mapping[str, Any]
    ) -> _Client:
        try:
            return make({**_COMMON, **defaults, **self.properties, **required, "bootstrap.servers": self.bootstrap})
        except KafkaException as error:
            raise VouchlineError(f"the Kafka client refuses its properties: {explained(error)}") from None


def explained(error: KafkaException) -> str:
    """The message of a Kafka exception, without its code."""
    text: str = error.args[0].str()
    return text


def _read_properties(path: Path) -> dict[str, Any]:
    """Read a file of `name=value` lines, in which `${env:NAME}` stands for an environment variable."""
    try:
        lines = path.read_text(encoding="utf-8-sig").splitlines()
    except (OSError, UnicodeError) as error:
        raise VouchlineError(f"cannot read the Kafka properties in {path}: {error}") from None
    properties = {}
    for number, line in enumerate(map(str.strip, lines), 1):
        if line and not line.startswith(("#", "!")):
            name, equals, value = line.partition("=")
            if not equals:
                raise VouchlineError(f"{path}, line {number}: write each property as name=value")
            properties[name.strip()] = re.sub(r"\$\{env:(\w+)\}", _from_environment, value.strip())
    return properties


def _from_environment(reference: re.Match[str]) -> str:
    if reference[1] not in os.environ:
        raise VouchlineError(f"the Kafka properties need the environment variable {reference[1]}, which is not set")
    return os.environ[reference[1]]
