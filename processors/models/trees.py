"""A decider for tables of numbers and categories: gradient-boosted trees."""

from collections.abc import Sequence
from hashlib import sha256
from typing import Any, NamedTuple

import numpy as np

from vouchline.processors.models.forest import Forest, read_forest
from vouchline.processors.models.tree_boosting import boost
from vouchline.processors.models.tree_inputs import TableMaker, TreeInput, learn_inputs
from vouchline.processors.protocols.decider import (
    UNTRAINED,
    Objection,
    Proposal,
    Row,
    State,
    Task,
    fingerprint_of,
    in_order,
)
from vouchline.schemas.errors import CatalogError

_FORMAT = 1
_INPUTS_SHOWN = 6


class _TreesState(NamedTuple):
    """What training finds. The field names are stored in model files."""

    format: int
    options: list[Any]
    inputs: list[list[Any]]
    """The fields of each `TreeInput`."""
    gains: list[float]
    """For each input, how much the tests of it lowered the loss."""
    forest: dict[str, Any] | None
    """The fields of a `Forest`. None if all examples had one answer."""


class Trees:
    """A decider for numbers and categories: gradient-boosted trees, trained by LightGBM.

    Cross-validation on the examples chooses the depth and the number of trees. Fitting needs the extra
    `vouchline[trees]`, and deciding does not. It learns from examples only, and not from live labels.

    A `str` input counts as a category, and free text is refused. Values that only one example had are pooled, and a
    new value counts as one of them. If there were none, a row with a new value gets no answer. So does a row that
    lacks a number which every example had.
    """

    fingerprint = fingerprint_of("trees", _FORMAT)
    """The same for all untrained trees. Trained ones have a digest of what they learned."""

    def propose(self, task: Task, rows: Sequence[Row]) -> list[Proposal]:
        """Decline every row, since these trees are untrained. `restore` returns a decider that answers."""
        return [UNTRAINED] * len(rows)

    def train(self, task: Task, rows: Sequence[Row], answers: Sequence[Any]) -> State:
        """Grow trees on the rows and their answers.

        Returns:
            The state for `restore`, as arrays and JSON values.

        Raises:
            CatalogError: The question has no options to choose from, an input is free text, or there are no rows or
                inputs, or not one answer per row.
            VouchlineError: LightGBM is not installed.
        """
        if task.kind.is_numeric or task.kind.is_object:
            raise CatalogError(f"Trees chooses among options, and {task.question} has none; for a number use Regressor")
        if not rows or not task.inputs or len(rows) != len(answers):
            raise CatalogError(f"Trees cannot learn {task.question}; give it inputs, and rows with one answer each")
        inputs = learn_inputs(task, rows)
        numbers = {option: number for number, option in enumerate(in_order(set(answers)))}
        state = _TreesState(_FORMAT, list(numbers), [list(one) for one in inputs], [0.0] * len(inputs), None)
        if len(numbers) > 1:
            maker = TableMaker(inputs)
            booster = boost(maker.table(rows), maker.categorical, np.array([numbers[answer] for answer in answers]))
            forest = read_forest(booster.dump_model(), maker.code_count)
            state = state._replace(gains=booster.feature_importance("gain").tolist(), forest=forest._asdict())
        return state._asdict()

    def restore(self, task: Task, state: State) -> "TrainedTrees":
        """Return a trained decider from the `state` that `train` returned."""
        return TrainedTrees(_TreesState(**state))


class TrainedTrees:
    """Trees that have been fitted. Their scores are the probabilities of the options that the examples had."""

    def __init__(self, state: _TreesState) -> None:
        self._state = state
        self._inputs = [TreeInput(*fields) for fields in state.inputs]
        self._maker = TableMaker(self._inputs)
        self._forest = Forest(**state.forest) if state.forest else None
        self._tested = [column for column, gain in enumerate(state.gains) if gain > 0]
        arrays = [sha256(np.asarray(field).tobytes()).hexdigest() for field in self._forest or ()]
        self.fingerprint = fingerprint_of("trees", state.format, state.options, state.inputs, arrays)

    def propose(self, task: Task, rows: Sequence[Row]) -> list[Proposal]:
        """Propose the most probable option for each row, unless an input that the trees test is like no example's."""
        if not rows:
            return []
        table = self._maker.table(rows)
        probabilities = self._forest.probabilities(table) if self._forest else np.ones((len(rows), 1))
        return list(map(self._proposal, table.tolist(), probabilities.tolist()))

    def _proposal(self, cells: list[float], probabilities: list[float]) -> Proposal:
        if unlike := self._maker.unlike_examples(cells, self._tested):
            return Proposal(failure=Objection("declined", unlike))
        return Proposal.best_of(dict(zip(self._state.options, probabilities, strict=True)))

    def __str__(self) -> str:
        gains = self._state.gains
        if not (self._forest and self._tested):
            return "The trees found nothing in the inputs, and give every case the same answer."
        best = sorted(self._tested, key=lambda column: -gains[column])[:_INPUTS_SHOWN]
        shares = ", ".join(f"{self._inputs[column].name} {gains[column] / sum(gains):.0%}" for column in best)
        lines = [f"{self._forest.roots.size:,} trees of depth {self._forest.depth}, which rest most on {shares}."]
        if unused := [one.name for one, gain in zip(self._inputs, gains, strict=True) if not gain]:
            lines.append(f"No tree tests {', '.join(unused)}.")
        return "\n".join(lines)
