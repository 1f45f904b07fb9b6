"""An app's DuckDB file: opening it in turn with other processes, and reading it."""

import json
import os
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from hashlib import blake2b
from importlib.resources import files
from pathlib import Path
from typing import Any

import duckdb

from vouchline.schemas import chain
from vouchline.schemas.chain import Trace
from vouchline.schemas.errors import Unavailable, VouchlineError
from vouchline.schemas.values import show

FORMAT = 1
TABLES: tuple[str, ...] = ("decisions", "answers", "events", "trace", "labels", "dead_letters")
TABLES += ("windows", "drift", "calibration", "catalogs", "erasures", "unreadable")

Offsets = dict[tuple[str, str, int], int]
"""By topic, topic id and partition, the offset of the next record."""

NO_DOWNLOADS = {"autoinstall_known_extensions": False, "autoload_known_extensions": False}
# Each close rewrites the last row group of every table that grew, so they are kept small.
WRITING = "row_group_size 16384"


class Held(Unavailable):
    """Another process has the file open."""


class Unwritable(Unavailable):
    """A full disk must not stop the workers, as an error that no restart can mend would."""


def patience(seconds: float) -> Callable[[], bool]:
    deadline = time.monotonic() + seconds
    return lambda: time.monotonic() < deadline


def literal(text: object) -> str:
    """Any text as SQL. Binding a parameter would make DuckDB import numpy, which is slow."""
    return f"decode(unhex('{str(text).encode(errors='replace').hex()}'))"


def quoted(path: Path) -> str:
    return "'" + str(path.absolute()).replace("'", "''") + "'"


def tag_of(case: str) -> int:
    return int.from_bytes(blake2b(case.encode(errors="replace"), digest_size=7).digest())


def _connect(path: Path, options: str, waiting: Callable[[], bool], **settings: Any) -> duckdb.DuckDBPyConnection:
    db = duckdb.connect(config={**NO_DOWNLOADS, "temp_directory": f"{path.absolute()}.tmp", **settings})
    while True:
        try:
            return db.execute(f"attach {quoted(path)} as vouchline (type duckdb, {options}); use vouchline")
        except duckdb.IOException as error:
            if "lock" not in str(error).replace(str(path.absolute()), ""):
                raise
            if not waiting():
                raise Held(f"another process has {path} open, and DuckDB allows only one that writes") from None
            time.sleep(0.02)


def _create(path: Path, app: str) -> None:
    """It appears whole or not at all, and never replaces one that another process has just made."""
    draft = path.with_name(f"{path.name}.{os.urandom(4).hex()}")
    try:
        with closing(_connect(draft, WRITING, bool)) as db:
            db.execute(f"begin; {(files(__package__) / 'store.sql').read_text()}")
            db.execute(f"insert into store values ({literal(app)}, {FORMAT}); commit")
        with suppress(OSError):
            path.hardlink_to(draft)
        if not path.exists():  # some file systems have no links
            draft.rename(path)
    finally:
        draft.unlink(missing_ok=True)


@contextmanager
def opened(path: Path, app: str | None, waiting: Callable[[], bool], write: bool = False) -> Iterator["Store"]:
    """It asks `waiting` whether to try again while the file is held. With no `app`, any app's file will do."""
    try:
        if write and app and not path.exists():
            _create(path, app)
        if not path.is_file():
            raise VouchlineError(f"there is no store {path}; `vouchline run` keeps one, and --store names another")
        limits = {"threads": 1, "memory_limit": "512MB"} if write else {}
        with closing(_connect(path, WRITING if write else "read_only", waiting, **limits)) as db:
            yield Store(db, path, app)
    except duckdb.Error as error:
        raise (Unwritable if write else VouchlineError)(f"{path}: {error}") from None


class Store:
    def __init__(self, db: duckdb.DuckDBPyConnection, path: Path, app: str | None) -> None:
        self.db, self.path = db, path
        try:
            ((self.app, format),) = self.all("select app, format from store")
        except (duckdb.CatalogException, duckdb.BinderException, ValueError):
            raise VouchlineError(f"{path} is no store of Vouchline's; name another file with --store") from None
        if format > FORMAT:
            raise VouchlineError(f"{path} was written by a later release of Vouchline; upgrade this one")
        if app not in (None, self.app):
            raise VouchlineError(f"{path} is the store of {self.app}, not of {app}; name another file with --store")

    def all(self, sql: str) -> list[Any]:
        return self.db.execute(sql).fetchall()

    def records(self, sql: str) -> list[dict[str, Any]]:
        rows = self.all(sql)
        return [dict(zip([column[0] for column in self.db.description], row, strict=True)) for row in rows]

    def offsets(self) -> Offsets:
        return {(topic, id, partition): offset for topic, id, partition, offset in self.all("from offsets")}

    def query(self, sql: str) -> list[dict[str, Any]]:
        """A user's SQL, which reaches no other file and no network. The values are JSON's."""
        self.db.execute("set TimeZone = 'UTC'; set enable_external_access = false")
        try:
            found: Any = self.db.sql(sql)
            rows = found.query("_row", "select to_json(_row) from _row").fetchall() if found is not None else []
        except duckdb.Error as error:
            raise VouchlineError(str(error)) from None
        return [json.loads(row) for (row,) in rows]

    def export(self, folder: Path) -> Iterator[tuple[Path, int]]:
        """Each file and its rows. They are one snapshot, because nobody can write while this is open."""
        folder.mkdir(parents=True, exist_ok=True)
        for table in TABLES:
            file = folder / f"{table}.parquet"
            yield file, self.all(f"copy (from {table}) to {quoted(file)} (format parquet, compression zstd)")[0][0]

    def traces(self, id: str, topic_id: str | None = None) -> list[Trace]:
        """Of the events with this id, on one trace topic or on any. A case's own id stands for itself."""
        if chain.is_case(id):
            return [self._trace(id)]
        found = self.all(f"select case_id, topic_id from _values where id = {literal(id)}")
        return [self._trace(case) for case, source in found if topic_id in (None, source)]

    def find(self, id: str) -> list[Trace]:
        if not (found := [trace for trace in self.traces(id) if trace.records]):
            raise VouchlineError(f"{self.path} has no case with the id {show(id)}")
        return found

    def _trace(self, case: str) -> Trace:
        where = f"where tag = {tag_of(case)} and case_id = {literal(case)}"
        records = {f"{case}/{seq}": record for seq, record in self.all(f"select seq, record from _links {where}")}
        if file := records.pop(f"{case}/-1", None):
            records[f"{case}/{chain.ARCHIVED}"] = file
        for seq, salt, payloads, record in self.all(f"select seq, salt, payloads, record from _values {where}"):
            records[f"{case}/v{seq}"] = chain.write_values(salt, [p.encode() for p in payloads]) if salt else record
        return Trace(case, records, {version: text.encode() for version, text in self.all("from catalogs")})
