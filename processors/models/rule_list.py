"""An ordered list of rules that a person can read, learned from examples.

Each rule is grown by FOIL gain (Quinlan, 1990) on the rows that earlier rules leave, as in CN2 (Clark and Niblett,
1989). A condition is added only if it explains more than the best of so many conditions would by chance.
"""

import math
import re
from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from copy import copy
from typing import Any, NamedTuple, Self, TypedDict

import numpy as np
import scipy  # it loads a submodule on first use, so only a fit pays for them
from numpy.typing import NDArray

from vouchline.processors.protocols.decider import UNTRAINED, Proposal, Row, State, Task, fingerprint_of, in_order
from vouchline.schemas.errors import CatalogError
from vouchline.schemas.values import dump, show

Ints = NDArray[np.intp]


_MAX_THRESHOLDS = 255
_MAX_TERMS = 2000
_TESTS: dict[str, Callable[[Any, Any], bool]] = {
    "is at most": lambda value, limit: value is not None and value <= limit,
    "is over": lambda value, limit: value is not None and value > limit,
    "is": lambda value, term: value == term,
    "is not": lambda value, term: value != term,
    "has the word": lambda words, word: word in (words or ()),
    "lacks the word": lambda words, word: word not in (words or ()),
    "is missing": lambda value, _: value is None,
    "is given": lambda value, _: value is not None,
}


class _Condition(NamedTuple):
    """A test of one input, such as `amount`, "is over", 100."""

    name: str
    test: str
    """A key of `_TESTS`."""
    operand: Any

    def holds(self, facts: Row) -> bool:
        """Whether it holds for a row that `_testable` has prepared."""
        return _TESTS[self.test](facts.get(self.name), self.operand)

    def in_words(self) -> str:
        """The condition as a reason shows it."""
        operand = repr(self.operand).removesuffix(".0") if isinstance(self.operand, float) else self.operand
        if self.test.endswith("word"):
            return f'{self.name} {self.test} "{operand}"'
        return f"{self.name} {self.test} {operand or ''}".rstrip()


class _StoredRule(TypedDict):
    """A rule as a fitted model stores it."""

    when: list[list[Any]]
    """The fields of each condition. The last rule has none."""
    counts: list[int]
    """How many examples of each class it covers."""


class _LearnedRule(NamedTuple):
    """A rule that is ready to use: if all its conditions hold, its proposal is the answer."""

    conditions: list[_Condition]
    proposal: Proposal


class RuleList:
    """A decider that learns an ordered list of if-then rules. The first rule that holds gives the answer.

    Rules are grown by FOIL gain (Quinlan, 1990) and sequential covering (CN2; Clark and Niblett, 1989). They test
    numbers against thresholds, categories for equality and texts for single words. `str()` of a trained list shows
    its rules, and `vouchline fit` prints them.

    Args:
        max_rules: The most rules to learn, not counting the final "otherwise".
        max_conditions: The most conditions in one rule.

    Raises:
        CatalogError: A limit is not a whole number of at least 1.
    """

    def __init__(self, max_rules: int = 20, max_conditions: int = 3) -> None:
        for name, limit in (("max_rules", max_rules), ("max_conditions", max_conditions)):
            if type(limit) is not int or limit < 1:
                raise CatalogError(f"RuleList has {name}={limit!r}; give a whole number of at least 1")
        self.max_rules = max_rules
        self.max_conditions = max_conditions
        self._rules: list[_LearnedRule] = []
        self.fingerprint = fingerprint_of("rules", max_rules, max_conditions)

    def train(self, task: Task, rows: Sequence[Row], answers: Sequence[Any]) -> State:
        """Learn rules from the rows and their answers, one rule at a time, until no condition helps.

        Returns:
            The state for `restore`: the classes, and each rule's conditions and counts, as JSON.

        Raises:
            CatalogError: There are no rows or inputs, or not one answer per row.
        """
        if not rows or not task.inputs or len(rows) != len(answers):
            raise CatalogError(f"RuleList cannot learn {task.question}; give it inputs, and rows with one answer each")
        classes = in_order({*task.options, *answers})
        examples = _Examples(task, rows, np.array([classes.index(answer) for answer in answers]), len(classes))
        uncovered = np.arange(len(rows))
        rules: list[_StoredRule] = []
        while True:
            max_conditions = self.max_conditions if len(rules) < self.max_rules else 0
            conditions, covered = examples.grow(uncovered, max_conditions)
            rules.append(_StoredRule(when=[list(one) for one in conditions], counts=examples.counts(covered).tolist()))
            if not conditions:  # it is the "otherwise" rule, which covers the rest
                return {"classes": list(classes), "rules": rules}
            uncovered = np.setdiff1d(uncovered, covered)

    def restore(self, task: Task, state: State) -> Self:
        """Return a trained copy, from the `state` that `train` returned."""
        classes = state["classes"]
        rules: list[_StoredRule] = state["rules"]
        trained: Self = copy(self)
        trained._rules = [_learned_rule(classes, rule) for rule in rules]
        trained.fingerprint = fingerprint_of("rules", classes, [(rule["when"], rule["counts"]) for rule in rules])
        return trained

    def propose(self, task: Task, rows: Sequence[Row]) -> list[Proposal]:
        """Answer each row by the first rule that holds.

        Returns:
            One proposal per row. Its `why` is the rule in words, and its scores are the smoothed shares of the
            classes among the examples that the rule covered. An untrained list declines.
        """
        return [self._first_match(_testable(task, row)) for row in rows]

    def _first_match(self, facts: Row) -> Proposal:
        for rule in self._rules:
            if all(condition.holds(facts) for condition in rule.conditions):
                return rule.proposal
        return UNTRAINED

    def __str__(self) -> str:
        lines = (f"{number}. {rule.proposal.why}" for number, rule in enumerate(self._rules, 1))
        return "\n".join(lines) or "a rule list that has not been fitted"


