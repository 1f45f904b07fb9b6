"""What most commands begin and end with: the app, the broker, and lines of output."""

import sys
from argparse import Namespace
from collections.abc import Iterable
from typing import Any

from vouchline.processors.app import App
from vouchline.processors.catalog.loading import load_app
from vouchline.schemas.values import dump
from vouchline.sinks.terminal import printable
from vouchline.streams.connection import Connection
from vouchline.streams.reading import Reader


def open_app(arguments: Namespace) -> tuple[App, Reader]:
    app = load_app(arguments.app)
    return app, Reader(Connection.of(arguments.bootstrap, arguments.kafka_config, arguments.registry))


def print_json(record: Any) -> None:
    assert sys.__stdout__
    sys.__stdout__.buffer.write(dump(record) + b"\n")
    sys.__stdout__.buffer.flush()


def print_lines(lines: Iterable[str]) -> None:
    for line in lines:
        print(printable(line), file=sys.__stdout__, flush=True)
