"""`erase` and `archive`: taking data out of Kafka."""

import logging
from argparse import Namespace
from collections.abc import Iterator
from itertools import islice

from vouchline.commands import FOUND, OK
from vouchline.commands.opening import open_app, print_json, print_lines
from vouchline.operations.erasure import Erasure, ErasureRecord
from vouchline.processors.app.app import compiled
from vouchline.processors.audit.erasure import Selection
from vouchline.processors.audit.findings import examine
from vouchline.processors.audit.grouping import Stored, grouped
from vouchline.processors.audit.notarised import LogCheck
from vouchline.processors.audit.verify import read_chain
from vouchline.schemas.errors import VouchlineError
from vouchline.schemas.values import millis, now, plain
from vouchline.sinks.parquet.archive import Archive
from vouchline.sinks.render.terminal import counted, table
from vouchline.streams.admin.erasure import Eraser
from vouchline.streams.client.case_reader import CaseReader
from vouchline.streams.client.merkle_log_reader import MerkleLogReader
from vouchline.streams.kafka.topics import prepare
from vouchline.streams.local import cache_directory

_PER_FILE = 20_000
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


def archive(arguments: Namespace) -> int:
    app, reader = open_app(arguments)
    topics, folder = prepare(reader, compiled(app)), Archive(arguments.folder, app.name)
    before = min(millis(arguments.before), now())
    logs, reviews = MerkleLogReader(reader, topics.names), reader.latest(topics["reviews"])
    checkpoints, moved, stay = logs.checkpoints(), 0, list[str]()

    def is_due(stored: Stored) -> bool:
        finding = examine(stored)
        if finding.status in ("altered", "missing"):
            stay.append(f"{finding}; it stays on Kafka")
        if finding.status not in ("ok", "erased"):
            return False
        last = read_chain(stored.trace)[-1].link
        notarised = not checkpoints or stored.trace.records[f"{last.case}/{last.seq}"] in stored.logged
        return last.at < before and notarised and last.case.encode() not in reviews

    due = filter(is_due, CaseReader(reader, compiled(app)).everything(LogCheck([], checkpoints).pieces(logs.records())))
    while cases := list(islice(due, _PER_FILE)):
        file = folder.add(cases)
        again = {stored.trace.case: stored.trace.records for stored in grouped(folder.pieces([file]), {})}
        if again != {stored.trace.case: stored.trace.records for stored in cases}:
            raise VouchlineError(f"{file} does not give back what was written, so its cases stay on Kafka")
        Eraser(reader, topics, app.name).expire([stored.trace for stored in cases], file.name)
        log.info("%s: %s", file, counted(len(cases), "case"))
        moved += len(cases)
    print_lines([*stay, f"moved {counted(moved, 'case')} to {folder.folder}"])
    return FOUND if stay else OK
