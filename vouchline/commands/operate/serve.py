"""`serve`: HTTP, MCP and the console."""

import logging
import os
import socket
from argparse import Namespace
from contextlib import AbstractContextManager, suppress
from threading import Thread

from vouchline.commands.cli.loading import open_reader
from vouchline.commands.cli.output import print_lines
from vouchline.processors.app.app import App
from vouchline.processors.app.loading import load_app
from vouchline.schemas.errors import VouchlineError
from vouchline.streams.kafka.connection import DEFAULT_BOOTSTRAP
from vouchline.streams.kafka.reader import Reader

log = logging.getLogger("vouchline")


def doors(
    app: App, reader: Reader | None, host: str, port: int, unmasked: bool = False
) -> AbstractContextManager[tuple[str, Thread]]:
    try:
        from vouchline.serving.server import serving
    except ModuleNotFoundError:
        raise VouchlineError("serving needs an extra: pip install 'vouchline[serve]'") from None
    return serving(app, reader, host, port, unmasked)


def serve(arguments: Namespace) -> int:
    app = load_app(arguments.app)
    named = arguments.bootstrap or arguments.kafka_config or os.environ.get("VOUCHLINE_BOOTSTRAP")
    reader = None if arguments.no_broker or not (named or _default_broker_is_up()) else open_reader(arguments)
    with doors(app, reader, arguments.host, arguments.port, arguments.unmasked) as (address, thread):
        if reader:
            log.info("requests go through Kafka at %s; `vouchline run` starts the workers", reader.connection.bootstrap)
        else:
            log.info("there is no broker, so events are decided in this process, and nothing is kept past its end")
        print_lines([f"{app.name} is at {address}"])
        thread.join()
    raise VouchlineError("the server has stopped")


def _default_broker_is_up() -> bool:
    host, _, port = DEFAULT_BOOTSTRAP.partition(":")
    with suppress(OSError), socket.create_connection((host, int(port)), 1):
        return True
    return False
