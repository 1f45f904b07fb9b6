"""The record of allowed calls: each before it runs, and its result after."""

from pathlib import Path
from typing import Any, Literal, Protocol

from pydantic import BaseModel

from vouchline.processors.drivers.case_file import CaseFile
from vouchline.schemas.values import dump

_RUNS_TABLE = """
create table if not exists runs (key text primary key, run text);
create index if not exists by_call on runs (json_extract(run, '$.call'));
"""


class Run(BaseModel, frozen=True):
    """One start of an allowed call, and its result once there is one. See `run.avsc`."""

    format: Literal[1] = 1
    key: str
    call: str
    case: str
    attempt: str
    at: str
    state: Literal["started", "done", "failed"] = "started"
    result: Any = None


class Journal(Protocol):
    def find(self, key: str) -> Run | None:
        """The run with this idempotency key."""

    def of_call(self, call: str) -> Run | None:
        """The run of this very call, under whatever key, since the terms that make the key may have changed."""

    def begin(self, run: Run) -> Run:
        """Record a start durably. Returns the first start with its key, which may be another caller's."""

    def finish(self, run: Run) -> None:
        """Record a run's result."""


class FileJournal:
    """The journal of a guard with no broker: an SQLite file, which also holds that guard's state and traces."""

    def __init__(self, path: Path) -> None:
        self.cases = CaseFile(path, _RUNS_TABLE)

    def find(self, key: str) -> Run | None:
        return self._first("select run from runs where key = ?", key)

    def of_call(self, call: str) -> Run | None:
        return self._first("select run from runs where json_extract(run, '$.call') = ?", call)

    def begin(self, run: Run) -> Run:
        self.cases.query("insert or ignore into runs values (?, ?)", run.key, dump(run).decode())
        return self.find(run.key) or run

    def finish(self, run: Run) -> None:
        self.cases.query("replace into runs values (?, ?)", run.key, dump(run).decode())

    def _first(self, sql: str, value: str) -> Run | None:
        rows = self.cases.query(sql, value)
        return Run.model_validate_json(rows[0][0]) if rows else None
