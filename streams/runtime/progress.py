"""How far a runner is: what it has committed, how far it lags, and which partitions are quiet."""

from collections import Counter
from collections.abc import Sequence
from operator import itemgetter

from vouchline.schemas.records import KafkaRecord
from vouchline.schemas.values import now, parse
from vouchline.streams.consumer.group import GroupConsumer
from vouchline.streams.kafka.batch import Batch
from vouchline.streams.kafka.reader import TopicPartitionKey
from vouchline.streams.kafka.topics import Topics
from vouchline.streams.runtime.role import Meter

_EVERY = 500
_COUNTED = {"dead": "dead_letters", "_skips": "skips", "_joined": "labels"}


class WorkerProgress:
    def __init__(self, topics: Topics, meter: Meter) -> None:
        self._topics, self._meter, self._looked = topics, meter, 0
        self._short = {name: short for short, name in topics.names.items()}
        self._since: dict[TopicPartitionKey, int] = {}
        for name in ("commits", "aborts", *_COUNTED.values()):
            meter.add(name, 0)

    @property
    def quiet(self) -> dict[TopicPartitionKey, int]:
        return {place: self._looked - since for place, since in self._since.items()}

    def look(self, records: Sequence[KafkaRecord], member: GroupConsumer) -> None:
        for place in set(map(itemgetter(0, 1), records)):
            self._since.pop(place, None)
        if (clock := now()) - self._looked >= _EVERY:
            self._looked, lags = clock, member.lags()
            self._since = {place: self._since.get(place, clock) for place, lag in lags.items() if not lag}
            self._meter.forget("lag")
            for (topic, _), lag in lags.items():
                self._meter.add("lag", lag, self._short[topic])
                self._meter.add("records", 0, self._short[topic])
            self._meter.beat()

    def aborted(self, count: int) -> None:
        self._meter.add("aborts", count)

    def committed(self, records: Sequence[KafkaRecord], batch: Batch) -> None:
        self._meter.add("commits", 1)
        for topic, count in Counter(map(itemgetter(0), records)).items():
            self._meter.add("records", count, self._short[topic])
        written = list(map(itemgetter(0), batch.records))
        for short, name in _COUNTED.items():
            self._meter.add(name, written.count(self._topics[short]))
        place = -1
        for _ in range(written.count(self._topics["_summaries"])):
            place = written.index(self._topics["_summaries"], place + 1)
            self._meter.summary(parse(batch.records[place][1] or b""))
