import pytest

from vouchline.streams.runtime.batch_size import BatchSizer


def settled(per_batch, per_record, commit):
    """The seconds that a batch computes, and the records a second, after a while on a backlog."""
    pace = BatchSizer(1, 1000, longest=3)
    for _ in range(30):
        pace.note(pace.size, per_batch + per_record * pace.size, commit)
    computing = per_batch + per_record * pace.size
    return computing, pace.size / (computing + commit)


def test_slow_records_come_in_brief_batches():
    assert settled(0, 0.02, 0.01)[0] <= 0.25


@pytest.mark.parametrize("per_batch, commit", [(0.3, 0.01), (0.001, 2), (0.3, 2)])
def test_what_every_batch_costs_leaves_a_third_of_the_throughput(per_batch, commit):
    assert settled(per_batch, 0.01, commit)[1] > 100 / 3


def test_no_batch_grows_past_the_longest():
    assert settled(0.3, 0.5, 12)[0] <= 3
