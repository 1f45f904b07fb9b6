"""A decision table that has been read: it finds the rows that match a case, and gives the answer and its reasons."""

from bisect import bisect_left
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

from vouchline.processors.cases.reasons import NoRowMatches, Reason, Reasons, RowMatched, RowsDisagree
from vouchline.processors.decision_tables.conditions import Condition, Keys
from vouchline.processors.decision_tables.inputs import Input
from vouchline.schemas.field_paths import root_of, value_at
from vouchline.schemas.masks import MASK, Mask
from vouchline.schemas.values import dump

HitPolicy = Literal["any", "first"]
"""DMN's names. With "any", the rows that match must agree. With "first", the highest one answers."""


@dataclass(frozen=True)
class Row:
    number: int
    """As a spreadsheet program shows it."""
    conditions: tuple[Condition, ...]
    answer: Any
    """In wire form. None leaves the case to a person."""
    because: str = ""

    @cached_property
    def answer_json(self) -> bytes:
        """Answers are compared in this form, in which true is not 1."""
        return dump(self.answer)

    @cached_property
    def cells(self) -> tuple[tuple[str, str], ...]:
        """Each condition's path and standard spelling."""
        return tuple((condition.input.path, str(condition)) for condition in self.conditions)


class DecisionTable:
    """`source` names the file for messages. It is no part of the table's `content`, nor of any reason."""

    def __init__(self, source: str, rows: Sequence[Row], hit_policy: HitPolicy) -> None:
        self.source = source
        self.rows = tuple(rows)
        self.hit_policy = hit_policy
        self.conditions = [condition for row in rows for condition in row.conditions]
        columns = dict.fromkeys(condition.input for condition in self.conditions)
        references = dict.fromkeys(other for condition in self.conditions for other in condition.references())
        self.inputs = tuple(columns | references)
        """All that some cell tests or compares with."""
        self.reads = tuple(dict.fromkeys(root_of(one.path) for one in self.inputs))
        self._readers = [(one, one.path, one.domain.key_of) for one in self.inputs]
        self._indexes = [_ColumnIndex(column, self.rows) for column in columns]
        self._relations = [[one for one in row.conditions if any(one.references())] for row in rows]

    @property
    def content(self) -> str:
        """All that its answers and their reasons depend on. It is hashed into catalog versions."""
        rows = [(row.number, row.cells, row.answer, row.because) for row in self.rows]
        return dump({"format": 1, "hit_policy": self.hit_policy, "rows": rows}).decode()

    def matches(self, facts: Mapping[str, Any]) -> list[Row]:
        """The rows that match, in order. With the policy "first", only the first of them."""
        keys = {}
        for one, path, key_of in self._readers:
            value = value_at(facts, path)
            keys[one] = None if value is None else key_of(value)
        candidates = (1 << len(self.rows)) - 1
        for index in self._indexes:
            candidates &= index.rows_for(keys)
        found = []
        while candidates:
            place = (candidates & -candidates).bit_length() - 1
            candidates &= candidates - 1
            relations = self._relations[place]
            if not relations or all(condition.holds(keys) for condition in relations):
                found.append(self.rows[place])
                if self.hit_policy == "first":
                    break
        return found

    def answer(self, facts: Mapping[str, Any]) -> Any:
        """None if no row matches, or those that do disagree."""
        rows = self.matches(facts)
        return rows[0].answer if rows and _agree(rows) else None

    def reasons(self, facts: Mapping[str, Any], mask: Mask) -> Reasons:
        """Which row answered, or why none did, and then each input with its value."""
        rows = self.matches(facts)
        shown = [_show_input(one, facts, mask) for one in self.inputs]
        first: Reason | str
        if not rows:
            first = NoRowMatches()
        elif not _agree(rows):
            first = RowsDisagree([(row.number, row.answer) for row in rows])
        else:
            cells = rows[0].cells
            if mask.names:  # a cell can give the value away
                cells = tuple((path, MASK if f"{path} = {MASK}" in shown else cell) for path, cell in cells)
            first = str(RowMatched(rows[0].number, cells, rows[0].because))
        return [first, *shown]


class _ColumnIndex:
    """For one input, the rows whose comparisons with constants allow a key, as the bits of an int.

    The constants cut the keys into stretches in which no comparison changes. Each is worked out on first use.
    """

    def __init__(self, column: Input, rows: Sequence[Row]) -> None:
        self._column = column
        self._all_rows = (1 << len(rows)) - 1
        self._conditions = [
            (1 << place, condition)
            for place, row in enumerate(rows)
            for condition in row.conditions
            if condition.input is column and not any(condition.references())
        ]
        self._constants = sorted({key for _, condition in self._conditions for key in condition.constants()})
        self._known: dict[int, int] = {}

    def rows_for(self, keys: Keys) -> int:
        key, stretch = keys[self._column], -1
        if key is not None:
            place = bisect_left(self._constants, key)
            stretch = 2 * place + (place < len(self._constants) and self._constants[place] == key)
        if stretch not in self._known:
            rows = self._all_rows
            for bit, condition in self._conditions:
                if not condition.holds(keys):
                    rows &= ~bit
            self._known[stretch] = rows
        return self._known[stretch]


def _agree(rows: Sequence[Row]) -> bool:
    return len(rows) == 1 or all(row.answer_json == rows[0].answer_json for row in rows)


def _show_input(one: Input, facts: Mapping[str, Any], mask: Mask) -> str:
    if one.domain.kind == "object" and not mask.hides_all_of(one.path):  # only its presence was read
        return f"{one.path} = None" if value_at(facts, one.path) is None else f"{one.path} is present"
    return mask.show_fact(facts, one.path)
