"""An ordered list of rules that a person can read, learned from examples.

Each rule is grown by FOIL gain (Quinlan, 1990) on the rows that earlier rules leave, as in CN2 (Clark and Niblett,
1989). A condition is added only if it explains more than the best of that many would by chance.
"""

import math
import re
from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from copy import copy
from typing import Any

import numpy as np
import scipy  # it loads a submodule on first use, so only a fit pays for them
from numpy.typing import NDArray

from vouchline.processors.protocols.decider import UNTRAINED, Proposal, Row, State, Task, fingerprint_of, in_order
from vouchline.schemas.errors import CatalogError
from vouchline.schemas.values import dump, show

Ints = NDArray[np.intp]
Condition = tuple[str, str, Any]
"""An input's name, one of `_TESTS`, and what it is tested against."""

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


class RuleList:
    def __init__(self, max_rules: int = 20, max_conditions: int = 3) -> None:
        for name, limit in (("max_rules", max_rules), ("max_conditions", max_conditions)):
            if type(limit) is not int or limit < 1:
                raise CatalogError(f"RuleList has {name}={limit!r}; give a whole number of at least 1")
        self.max_rules, self.max_conditions = max_rules, max_conditions
        self._outcomes: list[tuple[list[Condition], Proposal]] = []
        self.fingerprint = fingerprint_of("rules", max_rules, max_conditions)

    def train(self, task: Task, rows: Sequence[Row], answers: Sequence[Any]) -> State:
        if not rows or not task.inputs or len(rows) != len(answers):
            raise CatalogError(f"RuleList cannot learn {task.question}; give it inputs, and rows with one answer each")
        classes = in_order({*task.options, *answers})
        examples = _Examples(task, rows, np.array([classes.index(answer) for answer in answers]), len(classes))
        left, rules = np.arange(len(rows)), list[State]()
        while not rules or rules[-1]["when"]:
            when, covered = examples.grow(left, self.max_conditions if len(rules) < self.max_rules else 0)
            rules.append({"when": [list(condition) for condition in when], "counts": examples.counts(covered).tolist()})
            left = np.setdiff1d(left, covered)
        return {"classes": list(classes), "rules": rules}

    def restore(self, task: Task, state: State) -> "RuleList":
        trained = copy(self)
        trained._outcomes = [(rule["when"], _outcome(state["classes"], **rule)) for rule in state["rules"]]
        trained.fingerprint = fingerprint_of(
            "rules", state["classes"], [(r["when"], r["counts"]) for r in state["rules"]]
        )
        return trained

    def propose(self, task: Task, rows: Sequence[Row]) -> list[Proposal]:
        return [self._first(_read(task, row)) for row in rows]

    def _first(self, facts: Row) -> Proposal:
        fired = (proposal for when, proposal in self._outcomes if all(_holds(test, facts) for test in when))
        return next(fired, UNTRAINED)

    def __str__(self) -> str:
        lines = (f"{number}. {proposal.why}" for number, (_, proposal) in enumerate(self._outcomes, 1))
        return "\n".join(lines) or "a rule list that has not been fitted"


def _read(task: Task, row: Row) -> Row:
    """Text as its words, and a category as JSON, which can be hashed whatever it holds."""
    facts: dict[str, Any] = dict.fromkeys(task.inputs)
    for name, kind in task.inputs.items():
        if (value := row.get(name)) is None:
            continue
        if kind == "number":
            facts[name] = None if math.isnan(value) else float(value)
        else:
            facts[name] = set(re.findall(r"\w+", value.casefold())) if kind == "text" else dump(value).decode()
    return facts


def _holds(condition: Condition, facts: Row) -> bool:
    name, test, operand = condition
    return _TESTS[test](facts.get(name), operand)


def _outcome(classes: Sequence[Any], when: Sequence[Condition], counts: Sequence[int]) -> Proposal:
    support, hits = sum(counts), max(counts)
    scores = {option: (count + 1 / len(classes)) / (support + 1) for option, count in zip(classes, counts, strict=True)}
    tests = " and ".join(_in_words(*condition) for condition in when)
    premise = f"if {tests} then" if when else "otherwise"
    return Proposal.best_of(scores, why=f"{premise} {show(classes[counts.index(hits)])} ({hits} of {support} examples)")


def _in_words(name: str, test: str, operand: Any) -> str:
    if isinstance(operand, float):
        operand = repr(operand).removesuffix(".0")
    return f'{name} {test} "{operand}"' if test.endswith("word") else f"{name} {test} {operand or ''}".rstrip()