def _testable(task: Task, row: Row) -> Row:
    """A row as conditions test it: a text as its set of words, and a category as JSON, which is always hashable."""
    facts: dict[str, Any] = dict.fromkeys(task.inputs)
    for name, kind in task.inputs.items():
        value = row.get(name)
        if value is None:
            continue
        if kind == "number":
            facts[name] = None if math.isnan(value) else float(value)
        elif kind == "text":
            facts[name] = set(re.findall(r"\w+", value.casefold()))
        else:
            facts[name] = dump(value).decode()
    return facts


def _learned_rule(classes: Sequence[Any], stored: _StoredRule) -> _LearnedRule:
    """Read a stored rule, and make the proposal that it gives whenever it holds."""
    conditions = [_Condition(*fields) for fields in stored["when"]]
    counts = stored["counts"]
    support = sum(counts)
    hits = max(counts)
    scores = {option: (count + 1 / len(classes)) / (support + 1) for option, count in zip(classes, counts, strict=True)}
    tests = " and ".join(condition.in_words() for condition in conditions)
    premise = f"if {tests} then" if conditions else "otherwise"
    why = f"{premise} {show(classes[counts.index(hits)])} ({hits} of {support} examples)"
    return _LearnedRule(conditions, Proposal.best_of(scores, why=why))


class _Incidence(NamedTuple):
    """Which rows fall under which operand, for one pair of opposite tests on one input."""

    is_ordered: bool
    """Whether the operands are thresholds. If so, a row is marked only at the first that it does not exceed."""
    matrix: Any
    """Sparse, rows by operands. With thresholds, a last column holds the rows that exceed them all."""


class _Examples:
    """The training rows, indexed so that one sparse product counts the classes under every condition on an input."""

    def __init__(self, task: Task, rows: Sequence[Row], labels: Ints, class_count: int) -> None:
        self.facts = [_testable(task, row) for row in rows]
        self.labels = labels
        self.class_count = class_count
        self.conditions: list[_Condition] = []
        self.incidences: list[_Incidence] = []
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
        self.conditions += [_Condition(name, test, operand) for test in tests for operand in operands]

    def counts(self, rows: Ints) -> Ints:
        """How many of `rows` each class has."""
        return np.bincount(self.labels[rows], minlength=self.class_count)

    def _counts_by_condition(self, rows: Ints) -> Iterator[Any]:
        """Yield blocks of class counts that, stacked, have one row for each of `conditions`."""
        cells = np.arange(len(rows)), self.labels[rows]
        answers = scipy.sparse.csr_array((np.ones(len(rows)), cells), (len(rows), self.class_count))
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

    def grow(self, rows: Ints, max_conditions: int) -> tuple[list[_Condition], Ints]:
        """Grow one rule on `rows`. Returns its conditions and the rows that it covers.

        The first condition chooses the class. Each further one narrows the rule towards that class.
        """
        conditions: list[_Condition] = []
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
