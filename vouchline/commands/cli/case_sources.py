"""Where commands find stored cases: on Kafka, in archives, or in the store. Only the last two load DuckDB."""

from argparse import Namespace
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING

from vouchline.commands.cli.loading import open_reader
from vouchline.processors.app.app import App, compiled
from vouchline.processors.app.loading import load_app
from vouchline.processors.audit.erasure import Selection
from vouchline.processors.audit.grouping import Piece, Stored, grouped
from vouchline.schemas.chain import Trace
from vouchline.schemas.errors import VouchlineError
from vouchline.schemas.values import show
from vouchline.streams.client.case_reader import CaseReader

if TYPE_CHECKING:
    from vouchline.sinks.duckdb.database import Store
    from vouchline.sinks.parquet.archive import Archive

_TURN = 30.0
"""Seconds to wait for the sink to let go of the store."""


def app_unless_store(arguments: Namespace) -> App | None:
    return None if arguments.app.endswith(".duckdb") else load_app(arguments.app)


def open_store(arguments: Namespace, app: App | None) -> AbstractContextManager["Store"]:
    from vouchline.sinks.duckdb.database import opened, retry_for

    file = arguments.store or (compiled(app).files.store if app else Path(arguments.app))
    return opened(file, app.name if app else None, retry_for(_TURN))


def _archives(arguments: Namespace, app: App) -> Iterator["Archive"]:
    for folder in arguments.archive:
        from vouchline.sinks.parquet.archive import Archive

        yield Archive(folder, app.name)


def stored_cases(arguments: Namespace, app: App, logged: Iterable[Piece] = ()) -> Iterator[Stored]:
    pieces, manifests = list[Iterable[Piece]](), dict[str, bytes]()
    for archive in _archives(arguments, app):
        if not archive.files():
            raise VouchlineError(f"{archive.folder} has no archive of {app.name}")
        pieces.append(archive.pieces())
        manifests |= archive.manifests()
    if not arguments.offline:
        return CaseReader(open_reader(arguments), compiled(app)).everything(chain(*pieces, logged), manifests)
    if not pieces:
        raise VouchlineError("--offline reads archives alone; name one with --archive")
    return grouped(chain(*pieces), manifests)


def archived(arguments: Namespace, app: App) -> list[Trace]:
    """The cases with the id, from the first archive that has any."""
    for archive in _archives(arguments, app):
        wanted = Selection(compiled(app), [arguments.id], ())
        wanted.search(archive.pieces())
        pieces = (piece for piece in archive.pieces() if piece[0] in wanted.cases)
        if found := [stored.trace for stored in grouped(pieces, archive.manifests())]:
            return found
    raise VouchlineError(f"the archive has no case with the id {show(arguments.id)}")
