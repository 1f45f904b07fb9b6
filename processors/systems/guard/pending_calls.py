"""The calls that wait for a person, kept for an agent that cannot repeat a call exactly.

When a model tries again, its call has a new id and a longer conversation. The first call is made in its place, so
that a ruling on that one takes effect.
"""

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
"""The pending calls; the ids of their retries; and by catalog version, the tools taken from a server."""


class _Outcome(Protocol):
    """What is read here of `vouchline.guard.Outcome`, which is in a higher layer."""

    @property
    def status(self) -> str: ...
    @property
    def reasons(self) -> list[str]: ...
    @property
    def decision(self) -> Decision: ...
    @property
    def key(self) -> str | None: ...


_SomeOutcome = TypeVar("_SomeOutcome", bound=_Outcome)


class Held(NamedTuple):
    """A call that waits for a person."""

    call: dict[str, Any]
    id: str
    """The decision's id."""
    status: str
    """Either "review" or "unknown"."""
    key: str | None
    """The key of its run, if it was started."""
    why: str


def identity_of(call: dict[str, Any]) -> str:
    """A hash that is equal for a call and its retries, as it leaves out the id and the conversation."""
    rest = {name: value for name, value in call.items() if name not in ("id", "conversation")}
    return sha256(json.dumps(rest, sort_keys=True).encode()).hexdigest()


class PendingCalls:
    """The pending calls, in tables of their own in a journal's SQLite file."""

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

    def call(self, call: dict[str, Any], run: Callable[[dict[str, Any]], _SomeOutcome]) -> _SomeOutcome:
        """`run` a call, or in its place the equal call that is pending. It is stored first, in case of a crash."""
        identity = identity_of(call)
        id = json.dumps(call["id"])
        for (earlier,) in self._sql("select first from repeats where identity = ? and id = ?", identity, id):
            call = call | {"id": earlier}
        # The update changes nothing. It makes `returning` give the call that is there already.
        [(stored,)] = self._sql(
            "insert into waiting (identity, call) values (?, ?) on conflict do update set call = call returning call",
            identity,
            json.dumps(call),
        )
        first = json.loads(stored)
        if first["id"] != call["id"]:
            self._sql("insert or ignore into repeats values (?, ?, ?)", identity, id, first["id"])
        try:
            outcome = run(first)
        except InvalidEvent:
            self._sql("delete from waiting where identity = ?", identity)
            raise
        if outcome.status in ("review", "unknown"):
            self._sql(
                "update waiting set id = ?, status = ?, key = ?, why = ?, version = ? where identity = ?",
                outcome.decision.id,
                outcome.status,
                outcome.key,
                "; ".join(outcome.reasons),
                outcome.decision.version,
                identity,
            )
        else:
            self._sql("delete from waiting where identity = ?", identity)
        return outcome

    def held(self) -> list[Held]:
        """The calls that wait for a person, oldest first."""
        rows = self._sql("select call, id, status, key, why from waiting where status is not null order by rowid")
        return [Held(json.loads(call), *rest) for call, *rest in rows]

    def keep_adopted(self, version: str, schemas: list[Any]) -> None:
        """Store the tools that a guard took from a server. A ruling needs the guard as it was when it decided."""
        self._sql("insert or ignore into adopted values (?, ?)", version, json.dumps(schemas))

    def adopted_for(self, id: str) -> list[Any]:
        """The tools that were stored for the guard that made the decision with this id."""
        rows = self._sql("select schemas from adopted join waiting using (version) where id = ?", id)
        return json.loads(rows[0][0]) if rows else []

    def ruled(self, id: str) -> None:
        """Stop listing a call as `held`. It still stands in for the agent's next equal call."""
        self._sql("update waiting set status = null where id = ?", id)
