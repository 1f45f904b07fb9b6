"""The calls that wait for a person, for an agent that cannot make one again unchanged."""

import json
import sqlite3
from collections.abc import Callable
from contextlib import closing
from hashlib import sha256
from pathlib import Path
from typing import Any, NamedTuple, Protocol, TypeVar

from vouchline.schemas.errors import InvalidEvent, VouchlineError
from vouchline.schemas.records import Decision

_TABLES = (
    "waiting (identity text primary key, call text, id text, status text, key text, why text, version text)",
    "repeats (identity text, id text, first text, primary key (identity, id))",
    "adopted (version text primary key, schemas text)",
)


class _Outcome(Protocol):
    @property
    def status(self) -> str: ...
    @property
    def reasons(self) -> list[str]: ...
    @property
    def decision(self) -> Decision: ...
    @property
    def key(self) -> str | None: ...


_Told = TypeVar("_Told", bound=_Outcome)


class Held(NamedTuple):
    call: dict[str, Any]
    id: str
    """The decision's."""
    status: str
    key: str | None
    why: str


def identity_of(call: dict[str, Any]) -> str:
    """An agent that tries again has a new id and a longer conversation."""
    rest = {name: value for name, value in call.items() if name not in ("id", "conversation")}
    return sha256(json.dumps(rest, sort_keys=True).encode()).hexdigest()


class PendingCalls:
    """Its tables are in a journal's file."""

    def __init__(self, path: Path) -> None:
        self._path = path
        path.touch(0o600)
        for table in _TABLES:
            self._sql(f"create table if not exists {table}")

    def _sql(self, sql: str, *values: Any) -> list[Any]:
        try:
            with closing(sqlite3.connect(self._path, timeout=60, isolation_level=None)) as db:
                db.execute("pragma secure_delete = on")
                return db.execute(sql, values).fetchall()
        except sqlite3.Error as error:
            raise VouchlineError(f"cannot use {self._path} as a journal: {error}") from None

    def call(self, call: dict[str, Any], run: Callable[[dict[str, Any]], _Told]) -> _Told:
        """Run it, or in its place the equal call that is in review or unknown. It is noted first, for a crash."""
        identity, id = identity_of(call), json.dumps(call["id"])
        for (earlier,) in self._sql("select first from repeats where identity = ? and id = ?", identity, id):
            call = call | {"id": earlier}
        noting = (
            "insert into waiting (identity, call) values (?, ?) on conflict do update set call = call returning call"
        )
        first = json.loads(self._sql(noting, identity, json.dumps(call))[0][0])
        if first["id"] != call["id"]:
            self._sql("insert or ignore into repeats values (?, ?, ?)", identity, id, first["id"])
        try:
            outcome = run(first)
        except InvalidEvent:
            self._sql("delete from waiting where identity = ?", identity)
            raise
        if outcome.status in ("review", "unknown"):
            told = outcome.decision.id, outcome.status, outcome.key, "; ".join(outcome.reasons)
            holding = "update waiting set id = ?, status = ?, key = ?, why = ?, version = ? where identity = ?"
            self._sql(holding, *told, outcome.decision.version, identity)
        else:
            self._sql("delete from waiting where identity = ?", identity)
        return outcome

    def held(self) -> list[Held]:
        rows = self._sql("select call, id, status, key, why from waiting where status is not null order by rowid")
        return [Held(json.loads(call), *rest) for call, *rest in rows]

    def keep_adopted(self, version: str, schemas: list[Any]) -> None:
        """A ruling needs the guard as it decided, with the tools that it took from a server."""
        self._sql("insert or ignore into adopted values (?, ?)", version, json.dumps(schemas))

    def adopted_for(self, id: str) -> list[Any]:
        rows = self._sql("select schemas from adopted join waiting using (version) where id = ?", id)
        return json.loads(rows[0][0]) if rows else []

    def ruled(self, id: str) -> None:
        """It still stands in for the agent's next equal call."""
        self._sql("update waiting set status = null where id = ?", id)
