"""Inequalities over pairs of choices, for programs in which a talk chooses its room and its slot separately.

"No two talks share a room and a slot" then forbids four atoms together. Over gates for "this room and this slot" it
forbids two, and each talk needs one of its gates.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import combinations

from vouchline.processors.solving.counting.circuit import Circuit, Literal
from vouchline.processors.solving.counting.inequalities import Inequality, plus

_Pair = tuple[str, str]


def products(circuit: Circuit, inequalities: Sequence[Inequality]) -> Iterator[Inequality]:
    """What follows for the gates of two atoms that are each one of the options of a choice that must be made."""
    choice_of: dict[str, Inequality] = {}
    for one in sorted(inequalities, key=lambda one: (one.terms, sorted(one.sources))):
        if one.most == -1 and all(weight == -1 and name not in circuit.gates for name, weight in one.terms):
            choice_of |= {name: one for name, _ in one.terms if name not in choice_of}

    def options(one: Inequality, count: int) -> list[str]:
        """Its variables, if it says that so many options cannot all be taken."""
        is_such = len(one.terms) == one.most + 1 == count
        return [name for name, weight in one.terms if weight == 1 and name in choice_of] if is_such else []

    fours = [(one, names) for one in inequalities if len(names := options(one, 4)) == 4]
    uses = Counter(pair for _, names in fours for pair in combinations(names, 2))
    for gate in circuit.gates.values():  # a helper may have joined two already
        if gate.least == 2 == len(gate.terms) and all(weight == 1 and name in choice_of for name, weight in gate.terms):
            uses[gate.terms[0][0], gate.terms[1][0]] += 1

    def choices(pair: _Pair) -> frozenset[Inequality]:
        return frozenset(choice_of[name] for name in pair)

    def both(pair: _Pair) -> Literal:
        return circuit.all_of(Literal(name, True) for name in pair)

    # Two choices belong together if every pair of their options is used.
    used = Counter(map(choices, uses))
    grids = {two for two, count in used.items() if len(two) == 2 and count == len(min(two).terms) * len(max(two).terms)}
    joined: set[frozenset[Inequality]] = set()
    for one, (a, b, c, d) in fours:
        splits = [((a, b), (c, d)), ((a, c), (b, d)), ((a, d), (b, c))]
        if splits := [split for split in splits if all(choices(pair) in grids for pair in split)]:
            split = max(splits, key=lambda split: min(uses[pair] for pair in split))
            joined.update(map(choices, split))
            yield Inequality(*plus((), map(both, split), 1, 1), one.sources)
    for first, second in joined or grids:
        gates = {both((one, other)) for one, _ in first.terms for other, _ in second.terms}
        yield Inequality(*plus((), gates, -1, -1), first.sources | second.sources)
