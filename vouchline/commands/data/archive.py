"""`archive`: move old cases to Parquet files."""

import logging
from argparse import Namespace
from itertools import islice

from vouchline.commands import FOUND, OK
from vouchline.commands.cli.loading import open_app
from vouchline.commands.cli.output import print_lines
from vouchline.processors.app.app import compiled
from vouchline.processors.audit.findings import examine
from vouchline.processors.audit.grouping import Stored, grouped
from vouchline.processors.audit.notarised import LogCheck
from vouchline.processors.audit.verify import read_chain
from vouchline.schemas.errors import VouchlineError
from vouchline.schemas.values import millis, now
from vouchline.sinks.parquet.archive import Archive
from vouchline.sinks.render.terminal import counted
from vouchline.streams.admin.erasure import Eraser
from vouchline.streams.client.case_reader import CaseReader
from vouchline.streams.client.merkle_log_reader import MerkleLogReader
from vouchline.streams.kafka.topics import prepare

log = logging.getLogger("vouchline")


_PER_FILE = 20_000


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