class _Examples:
    """Rows indexed so that one sparse product counts the classes under every condition on an input."""

    def __init__(self, task: Task, rows: Sequence[Row], labels: Ints, classes: int) -> None:
        self.facts, self.labels, self.classes = [_read(task, row) for row in rows], labels, classes
        self.conditions: list[Condition] = []
        self.columns: list[tuple[bool, Any]] = []
        for name, kind in task.inputs.items():
            values = [facts[name] for facts in self.facts]
            if kind == "number":
                self._add(name, ("is at most", "is over"), *_bins(values))
            elif kind == "text":
                self._add(name, ("has the word", "lacks the word"), *_terms([words or () for words in values]))
            else:
                self._add(name, ("is", "is not"), *_terms([[value] if value else [] for value in values]))
            self._add(name, ("is missing", "is given"), [None], [[0] if value is None else [] for value in values])

    def _add(self, name: str, tests: tuple[str, str], operands: list[Any], places: list[list[int]]) -> None:
        ordered = tests[0] == "is at most"
        starts, held = np.cumsum([0, *map(len, places)]), np.array([at for row in places for at in row], int)
        matrix = scipy.sparse.csr_array((np.ones(len(held)), held, starts), (len(places), len(operands) + ordered))
        self.columns.append((ordered, matrix))
        self.conditions += [(name, test, operand) for test in tests for operand in operands]

    def counts(self, rows: Ints) -> Ints:
        return np.bincount(self.labels[rows], minlength=self.classes)

    def _counts_by_condition(self, rows: Ints) -> Iterator[Any]:
        cells = np.arange(len(rows)), self.labels[rows]
        answers = scipy.sparse.csr_array((np.ones(len(rows)), cells), (len(rows), self.classes))
        for ordered, matrix in self.columns:
            counts = (matrix[rows].T @ answers).toarray()
            passing = counts.cumsum(0)[:-1] if ordered else counts
            yield passing
            yield (counts.sum(0) if ordered else self.counts(rows)) - passing

    def grow(self, rows: Ints, most: int) -> tuple[list[Condition], Ints]:
        """A rule and the rows that it covers. Its first condition chooses the class, and the others purify it."""
        when, aims = list[Condition](), np.flatnonzero(self.counts(rows))
        while len(when) < most:
            hits = np.vstack(list(self._counts_by_condition(rows)))
            gains = _gains(hits[:, aims], hits.sum(1, keepdims=True), self.counts(rows)[aims], len(rows))
            if gains.max() <= 0:
                break
            best, aim = np.unravel_index(gains.argmax(), gains.shape)
            when.append(self.conditions[best])
            rows, aims = np.array([row for row in rows if _holds(when[-1], self.facts[row])]), aims[[aim]]
        return when, rows


def _gains(hits: Any, covered: Any, wanted: Any, total: int) -> Any:
    """By condition and class. Zero where the split is no better than chance."""
    explained = _likelihood(hits, covered) + _likelihood(wanted - hits, total - covered) - _likelihood(wanted, total)
    chance = 1 + math.log(max(int(np.sum((covered > 0) & (covered < total))), 1))
    return np.where(explained > chance, scipy.special.xlogy(hits, hits / np.maximum(covered, 1) * total / wanted), 0)


def _likelihood(hits: Any, size: Any) -> Any:
    xlogy = scipy.special.xlogy
    return xlogy(hits, hits) + xlogy(size - hits, size - hits) - xlogy(size, size)


def _bins(values: Sequence[float | None]) -> tuple[list[Any], list[list[int]]]:
    """Thresholds, and for each row the first that it does not exceed."""
    finite = sorted(value for value in values if value is not None and math.isfinite(value))
    limits = sorted(set(finite))
    if len(limits) > _MAX_THRESHOLDS:
        limits = sorted(set(finite[:: math.ceil(len(finite) / _MAX_THRESHOLDS)]))
    return limits, [[] if value is None else [bisect_left(limits, value)] for value in values]


def _terms(held: Sequence[Collection[str]]) -> tuple[list[Any], list[list[int]]]:
    """The commonest words or categories, and for each row those that it holds."""
    seen = Counter(term for terms in held for term in terms)
    common = sorted(seen, key=lambda term: (-seen[term], term))[:_MAX_TERMS]
    places = {term: place for place, term in enumerate(common)}
    return common, [[places[term] for term in terms if term in places] for terms in held]
