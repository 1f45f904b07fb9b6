"""Minimal conflicts. Each constraint derives an atom in place of failing; the program is ground once, and solved under
assumptions that those atoms are false."""

import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, TypeVar

from clingo import Symbol
from clingo.ast import AST, ASTType, Sign

from vouchline.processors.solving.grounding import Ground
from vouchline.processors.solving.program import RESERVED, Constraint, conditions

MAX_INSTANCES = 20
_INSTANCE_SECONDS = 2.0

Grounder = Callable[[str], Ground]
"""Grounds the program's rules with this text in place of its constraints."""

_Member = TypeVar("_Member")


def _deriving(head: str, statement: AST) -> str:
    """A rule that derives `head` where a constraint, or the bounds of a choice, would fail."""
    text = str(statement)
    if text.startswith("#false :- "):  # the usual case, at a tenth of the cost of going through the tree
        return head + text.removeprefix("#false")
    failing = conditions(statement.head)
    body = [*([f"not {statement.head}"] if failing is None else failing), *map(str, statement.body)]
    return f"{head} :- {'; '.join(body) or '#true'}."


def switchable(ground: Grounder, constraints: Sequence[Constraint]) -> tuple[Ground, dict[int, int]]:
    """The program, and for each constraint that could be broken at all, the literal that says it is."""
    grounded = ground(
        "\n".join(_deriving(f"{RESERVED}({n})", s) for n, c in enumerate(constraints) for s in c.statements)
    )
    return grounded, {atom.arguments[0].number: literal for atom, literal in grounded.atoms(RESERVED, 1).items()}


def shrink(ground: Ground, broken: Mapping[_Member, int]) -> tuple[list[_Member], bool]:
    """A set of members that cannot all hold, and whether each was shown to be needed."""
    needed, untried, minimal = list[int](), [-literal for literal in dict.fromkeys(broken.values())], True
    if (whole := ground.solve(untried)).impossible:
        untried = sorted(set(whole.core) & set(untried))
    while untried and time.monotonic() < ground.deadline:
        tried = untried.pop()
        result = ground.solve(needed + untried)
        if result.impossible:
            untried = sorted(set(result.core) & set(untried))
        else:
            needed, minimal = [*needed, tried], minimal and result.model is not None
    members = {-literal: member for member, literal in reversed(list(broken.items()))}
    return sorted(members[literal] for literal in needed + untried), minimal and not untried  # type: ignore[type-var]


def instances(ground: Grounder, constraints: Sequence[Constraint]) -> list[list[str]]:
    """For each constraint of a conflict, the bindings of its variables under which it takes part."""
    statements = [(n, s, sorted(set(_variables(s.body)))) for n, c in enumerate(constraints) for s in c.statements]
    heads = (
        f"{RESERVED}({at}, ({''.join(f'{name},' for name in names)}))" for at, (*_, names) in enumerate(statements)
    )
    grounded = ground("\n".join(_deriving(head, one[1]) for head, one in zip(heads, statements, strict=True)))
    grounded.deadline = min(grounded.deadline, time.monotonic() + _INSTANCE_SECONDS)
    atoms, minimal = shrink(grounded, grounded.atoms(RESERVED, 2))
    found: list[list[str]] = [[] for _ in constraints]
    for atom in atoms if minimal else ():
        number, _, names = statements[atom.arguments[0].number]
        if names and len(found[number]) < MAX_INSTANCES:
            found[number].append(_bindings(names, atom.arguments[1].arguments))
    return found


def _bindings(names: Sequence[str], values: Sequence[Symbol]) -> str:
    return ", ".join(f"{name}={value}" for name, value in zip(names, values, strict=True))


def _variables(body: Sequence[AST]) -> Iterator[str]:
    """Those that a positive atom binds. The variables of an aggregate are its own."""
    for literal in body:
        positive = literal.ast_type is ASTType.Literal and literal.sign == Sign.NoSign
        if positive and literal.atom.ast_type is ASTType.SymbolicAtom:
            yield from _within(literal.atom)


def _within(node: Any) -> Iterator[str]:
    if node.ast_type is ASTType.Variable and node.name != "_":
        yield node.name
    for child in (getattr(node, key) for key in node.child_keys if node.ast_type is not ASTType.Pool):
        for one in [child] if isinstance(child, AST) else child or ():
            yield from _within(one)
