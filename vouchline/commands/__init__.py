"""The command line. Results go to standard output; progress and logs go to standard error."""

import logging
import os
import signal
import sys
from collections.abc import Sequence
from contextlib import redirect_stdout
from importlib import import_module

from vouchline.commands.cli.parser import parser
from vouchline.schemas.errors import VouchlineError

OK, FOUND, BAD_INPUT = 0, 1, 2
_INTERRUPTED, _PIPE_CLOSED = 128 + signal.SIGINT, 128 + signal.SIGPIPE


def main(argv: Sequence[str] | None = None) -> int:
    arguments = parser().parse_args(argv)
    from confluent_kafka import KafkaException  # `--help` has ended by now

    logging.basicConfig(format="%(message)s")
    logging.getLogger("vouchline").setLevel(logging.INFO)
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.default_int_handler)  # both unwind, so that children are stopped
    try:
        with redirect_stdout(sys.stderr):  # what an app prints is no result
            status: int = getattr(import_module(f"{__name__}.{arguments.module}"), arguments.function)(arguments)
    except (VouchlineError, KafkaException, OSError) as error:
        if isinstance(error, BrokenPipeError):
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            return _PIPE_CLOSED
        if arguments.verbose:
            raise
        problem = f"Kafka: {error.args[0].str()}" if isinstance(error, KafkaException) else error
        print(f"vouchline {arguments.command}: {problem}", file=sys.stderr)
        return BAD_INPUT
    except KeyboardInterrupt:
        return OK if arguments.command in ("broker", "run", "serve", "tail") else _INTERRUPTED
    return status
