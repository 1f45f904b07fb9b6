"""`demo`: run two of the example apps on a broker of its own, and narrate what happens."""

import logging
from argparse import Namespace
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from vouchline.commands import FOUND, OK
from vouchline.commands.demo import console, refunds, triage
from vouchline.commands.demo.support import say
from vouchline.streams.kafka.connection import Connection
from vouchline.streams.kafka.reader import Reader
from vouchline.streams.local.broker import LocalBroker


def demo(arguments: Namespace) -> int:
    """Run both tours, and exit with 1 if a claim of theirs fails. With --serve, run the console until Ctrl-C."""
    logging.getLogger("vouchline").setLevel(logging.ERROR)
    say("1. Starting Apache Kafka on this machine")
    with TemporaryDirectory(prefix="vouchline-") as directory, LocalBroker(Path(directory)) as kafka:
        reader = Reader(Connection(kafka.bootstrap))
        if arguments.serve:
            with suppress(KeyboardInterrupt):
                console.serve(reader, Path(directory), arguments.port)
            return OK
        passed = refunds.run_tour(reader, Path(directory)) and triage.run_tour(reader, Path(directory))
    say("", "All held. The broker and the workers have stopped." if passed else "Something did not hold; see above.")
    return OK if passed else FOUND
