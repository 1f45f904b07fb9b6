"""An app's stored cases, read back from its topics."""

import sqlite3
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing, suppress
from itertools import groupby
from operator import itemgetter
from typing import Any, NamedTuple

from vouchline.processors.app import App
from vouchline.schemas import chain
from vouchline.schemas.chain import Trace
from vouchline.schemas.errors import InvalidEvent, VouchlineError
from vouchline.schemas.framing import Framer
from vouchline.schemas.records import Record
from vouchline.schemas.values import dump, parse, show
from vouchline.streams.reading import Place, Reader
from vouchline.streams.registry import registry_at
from vouchline.streams.topics import names_of


class Stored(NamedTuple):
    trace: Trace
    decisions: list[dict[str, Any]]
    """As published."""
    due: int
    """How many of its first links were committed early enough that their decisions must be among these."""


class Archive:
    """`starts` are the offsets up to which the caller has a copy, from which it passes what is `known`."""

    def __init__(self, reader: Reader, app: App, starts: Mapping[Place, int] | None = None) -> None:
        self._reader, self._names, self._starts = reader, names_of(app), starts or {}
        self._as_avro = app._output == "avro"
        self._places = reader.places(self._names["trace"])
        self._framer = Framer("decision", self._names["decisions"], False, registry_at(reader.connection.registry))

    def cases_of(self, event_id: str, known: Iterable[Trace] = ()) -> list[str]:
        """The cases of the events with this id. A case's own id stands for itself."""
        if chain.is_case(event_id):
            return [event_id]
        needle, cases = b'"id":' + dump(event_id), dict.fromkeys(trace.case for trace in known)
        for record in self._rest(self._places):
            if needle in (record.value or b"") and _key(record).endswith("/v0"):
                with suppress(ValueError, LookupError):
                    if parse(chain.read_values(record.value or b"")[1][0])["id"] == event_id:
                        cases[_case(record)] = None
        if not cases:
            raise VouchlineError(f"{self._names['trace']} has no case with the id {show(event_id)}")
        return list(cases)

    def traces(self, cases: Sequence[str], known: Iterable[Trace] = ()) -> list[Trace]:
        traces = {case: Trace(case, {}) for case in cases} | {trace.case: trace for trace in known}
        partitions = {chain.partition_of(case) for case in cases if chain.is_case(case)}
        for record in self._rest(place for place in self._places if place[1] in partitions):
            if trace := traces.get(_case(record)):
                trace.records[_key(record)] = record.value
        manifests = self._manifests()
        for trace in traces.values():
            trace.manifests |= manifests
            if not trace.records:
                raise VouchlineError(f"{self._names['trace']} has no case {show(trace.case)}")
        return list(traces.values())

    def everything(self) -> Iterator[Stored]:
        """Every case, also while workers are adding more. They are grouped on disk, so memory stays small."""
        decisions = self._names["decisions"]
        with closing(sqlite3.connect("")) as scratch:
            scratch.execute("create table record (case_id, key, value, due)")
            scratch.executemany("insert into record values (?, ?, ?, ?)", self._rows())
            complete = not any(self._reader.beginnings(self._reader.places(decisions)).values())
            manifests = self._manifests()
            rows = scratch.execute("select * from record order by case_id, rowid")
            for case, group in groupby(rows, itemgetter(0)):
                trace, published, due = Trace(case, {}, manifests), [], set()
                for _, key, value, early in group:
                    if key is None:
                        published.append(parse(value))
                    else:
                        trace.records[key] = value
                        if early and complete and "/v" not in key:
                            due.add(key)
                yield Stored(trace, published, len(due))

    def _rows(self) -> Iterator[tuple[str, str | None, bytes | None, bool]]:
        reader = self._reader
        # 1. The trace. All that was committed with it is then on the decisions topic.
        first = reader.ends(self._places)
        yield from _trace_rows(reader.between({}, first), True)
        # 2. The decisions. All that was committed with them is then on the trace.
        for record in reader.whole(self._names["decisions"]):
            if self._as_avro and not reader.connection.registry and (record.value or b"").startswith(b"\0"):
                raise VouchlineError(
                    "the decisions are in Confluent's framing; name their schema registry with --registry"
                )
            try:
                decision = self._framer.decode(record.value or b"")
                if (type(decision["case"]), type(decision["revision"])) != (str, int):
                    raise TypeError
                yield decision["case"], None, dump(decision), False
            except (InvalidEvent, ValueError, LookupError, TypeError, AttributeError):
                yield record.place, None, b'{"revision":0}', False  # a decision that no chain vouches for
        second = reader.ends(self._places)
        yield from _trace_rows(reader.between(first, second), False)
        # 3. That may have ended between a case's values and their links. Take those links, and nothing newer.
        newer = set()
        for case, key, value, _ in _trace_rows(reader.between(second, reader.ends(self._places)), False):
            if "/v" in key:
                newer.add(case)
            elif case not in newer:
                yield case, key, value, False

    def _manifests(self) -> dict[str, bytes]:
        latest = {_key(record): record.value for record in self._rest(self._reader.places(self._names["_catalogs"]))}
        return {version: manifest for version, manifest in latest.items() if manifest is not None}

    def _rest(self, places: Iterable[Place]) -> Iterator[Record]:
        return self._reader.between(self._starts, self._reader.ends(places))


def _trace_rows(records: Iterable[Record], due: bool) -> Iterator[tuple[str, str, bytes | None, bool]]:
    return ((_case(record), _key(record), record.value, due) for record in records)


def _key(record: Record) -> str:
    return (record.key or b"").decode(errors="replace")


def _case(record: Record) -> str:
    return _key(record).partition("/")[0]
