"""Print results on the process's real standard output. While a command runs, `sys.stdout` leads to standard error."""

import os
import stat
import sys
from collections.abc import Iterable
from contextlib import AbstractContextManager, nullcontext
from typing import Any

from vouchline.schemas.values import dump
from vouchline.sinks.render.terminal import printable
from vouchline.terminal import progress


def print_json(record: Any) -> None:
    """Print a record as one line of JSON."""
    assert sys.__stdout__
    with _without_progress():
        sys.__stdout__.buffer.write(dump(record) + b"\n")
        sys.__stdout__.buffer.flush()


def print_lines(lines: Iterable[str]) -> None:
    """Print lines of text, with any control characters in them made harmless."""
    for line in lines:
        with _without_progress():
            print(printable(line), file=sys.__stdout__, flush=True)


def _without_progress() -> AbstractContextManager[None]:
    """Hide the progress line if a result may reach the terminal: directly, or through a pipe such as `| jq`."""
    if progress.is_active() and _may_reach_terminal():
        return progress.hidden()
    return nullcontext()


def _may_reach_terminal() -> bool:
    mode = os.fstat(1).st_mode
    return os.isatty(1) or stat.S_ISFIFO(mode) or stat.S_ISSOCK(mode)
