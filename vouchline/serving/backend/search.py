"""Finding the rows of a scratch table that have all the words of a search."""

import math
from array import array
from collections import OrderedDict
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from vouchline.schemas.values import dump
from vouchline.serving.backend.scratch import Scratch

FEW = 2000
"""Up to so many matches are fetched by number and sorted. Among more, a walk in order soon fills a page."""
EVENT_CHARACTERS = 4000
"""How much of an event's values is searched."""
_PART_OF_CASE = 6
"""A shorter word is not looked for in a case's random hex digits, where it would match by chance."""
_ROWS_AT_ONCE = 5000
_SEARCHES_KEPT = 32
_RENEWED_AFTER = 200_000
"""After so many new numbers a search starts over, which rids it of the deleted rows."""


class Condition(NamedTuple):
    """A part of a `where` clause, with the values of its parameters."""

    sql: str = "true"
    values: tuple[Any, ...] = ()

    def also(self, sql: str, *values: Any) -> "Condition":
        return Condition(f"{self.sql} and {sql}", (*self.values, *values))


def as_array(items: Any) -> str:
    """The parameter of a `json_each(?)`."""
    return dump(list(items)).decode()


def folded(text: str) -> str:
    """Text as it is searched. SQLite's own `lower` knows only ASCII."""
    return text.casefold().replace("\0", " ")


def words_of(event: Any) -> str:
    """The text by which an event is found. If its values are too long, the longest are cut."""
    return folded(" ".join(sorted(_texts(event), key=len))[:EVENT_CHARACTERS])


def _texts(value: Any) -> Iterator[str]:
    for item in value.values() if isinstance(value, dict) else value:
        if isinstance(item, dict | list):
            yield from _texts(item)
        elif item is not None:
            yield str(item)


def having(search: str) -> Condition:
    """That a row has each word of `search`."""
    condition = Condition()
    for word in folded(search).split():
        if len(word) < _PART_OF_CASE:
            condition = condition.also("instr(words, ?)", word)
        else:
            condition = condition.also("(instr(words, ?) or instr(case_id, ?))", word, word)
    return condition


class _Found(NamedTuple):
    began: int
    """The table's last number when the search first came."""
    read: int
    """The last number that was read."""
    numbers: "array[int]"


class Search:
    """Searches a table that has the columns `number`, `case_id` and `words`. A row that changes gets a new number.

    Consoles repeat their searches every few seconds, so it remembers what each found, and reads only the newer rows.
    """

    def __init__(self, scratch: Scratch, table: str) -> None:
        self._scratch = scratch
        self._table = table
        self._found = OrderedDict[str, _Found]()

    def matches(self, search: str, enough: float = math.inf) -> Sequence[int]:
        """The numbers of the matching rows, of which some may be deleted by now. It stops at more than `enough`."""
        run, table, (words, values) = self._scratch.column, self._table, having(search)
        with self._scratch.lock:
            last = run(f"select coalesce(max(number), 0) from {table}")[0]
            found = self._found.get(search)
        if found is None or last - found.began > _RENEWED_AFTER:
            found = _Found(last, 0, array("q"))
        read, numbers = found.read, found.numbers[:]
        while read < last and len(numbers) <= enough:  # a stretch at a time, so that other requests and records go on
            end = min(
                [last, *run(f"select number from {table} where number > ? limit 1 offset ?", read, _ROWS_AT_ONCE)]
            )
            numbers.extend(
                run(f"select number from {table} where number > ? and number <= ? and {words}", read, end, *values)
            )
            read = end
        with self._scratch.lock:
            self._found[search] = _Found(found.began, read, numbers)
            self._found.move_to_end(search)
            if len(self._found) > _SEARCHES_KEPT:
                self._found.popitem(last=False)
        return numbers

    def forget(self) -> None:
        """Drop the searches, which may spell out an erased value."""
        with self._scratch.lock:
            self._found.clear()
