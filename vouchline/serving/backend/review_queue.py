"""The open reviews in order of urgency, with their filters and counts."""

import itertools
import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from vouchline.processors.engine.compiled_app import CompiledApp
from vouchline.processors.engine.renaming import renames_for
from vouchline.schemas.values import dump, iso, now
from vouchline.serving.backend.masking import masked_event
from vouchline.serving.backend.review_filter import ReviewFilter, Sort, Traits
from vouchline.serving.backend.scratch import JsonRecord, Scratch
from vouchline.serving.backend.search import FEW, Condition, Search, as_array, folded, having, words_of

_NEVER = "never"  # it sorts after every time
_ORDER = "rank, due, at, case_id"
_AMONG = "in (select value from json_each(?))"

# A search reads all of `queue`, so the records are kept apart from it.
_TABLES = f"""
create table queue (number integer primary key, case_id unique, sort, overdue, rank, due, at, id, words);
create table records (number integer primary key, record);
create index urgent on queue ({_ORDER}, sort);
create index by_sort on queue (sort, at);
create index by_id on queue (id);
create index coming_due on queue (due) where not overdue and due != '{_NEVER}'
"""


class Place(NamedTuple):
    """Where a review stands in the queue. Places compare in the queue's order."""

    is_inexact: bool
    """False if the search is the review's whole id or case."""
    rank: float
    due: str
    at: str
    case: str


class Ages(NamedTuple):
    sort: Sort
    reviews: int
    oldest: str
    """When the oldest was opened."""
    older: list[int]
    """How many were opened up to each of the times that were asked for."""


class _Query(NamedTuple):
    source: str
    """The table, with the index by which to read it."""
    where: Condition


