"""What `vouchline check` and the console say of an app's decision tables."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import islice
from typing import Any, NamedTuple

from vouchline.processors.catalog.lint import Remark
from vouchline.processors.catalog.plan import Plan
from vouchline.processors.decision_tables.conditions import Condition
from vouchline.processors.decision_tables.coverage import Coverage, Example, Overlap, TooIntricate
from vouchline.processors.decision_tables.domains import Key
from vouchline.processors.decision_tables.inputs import Input
from vouchline.processors.decision_tables.parts import table_of
from vouchline.processors.decision_tables.regions import with_parents
from vouchline.processors.decision_tables.table import DecisionTable, Row
from vouchline.schemas.field_paths import root_of, value_at
from vouchline.schemas.masks import MASK, Mask
from vouchline.schemas.values import show

MAX_LISTED = 10
"""How many gaps of one table are listed, and how many overlaps."""


class TableFinding(NamedTuple):
    severe: bool
    text: str
    rows: tuple[int, ...] = ()
    """The numbers of the rows that it is about. A gap has none."""
    path: str | None = None
    """The input of the cell that it is about, if it is about one."""


class _Search(NamedTuple):
    """Some of a table's cases, and how to report a fault among them."""

    coverage: Coverage
    severe: bool
    opening: str


def lint_tables(plan: Plan) -> Iterator[Remark]:
    """A fault is a warning if it shows with the parameters' defaults, and a note if it needs other values."""
    defaults = {name: parameter.default for name, parameter in plan.parameters.items()}
    for question in plan.questions:
        if table := table_of(question.rule.part):
            for finding in findings_on(table, plan, defaults, Mask()):
                yield Remark(finding.severe, f"the decision table {table.source}", finding.text)


def findings_on(table: DecisionTable, plan: Plan, values: Mapping[str, Any], mask: Mask) -> Iterator[TableFinding]:
    """Those that show with these `values` of parameters are severe. None gives a value or cell that `mask` hides."""
    try:
        yield from _findings(table, _fixed(table, plan, values), mask)
    except TooIntricate:
        yield TableFinding(False, "its rows cross in too many ways to search them all, so it may have gaps")


def _fixed(table: DecisionTable, plan: Plan, values: Mapping[str, Any]) -> Example:
    """The keys of the inputs that are parameters, or fields of one."""
    keys = {}
    for one in with_parents(table.inputs):
        if (name := root_of(one.path)) in values:
            value = value_at({name: plan.steps[name].returns.restore(values[name])}, one.path)
            keys[one] = None if value is None else one.domain.key_of(value)
    return keys


def _findings(table: DecisionTable, fixed: Example, mask: Mask) -> Iterator[TableFinding]:
    """The searches that may be given up come last."""
    always = Coverage(table)
    searches = [_Search(always, True, "")]
    if fixed:
        parameters = " or ".join(dict.fromkeys(root_of(one.path) for one in fixed))
        changed = _Search(always, False, f"with another value of {parameters}, ")
        searches = [_Search(Coverage(table, fixed), True, ""), changed]

    yield from (_impossible(row, always, mask) for row in always.impossible_rows())
    yield from _lists_meant_as_ranges(table, mask)
    if table.hit_policy == "any":
        yield from _listed(searches, "overlaps", lambda cases: (_overlap(table, one, mask) for one in cases.overlaps()))
    yield from _listed(searches, "gaps", lambda cases: (_gap(table, one, mask) for one in cases.gaps()))
    if table.hit_policy == "first":
        for row in always.shadowed_rows():
            text = f"row {row.number} never answers, as the rows above it match all of its cases"
            yield TableFinding(True, text, (row.number,))


def _listed(
    searches: list[_Search], what: str, find: Callable[[Coverage], Iterator[TableFinding]]
) -> Iterator[TableFinding]:
    """The first few findings of the first search that has any."""
    for coverage, severe, opening in searches:
        count = 0
        for count, found in enumerate(islice(find(coverage), MAX_LISTED + 1), 1):
            if count > MAX_LISTED:
                found = TableFinding(severe, f"it has more {what} than these {MAX_LISTED}")
            yield found._replace(severe=severe, text=opening + found.text)
        if count:
            return


def _gap(table: DecisionTable, example: Example, mask: Mask) -> TableFinding:
    return TableFinding(True, f"there is a gap: no row matches {_case(table.inputs, example, mask)}")


def _overlap(table: DecisionTable, overlap: Overlap, mask: Mask) -> TableFinding:
    rows = (overlap.first, overlap.second)
    answers = " and ".join("no answer" if row.answer is None else show(row.answer) for row in rows)
    both = f"row {overlap.first.number} and row {overlap.second.number}"
    text = f"{both} overlap, and give {answers}: both match {_case(table.inputs, overlap.example, mask)}"
    return TableFinding(True, text, (overlap.first.number, overlap.second.number))


def _case(inputs: Sequence[Input], example: Example, mask: Mask) -> str:
    values = (MASK if mask.hides_all_of(one.path) else one.domain.spell(example[one]) for one in inputs)
    return ", ".join(f"{one.path} = {value}" for one, value in zip(inputs, values, strict=True)) or "any case"


def _spelt(condition: Condition, mask: Mask) -> str:
    return MASK if mask.hides_all_of(condition.input.path) else str(condition)


def _impossible(row: Row, coverage: Coverage, mask: Mask) -> TableFinding:
    opening = f"row {row.number} can never match"
    for condition in row.conditions:
        if not coverage.can_hold(condition):
            text = f"{opening}, as no value of {condition.input.path} meets {_spelt(condition, mask)}"
            return TableFinding(True, text, (row.number,), condition.input.path)
    return TableFinding(True, f"{opening}, as its cells contradict one another", (row.number,))


def _lists_meant_as_ranges(table: DecisionTable, mask: Mask) -> Iterator[TableFinding]:
    """A comma means "or", so `> 100, < 500` is true of every number."""
    for row in table.rows:
        for condition in row.conditions:
            if _has_crossing_ends(condition):
                cell = f"row {row.number}, {condition.input.path}: {_spelt(condition, mask)}"
                share = "no" if condition.negated else "every"
                text = f'{cell} is true of {share} value, as a comma means "or"; write a range as [100..500)'
                yield TableFinding(True, text, (row.number,), condition.input.path)


def _has_crossing_ends(condition: Condition) -> bool:
    ends = [test[0] for test in condition.tests if len(test) == 1 and not isinstance(test[0].operand, Input)]
    lows: list[Key] = [end.operand for end in ends if end.sign in (">", ">=")]
    highs: list[Key] = [end.operand for end in ends if end.sign in ("<", "<=")]
    return bool(lows and highs and min(lows) < max(highs))
