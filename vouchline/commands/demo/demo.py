"""`demo`: the whole story, with two of the examples, on a broker of its own."""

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
    logging.getLogger("vouchline").setLevel(logging.ERROR)
    say("1. Starting Apache Kafka on this machine")
    with TemporaryDirectory(prefix="vouchline-") as directory, LocalBroker(Path(directory)) as kafka:
        reader = Reader(Connection(kafka.bootstrap))
        if arguments.serve:
            with suppress(KeyboardInterrupt):
                console.tell(reader, Path(directory), arguments.port)
            return OK
        passed = refunds.tell(reader, Path(directory)) and triage.tell(reader, Path(directory))
    say("", "All held. The broker and the workers have stopped." if passed else "Something did not hold; see above.")
    return OK if passed else FOUND
