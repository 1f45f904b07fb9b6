"""An app's newest decisions, found by their case, their id or a search."""

import itertools
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from vouchline.schemas.values import dump, iso, now
from vouchline.serving.backend.scratch import JsonRecord, Scratch
from vouchline.serving.backend.search import FEW, Condition, Search, as_array, folded, having

KEPT = 200_000
"""How many decisions it holds."""

# A search reads all of `decisions`, so the records are kept apart from it. `arrival` leads to them, and never changes.
_TABLES = """
create table decisions (number integer primary key, arrival, case_id, revision, id, at, has_event, words,
    unique (case_id, revision));
create index by_id on decisions (id collate nocase);
create index by_time on decisions (at, arrival);
create table records (arrival integer primary key, record);
create table events (case_id unique, words);
create table dropped (case_id primary key, id, at);
create index dropped_by_id on dropped (id);
create index dropped_by_time on dropped (at);
create trigger dropping after delete on decisions begin
    insert or ignore into dropped values (old.case_id, old.id, old.at);
    delete from records where arrival = old.arrival;
    delete from events where case_id = old.case_id
        and not exists (select 1 from decisions where case_id = old.case_id);
end
"""
_RECORDS = "select record from decisions cross join records using (arrival)"
_NEWEST_FIRST = "order by at desc, arrival desc"


class Hit(NamedTuple):
    """A decision that a search has found. The greatest is listed first."""

    is_exact: bool
    """Whether the search is its whole id or case."""
    at: str
    arrival: int


class Reach(NamedTuple):
    """What a search covers."""

    decisions: int
    since: str | None
    until: str | None
    """The times of the oldest and of the newest."""
    without_event: int
    """How many of them cannot be found by a value of their event."""

    @property
    def is_full(self) -> bool:
        """Whether older decisions may have made way."""
        return self.decisions >= KEPT


