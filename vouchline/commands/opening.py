"""What most commands begin and end with: the app, the broker, and lines of output."""

import sys
from argparse import Namespace
from collections.abc import Iterable
from io import BytesIO, TextIOWrapper
from pathlib import Path
from typing import Any

from vouchline.processors.app.app import App
from vouchline.processors.app.loading import load_app
from vouchline.schemas.errors import VouchlineError
from vouchline.schemas.framing import MAX_BYTES
from vouchline.schemas.values import dump
from vouchline.sinks.render.terminal import printable
from vouchline.streams.kafka.connection import Connection
from vouchline.streams.kafka.reader import Reader


def open_app(arguments: Namespace) -> tuple[App, Reader]:
    return load_app(arguments.app), open_reader(arguments)


def open_reader(arguments: Namespace) -> Reader:
    return Reader(Connection.of(arguments.bootstrap, arguments.kafka_config, arguments.registry))


def read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeError:
        raise VouchlineError(f"{path} is not UTF-8; save it so") from None


def read_field(path: Path | None) -> str:
    """A text that becomes part of an event. None is standard input."""
    with path.open("rb") if path else sys.stdin.buffer as file:
        raw = file.read(MAX_BYTES + 1)
    if len(raw) > MAX_BYTES:
        raise VouchlineError(f"{path or 'standard input'} is over the limit of {MAX_BYTES:,} bytes")
    return TextIOWrapper(BytesIO(raw), "utf-8-sig").read()


def print_json(record: Any) -> None:
    assert sys.__stdout__
    sys.__stdout__.buffer.write(dump(record) + b"\n")
    sys.__stdout__.buffer.flush()


def print_lines(lines: Iterable[str]) -> None:
    for line in lines:
        print(printable(line), file=sys.__stdout__, flush=True)
