"""An estimate from the examples that are most like a row, with an interval from how far such estimates were off."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import Any, Self

import numpy as np

from vouchline.processors.models.hub import Floats
from vouchline.processors.protocols.decider import UNTRAINED, Objection, Proposal, Row, State, Task, fingerprint_of
from vouchline.schemas.errors import CatalogError

_NEIGHBOURS, _MOST = 25, 4000


@dataclass(frozen=True)
class Regressor:
    """Ridge regression on numbers and categories, corrected by its errors on the nearest examples. The interval is as
    wide as those errors call for, so that it held `coverage` of the examples, each left out in turn."""

    coverage: float = 0.97
    _state: State | None = field(default=None, repr=False)

    def __post_init__(self) -> None:
        if not 0.5 <= self.coverage < 1:
            raise CatalogError("coverage= of a Regressor is a share from 0.5, and under 1")

    @property
    def fingerprint(self) -> str:
        return fingerprint_of("regressor", self.coverage, _NEIGHBOURS)

    def train(self, task: Task, rows: Sequence[Row], answers: Sequence[Any]) -> State:
        if "text" in task.inputs.values():
            raise CatalogError(f"a Regressor reads numbers and categories, and {task.question} has a text")
        stated = ((row, answer) for row, answer in zip(rows, answers, strict=True) if not isinstance(answer, str))
        known = list(islice(stated, _MOST))
        if len(known) < 2:
            return {}
        levels = {
            name: sorted({repr(row[name]) for row, _ in known})
            for name, kind in task.inputs.items()
            if kind == "category"
        }
        raw, y = _table(task, levels, [row for row, _ in known]), np.array([answer for _, answer in known], float)
        filled = np.ma.masked_invalid(raw)
        mean, scale = filled.mean(0).filled(0), filled.std(0).filled(1).clip(1e-9)
        x = np.nan_to_num((raw - mean) / scale)
        inverse = np.linalg.inv(x.T @ x + np.eye(x.shape[1]))
        weights = inverse @ x.T @ (y - y.mean())
        errors = (y - y.mean() - x @ weights) / (1 - np.einsum("ij,jk,ik->i", x, inverse, x))
        state = {
            "levels": levels,
            "mean": mean,
            "scale": scale,
            "x": x,
            "weights": weights,
            "base": y.mean(),
            "errors": errors,
        }
        local = np.array([_local(state, row, leave=place) for place, row in enumerate(x)])
        stretch = np.quantile(np.abs(errors - local[:, 0]) / local[:, 1], self.coverage, method="higher")
        return state | {"stretch": stretch}

    def restore(self, task: Task, state: State) -> Self:
        return replace(self, _state=state)

    def propose(self, task: Task, rows: Sequence[Row]) -> list[Proposal]:
        if not (state := self._state):
            return [UNTRAINED] * len(rows)
        return [
            self._estimate(state, row)
            for row in np.nan_to_num((_table(task, state["levels"], rows) - state["mean"]) / state["scale"])
        ]

    def _estimate(self, state: State, row: Floats) -> Proposal:
        if (np.abs(row) > 2 * np.abs(state["x"]).max(0) + 1).any():
            return Proposal(failure=Objection("declined", "an input lies far outside the examples"))
        shift, spread = _local(state, row)
        value, reach = float(state["base"] + row @ state["weights"] + shift), float(state["stretch"] * spread)
        rounded = (float(f"{number:.8g}") for number in (value, value - reach, value + reach))
        return Proposal(dict(zip(("value", "low", "high"), rounded, strict=True)), self.coverage)


def _table(task: Task, levels: dict[str, list[str]], rows: Sequence[Row]) -> Floats:
    def cells(row: Row, name: str) -> list[Any]:
        return [repr(row[name]) == level for level in levels[name]] if name in levels else [row[name]]

    return np.array([[cell for name in sorted(task.inputs) for cell in cells(row, name)] for row in rows], float)


def _local(state: State, row: Floats, leave: int | None = None) -> tuple[float, float]:
    """The mean error nearby, and its spread."""
    order = np.argsort(((state["x"] - row) ** 2).sum(1), kind="stable")
    errors = state["errors"][order[order != leave][:_NEIGHBOURS]]
    return float(errors.mean()), float(errors.std()) + 0.1 * float(state["errors"].std()) + 1e-9
