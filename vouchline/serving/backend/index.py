"""What the server looks up: an app's recent records, in a scratch database that is filled anew at each start."""

import sqlite3
import threading
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from vouchline.schemas.values import dump, iso, now, parse

KEPT = 200_000
"""How many of the newest decisions it holds. Open reviews and dead letters are all held."""
NOTED = 20_000
"""How many of the newest it holds of each kind of record that is never deleted, such as a drift alarm."""
_ENDLESS = ("decided", "refused", "skipped", "drift")

JsonRecord = dict[str, Any]

_TABLES = """
create table decisions (case_id, id, revision, at, words, record, unique (case_id, revision));
create index by_id on decisions (id);
create index by_time on decisions (at);
create table dropped (case_id primary key, id, at);
create index dropped_by_id on dropped (id);
create index dropped_by_time on dropped (at);
create trigger dropping after delete on decisions begin
    insert or ignore into dropped values (old.case_id, old.id, old.at);
end;
create table keyed (topic, key, at, record, primary key (topic, key));
create index oldest on keyed (topic, at);
create table queue (case_id primary key, rank, due, at);
create index urgent on queue (rank, due, at, case_id);
"""


def urgency(review: Mapping[str, Any]) -> tuple[float, str, str, str]:
    """Sorts reviews by priority, then by due time, then by age. No priority counts as 0, and no due time as never."""
    return (
        -float(review.get("priority") or 0),
        str(review.get("due") or "never"),
        str(review["at"]),
        str(review["case"]),
    )


