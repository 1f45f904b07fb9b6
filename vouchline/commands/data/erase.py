"""`erase` and `archive`: taking data out of Kafka."""

import logging
from argparse import Namespace
from collections.abc import Iterator

from vouchline.commands import FOUND, OK
from vouchline.commands.cli.loading import open_app
from vouchline.commands.cli.output import print_json, print_lines
from vouchline.operations.erasure import Erasure, ErasureRecord
from vouchline.processors.app.app import compiled
from vouchline.processors.audit.erasure import Selection
from vouchline.schemas.errors import VouchlineError
from vouchline.schemas.values import plain
from vouchline.sinks.parquet.archive import Archive
from vouchline.sinks.render.terminal import counted, table
from vouchline.streams.local import cache_directory

log = logging.getLogger("vouchline")


def erase(arguments: Namespace) -> int:
    if bool(arguments.case or arguments.subject) == arguments.finish:
        raise VouchlineError("name what to erase with --case or --subject, or give --finish alone")
    if absent := [path for path in (arguments.store, *arguments.archive) if path and not path.exists()]:
        raise VouchlineError(f"there is no {absent[0]}; nothing was erased")
    app, reader = open_app(arguments)
    selection = Selection(compiled(app), arguments.case, arguments.subject)
    erasure = Erasure(
        compiled(app), reader, [Archive(folder, app.name) for folder in arguments.archive], arguments.reference
    )
    state = arguments.state_dir or cache_directory() / "state"
    try:
        if not arguments.finish:
            erasure.remove(selection)
        erasure.finish(arguments.store or compiled(app).files.store, state, arguments.wait)
    except KeyboardInterrupt:
        log.warning("interrupted, so values may be left; give the same command again")
        raise
    record = erasure.record
    print_json(plain(record)) if arguments.json else print_lines(_told(record))
    return FOUND if record.to_do else OK


def _told(record: ErasureRecord) -> Iterator[str]:
    what = f"{counted(len(record.cases), 'case')} and {counted(len(record.letters), 'dead letter')}"
    yield f"Erasure {record.erasure} at {record.at}: {what}"
    yield from (f"  {name}" for name in (*record.cases, *record.letters))
    yield from (
        f"Nothing was left for {flag}. If it was not erased before, check its spelling." for flag in record.not_found
    )
    for title, places in (("Removed from", record.removed), ("Left in", record.left)):
        yield from ("", *table([title, ""], list(places.items())))
    yield from (line for task in record.to_do for line in ("", f"To do: {task}"))
