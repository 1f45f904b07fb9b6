"""Finds a minimal set of constraints that cannot all hold (an unsatisfiable core).

Each constraint is rewritten to derive a marker atom instead of failing. The program is then ground once, and solved
repeatedly under the assumption that some of those atoms are false.
"""

import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, Generic, NamedTuple, TypeVar

from clingo import Symbol
from clingo.ast import AST, ASTType, Sign

from vouchline.processors.solving.grounding import GroundProgram
from vouchline.processors.solving.program import RESERVED, ProgramConstraint, conditions

MAX_INSTANCES = 20
_INSTANCE_SECONDS = 2.0

Grounder = Callable[[str], GroundProgram]
"""Grounds the program's rules with this text in place of its constraints."""

_Member = TypeVar("_Member")


class MarkedProgram(NamedTuple):
    """A ground program whose constraints can each be switched off."""

    ground: GroundProgram
    broken: dict[int, int]
    """By the index of each constraint that can be broken at all, the literal that is true when it is."""


class Core(NamedTuple, Generic[_Member]):
    """Members that cannot all hold."""

    members: list[_Member]
    minimal: bool
    """Whether each was shown to be needed before time ran out."""


class _Statement(NamedTuple):
    """One statement of a constraint, with the variables that its body binds."""

    constraint: int
    """The index of the constraint that it belongs to."""
    tree: AST
    variables: list[str]


def _deriving(head: str, statement: AST) -> str:
    """A rule that derives `head` where a constraint, or the bounds of a choice, would fail."""
    text = str(statement)
    if text.startswith("#false :- "):  # the usual case, at a tenth of the cost of going through the tree
        return head + text.removeprefix("#false")
    failing = conditions(statement.head)
    if failing is None:
        failing = [f"not {statement.head}"]
    body = [*failing, *map(str, statement.body)]
    return f"{head} :- {'; '.join(body) or '#true'}."


def switchable(ground: Grounder, constraints: Sequence[ProgramConstraint]) -> MarkedProgram:
    """Ground the program with a marker atom in place of each of `constraints`."""
    rules = (
        _deriving(f"{RESERVED}({index})", statement)
        for index, constraint in enumerate(constraints)
        for statement in constraint.statements
    )
    grounded = ground("\n".join(rules))
    markers = grounded.atoms(RESERVED, 1)
    return MarkedProgram(grounded, {atom.arguments[0].number: literal for atom, literal in markers.items()})


def shrink(ground: GroundProgram, broken: Mapping[_Member, int]) -> Core[_Member]:
    """Shrink a conflict by deletion: drop each member in turn, and keep it out if the rest still conflict.

    `broken` has, for each member, the literal that is true when it is broken.
    """
    untried = [-literal for literal in dict.fromkeys(broken.values())]
    whole = ground.solve(untried)
    if whole.impossible:
        untried = sorted(set(whole.core) & set(untried))
    needed: list[int] = []
    minimal = True
    while untried and time.monotonic() < ground.deadline:
        dropped = untried.pop()
        result = ground.solve(needed + untried)
        if result.impossible:
            untried = sorted(set(result.core) & set(untried))
            continue
        needed.append(dropped)
        if result.model is None:  # the search ran out of time, so it is kept without proof
            minimal = False
    # Members may share a literal. The first of them stands for all.
    member_of = {-literal: member for member, literal in reversed(list(broken.items()))}
    members = sorted(member_of[literal] for literal in needed + untried)  # type: ignore[type-var]
    return Core(members, minimal and not untried)


def instances(ground: Grounder, constraints: Sequence[ProgramConstraint]) -> list[list[str]]:
    """For each constraint of a conflict, the values of its variables under which it takes part.

    They are found as a conflict among the ground instances. If that takes too long, every list is empty.
    """
    statements = [
        _Statement(index, tree, sorted(set(_variables(tree.body))))
        for index, constraint in enumerate(constraints)
        for tree in constraint.statements
    ]
    rules = []
    for at, statement in enumerate(statements):
        variables = "".join(f"{name}," for name in statement.variables)
        rules.append(_deriving(f"{RESERVED}({at}, ({variables}))", statement.tree))
    grounded = ground("\n".join(rules))
    grounded.deadline = min(grounded.deadline, time.monotonic() + _INSTANCE_SECONDS)
    core = shrink(grounded, grounded.atoms(RESERVED, 2))
    found: list[list[str]] = [[] for _ in constraints]
    if not core.minimal:
        return found
    for atom in core.members:
        number, values = atom.arguments
        statement = statements[number.number]
        if statement.variables and len(found[statement.constraint]) < MAX_INSTANCES:
            found[statement.constraint].append(_bindings(statement.variables, values.arguments))
    return found


def _bindings(names: Sequence[str], values: Sequence[Symbol]) -> str:
    return ", ".join(f"{name}={value}" for name, value in zip(names, values, strict=True))


def _variables(body: Sequence[AST]) -> Iterator[str]:
    """The variables that a positive atom of the body binds. Those inside an aggregate are local to it."""
    for literal in body:
        positive = literal.ast_type is ASTType.Literal and literal.sign == Sign.NoSign
        if positive and literal.atom.ast_type is ASTType.SymbolicAtom:
            yield from _variables_under(literal.atom)


def _variables_under(node: Any) -> Iterator[str]:
    """The names of the variables in a syntax tree."""
    if node.ast_type is ASTType.Pool:  # its alternatives need not bind the same variables
        return
    if node.ast_type is ASTType.Variable and node.name != "_":
        yield node.name
    for key in node.child_keys:
        child = getattr(node, key)
        children = [child] if isinstance(child, AST) else child
        for one in children or ():
            yield from _variables_under(one)
