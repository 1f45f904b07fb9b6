"""Inequalities that follow from others only because each variable is 0 or 1, and that adding those up would miss."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from vouchline.processors.solving.counting.circuit import Circuit, Literal
from vouchline.processors.solving.counting.inequalities import Inequality, Sources, plus

_Graph = dict[str, dict[str, Sources]]
"""For each variable, those that it excludes, each with the statements that say so."""

_MOST_HEAVY = 4


def _counts(inequality: Inequality) -> bool:
    return all(weight == 1 for _, weight in inequality.terms)


def _at_most(most: int, names: Iterable[str], sources: Sources) -> Inequality:
    return Inequality(tuple((name, 1) for name in sorted(names)), most, sources)


def grouped(inequalities: Iterable[Inequality]) -> Iterator[Inequality]:
    """The inequalities, with "no two of these" and "no three of these" as one limit on each group."""
    not_all: dict[tuple[int, Sources], set[frozenset[str]]] = defaultdict(set)
    for one in inequalities:
        if _counts(one) and one.most == len(one.terms) - 1 > 0 and one.unit == 1:
            not_all[len(one.terms), one.sources].add(frozenset(name for name, _ in one.terms))
        else:
            yield one
    pairs = {sources: sets for (size, sources), sets in not_all.items() if size == 2}
    for sources, sets in pairs.items():
        yield from _cliques({sources: sets})
    if len(pairs) > 1:
        yield from (one for one in _cliques(pairs) if len(one.sources) > 1)
    for (size, sources), sets in not_all.items():
        if size > 2:
            yield from _complete_groups(size, sets, sources)


def _cliques(pairs: dict[Sources, set[frozenset[str]]]) -> Iterator[Inequality]:
    """Groups whose members all exclude each other. They are found greedily, and each pair is in at least one."""
    graph: _Graph = defaultdict(dict)
    for sources, sets in pairs.items():
        for one, other in sets:
            graph[one][other] = graph[other][one] = sources
    covered: dict[str, set[str]] = defaultdict(set)
    tried = set()
    for name in sorted(graph):
        around = frozenset([name, *graph[name]])
        seeds = [] if around in tried else [[name]]
        tried.add(around)
        for seed in (*seeds, *([name, other] for other in sorted(graph[name]))):
            if len(seed) == 1 or seed[1] not in covered[name]:
                clique = _grown(seed, graph)
                for member in clique:
                    covered[member].update(clique)
                used = {graph[one][other] for at, one in enumerate(clique) for other in clique[:at]}
                yield _at_most(1, clique, frozenset().union(*used))


def _grown(seed: Sequence[str], graph: _Graph) -> list[str]:
    clique = list(seed)
    candidates = graph[seed[0]].keys() & graph[seed[-1]].keys()
    for name in sorted(candidates, key=lambda name: (-len(graph[name].keys() & candidates), name)):
        if name in candidates:
            clique.append(name)
            candidates &= graph[name].keys()
    return clique


def _complete_groups(size: int, sets: set[frozenset[str]], sources: Sources) -> Iterator[Inequality]:
    """One limit for each group of which every set of this size is forbidden. Other sets stay as they are."""
    holding: dict[str, list[frozenset[str]]] = defaultdict(list)
    for one in sets:
        for name in one:
            holding[name].append(one)
    left = set(sets)
    for name in sorted(holding):
        if not left.isdisjoint(holding[name]):
            group = frozenset().union(*holding[name])
            within = {one for member in group for one in holding[member] if one <= group}
            if len(within) == math.comb(len(group), size):
                left -= within
                yield _at_most(size - 1, group, sources)
    yield from (_at_most(size - 1, one, sources) for one in left)


def heavy_items(inequality: Inequality) -> Iterator[Inequality]:
    """How many of its heavier terms fit at once: a bin of 10 takes only one item of 6 or more."""
    if _counts(inequality) or any(weight < 0 for _, weight in inequality.terms):
        return
    heaviest = sorted(inequality.terms, key=lambda term: -term[1])
    weights = [weight for _, weight in heaviest]
    for most in range(1, _MOST_HEAVY + 1):
        ends = range(most + 1, len(weights) + 1)
        if too_heavy := [end for end in ends if sum(weights[end - most - 1 : end]) > inequality.most]:
            names = (name for name, _ in heaviest[: too_heavy[-1]])
            yield _at_most(most, names, inequality.sources)._replace(kind="cut")


def exclusive_links(circuit: Circuit, inequalities: Sequence[Inequality]) -> Iterator[Inequality]:
    """Where a nurse works at most one shift a day, each shift that she works is a day that she works."""
    limits: dict[str, list[tuple[Inequality, frozenset[str]]]] = defaultdict(list)
    for one in inequalities:
        if one.most > 0 and _counts(one):
            names = frozenset(name for name, _ in one.terms)
            for name in names:
                limits[name].append((one, names))
    for name in {name for one in inequalities for name, _ in one.terms}:
        inputs = circuit.disjuncts(Literal(name, True))
        if not inputs or not all(one.value for one in inputs):
            continue
        terms = tuple((one.name, 1) for one in inputs)
        for limit, names in limits[inputs[0].name]:
            if limit.most < len(inputs) and all(one.name in names for one in inputs):
                yield Inequality(*plus(terms, [Literal(name, True)], -limit.most, 0), limit.sources, "link")
