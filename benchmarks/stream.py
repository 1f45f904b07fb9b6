"""An app under `vouchline run` on a local broker, driven by a plain Kafka client."""

import json
import subprocess
import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import psutil
from confluent_kafka import Consumer, KafkaError, KafkaException, Producer, TopicPartition

from vouchline.processors.app.app import compiled
from vouchline.processors.app.loading import load_app
from vouchline.streams.kafka.connection import Connection
from vouchline.streams.kafka.reader import Reader
from vouchline.streams.kafka.topics import prepare
from vouchline.streams.local.broker import LocalBroker


@contextmanager
def scratch_broker() -> Iterator[tuple[LocalBroker, Path]]:
    with TemporaryDirectory() as directory, LocalBroker(Path(directory, "kafka")) as kafka:
        yield kafka, Path(directory)


@contextmanager
def running(*command: object, python: object = sys.executable) -> Iterator[psutil.Process]:
    with subprocess.Popen(list(map(str, [python, *command]))) as process:
        try:
            yield psutil.Process(process.pid)
        finally:
            process.terminate()


class Stream:
    def __init__(self, bootstrap: str, address: str, directory: Path) -> None:
        self.app, self.reader = load_app(address), Reader(Connection(bootstrap))
        self.topics = prepare(self.reader, compiled(self.app))
        self.producer = Producer(
            {"bootstrap.servers": bootstrap, "partitioner": "murmur2_random", "linger.ms": 2, "log_level": 0}
        )
        self._run = ["-m", "vouchline", "run", address, "--bootstrap", bootstrap, "--state-dir", directory / "state"]

    def run(self, *flags: str) -> Any:
        return running(*self._run, *flags)

    def produce(self, events: Iterable[dict[str, Any]]) -> None:
        for number, event in enumerate(events):
            self.producer.produce(self.topics["events"], json.dumps(event), event["id"])
            if number % 50_000 == 0:
                self.producer.flush()
        self.producer.flush()

    def decisions(self, count: int) -> list[Any]:
        """The first `count`, once they are there."""
        records = list(islice(self.reader.follow(self.topics["decisions"], 60), count))
        assert len(records) == count, "the workers have stopped deciding"
        return [json.loads(record.value) for record in records]

    def progress(self, total: int, group: str = "", pause: float = 0.25) -> Iterator[int]:
        """How many events have their outcome, after each pause, until `total` have."""
        done, places = 0, [TopicPartition(*place) for place in self.reader.places(self.topics["events"])]
        settings = {"bootstrap.servers": self.reader.connection.bootstrap, "isolation.level": "read_uncommitted"}
        with closing(Consumer(settings | {"group.id": group or self.app.name})) as consumer:
            while done < total:
                time.sleep(pause)
                try:
                    done = sum(max(at.offset, 0) for at in consumer.committed(places, 30))
                except KafkaException as error:
                    if error.args[0].code() != KafkaError.NOT_COORDINATOR:  # as a new broker is, for a moment
                        raise
                else:
                    yield done


def cpu_seconds(process: psutil.Process) -> float:
    """User and system time, of all its threads and descendants, living or ended."""
    return sum(sum(one.cpu_times()[:4]) for one in [process, *process.children(recursive=True)])
