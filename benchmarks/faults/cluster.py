"""Three KRaft nodes on loopback, each a broker and a controller."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from confluent_kafka import KafkaException
from confluent_kafka.admin import AdminClient, ConfigResource

from benchmarks.faults.waiting import until
from vouchline.streams.local.broker import LocalBroker, cluster_id, free_port

_INTERNAL = {"__consumer_offsets", "__transaction_state"}
_REPLICATED = {
    "offsets.topic.replication.factor": 3,
    "transaction.state.log.replication.factor": 3,
    "transaction.state.log.min.isr": 2,
    "min.insync.replicas": 2,
}


class Cluster:
    def __init__(self, directory: Path) -> None:
        ports, formatting = {node: (free_port(), free_port()) for node in (1, 2, 3)}, ("-t", cluster_id())
        voters = ",".join(f"{node}@127.0.0.1:{controller}" for node, (_, controller) in ports.items())
        self.brokers = []
        for node, (port, controller) in ports.items():
            listeners = f"PLAINTEXT://127.0.0.1:{port},CONTROLLER://127.0.0.1:{controller}"
            settings = _REPLICATED | {"node.id": node, "listeners": listeners, "controller.quorum.voters": voters}
            self.brokers.append(LocalBroker(directory / f"kafka{node}", port, settings, formatting))
        self.bootstrap = ",".join(broker.bootstrap for broker in self.brokers)

    @contextmanager
    def running(self) -> Iterator[None]:
        with ExitStack() as stack:
            for broker in self.brokers:
                stack.callback(self.kill, broker)  # the last of a quorum would wait long to stop in order
                broker.launch()
            for broker in self.brokers:
                broker.wait()
            self.await_whole()
            yield

    def kill(self, broker: LocalBroker) -> None:
        if broker.process:
            broker.process.kill()
            broker.process.wait()

    def await_whole(self) -> None:
        """Until all three are there, and in step on every partition."""
        until(lambda: _is_whole(_admin(self.bootstrap)), "a whole cluster", 0.5)

    def require_replication(self) -> None:
        admin = _admin(self.bootstrap)
        topics = admin.list_topics(timeout=30).topics
        assert topics.keys() > _INTERNAL
        for resource, settings in admin.describe_configs([ConfigResource("topic", name) for name in topics]).items():
            replicas = {len(partition.replicas) for partition in topics[resource.name].partitions.values()}
            assert (replicas, settings.result()["min.insync.replicas"].value) == ({3}, "2"), resource.name


def _admin(bootstrap: str) -> AdminClient:
    return AdminClient({"bootstrap.servers": bootstrap, "log_level": 0})


def _is_whole(admin: AdminClient) -> bool:
    with suppress(KafkaException):
        seen = admin.list_topics(timeout=2)
        partitions = [partition for topic in seen.topics.values() for partition in topic.partitions.values()]
        return len(seen.brokers) == 3 and all(len(partition.isrs) == 3 for partition in partitions)
    return False
