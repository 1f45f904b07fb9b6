"""Numbers and categories as coordinates, on scales that the training rows set."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from vouchline.processors.models.hub import Floats
from vouchline.processors.protocols.decider import Row, Task

Column = dict[str, Any]
"""A `name`, and `quantiles` for a number or `categories` for a category."""

_MOST_CATEGORIES = 100


def survey(task: Task, rows: Sequence[Row]) -> list[Column]:
    """The inputs that are no prose. Text that is always one of a few single words is a category."""
    columns: list[Column] = []
    for name, kind in task.inputs.items():
        values = [row[name] for row in rows if row[name] is not None]
        if kind == "number":
            columns.append({"name": name, "quantiles": np.quantile(values or [0], np.linspace(0, 1, 33)).tolist()})
            continue
        counts = Counter(values)
        few = len(counts) <= min(_MOST_CATEGORIES, len(values) / 5)
        if kind == "category" or (few and all(len(value.split()) <= 1 for value in counts)):
            columns.append({"name": name, "categories": [value for value, _ in counts.most_common(_MOST_CATEGORIES)]})
    return columns


def place(column: Column, rows: Sequence[Row]) -> Floats:
    """Two rows that differ wholly in a column are about 1 apart in it."""
    values = [row[column["name"]] for row in rows]
    if "categories" in column:
        known = {category: index for index, category in enumerate(column["categories"])}
        one_hot: Floats = np.eye(len(known) + 1)[[known.get(value, len(known)) for value in values]] / np.sqrt(2)
        return one_hot
    numbers, quantiles = np.array(values, float), np.array(column["quantiles"])
    steps, counts = np.unique(quantiles, return_counts=True)
    ranks = np.interp(numbers, steps, (np.cumsum(counts) - counts / 2) / len(quantiles))
    # What lies outside the training range keeps its distance, so that it does not pass for the edge.
    beyond = np.tanh((numbers - numbers.clip(steps[0], steps[-1])) / (np.ptp(steps) or 1))
    return np.column_stack([np.nan_to_num(2 * (ranks - 0.5 + beyond)), np.isnan(numbers)])


def relevance(coordinates: Floats, classes: Any) -> float:
    """The share of a column's variance that lies between the classes."""
    centred = coordinates - coordinates.mean(0)
    between = sum((centred[classes == c].sum(0) ** 2).sum() / (classes == c).sum() for c in np.unique(classes))
    return float(between / ((centred**2).sum() or 1))
