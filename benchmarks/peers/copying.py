"""The least that exactly-once costs: a loop that only copies records. `copying.py BOOTSTRAP FROM TO`."""

import sys

from confluent_kafka import Consumer, Producer

bootstrap, source, target = sys.argv[1:]
common = {"bootstrap.servers": bootstrap, "retry.backoff.ms": 10}
producer = Producer(common | {"transactional.id": "copying", "linger.ms": 2})
reading = {"group.id": "copying", "enable.auto.commit": False, "auto.offset.reset": "earliest"}
consumer = Consumer(common | reading | {"fetch.wait.max.ms": 10})
producer.init_transactions()
consumer.subscribe([source])
while True:
    if messages := consumer.consume(1000, 0.01):
        producer.begin_transaction()
        for message in messages:
            producer.produce(target, message.value(), message.key())
        positions = consumer.position(consumer.assignment())
        producer.send_offsets_to_transaction(positions, consumer.consumer_group_metadata())
        producer.commit_transaction()
