"""What the doors look up: an app's recent records, in a scratch database that is filled anew at each start."""

import sqlite3
import threading
from collections.abc import Iterable
from typing import Any

from vouchline.schemas.values import dump, parse

KEPT = 200_000
"""How many of the newest decisions it holds. Open reviews and dead letters are all held."""

Record = dict[str, Any]

_TABLES = """
create table decisions (case_id, id, revision, at, answers, record, unique (case_id, revision));
create index by_id on decisions (id);
create index by_time on decisions (at);
create table keyed (topic, key, at, record, primary key (topic, key));
create index oldest on keyed (topic, at);
"""


class Index:
    def __init__(self) -> None:
        self._db, self._turn = sqlite3.connect("", check_same_thread=False, isolation_level=None), threading.Lock()
        self._db.executescript(f"pragma secure_delete = on; pragma journal_mode = off; {_TABLES}")
        self.changes = 0
        """It grows with each write, so that a waiting request knows when to look again."""

    def _run(self, sql: str, *values: Any) -> list[Any]:
        with self._turn:
            return self._db.execute(sql, values).fetchall()

    def add(self, decision: Record) -> None:
        shown = " ".join(
            " ".join(
                [name, answer["status"], answer["by"] or "review", dump(answer["value"]).decode(), *answer["reasons"]]
            )
            for name, answer in decision["answers"].items()
        )
        row = decision["case"], decision["id"], decision["revision"], decision["at"], shown, dump(decision)
        with self._turn:
            place = self._db.execute("insert or ignore into decisions values (?, ?, ?, ?, ?, ?)", row).lastrowid or 0
            if place > KEPT and not place % 1000:
                self._db.execute(
                    "delete from decisions where rowid in (select rowid from decisions order by at limit 1000)"
                )
        self.changes += 1

    def put(self, topic: str, key: str, record: Record | None) -> None:
        if record is None:
            self._run("delete from keyed where (topic, key) = (?, ?)", topic, key)
        else:
            self._run("replace into keyed values (?, ?, ?, ?)", topic, key, record["at"], dump(record))
        self.changes += 1

    def forget(self, cases: Iterable[str]) -> None:
        for case in cases:
            self._run("delete from decisions where case_id = ?", case)
            self.put("erased", case, {"at": ""})

    def get(self, topic: str, key: str) -> Record | None:
        return next(
            (
                parse(record)
                for (record,) in self._run("select record from keyed where (topic, key) = (?, ?)", topic, key)
            ),
            None,
        )

    def count(self, topic: str) -> int:
        return int(self._run("select count(*) from keyed where topic = ?", topic)[0][0])

    def oldest(self, topic: str, limit: int, skip: int = 0) -> list[Record]:
        found = self._run(
            "select record from keyed where topic = ? order by at, key limit ? offset ?", topic, limit, skip
        )
        return [parse(record) for (record,) in found]

    def spread(self, topic: str, most: int) -> list[Record]:
        """Oldest first, thinned out evenly, with the newest among them."""
        step = self.count(topic) // most + 1
        ranked = "select record, at, row_number() over (order by at desc) as rank from keyed where topic = ?"
        return [
            parse(record)
            for (record,) in self._run(
                f"select record from ({ranked}) where (rank - 1) % ? = 0 or rank <= 20 order by at", topic, step
            )
        ]

    def revisions(self, name: str) -> list[Record]:
        """Of a case, or of the cases with this id; oldest first."""
        found = self._run("select record from decisions where id = ?1 or case_id = ?1 order by at, revision", name)
        return [parse(record) for (record,) in found]

    def newest(self, search: str, limit: int, skip: int) -> list[Record]:
        """Each word must stand in the id, the case or the answers."""
        words = search.lower().split()
        where = "".join(" and instr(lower(id || ' ' || case_id || ' ' || answers), ?)" for _ in words)
        found = self._run(
            f"select record from decisions where true{where} order by at desc, rowid desc limit ? offset ?",
            *words,
            limit,
            skip,
        )
        return [parse(record) for (record,) in found]
