"""Grouping by case the records that several topics and files hold. They are sorted on disk, to keep memory small."""

import marshal
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass, field
from itertools import groupby
from operator import itemgetter
from typing import Any

from vouchline.schemas.chain import ARCHIVED, Trace


class PieceKind:
    """Where a piece comes from. These are plain numbers, not an enum, so that `marshal` can write them."""

    ARCHIVE = 0
    """A trace record in an archive file."""
    ARCHIVED_DECISION = 1
    DUE = 2
    """A trace record that was committed so early that its decision must have been read too."""
    TRACE = 3
    """Any other record of the trace topic."""
    DECISION = 4
    LOGGED = 5
    """A link in the notary's log."""
    SIGNED = 6
    """A link in the notary's log that a checkpoint covers."""


Piece = tuple[str, int, str, bytes | None]
"""One record of a case: the case's id, a `PieceKind`, a key and a value. A decision's key is where it was published.

It is a plain tuple so that `marshal` can write it.
"""


@dataclass(slots=True)
class Stored:
    """Everything that is stored about one case."""

    trace: Trace
    decisions: dict[str, bytes] = field(default_factory=dict)
    """As JSON, by where each was published."""
    due: int = 0
    """How many of its first links were committed early enough that their decisions must be among these."""
    logged: list[bytes] = field(default_factory=list)
    """The links that the notary saw."""
    signed: bool = False
    """Whether a checkpoint covers any of them."""
    replaced: list[bytes] = field(default_factory=list)
    """Links over which others were written, and which compaction has not dropped yet."""
    archive: str | None = None
    """The file to which it is said to have moved."""


def grouped(
    pieces: Iterable[Piece], manifests: dict[str, bytes], supplements: dict[str, bytes] | None = None
) -> Iterator[Stored]:
    """Each case that the pieces belong to, in the order of their ids.

    The pieces of an archive must come before those from Kafka. The dicts may be filled while the pieces are read.
    """
    with closing(sqlite3.connect("")) as scratch:
        scratch.execute("create table piece (case_id, run)")
        runs = ((case, marshal.dumps(list(run))) for case, run in groupby(pieces, itemgetter(0)))
        scratch.executemany("insert into piece values (?, ?)", runs)
        for case, rows in groupby(scratch.execute("select * from piece order by case_id, rowid"), itemgetter(0)):
            trace = Trace(case, {}, manifests, supplements or {})
            yield _assemble(trace, [piece for _, run in rows for piece in marshal.loads(run)])


def _assemble(trace: Trace, pieces: list[Any]) -> Stored:
    """Sort one case's pieces into its empty `trace`, its decisions and its logged links."""
    stored = Stored(trace)
    records = trace.records
    archived_records = {}
    archived_decisions = {}  # where each was published, by its JSON
    due = set()
    for _, kind, key, value in pieces:
        if kind == PieceKind.DECISION:
            stored.decisions[key] = value
        elif kind >= PieceKind.LOGGED:
            stored.logged.append(value)
            stored.signed |= kind == PieceKind.SIGNED
        elif kind == PieceKind.ARCHIVE:
            archived_records[key] = value
        elif kind == PieceKind.ARCHIVED_DECISION:
            archived_decisions[value] = key
        else:
            if value and "/v" not in key:  # a link
                earlier = records.get(key)
                if earlier is not None and earlier != value:
                    stored.replaced.append(earlier)
                if kind == PieceKind.DUE:
                    due.add(key)
            records[key] = value
    stored.due = len(due)
    if file := records.pop(f"{trace.case}/{ARCHIVED}", None):
        # Archiving left tombstones in place of the case's records.
        stored.archive = file.decode(errors="replace")
        stored.due = 0
        stored.replaced = []
        trace.records = {key: value for key, value in records.items() if value}
        if not (archived_records or f"{trace.case}/0" in trace.records):
            trace.records = {}  # a correction may have added links since, which can be judged only with the rest
    if archived_records:
        on_kafka = list(stored.decisions.values())
        for decision, place in archived_decisions.items():
            if decision not in on_kafka:
                stored.decisions[f"{place}, archived"] = decision
        trace.records = archived_records | trace.records
    return stored
