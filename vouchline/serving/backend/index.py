"""What the server looks up: an app's recent records, in scratch databases that are filled anew at each start."""

import threading
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from vouchline.processors.engine.compiled_app import CompiledApp
from vouchline.schemas.values import dump
from vouchline.serving.backend.recent_decisions import RecentDecisions
from vouchline.serving.backend.review_filter import Desk
from vouchline.serving.backend.review_queue import ReviewQueue
from vouchline.serving.backend.scratch import JsonRecord, Scratch
from vouchline.serving.backend.team_records import TeamRecords

__all__ = ["Index", "JsonRecord"]

NOTED = 20_000
"""How many of the newest it holds of each kind of record that is never deleted, such as a drift alarm."""
_ENDLESS = ("decided", "refused", "skipped", "drift")

_TABLES = """
create table keyed (topic, key, at, record, primary key (topic, key));
create index oldest on keyed (topic, at)
"""


class Index:
    """Decisions, and other records by topic and key. The `topic` may also be one of its own, such as `erased`."""

    def __init__(self, horizon: int, app: CompiledApp | None = None) -> None:
        """`horizon` is for how many milliseconds an id counts as a repeat. The `app` gives masks and present names."""
        self.decisions = RecentDecisions(horizon)
        self.queue = ReviewQueue(app)
        self.team = TeamRecords(app.plan if app else None)
        self.desk: Desk | None = None
        self._keyed = Scratch(_TABLES)
        self._erasing = threading.Lock()
        """Events and labels are read in other threads than erasures."""
        self._written = Counter[str]()
        self.changes = 0
        """It grows with each write, so that a waiting request knows when to look again."""

    def add(self, decision: Mapping[str, Any]) -> None:
        """Add a decision or a revision, unless its case has been erased."""
        if self.get("erased", decision["case"]):
            self.put("erased ids", decision["id"], {"at": ""})
            return
        self.decisions.add(decision)
        self.team.note_decision(decision)
        self.changes += 1

    def add_event(self, case: str, words: str) -> None:
        """Let a case be found by the words of its event, unless it has been erased."""
        with self._erasing:
            if not self.get("erased", case):
                self.decisions.add_event(case, words)

    def add_label(self, joined: Mapping[str, Any]) -> None:
        """Add a label that was joined to its case, unless that has been erased."""
        with self._erasing:
            if not self.get("erased", joined["case"]):
                self.team.note_label(joined)

    def put(self, topic: str, key: str, record: Mapping[str, Any] | None) -> None:
        if topic == "reviews":
            self._put_review(key, record)
        elif record is None:
            self._keyed.run("delete from keyed where (topic, key) = (?, ?)", topic, key)
        else:
            self._keyed.run("replace into keyed values (?, ?, ?, ?)", topic, key, record["at"], dump(record))
            if topic in _ENDLESS:
                self._trim(topic)
        self.changes += 1

    def _put_review(self, case: str, review: Mapping[str, Any] | None) -> None:
        if review is None:
            self.queue.remove(case)
        else:
            self.queue.put(case, review)
            self.team.note_opening(case, review["at"])

    def _trim(self, topic: str) -> None:
        """Keep the newest records. It deletes only now and then, so there may be a twentieth more."""
        self._written[topic] += 1
        if not self._written[topic] % (NOTED // 20):
            older = "select rowid from keyed where topic = ? order by at desc, rowid desc limit -1 offset ?"
            self._keyed.run(f"delete from keyed where rowid in ({older})", topic, NOTED)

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
            with self._erasing:
                self.put("erased", case, {"at": ""})
            self.team.forget(case)
            for id in self.decisions.forget(case):
                self.put("erased ids", id, {"at": ""})
            self.put("reviews", case, None)
        self.decisions.erased()
        self.queue.erased()
        self.team.scratch.flush()
        self._keyed.flush()

    def get(self, topic: str, key: str) -> JsonRecord | None:
        if topic == "reviews":
            return self.queue.get(key)
        return next(iter(self._records("select record from keyed where (topic, key) = (?, ?)", topic, key)), None)

    def _records(self, sql: str, *values: Any) -> list[JsonRecord]:
        return self._keyed.records(sql, *values)

    def count(self, topic: str) -> int:
        if topic == "reviews":
            return len(self.queue)
        return int(self._keyed.column("select count(*) from keyed where topic = ?", topic)[0])

    def oldest(self, topic: str, limit: int, skip: int = 0) -> list[JsonRecord]:
        """A page of a topic's records. Reviews are in the `queue` instead."""
        page = "select record from keyed where topic = ? order by at, key limit ? offset ?"
        return self._records(page, topic, limit, skip)

    def reviews(self) -> Iterator[JsonRecord]:
        """Every open review."""
        return iter(self.queue)

    def revisions(self, case: str) -> list[JsonRecord]:
        return self.decisions.revisions(case)

    def with_id(self, id: str) -> list[JsonRecord]:
        return self.decisions.with_id(id)

    def dropped(self, id: str) -> list[str]:
        return self.decisions.dropped(id)
