"""`broker`: run a single-node Kafka on loopback, in the foreground."""

from argparse import Namespace
from contextlib import nullcontext
from pathlib import Path
from tempfile import TemporaryDirectory

from vouchline.commands.cli.output import print_lines
from vouchline.schemas.errors import VouchlineError
from vouchline.streams.local.broker import LocalBroker
from vouchline.streams.runtime.watchdog import ending


def broker(arguments: Namespace) -> int:
    """Run Kafka until Ctrl-C. It is an error if Kafka stops by itself."""
    folder = nullcontext(arguments.dir) if arguments.dir else TemporaryDirectory(prefix="vouchline-")
    with folder as directory, LocalBroker(Path(directory), arguments.port) as kafka:
        note = f"Its data is in {directory}." if arguments.dir else "Its data is deleted on exit; --dir keeps it."
        print_lines([f"Kafka is ready at {kafka.bootstrap}. {note}"])
        assert kafka.process
        raise VouchlineError(f"Kafka stopped ({ending(kafka.process.wait())})")
