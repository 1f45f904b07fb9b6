"""Sending events and labels to an app, and reading its decisions, from Python."""

import os
import time
from collections.abc import Collection, Iterable, Iterator, Mapping
from functools import cached_property
from typing import Any, Literal

from confluent_kafka import KafkaError, Producer
from pydantic import BaseModel

from vouchline.processors.app.app import App, compiled, runtime
from vouchline.processors.audit.knowledge_use import resting_on
from vouchline.processors.knowledge.store import Knowledge
from vouchline.processors.learning.registry import suited
from vouchline.schemas.chain import Trace
from vouchline.schemas.errors import InvalidEvent, Unavailable, VouchlineError
from vouchline.schemas.events import Event, to_json
from vouchline.schemas.framing import Framer
from vouchline.schemas.records import Decision
from vouchline.streams.admin.model_publishing import Published
from vouchline.streams.client.case_reader import CaseReader
from vouchline.streams.kafka.connection import Connection
from vouchline.streams.kafka.reader import Reader
from vouchline.streams.kafka.schema_registry import registry_at
from vouchline.streams.kafka.topics import prepare
from vouchline.streams.roles.intake import Decoders
from vouchline.streams.state.knowledge_sync import KnowledgeSync

AnyEvent = Mapping[str, Any] | BaseModel | bytes | str
Keyed = tuple[bytes | None, bytes]


class Client:
    """A convenience: any Kafka client can do the same. It creates the app's topics if they are missing.

    `kafka_config` is a mapping of client properties, or the path of a file of them.
    """

    def __init__(
        self,
        app: App,
        bootstrap: str | None = None,
        *,
        kafka_config: Mapping[str, Any] | str | os.PathLike[str] | None = None,
        registry: str | None = None,
    ) -> None:
        connection = Connection.of(bootstrap, kafka_config, registry)
        self._app, self._registry = app, registry_at(connection.registry)
        self._decoders = Decoders(compiled(app), self._registry)
        self._reader = Reader(connection)
        self._topics = prepare(self._reader, compiled(app))
        self._framer = Framer("decision", self._topics["decisions"], False, self._registry)
        self._writable: set[str] = set()

    @cached_property
    def _producer(self) -> Producer:
        return self._reader.connection.producer({"message.max.bytes": 4 << 20, "message.timeout.ms": 30_000})

    def send(self, event: AnyEvent) -> None:
        """Returns once the broker has the event. Raises InvalidEvent for one that the app would refuse."""
        self.send_all([event])

    def send_all(self, events: Iterable[AnyEvent]) -> int:
        """Like `send` for each, and much faster. Those before an invalid one are sent. Returns how many."""
        return self._produce("events", map(self._keyed_event, events))

    def label(
        self,
        id: str,
        question: str,
        value: Any = None,
        *,
        by: str | None = None,
        case: str | None = None,
        kind: Literal["ruling", "outcome", "retract"] = "ruling",
    ) -> None:
        """Rule on a review, or record what later proved true."""
        label = {"id": id, "question": question, "value": value, "by": by, "case": case, "kind": kind}
        self._produce("labels", [self._keyed_label(label)])

    def publish(self, *, force: bool = False) -> None:
        """Have all workers take up the app's fitted model: that of its last `fit` here, or else its file's.

        One that failed a gate takes `force`.
        """
        artifact = runtime(self._app).artifact
        if artifact is None:
            raise VouchlineError(f"{self._app.name} has no fitted model; call its fit first")
        published = Published(self._reader, self._topics, self._app.name)
        published.replace(suited(compiled(self._app).plan, compiled(self._app).manifest, artifact, "the model"), force)

    def decisions(self, *, idle: float | None = None) -> Iterator[Decision]:
        """Every decision from the first, and then each as it is made.

        With `idle`, it ends once none has come for that many seconds. With 0, it ends after those made so far.
        """
        topic = self._topics["decisions"]
        for record in self._reader.whole(topic) if idle == 0 else self._reader.follow(topic, idle):
            yield self._decision(record.value)

    def ask(self, event: AnyEvent, *, timeout: float = 30) -> Decision | None:
        """Send an event that has an id, and wait for its decision. None if it has not come in `timeout` seconds."""
        topic, raw = self._topics["decisions"], to_json(event)
        if not ((read := self._read(raw)) and read.id):
            raise InvalidEvent("it has no id by which to know its decision")
        starts, deadline = self._reader.ends(self._reader.places(topic)), time.monotonic() + timeout
        self._produce("events", [(read.key.encode() or None, raw)])
        for record in self._reader.follow(topic, timeout, starts):
            if self._framer.decode(record.value or b"")["id"] == read.id:
                return self._decision(record.value)
            if time.monotonic() > deadline:
                break
        return None

    @cached_property
    def knowledge(self) -> Knowledge:
        """That on the app's topic, which its workers read."""
        KnowledgeSync(knowledge := Knowledge(), self._reader, self._topics, self._app.name, fresh=True)
        return knowledge

    def resting_on(self, items: Collection[str]) -> list[dict[str, str]]:
        """The `case` and `id` of each decision that read one of these items. It reads the whole trace topic."""
        return list(resting_on(items, CaseReader(self._reader, compiled(self._app)).pieces()))

    def trace(self, case: str) -> Trace:
        """What `App.replay` and `App.explain` take. It reads a whole partition of the trace topic."""
        return CaseReader(self._reader, compiled(self._app)).traces([case])[0]

    def _decision(self, value: bytes | None) -> Decision:
        return Decision.of(self._framer.decode(value or b""), self._decoders.pipeline.plan.types)

    def _read(self, raw: bytes) -> Event | None:
        return self._decoders.pipeline.reader.read(self._decoders.unframe(raw), "", 0)

    def _keyed_event(self, event: AnyEvent) -> Keyed:
        read = self._read(raw := to_json(event))
        return (read.key.encode() or None if read else None), raw

    def _keyed_label(self, label: AnyEvent) -> Keyed:
        raw = to_json(label)
        return self._decoders.label(raw).id.encode(), raw

    def _produce(self, short: str, records: Iterable[Keyed]) -> int:
        topic, count, failures = self._topics[short], 0, list[KafkaError]()
        if topic not in self._writable:
            self._reader.require("Write", [topic])
            self._writable.add(topic)

        def delivered(error: KafkaError | None, _message: object) -> None:
            if error:
                failures.append(error)

        try:
            for key, value in records:
                self._producer.produce(topic, value, key, on_delivery=delivered)
                count += 1
                if count % 10_000 == 0:
                    self._producer.flush()
                    if failures:
                        break
        finally:
            self._producer.flush()
        if failures:
            problem = Unavailable if failures[0].code() == KafkaError._MSG_TIMED_OUT else VouchlineError
            raise problem(f"{len(failures):,} of the first {count:,} did not reach {topic}: {failures[0].str()}")
        return count
