"""Finds rules that rest on one cue, a word or a category, even if only a few examples have it."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from vouchline.processors.models.neighbours import Ints
from vouchline.processors.models.rule_conditions import Condition
from vouchline.processors.models.rule_growing import Examples

_CUES_PER_RULE = 4  # on average, once rules are joined
_MIN_HITS = 2
_MIN_LIFT = 0.5
_ROWS_PER_PSEUDOCOUNT = 64
_WEIGHT_OF_ALL_ROWS = 0.4
_JOINED_TESTS = {"has the word": "has one of the words", "is": "is one of"}


@dataclass
class _CueRule:
    """If a row has any of the cues, which are of one input, then it has the class `label`."""

    cues: list[Condition]
    label: int
    covers: NDArray[np.bool_]
    """For each row, whether it has one of the cues."""

    @property
    def condition(self) -> Condition:
        name, test, _ = first = self.cues[0]
        if len(self.cues) == 1:
            return first
        return Condition(name, _JOINED_TESTS[test], [cue.operand for cue in self.cues])


def cue_rules(examples: Examples, rows: Ints, room: int) -> list[list[Condition]]:
    """At most `room` rules for these rows, the most precise first."""
    rules = _most_precise(examples, rows, room * _CUES_PER_RULE)
    labels = examples.labels[rows]
    for index in reversed(range(len(rules))):
        if len(rules) > room:
            _join_to_earlier(rules, index, labels)
    return [[rule.condition] for rule in rules[:room]]


def _most_precise(examples: Examples, rows: Ints, limit: int) -> list[_CueRule]:
    """Take the most precise cue, set aside the rows that have it, and go on while any is precise enough.

    Precision is an m-estimate (Cestnik, 1990), part of it on the rows that are left and part on all. That keeps out a
    word which is common to all classes, and only seems to mark one among the last few rows.
    """
    if not examples.cues or not len(rows):
        return []
    cues, answers = examples.cue_matrix[rows], examples.answers(rows)
    prior = examples.counts(rows) / len(rows)
    pseudocount = len(rows) / _ROWS_PER_PSEUDOCOUNT

    def precision(hits: NDArray[np.float64]) -> NDArray[np.float64]:
        sizes: NDArray[np.float64] = hits.sum(1, keepdims=True)
        return np.divide(hits + pseudocount * prior, sizes + pseudocount)

    def lift(share: NDArray[np.float64]) -> NDArray[np.float64]:
        """How much of the way from the class's share of all rows to certainty."""
        return np.divide(share - prior, np.maximum(1 - prior, 1e-9))

    hits = (cues.T @ answers).toarray()
    on_all_rows = _WEIGHT_OF_ALL_ROWS * precision(hits)
    is_left = np.ones(len(rows), bool)
    rules: list[_CueRule] = []
    while len(rules) < limit:
        qualifies = (hits >= _MIN_HITS) & (lift(hits / np.maximum(hits.sum(1, keepdims=True), 1)) > _MIN_LIFT)
        if not qualifies.any():
            break
        scores = np.where(qualifies, lift((1 - _WEIGHT_OF_ALL_ROWS) * precision(hits) + on_all_rows), -np.inf)
        best = np.argwhere(scores == scores.max())
        cue, label = max(best, key=lambda one: len(examples.cues[one[0]].operand))  # a longer word says more
        covers = cues[:, [cue]].toarray()[:, 0] > 0
        rules.append(_CueRule([examples.cues[cue]], int(label), covers))
        taken = np.flatnonzero(covers & is_left)
        hits -= (cues[taken].T @ answers[taken]).toarray()
        is_left[taken] = False
    return rules


def _join_to_earlier(rules: list[_CueRule], index: int, labels: Ints) -> None:
    """Join a rule to the last before it with the same input and class, unless that would make a right answer wrong."""
    rule = rules[index]
    alike = [at for at in range(index) if (rules[at].label, rules[at].cues[0].name) == (rule.label, rule.cues[0].name)]
    if not alike:
        return
    misled = rule.covers & (labels != rule.label)
    for at, earlier in enumerate(rules[:index]):
        if at > alike[-1] and (misled & earlier.covers & (labels == earlier.label)).any():
            return
        misled &= ~earlier.covers
    target = rules[alike[-1]]
    target.cues += rule.cues
    target.covers |= rule.covers
    del rules[index]
