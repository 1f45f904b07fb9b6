"""An ordered list of rules that a person can read, learned from examples."""

from collections.abc import Sequence
from copy import copy
from typing import Any, NamedTuple, Self, TypedDict

import numpy as np

from vouchline.processors.models.rule_conditions import Condition, testable
from vouchline.processors.models.rule_growing import Examples
from vouchline.processors.models.rule_learning import learn_rules
from vouchline.processors.protocols.decider import UNTRAINED, Proposal, Row, State, Task, fingerprint_of, in_order
from vouchline.schemas.errors import CatalogError
from vouchline.schemas.values import show


class _StoredRule(TypedDict):
    """A rule as a fitted model stores it."""

    when: list[list[Any]]
    """The fields of each condition. The last rule has none."""
    counts: list[int]
    """How many examples of each class it covers."""


class _LearnedRule(NamedTuple):
    """A rule that is ready to use: if all its conditions hold, its proposal is the answer."""

    conditions: list[Condition]
    proposal: Proposal


class RuleList:
    """A decider that learns an ordered list of if-then rules. The first rule that holds gives the answer.

    Rules are grown by FOIL gain (Quinlan, 1990) and sequential covering (CN2; Clark and Niblett, 1989). They test
    numbers against thresholds, categories for equality and texts for words. Rules on rarer words and categories are
    added if cross-validation shows that they help. `str()` of a trained list shows its rules, and `vouchline fit`
    prints them.

    Args:
        max_rules: The most rules to learn, not counting the final "otherwise". To keep within it, a rule may test for
            one of several words or categories.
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
        examples = Examples(task, rows, np.array([classes.index(answer) for answer in answers]), len(classes))
        learned = learn_rules(examples, self.max_rules, self.max_conditions)
        rules = [_StoredRule(when=[list(one) for one in rule.conditions], counts=rule.counts) for rule in learned]
        return {"classes": list(classes), "rules": rules}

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
        return [self._first_match(testable(task, row)) for row in rows]

    def _first_match(self, facts: Row) -> Proposal:
        for rule in self._rules:
            if all(condition.holds(facts) for condition in rule.conditions):
                return rule.proposal
        return UNTRAINED

    def __str__(self) -> str:
        lines = (f"{number}. {rule.proposal.why}" for number, rule in enumerate(self._rules, 1))
        return "\n".join(lines) or "a rule list that has not been fitted"


def _learned_rule(classes: Sequence[Any], stored: _StoredRule) -> _LearnedRule:
    """Read a stored rule, and make the proposal that it gives whenever it holds."""
    conditions = [Condition(*fields) for fields in stored["when"]]
    counts = stored["counts"]
    support = sum(counts)
    hits = max(counts)
    scores = {option: (count + 1 / len(classes)) / (support + 1) for option, count in zip(classes, counts, strict=True)}
    tests = " and ".join(condition.in_words() for condition in conditions)
    premise = f"if {tests} then" if conditions else "otherwise"
    why = f"{premise} {show(classes[counts.index(hits)])} ({hits} of {support} examples)"
    return _LearnedRule(conditions, Proposal.best_of(scores, why=why))