class ReviewQueue:
    """It orders by priority, then by due time, then by age. No priority counts as 0, and no due time as never."""

    def __init__(self, app: CompiledApp | None) -> None:
        """The `app` gives the masks, and the present names of questions."""
        self._app = app
        self.scratch = Scratch(_TABLES)
        self._search = Search(self.scratch, "queue")
        self._numbers = itertools.count(1)
        self._code_of: dict[Sort, int] = {}
        self._sort_of: dict[int, Sort] = {}
        self._counts = Counter[int]()
        """By the code of a sort. They are kept up as reviews come and go, since every console polls them."""
        self._code_at: dict[int, int] = {}
        """By number, the code of each review's sort, so that the matches of a search are counted without a query."""

    def __len__(self) -> int:
        with self.scratch.lock:
            return self._counts.total()

    def put(self, case: str, review: Mapping[str, Any]) -> None:
        sort, id = self._sort(review), folded(review.get("id", ""))
        event = masked_event(self._app, review) if self._app else review.get("event", {})
        words = f"{id} {words_of(event)}"
        place = -float(review.get("priority") or 0), str(review.get("due") or _NEVER), str(review["at"])
        record = dump(review)
        with self.scratch.lock:
            self.remove(case)
            number = next(self._numbers)
            self._code_at[number] = self._count(sort, 1)
            row = number, case, self._code_at[number], sort.overdue, *place, id, words
            self.scratch.run("insert into queue values (?, ?, ?, ?, ?, ?, ?, ?, ?)", *row)
            self.scratch.run("insert into records values (?, ?)", number, record)

    def _sort(self, review: Mapping[str, Any]) -> Sort:
        name_of = renames_for(self._app.plan, review).question if self._app else str
        questions = [Traits.of(name_of(name), shown) for name, shown in review.get("questions", {}).items()]
        return Sort(tuple(questions), bool(review.get("overdue")))

    def _count(self, sort: Sort, change: int) -> int:
        """Change the count of a sort, and return its code. A sort that has no reviews is forgotten."""
        code = self._code_of.get(sort) or next(self._numbers)
        self._code_of[sort], self._sort_of[code] = code, sort
        self._counts[code] += change
        if not self._counts[code]:
            del self._counts[code], self._code_of[sort], self._sort_of[code]
        return code

    def remove(self, case: str) -> None:
        with self.scratch.lock:
            for number in self.scratch.column("select number from queue where case_id = ?", case):
                self.scratch.run("delete from queue where number = ?", number)
                self.scratch.run("delete from records where number = ?", number)
                self._count(self._sort_of[self._code_at.pop(number)], -1)

    def erased(self) -> None:
        """Leave no copy of what an erasure has removed."""
        self._search.forget()
        self.scratch.flush()

    def get(self, case: str) -> JsonRecord | None:
        found = self.scratch.records("select record from queue join records using (number) where case_id = ?", case)
        return found[0] if found else None

    def __iter__(self) -> Iterator[JsonRecord]:
        """Every open review. It reads a page at a time, so that other requests go on."""
        page, last = "select case_id from queue where case_id > ? order by case_id limit 500", ""
        while cases := self.scratch.column(page, last):
            last = cases[-1]
            yield from filter(None, map(self.get, cases))

    def _mark_overdue(self) -> None:
        """The workers mark a review when it falls due, but they may be stopped or behind."""
        late = f"select number from queue indexed by coming_due where not overdue and due != '{_NEVER}' and due <= ?"
        with self.scratch.lock:
            for number in self.scratch.column(late, iso(now())):
                sort = self._sort_of[self._code_at[number]]
                self._count(sort, -1)
                self._code_at[number] = code = self._count(sort._replace(overdue=True), 1)
                self.scratch.run("update queue set overdue = true, sort = ? where number = ?", code, number)

    def counts(self, chosen: ReviewFilter) -> dict[Sort, int]:
        """By sort, how many reviews match the filter's search and its cases. Its other terms are left to the caller."""
        self._mark_overdue()
        numbers = self._numbers_found(chosen)
        with self.scratch.lock:
            left_out = self._numbers_of(chosen.without, "") if chosen.without else []
            if numbers is None:
                counts = self._counts - Counter(map(self._code_at.__getitem__, left_out))
            else:
                kept = set(numbers).difference(left_out) if left_out else numbers
                counts = Counter(filter(None, map(self._code_at.get, kept)))
            return {self._sort_of[code]: count for code, count in counts.items()}

    def _numbers_found(self, chosen: ReviewFilter, enough: float = math.inf) -> Sequence[int] | None:
        """The numbers of the reviews that match the filter's search and its `only`. None if it has neither."""
        if chosen.only is not None:
            return self._numbers_of(chosen.only, chosen.search)
        return self._search.matches(chosen.search, enough) if chosen.search.strip() else None

    def _numbers_of(self, cases: frozenset[str], search: str) -> list[int]:
        where = having(search).also(f"case_id {_AMONG}", as_array(cases))
        return self.scratch.column(f"select number from queue where {where.sql}", *where.values)

    def _query(self, chosen: ReviewFilter, numbers: Sequence[int] | None) -> _Query:
        """Few matches are fetched and sorted. Many are found by walking the queue in order."""
        codes = [code for code, sort in self._sort_of.items() if chosen.takes(sort)]
        source, where = "queue indexed by urgent", having(chosen.search)
        if numbers is not None and (len(numbers) <= FEW or chosen.only is not None):
            source, where = "queue not indexed", Condition(f"number {_AMONG}", (as_array(numbers),))
        elif len(codes) < len(self._sort_of) and sum(self._counts[code] for code in codes) <= FEW:
            source = "queue indexed by by_sort"
        if len(codes) < len(self._sort_of):
            where = where.also(f"sort {_AMONG}", as_array(codes))
        if chosen.without:
            where = where.also(f"case_id not {_AMONG}", as_array(chosen.without))
        return _Query(source, where)

    def places(self, chosen: ReviewFilter, limit: int, skip: int = 0, after: Place | None = None) -> list[Place]:
        """A page of the matching reviews, from the start of the queue or from `after` on."""
        self._mark_overdue()
        numbers = self._numbers_found(chosen, FEW)
        with self.scratch.lock:
            source, where = self._query(chosen, numbers)
            exact = self._exact(chosen.search, where)
            if exact:
                where = where.also(f"case_id not {_AMONG}", as_array(place.case for place in exact))
            if after and after.is_inexact:
                where = where.also(f"({_ORDER}) > (?, ?, ?, ?)", *after[1:])
            exact = [place for place in exact if not after or place > after]
            first = exact[skip : skip + limit]
            page = f"select {_ORDER} from {source} where {where.sql} order by {_ORDER} limit ? offset ?"
            rows = self.scratch.run(page, *where.values, limit - len(first), max(skip - len(exact), 0))
        return first + [Place(True, *row) for row in rows]

    def _exact(self, search: str, where: Condition) -> list[Place]:
        if not (name := folded(search).strip()):
            return []
        named = "select number from queue where id = ? union select number from queue where case_id = ?"
        found = f"select {_ORDER} from ({named}) cross join queue using (number) where {where.sql} order by {_ORDER}"
        return [Place(False, *row) for row in self.scratch.run(found, name, name, *where.values)]

    def matching(self, chosen: ReviewFilter) -> Iterator[Place]:
        """All the matching reviews, in order. It reads a page at a time, and each is longer than the last."""
        size, after = 16, None
        while page := self.places(chosen, size, after=after):
            yield from page
            if len(page) < size:
                return
            size, after = min(4 * size, FEW), page[-1]

    def ages(self, times: list[str]) -> list[Ages]:
        """How old the reviews of each sort are."""
        self._mark_overdue()
        oldest = "select min(at) from queue where sort = ?"
        older = "select count(*) from queue where sort = ? and at <= ?"
        column = self.scratch.column
        with self.scratch.lock:
            return [
                Ages(sort, self._counts[code], column(oldest, code)[0], [column(older, code, at)[0] for at in times])
                for code, sort in self._sort_of.items()
            ]