class Index:
    """Decisions, and other records by topic and key. The `topic` may also be one of its own, such as `erased`."""

    def __init__(self, horizon: int) -> None:
        """`horizon` is for how many milliseconds an id counts as a repeat."""
        self._horizon = horizon
        self._db = sqlite3.connect("", check_same_thread=False, isolation_level=None)
        self._lock = threading.Lock()
        self._db.executescript(f"pragma secure_delete = on; pragma journal_mode = off; {_TABLES}")
        self._written = Counter[str]()
        self.changes = 0
        """It grows with each write, so that a waiting request knows when to look again."""

    def _run(self, sql: str, *values: Any) -> list[Any]:
        with self._lock:
            return self._db.execute(sql, values).fetchall()

    def _records(self, sql: str, *values: Any) -> list[JsonRecord]:
        return [parse(record) for (record,) in self._run(sql, *values)]

    def add(self, decision: Mapping[str, Any]) -> None:
        """Add a decision or a revision, unless its case has been erased."""
        if self.get("erased", decision["case"]):
            self.put("erased ids", decision["id"], {"at": ""})
            return
        words = [decision["id"], decision["case"]]
        for name, answer in decision["answers"].items():
            words += name, answer["status"], answer["by"] or "review", dump(answer["value"]).decode()
            words += answer["reasons"]
        searched = " ".join(words).casefold()  # SQLite's lower() knows only ASCII
        row = decision["case"], decision["id"], decision["revision"], decision["at"], searched, dump(decision)
        self._run("insert or ignore into decisions values (?, ?, ?, ?, ?, ?)", *row)
        self._trim("decisions", "true", KEPT)
        self.changes += 1

    def _trim(self, table: str, where: str, most: int) -> None:
        """Keep the newest `most` rows. It deletes only now and then, so there may be a twentieth more."""
        self._written[where] += 1
        if not self._written[where] % (most // 20):
            older = f"select rowid from {table} where {where} order by at desc, rowid desc limit -1 offset ?"
            self._run(f"delete from {table} where rowid in ({older})", most)
            self._run("delete from dropped where at < ?", self._oldest_repeat())

    def _oldest_repeat(self) -> str:
        return iso(max(now() - self._horizon, 0))

    def put(self, topic: str, key: str, record: Mapping[str, Any] | None) -> None:
        if topic == "reviews":
            self._queue(key, record)
        if record is None:
            self._run("delete from keyed where (topic, key) = (?, ?)", topic, key)
        else:
            self._run("replace into keyed values (?, ?, ?, ?)", topic, key, record["at"], dump(record))
            if topic in _ENDLESS:
                self._trim("keyed", f"topic = '{topic}'", NOTED)
        self.changes += 1

    def _queue(self, case: str, review: Mapping[str, Any] | None) -> None:
        if review is None:
            self._run("delete from queue where case_id = ?", case)
        else:
            self._run("replace into queue values (?, ?, ?, ?)", case, *urgency({**review, "case": case})[:3])

    def note_decision(self, ticket: str, decision: Mapping[str, Any]) -> None:
        """Note which case the event that this server sent with `ticket` has become."""
        self.put("decided", ticket, {"at": decision["at"], "case": decision["case"]})

    def note_skip(self, place: str, at: str, case: str | None) -> None:
        """Note that the record at `place` was skipped, as a repeat of `case` if that is known."""
        self.put("skipped", place, {"at": at, "case": case})

    def note_refusal(self, place: str, at: str, reason: str) -> None:
        """Note that the record at `place` is a dead letter."""
        self.put("refused", place, {"at": at, "reason": reason})

    def forget(self, cases: Iterable[str]) -> None:
        """Drop all that is held of erased cases, and note that they were erased."""
        for case in cases:
            self._run("delete from decisions where case_id = ?", case)  # which moves them to `dropped`
            for (id,) in self._run("select id from dropped where case_id = ?", case):
                self.put("erased ids", id, {"at": ""})
            self._run("delete from dropped where case_id = ?", case)
            self.put("reviews", case, None)
            self.put("erased", case, {"at": ""})

    def get(self, topic: str, key: str) -> JsonRecord | None:
        return next(iter(self._records("select record from keyed where (topic, key) = (?, ?)", topic, key)), None)

    def count(self, topic: str) -> int:
        return int(self._run("select count(*) from keyed where topic = ?", topic)[0][0])

    def oldest(self, topic: str, limit: int, skip: int = 0) -> list[JsonRecord]:
        page = "select record from keyed where topic = ? order by at, key limit ? offset ?"
        return self._records(page, topic, limit, skip)

    def most_urgent(self, limit: int) -> list[JsonRecord]:
        """The first open reviews, in the order of `urgency`."""
        joined = "queue cross join keyed on (topic, key) = ('reviews', case_id)"  # `cross` has SQLite walk the index
        return self._records(f"select record from {joined} order by rank, due, queue.at, case_id limit ?", limit)

    def reviews(self) -> Iterator[JsonRecord]:
        """Every open review. It reads a page at a time, so that other requests go on."""
        page = "select key, record from keyed where topic = 'reviews' and key > ? order by key limit 500"
        last = ""
        while rows := self._run(page, last):
            last = rows[-1][0]
            yield from (parse(record) for _, record in rows)

    def revisions(self, case: str) -> list[JsonRecord]:
        """The revisions of a case, oldest first. It takes no event id, as a sender could spell one like a case."""
        return self._records("select record from decisions where case_id = ? order by revision", case)

    def with_id(self, id: str) -> list[JsonRecord]:
        """The revisions of each case with this id, oldest first."""
        return self._records("select record from decisions where id = ? order by at, revision", id)

    def dropped(self, id: str) -> list[str]:
        """The cases with this id that made way for newer ones, newest first, while the id still counts as a repeat."""
        latest = "select case_id from dropped where id = ? and at >= ? order by at desc"
        return [case for (case,) in self._run(latest, id, self._oldest_repeat())]

    def newest(self, search: str, limit: int) -> list[JsonRecord]:
        """The newest decisions that have each word of `search` in their id, case or answers."""
        words = search.casefold().split()
        where = " and instr(words, ?)" * len(words)
        found = f"select record from decisions where true{where} order by at desc, rowid desc limit ?"
        return self._records(found, *words, limit)
