"""Learns a rule list, each rule on the rows that the earlier ones leave, as in CN2 (Clark and Niblett, 1989).

Broad rules must each beat chance, which a word in three examples never can. Rules on such cues are therefore tested
together: they are kept only if the list then answers more held-out rows rightly than luck would explain.
"""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from vouchline.processors.models.folds import stratified_folds
from vouchline.processors.models.neighbours import Ints
from vouchline.processors.models.rule_conditions import Condition, first_match
from vouchline.processors.models.rule_cues import cue_rules
from vouchline.processors.models.rule_growing import Examples

# In standard errors, how far a list with cues must lead the broad rules alone, and the commonest answer.
_LEAD_OVER_BROAD_RULES = 1.0
_LEAD_OVER_NO_RULES = 3.0

_Finder = Callable[[Examples, Ints, int], list[list[Condition]]]
"""Finds at most so many rules for some rows."""


class Rule(NamedTuple):
    conditions: list[Condition]
    counts: list[int]
    """How many examples of each class it answers."""


def learn_rules(examples: Examples, max_rules: int, max_conditions: int) -> list[Rule]:
    """The list. Its last rule has no conditions."""

    def broad_rules(examples: Examples, rows: Ints, room: int) -> list[list[Condition]]:
        rules: list[list[Condition]] = []
        while len(rules) < room and len(rows):
            conditions, covered = examples.grow(rows, max_conditions)
            if not conditions:
                break
            rules.append(conditions)
            rows = np.setdiff1d(rows, covered)
        return rules

    def right(finders: Sequence[_Finder]) -> NDArray[np.bool_]:
        return np.concatenate(
            [_right(examples, _list(examples, rows, finders, max_rules), held) for rows, held in folds]
        )

    chosen: Sequence[_Finder] = [broad_rules]
    folds = stratified_folds(examples.labels)
    if examples.cues and folds:
        with_cues: list[Sequence[_Finder]] = [[cue_rules, broad_rules], [broad_rules, cue_rules]]
        best, results = max(((one, right(one)) for one in with_cues), key=lambda tried: tried[1].sum())
        if _lead(results, right([])) > _LEAD_OVER_NO_RULES and _lead(results, right(chosen)) > _LEAD_OVER_BROAD_RULES:
            chosen = best
    return _list(examples, np.arange(len(examples.labels)), chosen, max_rules)


def _list(examples: Examples, rows: Ints, finders: Sequence[_Finder], max_rules: int) -> list[Rule]:
    """The list that the finders make in turn, each of the rows that are left."""
    rules: list[Rule] = []
    left = rows
    for find in finders:
        found = find(examples, left, max_rules - len(rules))
        matches = _matches(examples, found, left)
        answered = (examples.counts(left[matches == index]) for index in range(len(found)))
        rules += [Rule(one, counts.tolist()) for one, counts in zip(found, answered, strict=True) if counts.any()]
        left = left[matches == len(found)]
    return [*rules, Rule([], examples.counts(left).tolist())]


def _matches(examples: Examples, rules: Sequence[Sequence[Condition]], rows: Ints) -> Ints:
    return np.array([first_match(rules, examples.facts[row]) for row in rows], np.intp)


def _right(examples: Examples, rules: Sequence[Rule], rows: Ints) -> NDArray[np.bool_]:
    """For each of the rows, whether the list gives its class."""
    answers = np.argmax([rule.counts for rule in rules], 1)
    is_right: NDArray[np.bool_] = (
        answers[_matches(examples, [rule.conditions for rule in rules], rows)] == examples.labels[rows]
    )
    return is_right


def _lead(one: NDArray[np.bool_], other: NDArray[np.bool_]) -> float:
    """By how many standard errors `one` is right more often, as in McNemar's test."""
    return float(one.sum() - other.sum()) / math.sqrt(max((one != other).sum(), 1))
