import random

import fastavro
import pytest

from tests.processors.learning.scripted import examples
from tests.processors.windows.test_calibration import looped, play
from vouchline.processors.windows.aggregation import Aggregation, Hopping, Tumbling
from vouchline.processors.windows.calibration import Calibration
from vouchline.schemas import avro
from vouchline.schemas.values import dump

MINUTE = 60_000


class Log:
    """Summaries of two partitions, ten seconds apart by the wall clock."""

    def __init__(self):
        self.aggregation, self.offset, self.at, self.closed = Aggregation(Hopping(), {}), 0, 10**9, []

    def tell(self, **content):
        self.offset, self.at = self.offset + 1, self.at + 10_000
        summary = {"at": self.at, "window": MINUTE, "partitions": 2, "promises": {}} | content
        self.closed += [
            (int(o.record["start"][14:16]), o.record["cases"], o.record["late"]) for o in self.take(summary)
        ]

    def take(self, summary):
        return self.aggregation.take(self.offset, summary)

    def cases(self, partition, *minutes):
        for minute in minutes:
            tally = {"cases": 1, "by": {}, "answers": {}, "fields": {}, "gates": {}}
            self.tell(reached={str(partition): minute * MINUTE}, tallies={str(minute * MINUTE): tally})

    def quiet(self, beats, *partitions):
        for beat in range(1, beats + 1):
            self.tell(quiet={str(partition): 10_000 * beat for partition in partitions})


def test_a_partition_that_is_behind_is_waited_for():
    log = Log()
    log.cases(0, *range(10))
    assert log.closed == []
    log.cases(1, 0, 1, 2, 3, 3)
    assert log.closed == [(0, 2, 0), (1, 2, 0)]


def test_a_quiet_partition_is_not_and_what_comes_late_is_counted_apart():
    log = Log()
    log.cases(0, 0, 1, 2, 3)
    log.quiet(3, 1)
    log.cases(1, 0, 2)
    log.quiet(20, 0, 1)
    assert log.closed == [(0, 1, 0), (1, 1, 0), (2, 2, 1), (3, 1, 0)]


def test_a_long_silence_does_not_make_the_next_upload_of_old_events_late():
    log = Log()
    log.cases(0, 0)
    log.quiet(1000, 0, 1)
    log.cases(0, 1, 2, 9)
    log.quiet(1, 1)  # from before the upload reached it
    log.cases(1, 1, 2, 9)
    log.quiet(20, 0, 1)
    assert log.closed == [(0, 1, 0), (1, 2, 0), (2, 2, 0), (9, 2, 0)]


def test_summaries_on_a_recreated_topic_are_taken():
    log = Log()
    log.cases(0, 0, 0, 0)
    log.offset = 0
    log.cases(1, 0)
    log.quiet(20, 0, 1)
    assert log.closed == [(0, 4, 0)]


@pytest.fixture(scope="module")
def loop():
    _, loop = looped()
    play(loop, examples(400, 0.995) + examples(300, 0.93, right=0.4) + examples(400, 0.995))
    assert all(loop.published.values())
    return loop


@pytest.mark.parametrize("seed", range(5))
def test_a_crash_between_any_two_writes_leads_to_the_same_records(loop, seed):
    chance, hopping, tumbling, committed, published = random.Random(seed), "{}", {}, 0, {}
    while committed < len(loop.summaries):
        windows = {key: Tumbling.model_validate_json(value) for key, value in tumbling.items()}
        aggregation = Aggregation(Hopping.model_validate_json(hopping), windows)
        end = min(committed + chance.randint(1, 30), len(loop.summaries))
        for offset in range(max(committed - chance.randrange(9), 0), end):
            for topic, key, record in aggregation.take(offset + 1, loop.summaries[offset]):
                assert published.setdefault((topic, key), record) == record
        writes = chance.randrange(5)
        changed = sorted(aggregation.changed & aggregation.tumbling.keys())
        tumbling |= {key: dump(aggregation.tumbling[key]) for key in changed if writes or chance.random() < 0.5}
        hopping = dump(aggregation.hopping) if writes > 1 else hopping
        tumbling = {key: value for key, value in tumbling.items() if writes < 3 or key in aggregation.tumbling}
        committed = end if writes > 3 else committed
    assert {topic: [r for (t, _), r in published.items() if t == topic] for topic in loop.published} == loop.published


def test_each_record_has_the_fields_of_its_schema(loop):
    records = loop.published | {"summary": loop.summaries}
    for topic, some in records.items():
        format = avro.published(topic.strip("_").removesuffix("s"))
        assert fastavro.validation.validate_many(some, format.schema)
        assert {name for record in some for name in record} <= {field["name"] for field in format.source["fields"]}


def test_a_stop_outlasts_another_limit_that_is_rolled_back():
    log = Log()
    log.aggregation.hopping.calibrations["topic"] = {"": Calibration(kind="max_error", limit=0.05, stopped=True)}

    def is_stopped_under(limit):
        summary = {"promises": {"topic": {"kind": "max_error", "limit": limit}}}
        log.aggregation = Aggregation(Hopping.model_validate_json(dump(log.aggregation.hopping)), {})
        return log.aggregation._calibration(summary, "topic", "").stopped

    assert [is_stopped_under(limit) for limit in (0.1, 0.2, 0.05, 0.1, 0.05)] == [False, False, True, False, True]
