"""State expires by how far a worker has read, so a backlog changes no outcome."""

import time

from tests.apps import payments
from vouchline.streams.consumer.read_time import ReadTime

EVENTS = ("events", 0)


def test_the_time_stands_still_until_the_backlog_is_read():
    read = ReadTime()
    for clock in range(1, 100):
        read.look(clock, {EVENTS: 100}, {EVENTS: 100 - clock})
    assert read.until == 0
    for clock in range(100, 110):
        read.look(clock, {EVENTS: 100}, {EVENTS: 0})
    assert 100 < read.until < 109


def test_the_time_follows_a_worker_that_is_always_behind():
    read = ReadTime()
    for clock in range(10, 1000):
        read.look(clock, {EVENTS: clock}, {EVENTS: 10})
        assert read.until <= clock - 10
    assert read.until > 950


def test_the_time_goes_on_after_a_partition_has_lost_its_end():
    read = ReadTime()
    read.look(1, {EVENTS: 100}, {EVENTS: 50})
    for clock in range(2, 10):
        read.look(clock, {EVENTS: 60}, {EVENTS: 0})
    assert read.until > 1


def test_a_repeat_and_a_label_that_wait_out_the_horizon_in_a_backlog_still_find_their_case(deploy):
    app = deploy(payments("horizon=timedelta(seconds=6)")).create_topics(2)
    run = app.run()
    event = {"id": "a", "amount": 5}
    app.produce(event)
    app.messages("decisions", 1)
    decided = time.time()
    assert run.stop() == 0

    sent = {"timestamp": int(decided * 1000)}
    for partition in (0, 1):  # from one of them, the repeat must be forwarded
        app.produce(*({"id": f"{partition}-{n}", "amount": 5} for n in range(1000)), partition=partition)
        app.produce(event, partition=partition, **sent)
    app.produce({"id": "a", "question": "outcome", "value": "pay", "kind": "outcome"}, topic="labels", **sent)
    time.sleep(max(decided + 7 - time.time(), 0))

    app.run()
    assert len(app.messages("_skips", 2)) == 2
    assert len(app.messages("_joined", 1)) == 1
    assert len(app.messages("decisions", 2001)) == 2001
