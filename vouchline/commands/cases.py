"""Where the commands that go through all stored cases find them: on Kafka, in archives, or in both."""

from argparse import Namespace
from collections.abc import Iterable, Iterator
from itertools import chain

from vouchline.commands.opening import open_reader
from vouchline.processors.app import App
from vouchline.processors.audit.grouping import Piece, Stored, grouped
from vouchline.schemas.errors import VouchlineError
from vouchline.streams.casebook import Casebook


def stored_cases(arguments: Namespace, app: App, logged: Iterable[Piece] = ()) -> Iterator[Stored]:
    pieces, manifests = list[Iterable[Piece]](), dict[str, bytes]()
    for folder in arguments.archive:
        from vouchline.sinks.archive import Archive  # only an archive needs DuckDB

        archive = Archive(folder, app.name)
        if not archive.files():
            raise VouchlineError(f"{folder} has no archive of {app.name}")
        pieces.append(archive.pieces())
        manifests |= archive.manifests()
    if not arguments.offline:
        return Casebook(open_reader(arguments), app).everything(chain(*pieces, logged), manifests)
    if not pieces:
        raise VouchlineError("--offline reads archives alone; name one with --archive")
    return grouped(chain(*pieces), manifests)
