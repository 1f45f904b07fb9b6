"""Load the app that a command names, and connect to its Kafka."""

from argparse import Namespace

from vouchline.processors.app.app import App
from vouchline.processors.app.loading import load_app
from vouchline.schemas.errors import VouchlineError
from vouchline.streams.client.client import Client
from vouchline.streams.kafka.connection import Connection
from vouchline.streams.kafka.reader import Reader


def open_app(arguments: Namespace) -> tuple[App, Reader]:
    """Load the app, and open a reader of its Kafka."""
    return load_app(arguments.app), open_reader(arguments)


def open_reader(arguments: Namespace) -> Reader:
    """Open a reader of the Kafka that the options or the environment name."""
    return Reader(Connection.of(arguments.bootstrap, arguments.kafka_config, arguments.registry))


def open_client(arguments: Namespace, app: App) -> Client:
    """Open a client of `app` on the Kafka that the options or the environment name."""
    return Client(app, arguments.bootstrap, kafka_config=arguments.kafka_config, registry=arguments.registry)


def refuse_kafka_options_without_broker(arguments: Namespace) -> None:
    """For a command that uses Kafka only with --bootstrap, and would otherwise ignore the other Kafka options."""
    if (arguments.kafka_config or arguments.registry) and not arguments.bootstrap:
        raise VouchlineError("give --bootstrap too; without it, no broker is used")
