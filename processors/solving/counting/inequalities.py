"""The linear inequalities that hold wherever some gates of a circuit are false."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Literal as OneOf
from typing import NamedTuple

from vouchline.processors.solving.counting.circuit import Circuit, Literal, Sum, Unit, digest, span

Sources = frozenset[int]
"""The indexes of the statements that something follows from. With none, it follows from the other rules."""

_DEEPEST = 5  # how far a condition is taken apart
_MOST_BRANCHES = 3
_LARGEST_TABLE = 1 << 18  # the widest span in which the sums that can occur are listed


class Inequality(NamedTuple):
    """The `terms` add up to `most` or less."""

    terms: Sum
    most: int
    sources: Sources
    kind: OneOf["stated", "cut", "link"] = "stated"
    """A cut counts only the heavier terms of a stated one. A link ties a gate to its inputs."""
    unit: int = 1
    """What it was divided by."""
    is_rounded: bool = False
    """Whether `most` is less than the program says, because no choice adds up to that."""

    @property
    def key(self) -> str:
        """Its name in a stored proof. The 1 is the version of that format."""
        return f"1:{digest((self.terms, self.most))}"


class _Range(NamedTuple):
    low: int
    high: int


class _Subject(NamedTuple):
    """A sum that some statements restrict, whenever all of the `guards` hold."""

    terms: Sum
    guards: frozenset[Literal]
    sources: Sources


def negated(terms: Sum) -> Sum:
    return tuple((name, -weight) for name, weight in terms)


def plus(terms: Sum, literals: Iterable[Literal], weight: int, most: int) -> tuple[Sum, int]:
    """The two sides of: the terms, and `weight` for each true literal, add up to `most` or less."""
    weights = defaultdict(int, terms)
    for literal in literals:
        weights[literal.name] += weight if literal.value else -weight
        most -= 0 if literal.value else weight
    return tuple(sorted((name, weight) for name, weight in weights.items() if weight)), most


class Restrictions:
    """Collects the values that each sum may not have, and gives the bounds that follow."""

    def __init__(self, circuit: Circuit) -> None:
        self._circuit = circuit
        self._excluded: dict[_Subject, list[_Range]] = defaultdict(list)
        self._seen: set[tuple[Literal, Sources]] = set()

    def forbid(self, literal: Literal, sources: Sources, depth: int = 0) -> None:
        """Note that a literal is false in every answer set."""
        if not literal.name or depth > _DEEPEST or (literal, sources) in self._seen:
            return
        self._seen.add((literal, sources))
        terms, values = self._meaning(literal)
        self._excluded[_Subject(terms, frozenset(), sources)].append(values)
        if not any(name in self._circuit.gates for name, _ in terms):
            return
        for disjunct in self._circuit.disjuncts(literal) or ():
            self.forbid(disjunct, sources, depth + 1)
        if conjuncts := self._circuit.conjuncts(literal):
            self._forbid_together(conjuncts, sources, depth)

    def _meaning(self, literal: Literal) -> tuple[Sum, _Range]:
        """A sum, and the values of it for which the literal holds."""
        terms, least = self._circuit.gates.get(literal.name) or (((literal.name, 1),), 1)
        low, high = span(terms)
        return terms, _Range(least, high) if literal.value else _Range(low, least - 1)

    def _forbid_together(self, literals: Sequence[Literal], sources: Sources, depth: int) -> None:
        """`N = #count {...}, N > 5` is ground as "6 or more, and not 7 or more", and so on: each excludes a range."""
        circuit = self._circuit
        by_sum: dict[Sum, dict[Literal, _Range]] = defaultdict(dict)
        for literal in literals:
            if literal.name in circuit.gates:
                terms, values = self._meaning(literal)
                by_sum[terms][literal] = values
        for terms, ranges in by_sum.items():
            common = _Range(max(one.low for one in ranges.values()), min(one.high for one in ranges.values()))
            others = frozenset(literals).difference(ranges)
            self._excluded[_Subject(terms, others, sources)].append(common)
            if len(ranges) == 1 and len(terms) <= _MOST_BRANCHES and any(name in circuit.gates for name, _ in terms):
                (nested,) = ranges
                branches = [[one] for one in circuit.disjuncts(nested) or ()] or [circuit.conjuncts(nested) or [nested]]
                for branch in branches:
                    self.forbid(circuit.all_of([*others, *branch]), sources, depth + 1)

    def inequalities(self) -> Iterator[Inequality]:
        """The upper and the lower bound of each restricted sum."""
        guarded: dict[tuple[Sum, int, Sources], set[Literal]] = defaultdict(set)
        for (terms, guards, sources), excluded in self._excluded.items():
            unit = self._circuit.units.get(terms, Unit())
            mirrored = [_Range(-high, -low) for low, high in excluded]
            for side, ranges, by_unit in zip(
                (terms, negated(terms)), (excluded, mirrored), unit.is_rounded, strict=True
            ):
                high = span(side)[1]
                most, is_rounded = _most(side, ranges)
                if most == high:
                    continue
                if not guards:
                    yield Inequality(side, most, sources, unit=unit.size, is_rounded=is_rounded or by_unit)
                    continue
                # Each guard that is false gives the sum all the room that it could use.
                room = high - most
                yield Inequality(*plus(side, guards, room, most + room * len(guards)), sources)
                if len(guards) == 1:
                    guarded[side, most, sources] |= guards
        for (terms, most, sources), some in guarded.items():
            if most >= 0 and self._is_guarded_unless_zero(terms, some):
                yield Inequality(terms, most, sources, unit=self._circuit.units.get(terms, Unit()).size)

    def _is_guarded_unless_zero(self, terms: Sum, guards: set[Literal]) -> bool:
        """Whether any term makes one of the guards true, as in `:- works(_, N), #count { S : works(S, N) } > 5`."""
        enough = guards.union(*(self._circuit.disjuncts(guard) or () for guard in guards))
        return all(Literal(name, True) in enough for name, weight in terms if weight > 0)


def _most(terms: Sum, excluded: Sequence[_Range]) -> tuple[int, bool]:
    """The most that the terms add up to outside the excluded ranges, and whether that was rounded down to occur."""
    low, most = span(terms)
    if all(one.high < most for one in excluded):
        return most, False
    occurring = _occurring(terms) if most - low <= _LARGEST_TABLE else None
    is_rounded = False
    for one in sorted(excluded, key=lambda one: -one.high):
        if one.low <= most <= one.high:
            most = one.low - 1
            if occurring and most >= low:
                most = low + (occurring & ((2 << (most - low)) - 1)).bit_length() - 1
            is_rounded = one.low < one.high and most < one.low - 1
    return most, is_rounded


def _occurring(terms: Sum) -> int:
    """A bit for each value that the terms can add up to, counted from the least."""
    bits = 1
    for _, weight in terms:
        bits |= bits << abs(weight)
    return bits


def links(circuit: Circuit, inequalities: Iterable[Inequality]) -> Iterator[Inequality]:
    """What ties each gate that the inequalities use to its inputs."""
    unopened = [name for one in inequalities for name, _ in one.terms]
    opened = set()
    while unopened:
        name = unopened.pop()
        if name in opened or name not in circuit.gates:
            continue
        opened.add(name)
        terms, least = circuit.gates[name]
        unopened += [inner for inner, _ in terms]
        low, high = span(terms)
        on, off = Literal(name, True), Literal(name, False)
        sides = [plus(negated(terms), [on], least - low, -low), plus(terms, [off], high - least + 1, high)]
        for literal in (on, off):
            sides += [plus((), [literal, needed.negated()], 1, 1) for needed in circuit.conjuncts(literal) or ()]
        yield from (Inequality(*side, frozenset(), "link") for side in sides)
