"""The tests of one input of which a rule list's rules are made."""

import math
import re
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from vouchline.processors.protocols.decider import Row, Task
from vouchline.schemas.stable_names import stable_name
from vouchline.schemas.values import dump

_TESTS: dict[str, Callable[[Any, Any], bool]] = {
    "is at most": lambda value, limit: value is not None and value <= limit,
    "is over": lambda value, limit: value is not None and value > limit,
    "is": lambda value, term: value == term,
    "is not": lambda value, term: value != term,
    "is one of": lambda value, terms: value in terms,
    "has the word": lambda words, word: word in (words or ()),
    "lacks the word": lambda words, word: word not in (words or ()),
    "has one of the words": lambda words, wanted: not (words or set()).isdisjoint(wanted),
    "is missing": lambda value, _: value is None,
    "is given": lambda value, _: value is not None,
}


@stable_name("_Condition")
class Condition(NamedTuple):
    """A test of one input, such as `amount`, "is over", 100."""

    name: str
    test: str
    """A key of `_TESTS`."""
    operand: Any

    def holds(self, facts: Row) -> bool:
        """Whether it holds for a row that `testable` has prepared."""
        return _TESTS[self.test](facts.get(self.name), self.operand)

    def in_words(self) -> str:
        """The condition as a reason shows it."""
        operand = repr(self.operand).removesuffix(".0") if isinstance(self.operand, float) else self.operand
        if isinstance(operand, list):
            terms = operand if self.test == "is one of" else [f'"{word}"' for word in operand]
            return f"{self.name} {self.test} {', '.join(terms)}"
        if self.test.endswith("word"):
            return f'{self.name} {self.test} "{operand}"'
        return f"{self.name} {self.test} {operand or ''}".rstrip()


def testable(task: Task, row: Row) -> Row:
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


def first_match(rules: Sequence[Sequence[Condition]], facts: Row) -> int:
    """The index of the first rule whose conditions all hold, or the number of rules if there is none."""
    for index, conditions in enumerate(rules):
        if all(condition.holds(facts) for condition in conditions):
            return index
    return len(rules)
