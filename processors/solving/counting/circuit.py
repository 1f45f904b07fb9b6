"""A ground program as threshold gates over the atoms that it chooses.

In an answer set, an atom that only plain rules derive is true exactly if one of their bodies is (Clark's completion).
So a helper predicate or an aggregate can be replaced by a gate, and equal gates are one, however they were written.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from hashlib import blake2b
from typing import NamedTuple

from clingo import Observer, TruthValue

Sum = tuple[tuple[str, int], ...]
"""Variables that are 0 or 1, by name and in order, each with its coefficient."""

_DEEPEST = 60  # an atom that lies deeper in the definitions counts as one that is chosen freely


class Literal(NamedTuple):
    """That an atom or a gate has a value."""

    name: str
    value: bool

    def negated(self) -> "Literal":
        return Literal(self.name, not self.value)


TRUE = Literal("", True)
FALSE = TRUE.negated()


class Gate(NamedTuple):
    """It is true if the `terms` add up to `least` or more. They have no common factor, and the first is positive."""

    terms: Sum
    least: int


class Unit(NamedTuple):
    """The common factor that was taken out of a sum, such as the 8 hours of every shift."""

    size: int = 1
    is_rounded: tuple[bool, bool] = (False, False)
    """Whether the program's upper limit on the sum is no multiple of it, and whether its lower limit is none."""


class Rule(NamedTuple):
    """A ground rule. Its body holds if the weights of its true literals add up to `least` or more."""

    is_choice: bool
    head: Sequence[int]
    least: int
    body: Sequence[tuple[int, int]]

    @property
    def is_plain(self) -> bool:
        """Whether its body makes one atom true."""
        return len(self.head) == 1 and not self.is_choice


class GroundRules(Observer):
    """Collects what the grounder hands to the solver. What it leaves out, such as `#edge`, only rules more out."""

    def __init__(self) -> None:
        self.rules: list[Rule] = []
        self.externals: set[int] = set()

    def rule(self, choice: bool, head: Sequence[int], body: Sequence[int]) -> None:
        self.rules.append(Rule(choice, head, len(body), [(literal, 1) for literal in body]))

    def weight_rule(self, choice: bool, head: Sequence[int], lower_bound: int, body: Sequence[tuple[int, int]]) -> None:
        self.rules.append(Rule(choice, head, lower_bound, body))

    def external(self, atom: int, value: TruthValue) -> None:
        self.externals.add(atom)


def span(terms: Sum) -> tuple[int, int]:
    """The least and the most that the terms can add up to."""
    return sum(weight for _, weight in terms if weight < 0), sum(weight for _, weight in terms if weight > 0)


def digest(value: object) -> str:
    return blake2b(repr(value).encode(), digest_size=8).hexdigest()


