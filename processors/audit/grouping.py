"""Bringing together what several topics and files hold of each case. It is sorted on disk, so memory stays small."""

import marshal
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass, field
from itertools import groupby
from operator import itemgetter
from typing import Any

from vouchline.schemas.chain import ARCHIVED, Trace


class Kind:
    """Where a piece comes from. Plain numbers, as they are written to disk."""

    ARCHIVE, ARCHIVED_DECISION, DUE, TRACE, DECISION, LOGGED, SIGNED = range(7)
    """A `DUE` record of the trace was committed so early that its decision must have been read."""


Piece = tuple[str, int, str, bytes | None]
"""A case, a kind, a key and a value. The key of a decision is its place."""


@dataclass(slots=True)
class Stored:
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


def grouped(pieces: Iterable[Piece], manifests: dict[str, bytes]) -> Iterator[Stored]:
    """Pieces of an archive must come before those of Kafka. `manifests` may be filled while they are read."""
    with closing(sqlite3.connect("")) as scratch:
        scratch.execute("create table piece (case_id, run)")
        runs = ((case, marshal.dumps(list(run))) for case, run in groupby(pieces, itemgetter(0)))
        scratch.executemany("insert into piece values (?, ?)", runs)
        for case, rows in groupby(scratch.execute("select * from piece order by case_id, rowid"), itemgetter(0)):
            yield _stored(Trace(case, {}, manifests), [piece for _, run in rows for piece in marshal.loads(run)])


def _stored(trace: Trace, pieces: list[Any]) -> Stored:
    stored, records, archived, copies, due = Stored(trace), trace.records, {}, {}, set()
    for _, kind, key, value in pieces:
        if kind == Kind.DECISION:
            stored.decisions[key] = value
        elif kind >= Kind.LOGGED:
            stored.logged.append(value)
            stored.signed |= kind == Kind.SIGNED
        elif kind == Kind.ARCHIVE:
            archived[key] = value
        elif kind == Kind.ARCHIVED_DECISION:
            copies[value] = key
        else:
            if value and "/v" not in key:
                stored.replaced += [records[key] or b""] if records.get(key) not in (None, value) else []
                if kind == Kind.DUE:
                    due.add(key)
            records[key] = value
    stored.due = len(due)
    if file := records.pop(f"{trace.case}/{ARCHIVED}", None):
        stored.archive, stored.due, stored.replaced = file.decode(errors="replace"), 0, []
        trace.records = {key: value for key, value in records.items() if value}
    if archived:
        stored.decisions |= {
            f"{key}, archived": value for value, key in copies.items() if value not in stored.decisions.values()
        }
        trace.records = archived | trace.records
    return stored
