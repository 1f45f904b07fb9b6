"""Finds the counting argument against a program, and confirms a stored one."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from clingo import Observer, ast
from clingo.ast import AST, ASTType

from vouchline.processors.solving import unsat_cores
from vouchline.processors.solving.counting import certificate, cuts
from vouchline.processors.solving.counting.certificate import Certificate
from vouchline.processors.solving.counting.circuit import Circuit, GroundRules
from vouchline.processors.solving.counting.inequalities import Inequality, Restrictions, links
from vouchline.processors.solving.counting.products import products
from vouchline.processors.solving.counting.wording import Wording, is_plain
from vouchline.processors.solving.grounding import GroundProgram
from vouchline.processors.solving.jobs import JobResult
from vouchline.processors.solving.program import Program, without_bounds

MAX_RULES = 300_000
"""The largest ground program that is counted."""
MAX_INEQUALITIES = 5_000
"""The longest proof that is stored."""

Grounder = Callable[[Sequence[AST], str, Observer], GroundProgram]
"""Grounds some rules and some text with the job's facts, and shows the result to an observer."""


class Counting:
    """The inequalities that every answer set of a program meets, each with the statements that it follows from."""

    def __init__(self, program: Program, ground: Grounder) -> None:
        self._statements = sorted([*program.bounds, *program.sums, *program.constraints], key=lambda one: one.line)
        observed = GroundRules()
        rules = list(map(without_bounds, program.rules))
        marked = [replace(one, statements=list(map(_with_plain_head, one.statements))) for one in self._statements]
        self._ground, broken = unsat_cores.switchable(lambda text: ground(rules, text, observed), marked)
        self._inequalities: list[Inequality] = []
        if len(observed.rules) > MAX_RULES:
            return
        symbols = {atom.literal: atom.symbol for atom in self._ground.control.symbolic_atoms if not atom.is_fact}
        names = {number: str(symbol) for number, symbol in symbols.items()}
        self._symbols = {names[number]: symbol for number, symbol in symbols.items()}
        self._circuit = Circuit(observed, names)
        self._inequalities = _inequalities(self._circuit, broken)

    def prove(self, only_plain: bool = False) -> JobResult | None:
        """The fields of an infeasible `Solution`, or None if no counting argument was found in time.

        With `only_plain`, one that is not simply of needs against limits counts as none.
        """
        found = certificate.find(self._inequalities, self._ground.deadline)
        if found is None:
            return None
        found = self._simplified(found)
        used = _sources(found)
        if not used or len(found) > MAX_INEQUALITIES or (only_plain and not is_plain(found)):
            return None
        proofs: dict[int, dict[str, int]] = {index: {} for index in used}
        for inequality, times in found.items():
            proof = proofs[min(inequality.sources, default=used[0])]
            proof[inequality.key] = proof.get(inequality.key, 0) + times
        facts = [atom.symbol for atom in self._ground.control.symbolic_atoms if atom.is_fact]
        message = Wording(self._circuit, self._statements, self._symbols, facts).of(found)
        core = [self._statements[index].described() | {"proof": proofs[index]} for index in used]
        return {"status": "infeasible", "core": core, "minimal": False, "message": message}

    def _simplified(self, found: Certificate) -> Certificate:
        """Do without each statement that the argument does not need, and then without cuts and links if it can."""
        deadline = self._ground.deadline
        for index in reversed(_sources(found)):
            if index in (used := set(_sources(found))):
                found = certificate.find(self._following_from(used - {index}), deadline) or found
        for kinds in (("stated", "link"), ("stated",)):
            if any(one.kind not in kinds for one in found):
                simpler = [one for one in self._following_from(set(_sources(found))) if one.kind in kinds]
                found = certificate.find(simpler, deadline) or found
        return found

    def _following_from(self, statements: set[int]) -> list[Inequality]:
        return [one for one in self._inequalities if one.sources <= statements]

    def confirms(self, core: Sequence[Mapping[str, Any]]) -> bool:
        """Whether a stored core is in the program, and its proof uses only what follows from it, and adds up."""
        named = [[index for index, one in enumerate(self._statements) if one.is_stored_as(stored)] for stored in core]
        by_key = {one.key: one for one in self._following_from({index for indexes in named for index in indexes})}
        stored: dict[Inequality, int] = {}
        for key, times in (entry for one in core for entry in one.get("proof", {}).items()):
            if key not in by_key:
                return False
            stored[by_key[key]] = stored.get(by_key[key], 0) + times
        return all(named) and certificate.refutes(stored)


def _sources(found: Certificate) -> list[int]:
    return sorted({index for inequality in found for index in inequality.sources})


def _inequalities(circuit: Circuit, broken: Mapping[int, int]) -> list[Inequality]:
    """`broken` has, for each statement, the atom that is true where it fails."""
    restrictions = Restrictions(circuit)
    for index, atom in sorted(broken.items()):
        for body in circuit.bodies(atom):
            restrictions.forbid(body, frozenset([index]))
    for literal in circuit.impossible():
        restrictions.forbid(literal, frozenset())
    stated = list(restrictions.inequalities())
    found = [*cuts.grouped(stated), *cuts.grouped(products(circuit, stated))]
    found += [cut for one in found for cut in cuts.heavy_items(one)]
    found += [*links(circuit, found), *cuts.exclusive_links(circuit, found)]
    # Sets have another order in each process, and the same program should get the same argument.
    return sorted(set(found), key=lambda one: (sorted(one.sources), one.terms, one.most, one[3:]))


def _with_plain_head(statement: AST) -> AST:
    """A rule with a head such as `#sum { W, X : take(X) : weight(X, W) } <= 9`, as the constraint that it implies."""
    head = statement.head
    if head.ast_type is not ASTType.HeadAggregate:
        return statement
    at = head.location
    elements = [
        ast.BodyAggregateElement(one.terms, [one.condition.literal, *one.condition.condition]) for one in head.elements
    ]
    holds = ast.BodyAggregate(at, head.left_guard, head.function, elements, head.right_guard)
    never = ast.Literal(at, ast.Sign.NoSign, ast.BooleanConstant(0))
    return ast.Rule(at, never, [ast.Literal(at, ast.Sign.Negation, holds), *statement.body])
