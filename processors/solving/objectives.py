"""Reads a solution's cost back into what its program minimises and maximises. clingo knows only costs."""

import re
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from clingo import Observer, Symbol, SymbolType
from clingo.ast import AST, ASTType

from vouchline.processors.solving.lexing import code_of
from vouchline.processors.solving.program import RESERVED, Program

_TERM = f"{RESERVED}_term"
_OPENING = re.compile(r"#maximi[sz]e|#minimi[sz]e|:~")


class Priorities(Observer):
    """Collects the priorities of the ground program. A cost has one number for each."""

    def __init__(self) -> None:
        self.found: set[int] = set()

    def minimize(self, priority: int, literals: Sequence[tuple[int, int]]) -> None:
        self.found.add(priority)


def term_rules(program: Program) -> str:
    """Rules that derive an atom for each term of an objective: its priority, whether it is maximised, and its cost."""
    rules = []
    for one in program.rules:
        if one.ast_type is ASTType.Minimize:
            terms = "".join(f"{term}," for term in one.terms)
            head = f"{_TERM}({one.priority}, {int(_is_maximised(one, program.lines))}, {one.weight}, ({terms}))"
            rules.append(f"{head} :- {'; '.join(map(str, one.body)) or '#true'}.")
    return "\n".join(rules)


def _is_maximised(statement: AST, lines: Sequence[str]) -> bool:
    """The parser has already made it a cost, so only the text tells."""
    begin = statement.location.begin
    start = lines[begin.line - 1].encode()[: begin.column + 1].decode(errors="ignore")
    openings = _OPENING.findall(code_of("\n".join([*lines[: begin.line - 1], start])))
    return bool(openings and openings[-1].startswith("#max"))


def objectives(
    cost: Sequence[int],
    priorities: Priorities,
    atoms: Callable[[str, int], dict[Symbol, int]],
    model: Sequence[Symbol],
) -> list[dict[str, Any]]:
    """The fields of an `Objective` for each number of the `cost`. `model` is that of the solution."""
    possible = _terms(atoms(_TERM, 4))
    true = _terms(atom for atom in model if atom.match(_TERM, 4))
    found = []
    for priority, total in zip(sorted(priorities.found, reverse=True), cost, strict=True):
        senses = {sense for at, sense, _ in possible if at == priority}
        gain = -total if senses == {1} else None
        if len(senses) == 2:
            gain = -sum(weight for at, sense, weight in true if (at, sense) == (priority, 1))
        found.append({"priority": priority, "gain": gain, "cost": None if senses == {1} else total + (gain or 0)})
    return found


def _terms(atoms: Iterable[Symbol]) -> list[list[int]]:
    """The three numbers of each atom. clingo ignores a term whose weight or priority is no number."""
    heads = (atom.arguments[:3] for atom in atoms)
    return [[one.number for one in head] for head in heads if all(one.type is SymbolType.Number for one in head)]
