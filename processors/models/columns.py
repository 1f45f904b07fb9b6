"""Turns the number and category inputs of rows into coordinates, on scales learned from the training rows."""

from collections import Counter
from collections.abc import Sequence
from typing import Any, NotRequired, TypedDict

import numpy as np

from vouchline.processors.models.hub import Floats
from vouchline.processors.protocols.decider import Row, Task

_MAX_CATEGORIES = 100


class Column(TypedDict):
    """The scale of one input, as a fitted model stores it. It has either `quantiles` or `categories`."""

    name: str
    quantiles: NotRequired[list[float]]
    """For a number: 33 evenly spaced quantiles of the training values."""
    categories: NotRequired[list[Any]]
    """For a category: the most common training values, the most common first."""
    weight: NotRequired[float]
    """What its coordinates are multiplied by. Training sets it last."""


def learn_columns(task: Task, rows: Sequence[Row]) -> list[Column]:
    """Learn a scale for each input that is not free text.

    A text that is always one of a few single words counts as a category.
    """
    columns: list[Column] = []
    for name, kind in task.inputs.items():
        values = [row[name] for row in rows if row[name] is not None]
        if kind == "number":
            quantiles = np.quantile(values or [0], np.linspace(0, 1, 33))
            columns.append(Column(name=name, quantiles=quantiles.tolist()))
            continue
        counts = Counter(values)
        few_values = len(counts) <= min(_MAX_CATEGORIES, len(values) / 5)
        if kind == "category" or (few_values and all(len(value.split()) <= 1 for value in counts)):
            columns.append(Column(name=name, categories=[value for value, _ in counts.most_common(_MAX_CATEGORIES)]))
    return columns


def coordinates(column: Column, rows: Sequence[Row]) -> Floats:
    """The coordinates of each row in a column, scaled so that two wholly different values are about 1 apart.

    A category is one-hot, with one slot for all unknown values. A number is its rank and an "is missing" flag.
    """
    values = [row[column["name"]] for row in rows]
    if "categories" in column:
        known = {category: index for index, category in enumerate(column["categories"])}
        one_hot: Floats = np.eye(len(known) + 1)[[known.get(value, len(known)) for value in values]] / np.sqrt(2)
        return one_hot
    numbers = np.array(values, float)
    quantiles = np.array(column["quantiles"])
    steps, counts = np.unique(quantiles, return_counts=True)
    ranks = np.interp(numbers, steps, (np.cumsum(counts) - counts / 2) / len(quantiles))
    # A value outside the training range is moved further out, so that it is not mistaken for the extreme value.
    beyond = np.tanh((numbers - numbers.clip(steps[0], steps[-1])) / (np.ptp(steps) or 1))
    return np.column_stack([np.nan_to_num(2 * (ranks - 0.5 + beyond)), np.isnan(numbers)])


def relevance(points: Floats, classes: Any) -> float:
    """How well a column separates the classes: the share of its variance that lies between them."""
    centred = points - points.mean(0)
    between = sum((centred[classes == c].sum(0) ** 2).sum() / (classes == c).sum() for c in np.unique(classes))
    return float(between / ((centred**2).sum() or 1))
