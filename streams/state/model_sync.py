"""Keeping a worker's models up to date with the app's topics of models and lessons. Each worker reads both whole."""

import logging
from collections.abc import Iterable

from confluent_kafka import OFFSET_BEGINNING

from vouchline.processors.learning.registry import ModelRegistry, version_of
from vouchline.schemas.errors import Unavailable, VouchlineError
from vouchline.schemas.records import KafkaRecord
from vouchline.schemas.values import parse
from vouchline.streams.admin.model_publishing import CURRENT, piece_keys
from vouchline.streams.kafka.lessons import decode_lesson
from vouchline.streams.kafka.reader import Reader, record_of
from vouchline.streams.kafka.topics import MODEL_TOPICS, Topics

log = logging.getLogger("vouchline")


class ModelSync:
    """Loads each published model into `models`, and teaches it each lesson. Creating one catches up with both topics.

    `slow` says which deciders to warm up: those of the slow path, or else those of System 1. Models that are
    `pinned`, as a canary's own are, take only the lessons.
    """

    def __init__(self, reader: Reader, topics: Topics, models: ModelRegistry, slow: bool, pinned: bool = False) -> None:
        self._lessons_topic = topics["_lessons"]
        self._models = models
        self._slow = slow
        self._stored: dict[bytes, bytes] = {}  # the records of the models topic that are not yet loaded
        ends = reader.ends([(topics[short], 0) for short in (["_lessons"] if pinned else MODEL_TOPICS)])
        self._apply(reader.between({}, ends))
        models.warm(slow)
        self._consumer = reader.consumer({place: end or OFFSET_BEGINNING for place, end in ends.items()})

    def refresh(self) -> None:
        """Apply what has arrived since the last call, without waiting."""
        self._apply(record_of(message) for message in self._consumer.consume(1000, 0) if not message.error())

    def _apply(self, records: Iterable[KafkaRecord]) -> None:
        for record in records:
            try:
                if record.topic == self._lessons_topic:
                    self._learn(record)
                elif record.value is None:
                    self._stored.pop(record.key or b"", None)
                else:
                    self._stored[record.key or b""] = record.value
            except ValueError as error:
                log.warning("%s is no lesson: %s", record.place, error)
        if CURRENT in self._stored:
            self._switch(self._stored.pop(CURRENT))

    def _learn(self, record: KafkaRecord) -> None:
        """Teach a lesson, or take it back if the record is a tombstone. Raises ValueError if it is neither."""
        case, question = (record.key or b"").decode().split("/", 1)
        self._models.teach(question, case, decode_lesson(record.value) if record.value else None)

    def _switch(self, current: bytes) -> None:
        """Load the model that a `CURRENT` record names. One that cannot be used is logged, and the worker goes on."""
        try:
            model = parse(current)
            artifact = b"".join(self._stored.pop(key, b"") for key in piece_keys(model))
            if model["version"] == self._models.version:
                return
            if version_of(artifact) != model["version"]:
                raise VouchlineError("its pieces do not match its version")
            self._models.load(artifact)
            self._models.warm(self._slow)
        except Unavailable:
            raise
        except (VouchlineError, ValueError, LookupError, TypeError) as error:
            log.error("the published model cannot be used: %s", error)
        else:
            log.info("using the model %s", model["version"][:12])
            for problem in self._models.unsuited:
                log.warning("it does not suit the question %s", problem)
