"""An SQLite file that holds what Kafka would: the engine's state with its timers, and the traces."""

import sqlite3
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from vouchline.processors.engine.compiled_app import CompiledApp
from vouchline.processors.engine.effects import Effects
from vouchline.processors.engine.event_index import case_row, id_row, row_key
from vouchline.processors.engine.inputs import TimerInput
from vouchline.processors.state.partitioned import StateEntry
from vouchline.schemas.chain import Trace
from vouchline.schemas.errors import VouchlineError
from vouchline.schemas.supplements import Supplement, supplement_key
from vouchline.schemas.values import dump, parse

FORMAT = 1
_TABLES = """
create table if not exists trace (key text primary key, case_id text, event_id text, value blob);
create index if not exists by_event on trace (event_id);
create table if not exists catalogs (version text primary key, manifest blob);
create table if not exists supplements (key text primary key, value blob);
create table if not exists state (key blob primary key, value blob, expires integer);
create index if not exists by_expiry on state (expires, key);
"""
_OF_CASE = "key > ?1 || '/' and key < ?1 || '0'"  # a trace's keys start with the case and a slash


class CaseFile:
    """With no `path` it is a scratch file, which is gone when it is closed. Threads and processes may share one."""

    owned = frozenset({0})

    def __init__(self, path: Path | None = None, more_tables: str = "") -> None:
        self.lock = threading.RLock()
        """Held for a whole transaction."""
        self._statement_lock = threading.Lock()
        self._after_commit: list[Callable[[], None]] = []
        try:
            if path:
                path.touch(0o600)
            self._db = sqlite3.connect(path or "", timeout=60, isolation_level=None, check_same_thread=False)
            if self.query("pragma user_version")[0][0] > FORMAT:
                raise VouchlineError(f"{path} was written by a later release of Vouchline; upgrade this one")
            self._db.executescript(
                f"pragma secure_delete = on; {_TABLES} {more_tables} pragma user_version = {FORMAT};"
            )
        except (sqlite3.Error, OSError) as error:
            raise VouchlineError(f"cannot use {path} as a journal: {error}") from None

    def query(self, sql: str, *values: Any) -> list[Any]:
        """Run one statement. It waits for another thread's transaction, so that it does not become a part of it."""
        with self.lock:
            return self._execute(sql, *values)

    def _execute(self, sql: str, *values: Any) -> list[Any]:
        with self._statement_lock:
            return self._db.execute(sql, values).fetchall()

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """Other threads and processes wait for it. Inside another transaction, it is a part of that one."""
        with self.lock:
            if self._db.in_transaction:
                yield
                return
            self._execute("begin immediate")
            callbacks: list[Callable[[], None]] = []
            self._after_commit = callbacks
            try:
                yield
                self._execute("commit")
            finally:
                if self._db.in_transaction:
                    self._execute("rollback")
            for callback in callbacks:
                callback()

    def after_commit(self, callback: Callable[[], None]) -> None:
        """Have `callback` called once the present transaction is committed, and not if it is rolled back."""
        self._after_commit.append(callback)

    def read(self, partition: int, key: bytes) -> StateEntry | None:
        rows = self.query("select value, expires from state where key = ?", key)
        return StateEntry(*rows[0]) if rows else None

    def may_be_revised(self, case: str, event_id: str) -> bool:
        """Whether a decided case has an open review, or is being decided again."""
        stored = [self.read(0, row_key(name)) for name in (id_row(event_id), case_row(event_id, case))]
        entries = [parse(row.value).get("entry", {}) for row in stored if row]
        return any(entry.get("case") == case and "decision" in entry for entry in entries)

    def due_timers(self, now: int, limit: int) -> list[TimerInput]:
        rows = self.query("select key, expires from state where expires <= ? order by expires limit ?", now, limit)
        return [TimerInput(0, key, expires) for key, expires in rows]

    def apply(self, effects: Effects, app: CompiledApp) -> None:
        """Write the changes of state and the traces. Call it in a transaction."""
        for key, entry in effects.state.get(0, {}).items():
            if entry is None:
                self.query("delete from state where key = ?", key)
            else:
                self.query("replace into state values (?, ?, ?)", key, entry.value, entry.expires)
        for case, event_id, records in effects.traces:
            with self._statement_lock:  # so that `trace` never sees a part of them
                for name, value in records.items():
                    write = "replace" if value is None else "insert"  # only an erasure may overwrite a record
                    self._db.execute(f"{write} into trace values (?, ?, ?, ?)", (name, case, event_id, value))
        if effects.traces:
            self.query("insert or ignore into catalogs values (?, ?)", app.version, app.manifest)

    def add_supplement(self, supplement: Supplement) -> None:
        self.query("replace into supplements values (?, ?)", supplement_key(supplement).decode(), dump(supplement))

    def traces(self, event_id: str | None = None) -> list[Trace]:
        """The traces of the cases with this id, or all of them."""
        with self.lock:
            return self._traces("event_id = ?", event_id) if event_id else self._traces("true")

    def trace(self, case: str) -> Trace | None:
        """The trace of a case. It does not wait for a transaction, in which the app's code may be running."""
        return next(iter(self._traces(_OF_CASE, case)), None)

    def last_case(self) -> Trace | None:
        """The trace of the case that was begun last."""
        rows = self.query("select case_id from trace where key = case_id || '/0' order by rowid desc limit 1")
        return self.trace(rows[0][0]) if rows else None

    def newest_records(self, count: int) -> list[tuple[str, bytes | None]]:
        """The keys and values of the last records of any traces."""
        return self.query("select key, value from trace order by rowid desc limit ?", count)

    def drop_trace(self, case: str) -> None:
        """The case can no longer be corrected, as that would add links to no chain."""
        for (event_id,) in self.query("select event_id from trace where key = ?", f"{case}/0"):
            for key in map(row_key, (id_row(event_id), case_row(event_id, case))):
                row = parse(stored.value) if (stored := self.read(0, key)) else {}
                if row.get("entry", {}).get("case") == case and row["entry"].pop("closed", None):
                    self.query("update state set value = ? where key = ?", dump(row), key)
        self.query(f"delete from trace where {_OF_CASE}", case)

    def _traces(self, condition: str, *values: str) -> list[Trace]:
        rows = self._execute(f"select case_id, key, value from trace where {condition} order by rowid", *values)
        manifests = dict(self._execute("select version, manifest from catalogs")) if rows else {}
        supplements = dict(self._execute("select key, value from supplements")) if rows else {}
        found: dict[str, Trace] = {}
        for case, key, value in rows:
            found.setdefault(case, Trace(case, {}, manifests, supplements)).records[key] = value
        return list(found.values())
