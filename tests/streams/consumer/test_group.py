import pytest
from confluent_kafka import KafkaException

from tests.apps import PAYMENTS
from tests.deployment import eventually
from tests.kafka import reader_of
from vouchline.processors.app.app import compiled
from vouchline.streams.consumer.group import GroupConsumer
from vouchline.streams.kafka.topics import prepare


def test_a_member_that_is_fenced_ends_rather_than_idling(deploy):
    app, joined = deploy(PAYMENTS), []
    reader = reader_of(app)
    joining = reader, prepare(reader, compiled(app.load())), app.name, "same", [app.topic("events")], joined.append
    first = GroupConsumer(*joining)
    eventually(lambda: first.take(1) or joined)
    second = GroupConsumer(*joining)
    with pytest.raises(KafkaException, match="fenced"):
        eventually(lambda: second.take(1) or first.take(1), 30)
    second.leave()
