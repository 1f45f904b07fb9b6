"""What most commands begin and end with: the app, the broker, and lines of output."""

from argparse import Namespace

from vouchline.processors.app.app import App
from vouchline.processors.app.loading import load_app
from vouchline.streams.client.client import Client
from vouchline.streams.kafka.connection import Connection
from vouchline.streams.kafka.reader import Reader


def open_app(arguments: Namespace) -> tuple[App, Reader]:
    return load_app(arguments.app), open_reader(arguments)


def open_reader(arguments: Namespace) -> Reader:
    return Reader(Connection.of(arguments.bootstrap, arguments.kafka_config, arguments.registry))


def open_client(arguments: Namespace) -> Client:
    app = load_app(arguments.app)
    return Client(app, arguments.bootstrap, kafka_config=arguments.kafka_config, registry=arguments.registry)
