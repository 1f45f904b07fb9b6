"""Feeds a row to the inputs of an ONNX model."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from vouchline.processors.protocols.decider import Row, Task
from vouchline.schemas.errors import CatalogError

Columns = Sequence[str] | Mapping[str, str | Sequence[str]]
"""What `columns=` takes."""

_TYPES: dict[str, Any] = {
    "tensor(float)": np.float32,
    "tensor(double)": np.float64,
    "tensor(float16)": np.float16,
    "tensor(bool)": np.bool_,
    "tensor(string)": np.object_,
    **{f"tensor({sign}int{bits})": f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)},
}


class Unfeedable(ValueError):
    """A row has a value that the model's input cannot hold. The message names the column, and not the value."""


class Feed(NamedTuple):
    """One input of the model, and the columns that go into it."""

    name: str
    columns: list[str]
    dtype: np.dtype[Any]
    is_matrix: bool
    rows: int
    """How many rows it takes at once. It is 1 unless the model was exported for batches of a fixed size."""

    def tensor(self, row: Row) -> NDArray[Any]:
        """Raises Unfeedable."""
        cells = [self._cell(column, row[column]) for column in self.columns]
        return np.array([cells] * self.rows if self.is_matrix else cells, self.dtype)

    def _cell(self, column: str, value: Any) -> Any:
        kind = self.dtype.kind
        if value is None:
            if kind == "f":
                return math.nan
            raise Unfeedable(f"{column} is missing, and the model's input {self.name} has no way to say so")
        if kind == "O":
            fits = isinstance(value, str)
        elif not isinstance(value, int | float):
            fits = False
        elif kind == "f":
            fits = not abs(value) > float(np.finfo(self.dtype).max)
        elif kind == "b":
            fits = value in (0, 1)
        else:
            fits = value % 1 == 0 and np.iinfo(self.dtype).min <= value <= np.iinfo(self.dtype).max
        if not fits:
            raise Unfeedable(f"{column} does not fit the model's input {self.name}, which takes {self._takes}")
        return value

    @property
    def _takes(self) -> str:
        return "strings" if self.dtype.kind == "O" else self.dtype.name

    def require_suits(self, task: Task, model: str) -> None:
        """Raises CatalogError unless the question reads each column, as a kind of value that the input can take."""
        for column in self.columns:
            if column not in task.inputs:
                raise CatalogError(
                    f"{model} takes {column}, and {task.question} reads only {', '.join(task.inputs)}; "
                    "add it to reads=, or say in columns= what goes into each input"
                )
            if task.inputs[column] == ("number" if self.dtype.kind == "O" else "text"):
                raise CatalogError(
                    f"the input {self.name} of {model} takes {self._takes}, and {column} is a {task.inputs[column]}; "
                    "read a fact that converts it as the model's training did"
                )


def by_input(columns: Columns | None, inputs: Sequence[Any], model: str) -> dict[str, list[str]]:
    """`columns=` as a list for each input that it names. `inputs` are the session's. Raises CatalogError."""
    names = [one.name for one in inputs]
    if columns is None:
        return {}
    if not isinstance(columns, Mapping):
        if len(names) != 1:
            raise CatalogError(f"{model} has the inputs {', '.join(names)}; give columns= as a dict by those names")
        columns = {names[0]: columns}
    if unknown := [name for name in columns if name not in names]:
        raise CatalogError(f"columns= names the input {unknown[0]}, and {model} has only {', '.join(names)}")
    return {name: [given] if isinstance(given, str) else list(given) for name, given in columns.items()}


def feeds_for(task: Task, inputs: Sequence[Any], columns: Mapping[str, list[str]], model: str) -> list[Feed]:
    """How the question's rows go into each of the session's `inputs`. Raises CatalogError where that is not certain."""
    feeds = []
    for one in inputs:
        sizes = [size if isinstance(size, int) else None for size in one.shape]
        if one.type not in _TYPES or len(sizes) not in (1, 2):
            raise CatalogError(
                f"the input {one.name} of {model} is a {one.type} of shape {one.shape}; "
                "export it to take a vector or a matrix, with a row for each case"
            )
        is_matrix = len(sizes) == 2
        width = sizes[-1] if is_matrix else sizes[0] or 1
        own = columns.get(one.name) or _evident_columns(task, one.name, width, len(inputs), model)
        if sizes[-1] not in (None, len(own)):
            raise CatalogError(f"the input {one.name} of {model} has {width} columns, and columns= names {len(own)}")
        feed = Feed(one.name, own, np.dtype(_TYPES[one.type]), is_matrix, (sizes[0] or 1) if is_matrix else 1)
        feed.require_suits(task, model)
        feeds.append(feed)
    return feeds


def _evident_columns(task: Task, name: str, width: int | None, input_count: int, model: str) -> list[str]:
    """The column of an input that `columns=` does not name: that of its own name, or the only one that there is."""
    if width in (1, None) and name in task.inputs:
        return [name]
    if width == 1:
        return list(task.inputs) if input_count == len(task.inputs) == 1 else [name]
    raise CatalogError(
        f"the input {name} of {model} takes {width or 'any number of'} columns, and the file does not say which; "
        "list them in columns=, in the order that the model was trained on"
    )
