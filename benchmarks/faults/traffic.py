"""A plain Kafka client that sends events and labels, rules on reviews, and notes when each role's output arrives."""

import json
import time
from collections import Counter, defaultdict
from contextlib import closing
from datetime import UTC, datetime
from random import Random
from threading import Event
from typing import Any, NamedTuple

from confluent_kafka import Consumer, Producer, TopicPartition

PARTITIONS = 4
_TEAMS = ("cards", "fraud", "loans", "fees")
_FOLLOWED = {"desk.decisions": PARTITIONS, "desk.reviews": PARTITIONS, "desk.checkpoints": 1, "desk._hopping": 1}


def ticket(number: int, chance: Random) -> dict[str, Any]:
    return {
        "id": f"t{number}",
        "customer": f"c{number // 2000}-{chance.randrange(100)}",
        "at": datetime.now(UTC).isoformat(timespec="milliseconds"),
        "amount": chance.randrange(1000),
        "text": f"{_team(number)} {number}",
        "hard": chance.random() < 0.2,
    }


def examples() -> list[dict[str, Any]]:
    return [ticket(n, Random(n)) | {"team": _team(n)} for n in range(10**6, 10**6 + 500)]


def _team(number: int) -> str:
    return _TEAMS[number % len(_TEAMS)]


class Sign(NamedTuple):
    """Of life: what began at `since` has been seen `at`. Both are wall-clock seconds."""

    partition: int
    since: float
    at: float


class Traffic:
    def __init__(self, bootstrap: str, rate: int, seed: int) -> None:
        self._client, self._rate, self._chance = {"bootstrap.servers": bootstrap, "log_level": 0}, rate, Random(seed)
        settings = {"enable.idempotence": True, "partitioner": "murmur2_random", "reconnect.backoff.max.ms": 1000}
        self._producer = Producer(self._client | settings)
        self._sent: list[tuple[float, bool]] = []
        self._ruled: set[tuple[str, str]] = set()
        self.acknowledged = Counter[str]()
        self.signs: dict[str, list[Sign]] = defaultdict(list)
        """Of the `notary`, of the `windows`, and of cases: all that were `decided`, those of each catalog, the `fast`
        ones, those `referred` to the slow path, and the `slow` ones that it answered."""

    def flow(self, stopping: Event) -> None:
        settings = {"group.id": "traffic", "enable.auto.commit": False, "isolation.level": "read_committed"}
        settings |= {"fetch.wait.max.ms": 100, "fetch.queue.backoff.ms": 10, "reconnect.backoff.max.ms": 1000}
        with closing(Consumer(self._client | settings)) as consumer:
            consumer.assign([TopicPartition(topic, n, 0) for topic, count in _FOLLOWED.items() for n in range(count)])
            started = time.monotonic()
            while not stopping.is_set():
                while len(self._sent) < (time.monotonic() - started) * self._rate:
                    self._send(len(self._sent))
                for message in consumer.consume(1000, 0.05):
                    if not message.error() and message.value():
                        self._see(message)
                self._producer.poll(0)
        assert self._producer.flush(120) == 0

    def _send(self, number: int) -> None:
        """Some come on a partition that is not their key's, some come twice, and some after their own outcome."""
        event, chance = ticket(number, self._chance), self._chance
        self._sent.append((time.time(), event["hard"]))
        if chance.random() < 0.1:
            self._label(event["id"], "team", "ledger", "outcome")
        for _ in range(1 + (chance.random() < 0.03)):
            self._produce("events", event, event["customer"] if chance.random() < 0.8 else event["id"])

    def _label(self, event_id: str, question: str, by: str, kind: str) -> None:
        value = _team(int(event_id[1:])) if question == "team" else "now"
        self._produce("labels", {"id": event_id, "question": question, "value": value, "by": by, "kind": kind}, by)

    def _produce(self, short: str, record: dict[str, Any], key: str) -> None:
        def delivered(error: object, _message: object) -> None:
            self.acknowledged[short] += not error

        self._producer.produce(f"desk.{short}", json.dumps(record), key, on_delivery=delivered)

    def _see(self, message: Any) -> None:
        short, value = message.topic().removeprefix("desk."), json.loads(message.value())
        if short == "decisions":
            self._see_decision(value)
        elif short == "reviews":
            self._rule(value)
        elif short == "checkpoints":
            self.signs["notary"].append(Sign(int(message.key()), message.timestamp()[1] / 1000, time.time()))
        else:  # the stamp is the time of the last summary that the windows have taken in
            self.signs["windows"].append(Sign(0, value["stamp"][0] / 1000, time.time()))

    def _see_decision(self, decision: dict[str, Any]) -> None:
        if decision["revision"] == 0:
            sent, hard = self._sent[int(decision["id"][1:])]
            sign = Sign(int(decision["case"].partition("-")[0]), sent, time.time())
            for output in ("decided", decision["version"][:12], "referred" if hard else "fast"):
                self.signs[output].append(sign)
            if decision["answers"]["when"]["by"] == "s2":
                self.signs["slow"].append(sign)

    def _rule(self, review: dict[str, Any]) -> None:
        """Now and then two desks rule at once, and only one may make a revision."""
        number = int(review["id"][1:])
        for question in review["questions"]:
            if (review["id"], question) not in self._ruled:
                self._ruled.add((review["id"], question))
                for desk in range(1 + (number % 5 == 0)):
                    self._label(review["id"], question, f"desk-{(number + desk) % 7}", "ruling")
