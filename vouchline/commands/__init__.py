"""The command line. Results go to standard output; progress and logs go to standard error.

Each subpackage but `cli` is a group of commands. Its `__init__.py` declares them with their flags, and imports only the
parser's builder, so that `--help` is quick. The handler of the command NAME is the function NAME in the module NAME
beside it. To add a command, write that module and add the command to its group's `declare`.
"""

import gc
import logging
import os
import signal
import sys
from argparse import Namespace
from collections.abc import Sequence
from contextlib import redirect_stdout
from pkgutil import resolve_name

from vouchline.commands.cli.parser import parser
from vouchline.schemas.errors import VouchlineError

__all__ = ["BAD_INPUT", "FOUND", "OK", "main", "parser"]

OK = 0
FOUND = 1
"""The command ran and found a problem, such as a failed case or an altered trace."""
BAD_INPUT = 2
"""The command could not do its work, or refused some of its input."""
_INTERRUPTED = 128 + signal.SIGINT
_PIPE_CLOSED = 128 + signal.SIGPIPE


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command that `argv` names, by default this process's own, and return its exit status."""
    gc.set_threshold(50_000)  # at the default, a tenth of a command's start goes to collecting
    arguments = parser().parse_args(argv)
    from confluent_kafka import KafkaException  # after parsing, so that `--help` does not wait for it

    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.default_int_handler)  # both unwind the stack, which stops child processes
    try:
        return _run(arguments)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or Python's last flush would fail too
        return _PIPE_CLOSED
    except (VouchlineError, KafkaException, OSError) as error:
        if arguments.verbose:
            raise
        problem = f"Kafka: {error.args[0].str()}" if isinstance(error, KafkaException) else error
        print(f"vouchline {arguments.command}: {problem}", file=sys.stderr)
        return BAD_INPUT
    except KeyboardInterrupt:
        return OK if arguments.until_stopped else _INTERRUPTED


def _run(arguments: Namespace) -> int:
    """Import the command's handler and call it. What an app prints is no result, so it goes to standard error."""
    from vouchline.terminal.progress import sharing_stderr

    with sharing_stderr(), redirect_stdout(sys.stderr):
        logging.basicConfig(format="%(message)s")
        logging.getLogger("vouchline").setLevel(logging.INFO)
        status: int = resolve_name(arguments.handler)(arguments)
        return status
