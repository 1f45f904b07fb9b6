"""Turns rows into the table that trees test: a number as it is, and a category as a code."""

import math
from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from vouchline.processors.models.hub import Floats
from vouchline.processors.protocols.decider import Row, Task
from vouchline.schemas.errors import CatalogError
from vouchline.schemas.values import dump

_MAX_CATEGORIES = 1000
_MIN_EXAMPLES = 2  # a value with fewer is rare
_RARE = 0  # the code that all rare values share


class TreeInput(NamedTuple):
    """What the examples showed of one input. The fields are stored in model files, in this order."""

    name: str
    categories: list[str] | None
    """The JSON of each value that is not rare, which may be `null`. None for a number."""
    has_others: bool
    """For a number, whether any example lacked it. For a category, whether any had a rare value."""


def learn_inputs(task: Task, rows: Sequence[Row]) -> list[TreeInput]:
    """Describe each input, in order of name. A text counts as a category.

    Raises:
        CatalogError: An input is free text.
    """
    inputs = []
    for name, kind in sorted(task.inputs.items()):
        values = [row[name] for row in rows]
        if kind == "number":
            inputs.append(TreeInput(name, None, bool(np.isnan(np.array(values, float)).any())))
            continue
        counts = Counter(map(_key, values))
        if kind == "text" and _is_free_text(Counter(value for value in values if value)):
            raise CatalogError(
                f"Trees reads numbers and categories, and {name} of {task.question} is free text or a structure; "
                "read facts that are computed from it, or use Head"
            )
        common = [key for key, count in counts.most_common(_MAX_CATEGORIES) if count >= _MIN_EXAMPLES]
        inputs.append(TreeInput(name, common, len(common) < len(counts)))
    return inputs


def _key(value: Any) -> str:
    return dump(value).decode()


def _is_free_text(counts: Counter[str]) -> bool:
    """Whether over a quarter of the texts occur only once and are sentences or JSON, unlike a name or a code."""
    once = [text for text, count in counts.items() if count == 1]
    unlike_names = sum(len(text.split()) > 3 or text.startswith(("[", "{")) for text in once)
    return unlike_names > counts.total() / 4


class TableMaker:
    """Makes the table for some rows, with a column for each input."""

    def __init__(self, inputs: Sequence[TreeInput]) -> None:
        self._inputs = inputs
        self._codes = [{key: code for code, key in enumerate(one.categories or (), _RARE + 1)} for one in inputs]
        self.categorical = [column for column, one in enumerate(inputs) if one.categories is not None]
        """The columns that hold codes."""
        self.code_count = 1 + max(map(len, self._codes))

    def table(self, rows: Sequence[Row]) -> Floats:
        """A missing number is NaN. A category that no example had is a rare one."""
        return np.array([self._cells(row) for row in rows], float)

    def _cells(self, row: Row) -> list[float | None]:
        return [
            row[one.name] if one.categories is None else codes.get(_key(row[one.name]), _RARE)
            for one, codes in zip(self._inputs, self._codes, strict=True)
        ]

    def unlike_examples(self, cells: Sequence[float], columns: Sequence[int]) -> str | None:
        """How a row of the table is, in one of these columns, like no example. The trees could only guess at it."""
        for column in columns:
            name, categories, has_others = self._inputs[column]
            if has_others:
                continue
            if categories is None and math.isnan(cells[column]):
                return f"{name} is missing, and every example had it"
            if categories is not None and cells[column] == _RARE:
                return f"no example had this value of {name}"
        return None
