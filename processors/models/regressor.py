"""A decider that estimates a number, with an interval sized by the errors on similar examples."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import Any, NamedTuple, Self

import numpy as np

from vouchline.processors.models.hub import Floats
from vouchline.processors.protocols.decider import UNTRAINED, Objection, Proposal, Row, State, Task, fingerprint_of
from vouchline.schemas.errors import CatalogError

_NEIGHBOURS = 25
_MAX_EXAMPLES = 4000


class _RegressorState(NamedTuple):
    """What training finds. The field names and their order are stored in model files."""

    levels: dict[str, list[str]]
    """For each category input, the `repr` of each value seen."""
    mean: Floats
    scale: Floats
    x: Floats
    """The examples, standardised by `mean` and `scale`."""
    weights: Floats
    base: float
    """The mean answer."""
    errors: Floats
    """The leave-one-out error of each example."""
    stretch: float
    """The half-width of an interval, as a multiple of the spread of the nearby errors."""


@dataclass(frozen=True)
class Regressor:
    """A decider for an `Estimate`: ridge regression on numbers and categories, corrected by its nearby errors.

    The estimate is shifted by the mean error on the 25 nearest examples, and the interval is sized by the spread of
    those errors.

    Args:
        coverage: The share of the examples that the interval must hold, each left out in turn. From 0.5 to under 1.

    Raises:
        CatalogError: `coverage` is out of range.
    """

    coverage: float = 0.97
    """The share of the examples that the interval holds. It is also the confidence of each proposal."""
    _state: _RegressorState | None = field(default=None, repr=False)

    def __post_init__(self) -> None:
        if not 0.5 <= self.coverage < 1:
            raise CatalogError("coverage= of a Regressor is a share from 0.5, and under 1")

    @property
    def fingerprint(self) -> str:
        """A digest of the settings."""
        return fingerprint_of("regressor", self.coverage, _NEIGHBOURS)

    def train(self, task: Task, rows: Sequence[Row], answers: Sequence[Any]) -> State:
        """Fit the regression on the first 4,000 rows whose answer is a number.

        Returns:
            The state for `restore`. It is empty if there are fewer than two such rows.

        Raises:
            CatalogError: The question reads a text.
        """
        if "text" in task.inputs.values():
            raise CatalogError(f"a Regressor reads numbers and categories, and {task.question} has a text")
        stated = ((row, answer) for row, answer in zip(rows, answers, strict=True) if not isinstance(answer, str))
        examples = list(islice(stated, _MAX_EXAMPLES))
        if len(examples) < 2:
            return {}
        levels = {
            name: sorted({repr(row[name]) for row, _ in examples})
            for name, kind in task.inputs.items()
            if kind == "category"
        }
        raw = _feature_matrix(task, levels, [row for row, _ in examples])
        present = np.ma.masked_invalid(raw)
        mean = present.mean(0).filled(0)
        scale = present.std(0).filled(1).clip(1e-9)
        x = np.nan_to_num((raw - mean) / scale)
        y = np.array([answer for _, answer in examples], float)

        inverse = np.linalg.inv(x.T @ x + np.eye(x.shape[1]))
        weights = inverse @ x.T @ (y - y.mean())
        leverage = np.einsum("ij,jk,ik->i", x, inverse, x)
        errors = (y - y.mean() - x @ weights) / (1 - leverage)

        shifts, spreads = np.array([_nearby_errors(x, errors, row, leave_out=at) for at, row in enumerate(x)]).T
        stretch = np.quantile(np.abs(errors - shifts) / spreads, self.coverage, method="higher")
        return _RegressorState(levels, mean, scale, x, weights, y.mean(), errors, stretch)._asdict()

    def restore(self, task: Task, state: State) -> Self:
        """Return a trained copy, from the `state` that `train` returned."""
        return replace(self, _state=_RegressorState(**state) if state else None)

    def propose(self, task: Task, rows: Sequence[Row]) -> list[Proposal]:
        """Estimate the number for each row.

        Returns:
            One proposal per row, whose value has the keys `value`, `low` and `high`. It has a `failure` if the
            regressor is untrained, or an input lies far outside the examples.
        """
        state = self._state
        if state is None:
            return [UNTRAINED] * len(rows)
        if not rows:
            return []
        standardised = np.nan_to_num((_feature_matrix(task, state.levels, rows) - state.mean) / state.scale)
        return [self._estimate(state, row) for row in standardised]

    def _estimate(self, state: _RegressorState, row: Floats) -> Proposal:
        """The proposal for one standardised row, rounded to 8 digits."""
        if (np.abs(row) > 2 * np.abs(state.x).max(0) + 1).any():
            return Proposal(failure=Objection("declined", "an input lies far outside the examples"))
        shift, spread = _nearby_errors(state.x, state.errors, row)
        value = float(state.base + row @ state.weights + shift)
        margin = float(state.stretch * spread)
        estimate = {"value": value, "low": value - margin, "high": value + margin}
        return Proposal({name: float(f"{number:.8g}") for name, number in estimate.items()}, self.coverage)


def _feature_matrix(task: Task, levels: dict[str, list[str]], rows: Sequence[Row]) -> Floats:
    """The rows as numbers: a category is one-hot over its `levels`, and a missing number is NaN."""

    def cells(row: Row, name: str) -> list[Any]:
        return [repr(row[name]) == level for level in levels[name]] if name in levels else [row[name]]

    return np.array([[cell for name in sorted(task.inputs) for cell in cells(row, name)] for row in rows], float)


def _nearby_errors(x: Floats, errors: Floats, row: Floats, leave_out: int | None = None) -> tuple[float, float]:
    """The mean and the spread of the errors of the examples nearest to `row`. The spread is never 0."""
    order = np.argsort(((x - row) ** 2).sum(1), kind="stable")
    nearby = errors[order[order != leave_out][:_NEIGHBOURS]]
    return float(nearby.mean()), float(nearby.std()) + 0.1 * float(errors.std()) + 1e-9
