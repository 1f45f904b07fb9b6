"""The record of allowed calls: each before it runs, and its result after."""

import sqlite3
import threading
from pathlib import Path
from typing import Any, Literal, Protocol

from pydantic import BaseModel

from vouchline.schemas.chain import Trace
from vouchline.schemas.errors import VouchlineError
from vouchline.schemas.values import dump, now

FORMAT = 1
_TABLES = """
create table if not exists runs (key text primary key, run text);
create index if not exists by_call on runs (json_extract(run, '$.call'));
create table if not exists trace (key text primary key, case_id text, event_id text, value blob);
create index if not exists by_event on trace (event_id);
create table if not exists catalogs (version text primary key, manifest blob);
create table if not exists state (key blob primary key, value blob, expires integer);
"""


class Run(BaseModel, frozen=True):
    """See `run.avsc`."""

    format: Literal[1] = 1
    key: str
    call: str
    case: str
    attempt: str
    at: str
    state: Literal["started", "done", "failed"] = "started"
    result: Any = None


class Journal(Protocol):
    def find(self, key: str) -> Run | None: ...

    def of_call(self, call: str) -> Run | None:
        """Under whatever key it ran, as the terms that make the key may have changed."""

    def begin(self, run: Run) -> Run:
        """The first start of its key, which is this one or another. It is durable when this returns."""

    def finish(self, run: Run) -> None: ...


class FileJournal:
    """An SQLite file, for a guard with no broker. It also keeps that guard's traces and counts, as its `State`."""

    def __init__(self, path: Path) -> None:
        self.turn = threading.RLock()
        try:
            path.touch(0o600)
            self._db = sqlite3.connect(path, timeout=60, isolation_level=None, check_same_thread=False)
            if self._one("pragma user_version") > FORMAT:
                raise VouchlineError(f"{path} was written by a later release of Vouchline; upgrade this one")
            self._db.executescript(f"pragma secure_delete = on; {_TABLES} pragma user_version = {FORMAT};")
            self._db.execute("delete from state where expires < ?", [now()])
        except (sqlite3.Error, OSError) as error:
            raise VouchlineError(f"cannot use {path} as a journal: {error}") from None

    def __enter__(self) -> None:
        """One transaction, which other threads and processes wait for."""
        self.turn.acquire()
        try:
            self._db.execute("begin immediate")
        except BaseException:
            self.turn.release()
            raise

    def __exit__(self, failure: object, *_: object) -> None:
        try:
            self._db.execute("rollback" if failure else "commit")
        finally:
            self.turn.release()

    def _one(self, sql: str, *values: Any) -> Any:
        with self.turn:
            return (self._db.execute(sql, values).fetchone() or [None])[0]

    def get(self, key: bytes) -> bytes | None:
        value: bytes | None = self._one("select value from state where key = ?", key)
        return value

    def put(self, key: bytes, value: bytes, expires: int) -> None:
        self._one("replace into state values (?, ?, ?)", key, value, expires)

    def find(self, key: str) -> Run | None:
        stored = self._one("select run from runs where key = ?", key)
        return Run.model_validate_json(stored) if stored else None

    def of_call(self, call: str) -> Run | None:
        return self.find(self._one("select key from runs where json_extract(run, '$.call') = ?", call))

    def begin(self, run: Run) -> Run:
        self._one("insert or ignore into runs values (?, ?)", run.key, dump(run).decode())
        return self.find(run.key) or run

    def finish(self, run: Run) -> None:
        self._one("replace into runs values (?, ?)", run.key, dump(run).decode())

    def keep(self, event_id: str, trace: Trace) -> None:
        rows = [(key, trace.case, event_id, value) for key, value in trace.records.items()]
        self._db.executemany("replace into trace values (?, ?, ?, ?)", rows)
        self._db.executemany("insert or ignore into catalogs values (?, ?)", trace.manifests.items())

    def traces(self, event_id: str | None = None) -> list[Trace]:
        """Of one event, or of all."""
        where, values = ("where event_id = ?", [event_id]) if event_id else ("", [])
        found: dict[str, Trace] = {}
        with self.turn:
            rows = self._db.execute(f"select case_id, key, value from trace {where}", values).fetchall()
            manifests = dict(self._db.execute("select * from catalogs").fetchall()) if rows else {}
        for case, key, value in rows:
            found.setdefault(case, Trace(case, {}, manifests)).records[key] = value
        return list(found.values())
