"""Finding the rows of a scratch table that have all the words of a search."""

from collections import OrderedDict
from collections.abc import Iterator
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
_SEARCHES_KEPT = 64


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


class Search:
    """Searches a table that has the columns `number`, `case_id` and `words`. A row that changes gets a new number.

    Consoles repeat their searches every few seconds, so it remembers what each found, and reads only the newer rows.
    """

    def __init__(self, scratch: Scratch, table: str) -> None:
        self._scratch = scratch
        self._table = table
        self._found = OrderedDict[str, tuple[int, list[int]]]()
        """By search, the last number that was read, and the numbers that matched."""

    def few_matches(self, search: str) -> list[int] | None:
        """The numbers of the matching rows, or None if there are more than `FEW`. Some may be deleted by now."""
        run, table, (words, values) = self._scratch.column, self._table, having(search)
        with self._scratch.lock:
            read, numbers = self._found.pop(search, (0, []))
        numbers = run(f"select number from {table} where number in (select value from json_each(?))", as_array(numbers))
        last = run(f"select coalesce(max(number), 0) from {table}")[0]
        # It reads a stretch at a time, so that other requests and new records go on.
        stretch = f"select number from {table} where number > ? and {words} and number <= ?"
        while read < last and len(numbers) <= FEW:
            end = run(f"select number from {table} where number > ? limit 1 offset ?", read, _ROWS_AT_ONCE)
            end = min(end[0], last) if end else last
            numbers += run(stretch, read, *values, end)
            read = end
        with self._scratch.lock:
            self._found[search] = (read, numbers)
            if len(self._found) > _SEARCHES_KEPT:
                self._found.popitem(last=False)
        return numbers if len(numbers) <= FEW else None

    def forget(self) -> None:
        """Drop the searches, which may spell out an erased value."""
        with self._scratch.lock:
            self._found.clear()
