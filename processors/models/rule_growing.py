"""Grows one rule by FOIL gain (Quinlan, 1990).

A condition is added only if it explains more than the best of so many conditions would by chance.
"""

import math
from bisect import bisect_left
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import scipy  # it loads a submodule on first use, so only a fit pays for them

from vouchline.processors.models.neighbours import Ints
from vouchline.processors.models.rule_conditions import Condition, testable
from vouchline.processors.protocols.decider import Row, Task

_MAX_THRESHOLDS = 255
_MAX_TERMS = 2000


class _Incidence(NamedTuple):
    """Which rows fall under which operand, for one pair of opposite tests on one input."""

    is_ordered: bool
    """Whether the operands are thresholds. If so, a row is marked only at the first that it does not exceed."""
    matrix: Any
    """Sparse, rows by operands. With thresholds, a last column holds the rows that exceed them all."""


class Examples:
    """The training rows, indexed so that one sparse product counts the classes under every condition on an input."""

    def __init__(self, task: Task, rows: Sequence[Row], labels: Ints, class_count: int) -> None:
        self.facts = [testable(task, row) for row in rows]
        self.labels = labels
        self.class_count = class_count
        self.conditions: list[Condition] = []
        self.incidences: list[_Incidence] = []
        self.cues: list[Condition] = []
        """The conditions that an input has a certain word, or is a certain category."""
        self._cue_matrices: list[Any] = [scipy.sparse.csr_array((len(rows), 0))]
        for name, kind in task.inputs.items():
            values = [facts[name] for facts in self.facts]
            if kind == "number":
                self._add(name, ("is at most", "is over"), *_bins(values))
            elif kind == "text":
                self._add(name, ("has the word", "lacks the word"), *_terms([words or () for words in values]))
            else:
                self._add(name, ("is", "is not"), *_terms([[value] if value else [] for value in values]))
            self._add(name, ("is missing", "is given"), [None], [[0] if value is None else [] for value in values])

    def _add(self, name: str, tests: tuple[str, str], operands: list[Any], marks: list[list[int]]) -> None:
        """Add a test and its opposite for each operand. `marks` has, for each row, the indexes of its operands."""
        is_ordered = tests[0] == "is at most"
        width = len(operands) + 1 if is_ordered else len(operands)
        row_starts = np.cumsum([0, *map(len, marks)])
        columns = np.array([column for row in marks for column in row], int)
        matrix = scipy.sparse.csr_array((np.ones(len(columns)), columns, row_starts), (len(marks), width))
        self.incidences.append(_Incidence(is_ordered, matrix))
        self.conditions += [Condition(name, test, operand) for test in tests for operand in operands]
        if tests[0] in ("has the word", "is"):
            self.cues += [Condition(name, tests[0], operand) for operand in operands]
            self._cue_matrices.append(matrix)

    @cached_property
    def cue_matrix(self) -> Any:
        """Sparse, rows by `cues`."""
        return scipy.sparse.hstack(self._cue_matrices, format="csr")

    def answers(self, rows: Ints) -> Any:
        """Sparse, `rows` by classes."""
        cells = np.arange(len(rows)), self.labels[rows]
        return scipy.sparse.csr_array((np.ones(len(rows)), cells), (len(rows), self.class_count))

    def counts(self, rows: Ints) -> Ints:
        """How many of `rows` each class has."""
        return np.bincount(self.labels[rows], minlength=self.class_count)

    def _counts_by_condition(self, rows: Ints) -> Iterator[Any]:
        """Yield blocks of class counts that, stacked, have one row for each of `conditions`."""
        answers = self.answers(rows)
        for is_ordered, matrix in self.incidences:
            counts = (matrix[rows].T @ answers).toarray()
            if is_ordered:
                passing = counts.cumsum(0)[:-1]
                total = counts.sum(0)  # a missing number passes neither test
            else:
                passing = counts
                total = self.counts(rows)
            yield passing
            yield total - passing

    def grow(self, rows: Ints, max_conditions: int) -> tuple[list[Condition], Ints]:
        """Grow one rule on `rows`. Returns its conditions and the rows that it covers.

        The first condition chooses the class. Each further one narrows the rule towards that class.
        """
        conditions: list[Condition] = []
        targets = np.flatnonzero(self.counts(rows))
        while len(conditions) < max_conditions:
            hits = np.vstack(list(self._counts_by_condition(rows)))
            gains = _gains(hits[:, targets], hits.sum(1, keepdims=True), self.counts(rows)[targets], len(rows))
            if gains.max() <= 0:
                break
            best, target = np.unravel_index(gains.argmax(), gains.shape)
            condition = self.conditions[best]
            conditions.append(condition)
            rows = np.array([row for row in rows if condition.holds(self.facts[row])])
            targets = targets[[target]]
        return conditions, rows


def _gains(hits: Any, covered: Any, wanted: Any, total: int) -> Any:
    """The FOIL gain of each condition for each class, or 0 where the split is no better than chance.

    Of `total` rows, `wanted` have the class, `covered` pass the condition, and `hits` do both.
    """
    explained = _likelihood(hits, covered) + _likelihood(wanted - hits, total - covered) - _likelihood(wanted, total)
    chance = 1 + math.log(max(int(np.sum((covered > 0) & (covered < total))), 1))
    return np.where(explained > chance, scipy.special.xlogy(hits, hits / np.maximum(covered, 1) * total / wanted), 0)


def _likelihood(hits: Any, size: Any) -> Any:
    """The log likelihood of `hits` among `size` rows, at their own rate."""
    xlogy = scipy.special.xlogy
    return xlogy(hits, hits) + xlogy(size - hits, size - hits) - xlogy(size, size)


def _bins(values: Sequence[float | None]) -> tuple[list[Any], list[list[int]]]:
    """Choose thresholds. Returns them and, for each row, the index of the first that its value does not exceed."""
    finite = sorted(value for value in values if value is not None and math.isfinite(value))
    limits = sorted(set(finite))
    if len(limits) > _MAX_THRESHOLDS:
        limits = sorted(set(finite[:: math.ceil(len(finite) / _MAX_THRESHOLDS)]))
    return limits, [[] if value is None else [bisect_left(limits, value)] for value in values]


def _terms(terms_by_row: Sequence[Collection[str]]) -> tuple[list[Any], list[list[int]]]:
    """Choose the most common words or categories. Returns them and, for each row, the indexes of those it has."""
    seen = Counter(term for terms in terms_by_row for term in terms)
    common = sorted(seen, key=lambda term: (-seen[term], term))[:_MAX_TERMS]
    index_of = {term: index for index, term in enumerate(common)}
    return common, [[index_of[term] for term in terms if term in index_of] for terms in terms_by_row]