class RecentDecisions:
    def __init__(self, horizon: int) -> None:
        """`horizon` is for how many milliseconds an id counts as a repeat."""
        self._horizon = horizon
        self.scratch = Scratch(_TABLES)
        self._search = Search(self.scratch, "decisions")
        self._numbers = itertools.count(1)
        self._added = self._held = self._without_event = 0

    def add(self, decision: Mapping[str, Any]) -> None:
        case, words = decision["case"], [decision["id"]]
        for name, answer in decision["answers"].items():
            words += name, answer["status"], answer["by"] or "review", dump(answer["value"]).decode()
            words += answer["reasons"]
        with self.scratch.lock:
            if self.scratch.run(
                "select 1 from decisions where (case_id, revision) = (?, ?)", case, decision["revision"]
            ):
                return
            event, number = self.scratch.column("select words from events where case_id = ?", case), next(self._numbers)
            searched = " ".join([folded(" ".join(words)), *event])
            row = number, number, case, decision["revision"], decision["id"], decision["at"], bool(event), searched
            self.scratch.run("insert into decisions values (?, ?, ?, ?, ?, ?, ?, ?)", *row)
            self.scratch.run("insert into records values (?, ?)", number, dump(decision))
            self._added += 1
            self._held += 1
            self._without_event += not event
            if not self._added % (KEPT // 20):
                self._trim()

    def _trim(self) -> None:
        """Keep the newest. It is called only now and then, so there may be a twentieth more."""
        self._delete(f"number in (select number from decisions {_NEWEST_FIRST} limit -1 offset ?)", KEPT)
        self.scratch.run("delete from dropped where at < ?", self._oldest_repeat())
        long_ago = "rowid <= (select max(rowid) from events) - ?"  # a newer event's decision may be still to come
        self.scratch.run(
            f"delete from events where {long_ago} and case_id not in (select case_id from decisions)", KEPT
        )

    def _delete(self, where: str, value: Any) -> None:
        had_event = self.scratch.column(f"select has_event from decisions where {where}", value)
        self.scratch.run(f"delete from decisions where {where}", value)
        self._held -= len(had_event)
        self._without_event -= len(had_event) - sum(had_event)

    def _oldest_repeat(self) -> str:
        return iso(max(now() - self._horizon, 0))

    def holds(self, case: str) -> bool:
        return bool(self.scratch.run("select 1 from decisions where case_id = ? limit 1", case))

    def add_event(self, case: str, words: str) -> None:
        """Let a case be found by these words of its event, in its revisions so far and in those to come."""
        update = "update decisions set number = ?, has_event = true, words = words || ' ' || ? where number = ?"
        with self.scratch.lock:
            self.scratch.run("replace into events values (?, ?)", case, words)
            for number in self.scratch.column("select number from decisions where case_id = ? and not has_event", case):
                self.scratch.run(update, next(self._numbers), words, number)
                self._without_event -= 1

    def rewrite(self, case: str, change: Callable[[str], str]) -> None:
        """Change the words by which a case is found."""
        run = self.scratch.run
        with self.scratch.lock:
            for (words,) in run("select words from events where case_id = ?", case):
                run("update events set words = ? where case_id = ?", change(words), case)
            for number, words in run("select number, words from decisions where case_id = ?", case):
                update = "update decisions set number = ?, words = ? where number = ?"
                run(update, next(self._numbers), change(words), number)

    def forget(self, case: str) -> list[str]:
        """Drop all that is held of a case. Returns its id, if that was known."""
        with self.scratch.lock:
            self._delete("case_id = ?", case)  # which moves it to `dropped`
            ids = self.scratch.column("select id from dropped where case_id = ?", case)
            self.scratch.run("delete from dropped where case_id = ?", case)
            self.scratch.run("delete from events where case_id = ?", case)
            return ids

    def erased(self) -> None:
        """Leave no copy of what an erasure has removed."""
        self._search.forget()
        self.scratch.flush()

    def revisions(self, case: str) -> list[JsonRecord]:
        """The revisions of a case, oldest first. It takes no event id, as a sender could spell one like a case."""
        return self.scratch.records(f"{_RECORDS} where case_id = ? order by revision", case)

    def with_id(self, id: str) -> list[JsonRecord]:
        """The revisions of each case with this id, oldest first."""
        return self.scratch.records(f"{_RECORDS} where id = ?1 collate nocase and id = ?1 order by at, revision", id)

    def dropped(self, id: str) -> list[str]:
        """The cases with this id that made way for newer ones, newest first, while the id still counts as a repeat."""
        latest = "select case_id from dropped where id = ? and at >= ? order by at desc"
        return self.scratch.column(latest, id, self._oldest_repeat())

    def find(self, search: str, limit: int, until: str | None = None) -> list[Hit]:
        """The first decisions that have each word of `search`: those of exactly that id or case, then the newest."""
        name, until = search.strip(), until or "never"  # which sorts after every time
        source, where = "decisions indexed by by_time", having(search)
        if name and len(numbers := self._search.matches(search, FEW)) <= FEW:
            source = "decisions not indexed"
            where = Condition("number in (select value from json_each(?))", (as_array(numbers),))
        select = "select at, arrival from decisions where +at <= ?1 and"  # the + keeps the index of times unused
        named = f"{select} id = ?2 collate nocase union {select} case_id = lower(?2) {_NEWEST_FIRST} limit ?3"
        exact = dict.fromkeys(self.scratch.run(named, until, name, limit) if name else ())
        newest = f"select at, arrival from {source} where at <= ? and {where.sql} {_NEWEST_FIRST} limit ?"
        rows = exact | dict.fromkeys(self.scratch.run(newest, until, *where.values, limit))
        return [Hit(row in exact, *row) for row in itertools.islice(rows, limit)]

    def listed(self, hit: Hit) -> JsonRecord | None:
        """A found decision, marked as `superseded` if its case has a later revision. None if it is gone by now."""
        for decision in self.scratch.records("select record from records where arrival = ?", hit.arrival):
            later = "select 1 from decisions where case_id = ? and revision > ? limit 1"
            return decision | {"superseded": bool(self.scratch.run(later, decision["case"], decision["revision"]))}
        return None

    def reach(self, until: str | None = None) -> Reach:
        """What is held, or the part of it up to a recent time."""
        with self.scratch.lock:
            since, newest = (self.scratch.column(f"select {end}(at) from decisions")[0] for end in ("min", "max"))
            later = self.scratch.column("select not has_event from decisions where at > ?", until)
            return Reach(self._held - len(later), since, until or newest, self._without_event - sum(later))
