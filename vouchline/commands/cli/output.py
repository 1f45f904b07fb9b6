"""Print results on standard output."""

import sys
from collections.abc import Iterable
from typing import Any

from vouchline.schemas.values import dump
from vouchline.sinks.render.terminal import printable


def print_json(record: Any) -> None:
    assert sys.__stdout__
    sys.__stdout__.buffer.write(dump(record) + b"\n")
    sys.__stdout__.buffer.flush()


def print_lines(lines: Iterable[str]) -> None:
    for line in lines:
        print(printable(line), file=sys.__stdout__, flush=True)