class Circuit:
    """The gates of a ground program, made as they are asked for. `names` has the names of its atoms, by number."""

    def __init__(self, ground: GroundRules, names: Mapping[int, str]) -> None:
        self.gates: dict[str, Gate] = {}
        self.units: dict[Sum, Unit] = {}
        self._ground = ground
        self._names = names
        self._rules_for: dict[int, list[Rule]] = defaultdict(list)
        for rule in ground.rules:
            for atom in rule.head:
                self._rules_for[atom].append(rule)
        chosen = {atom for rule in ground.rules if not rule.is_plain for atom in rule.head}
        self._defined = self._rules_for.keys() - chosen - ground.externals
        self._literals: dict[int, Literal] = {}
        self._depth = 0

    def bodies(self, atom: int) -> Iterator[Literal]:
        """The body of each rule that can derive an atom."""
        return map(self._body, self._rules_for.get(atom, ()))

    def impossible(self) -> Iterator[Literal]:
        """What the rules themselves keep false in every answer set, beyond what the gates say."""
        for rule in self._ground.rules:
            if not rule.is_choice and (len(rule.head) != 1 or rule.head[0] not in self._defined):
                yield self.all_of([self._body(rule), *(self._literal(-atom) for atom in rule.head)])
        for atom in self._rules_for:
            if atom not in self._defined and atom not in self._ground.externals:
                yield self.all_of([self._literal(atom), self._any_of(self.bodies(atom)).negated()])

    def all_of(self, literals: Iterable[Literal]) -> Literal:
        distinct = set(literals)
        return self._at_least(len(distinct), [(literal, 1) for literal in distinct])

    def conjuncts(self, literal: Literal) -> list[Literal] | None:
        """If a gate has this value exactly when some literals all hold, those literals."""
        if (gate := self.gates.get(literal.name)) is None:
            return None
        low, high = span(gate.terms)
        slack = high - gate.least if literal.value else gate.least - 1 - low
        if any(abs(weight) <= slack for _, weight in gate.terms):
            return None
        return [Literal(name, (weight > 0) == literal.value) for name, weight in gate.terms]

    def disjuncts(self, literal: Literal) -> list[Literal] | None:
        """If a gate has this value exactly when any of some literals holds, those literals."""
        opposites = self.conjuncts(literal.negated())
        return opposites and [one.negated() for one in opposites]

    def atoms_under(self, names: Iterable[str]) -> set[str]:
        """The atoms that some atoms and gates depend on."""
        seen = set(names)
        unopened = list(seen)
        while unopened:
            if gate := self.gates.get(unopened.pop()):
                unopened += [name for name, _ in gate.terms if name not in seen]
                seen.update(name for name, _ in gate.terms)
        return seen - self.gates.keys()

    def _literal(self, number: int) -> Literal:
        atom = abs(number)
        if atom not in self._rules_for and atom not in self._ground.externals:
            return FALSE if number > 0 else TRUE  # the grounder writes a fact in an aggregate as "not" such an atom
        if atom not in self._literals:
            # Where an atom's definition leads back to the atom, it finds this variable, which may have any value.
            self._literals[atom] = Literal(self._names.get(atom) or f"?{atom}", True)
            if self._depth < _DEEPEST and atom in self._defined:
                self._depth += 1
                self._literals[atom] = self._any_of(self.bodies(atom))
                self._depth -= 1
        return self._literals[atom] if number > 0 else self._literals[atom].negated()

    def _body(self, rule: Rule) -> Literal:
        return self._at_least(rule.least, [(self._literal(number), weight) for number, weight in rule.body])

    def _any_of(self, literals: Iterable[Literal]) -> Literal:
        return self._at_least(1, [(literal, 1) for literal in set(literals)])

    def _at_least(self, least: int, weighted: Iterable[tuple[Literal, int]]) -> Literal:
        """The literal that holds if the weights of the true literals add up to `least` or more."""
        weights: dict[str, int] = defaultdict(int)
        for literal, weight in weighted:
            if not literal.value:  # "not x" is 1 - x
                least -= weight
                weight = -weight
            weights[literal.name] += weight
        least -= weights.pop(TRUE.name, 0)
        terms = tuple(sorted((name, weight) for name, weight in weights.items() if weight))
        low, high = span(terms)
        if not low < least <= high:
            return TRUE if least <= low else FALSE
        is_upright = terms[0][1] > 0
        if len(terms) == 1:
            return Literal(terms[0][0], is_upright)
        unit = math.gcd(*(weight for _, weight in terms))
        terms = tuple((name, weight // (unit if is_upright else -unit)) for name, weight in terms)
        if unit > 1:
            upper, lower = (least - 1, least) if is_upright else (least, least - 1)
            before = self.units.get(terms, Unit(unit, (True, True))).is_rounded
            self.units[terms] = Unit(unit, (before[0] and upper % unit > 0, before[1] and lower % unit > 0))
        least = -(-least // unit)  # rounded up
        gate = Gate(terms, least if is_upright else 1 - least)
        name = f"#{digest(tuple(gate))}"
        if self.gates.setdefault(name, gate) != gate:
            raise ValueError("two gates have one name")
        return Literal(name, is_upright)
