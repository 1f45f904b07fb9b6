"""A worker's progress: what it has committed, how far it lags, and which partitions are quiet."""

from collections import Counter
from collections.abc import Sequence
from operator import itemgetter

from vouchline.processors.dead_letters.causes import is_lost
from vouchline.schemas.records import KafkaRecord
from vouchline.schemas.values import now, parse
from vouchline.streams.consumer.group import GroupConsumer
from vouchline.streams.consumer.read_time import ReadTime
from vouchline.streams.kafka.batch import Batch
from vouchline.streams.kafka.reader import TopicPartitionKey
from vouchline.streams.kafka.topics import Topics
from vouchline.streams.runtime.role import Meter

_LAG_INTERVAL_MS = 500
_PROMPT_LEAD_MS = 3 * _LAG_INTERVAL_MS
"""How far prompt timers may run ahead of what is known to have been read. It covers the time between looks."""
_COUNTER_OF = {"_skips": "skips", "_joined": "labels"}
"""The metric that counts the records written to each of these topics."""


class WorkerProgress:
    """Reports a worker's commits and lag to its meter, and knows since when each partition has been caught up."""

    def __init__(self, topics: Topics, meter: Meter) -> None:
        self._topics = topics
        self._meter = meter
        self._short_names = {name: short for short, name in topics.names.items()}
        self._measured_at = 0
        self._quiet_since: dict[TopicPartitionKey, int] = {}
        self.lagging: TopicPartitionKey | None = None
        """A partition that had lag at the last look, if any had."""
        self._read_time = ReadTime()
        self._ruling_topics = {topics["labels"], topics["_inbox"]}
        self._ruling_time = ReadTime(rounds=1)
        self._had_no_rulings = 0
        """When the worker last had nothing to read on those topics."""
        for name in ("commits", "aborts", "dead_letters", "lost_rulings", *_COUNTER_OF.values()):
            meter.add(name, 0)  # so that the series exists before its first event

    @property
    def quiet(self) -> dict[TopicPartitionKey, int]:
        """For how many milliseconds each partition without lag has had nothing to read."""
        return {place: self._measured_at - since for place, since in self._quiet_since.items()}

    @property
    def read_until(self) -> int:
        """The time up to which the worker has read all that was sent to its partitions."""
        return self._read_time.until

    @property
    def prompt_until(self) -> int:
        """The time up to which prompt timers fire: the present, unless rulings may be waiting in a backlog."""
        read = max(self._ruling_time.until, self._had_no_rulings)
        return min(now(), read + _PROMPT_LEAD_MS) if read else 0

    def assigned(self) -> None:
        """Note that the worker has other partitions, of whose backlog it knows nothing."""
        self._read_time, self._ruling_time, self._had_no_rulings = ReadTime(), ReadTime(rounds=1), 0
        self.lagging = None

    def look(self, records: Sequence[KafkaRecord], consumer: GroupConsumer) -> None:
        """Note the records that were just taken, and measure the lag if that is due."""
        for place in set(map(itemgetter(0, 1), records)):
            self._quiet_since.pop(place, None)
        clock = now()
        if clock - self._measured_at < _LAG_INTERVAL_MS:
            return
        self._measured_at = clock
        ends = consumer.ends()
        lags = consumer.lags()
        if ends and min(ends.values()) >= 0 and lags.keys() == ends.keys():
            self._read_time.look(clock, ends, lags)
            ruling_ends = {place: end for place, end in ends.items() if place[0] in self._ruling_topics}
            self._ruling_time.look(clock, ruling_ends, lags)
            if not any(lags[place] for place in ruling_ends):
                self._had_no_rulings = clock
        self._quiet_since = {place: self._quiet_since.get(place, clock) for place, lag in lags.items() if not lag}
        self.lagging = min((place for place, lag in lags.items() if lag), default=None)
        self._meter.forget("lag")
        for (topic, _), lag in lags.items():
            self._meter.add("lag", lag, self._short_names[topic])
            self._meter.add("records", 0, self._short_names[topic])
        self._meter.beat()

    def aborted(self, count: int) -> None:
        self._meter.add("aborts", count)

    def committed(self, records: Sequence[KafkaRecord], batch: Batch) -> None:
        """Count a committed batch: the `records` that it consumed, and what it wrote."""
        self._meter.add("commits", 1)
        for topic, count in Counter(map(itemgetter(0), records)).items():
            self._meter.add("records", count, self._short_names[topic])
        # A batch has thousands of records, and list.count and list.index are much faster than a loop over them.
        topics_written = list(map(itemgetter(0), batch.records))
        for short, name in _COUNTER_OF.items():
            self._meter.add(name, topics_written.count(self._topics[short]))
        if self._topics["dead"] in topics_written:
            for topic, letter, *_ in batch.records:
                if topic == self._topics["dead"] and letter:
                    self._meter.add("lost_rulings" if is_lost(parse(letter)) else "dead_letters", 1)
        summaries = self._topics["_summaries"]
        index = -1
        for _ in range(topics_written.count(summaries)):
            index = topics_written.index(summaries, index + 1)
            _topic, summary, *_rest = batch.records[index]
            self._meter.summary(parse(summary or b""))
