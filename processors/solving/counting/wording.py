"""Puts a counting argument into a sentence. The program's names serve only here, and prove nothing."""

import math
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from clingo import Symbol, SymbolType

from vouchline.processors.solving import symbols
from vouchline.processors.solving.counting.certificate import Certificate, shortfall
from vouchline.processors.solving.counting.circuit import Circuit
from vouchline.processors.solving.counting.inequalities import Inequality, Sources
from vouchline.processors.solving.program import ProgramConstraint

_Subject = tuple[Symbol, ...]
"""What all the atoms of an inequality have in common, such as one nurse."""

_MOST_NAMED = 8
_PLURALS = {"person": "people", "child": "children", "staff": "staff", "people": "people"}


class _Part(NamedTuple):
    """One inequality of the argument, in the program's own unit."""

    inequality: Inequality
    amount: int
    """What it needs, or what it allows."""
    times: int


def _side(inequality: Inequality) -> str | None:
    if inequality.kind == "link" or not inequality.sources:
        return None
    if inequality.most < 0 and all(weight < 0 for _, weight in inequality.terms):
        return "need"
    if inequality.most >= 0 and all(weight > 0 for _, weight in inequality.terms):
        return "limit"
    return None


def is_plain(certificate: Certificate) -> bool:
    """Whether it sets several needs against limits, and so tells more than the list of its constraints does."""
    needed = sum(-one.most * times for one, times in certificate.items() if _side(one) == "need")
    return needed > 2 and any(_side(one) == "limit" and one.most for one in certificate)


class Wording:
    """`atoms` has the program's atoms by name. Its `facts` tell what kind of thing a nurse or a shift is."""

    def __init__(
        self,
        circuit: Circuit,
        statements: Sequence[ProgramConstraint],
        atoms: Mapping[str, Symbol],
        facts: Iterable[Symbol],
    ) -> None:
        self._circuit = circuit
        self._statements = statements
        self._atoms = atoms
        self._facts: dict[tuple[str, int], list[_Subject]] = defaultdict(list)
        for fact in facts:
            self._facts[fact.name, len(fact.arguments)].append(tuple(fact.arguments))

    def of(self, certificate: Certificate) -> str:
        """What is needed, what there is room for, and that the first is more."""
        scale = math.lcm(*(one.unit // math.gcd(one.unit, times) for one, times in certificate.items()))
        groups: dict[tuple[bool, Sources, str], list[_Part]] = defaultdict(list)
        totals = {"need": 0, "limit": 0}
        for one, times in certificate.items():
            if side := _side(one):
                part = _Part(one, abs(one.most) * one.unit, times * scale // one.unit)
                groups[side == "limit", one.sources, one.kind].append(part)
                totals[side] += part.amount * part.times
        room = totals["need"] - shortfall(certificate) * scale
        # If needs and limits are both multiplied, as with values against prices, the totals are in no unit.
        multiplied = {key[0] for key, parts in groups.items() if all(part.times > 1 for part in parts)}
        if room < 0 or len(multiplied) == 2:
            lines = self._lines(frozenset().union(*(one.sources for one in certificate)))
            return f"Added up, the bounds of {lines} ask for more than any choice can give."
        clauses = [self._clause(groups[key]) for key in sorted(groups, key=lambda key: (key[0], sorted(key[1])))]
        if rest := room - totals["limit"]:
            clauses.append(
                f"the other choices add at most {rest:,}" if rest > 0 else f"the other rules take up {-rest:,} of that"
            )
        return f"{'; '.join(clauses)}. So {totals['need']:,} are needed, and there is room for {room:,}."

    def _lines(self, sources: Sources) -> str:
        *others, last = sorted({self._statements[index].line for index in sources})
        return f"lines {', '.join(map(str, others))} and {last}" if others else f"line {last}"

    def _clause(self, parts: Sequence[_Part]) -> str:
        first = parts[0].inequality
        lines = self._lines(first.sources)
        total = sum(part.amount * part.times for part in parts)
        if not total:
            count = len({name for part in parts for name, _ in part.inequality.terms})
            return f"{count:,} {'choice is' if count == 1 else 'choices are'} ruled out ({lines})"
        amount, is_one = _range(part.amount for part in parts), len(parts) == 1
        if _side(first) == "limit":
            heavy = " of the larger ones" if first.kind == "cut" else ""
            claim = f"may take at most {amount}{heavy}{'' if is_one else ' each'}"
        elif is_one:
            claim = f"needs {amount}"
        else:
            claim = f"need {amount} each" if " to " in amount else f"each need {amount}"
        if any(part.inequality.is_rounded for part in parts):
            claim += " (no choice comes nearer to the limit)"
        if (times := _range(part.times for part in parts)) != "1":
            claim += f", counted as {times}" if amount == "1" else f", times {times}"
        if not is_one or times != "1":
            claim += f", which makes {total:,}"
        return f"{self._who([part.inequality for part in parts])} {claim} ({lines})"

    def _who(self, inequalities: Sequence[Inequality]) -> str:
        """Such as "4 nurses". If they are not all that there are, they are named."""
        subjects = list(map(self._subject, inequalities))
        if all(len(subject) == 2 and subject[0] == subject[1] for subject in subjects):  # a talk's room and its slot
            subjects = [subject[:1] for subject in subjects]
        count, distinct = len(subjects), set(subjects)
        if len(distinct) < count or len(set(map(len, subjects))) > 1 or not subjects[0]:
            return "the total" if count == 1 else f"{count:,} groups"
        code = " ".join(self._statements[index].described()["code"] for index in inequalities[0].sources)
        noun, known = self._kind(distinct, code)
        if not noun and len(subjects[0]) == 2:
            nouns = [self._kind({(subject[at],) for subject in subjects}, code)[0] for at in (0, 1)]
            noun = f"{'-'.join(nouns)} pair" if all(nouns) else ""
        names = ["/".join(map(symbols.key, subject)) for subject in sorted(subjects)[:_MOST_NAMED]]
        if count == 1:
            return f"{noun} {names[0]}" if noun else f"the total for {names[0]}"
        are_named = count < known or (not noun and count <= _MOST_NAMED)
        listed = f" ({', '.join(names)}{', …' if count > _MOST_NAMED else ''})" if are_named else ""
        return f"{count:,} {_plural(noun or 'group')}{listed}"

    def _subject(self, inequality: Inequality) -> _Subject:
        names = self._circuit.atoms_under(name for name, _ in inequality.terms)
        by_predicate: dict[str, list[Symbol]] = defaultdict(list)
        for name in sorted(names & self._atoms.keys()):
            by_predicate[self._atoms[name].name].append(self._atoms[name])
        return tuple(shared for atoms in by_predicate.values() for shared in _shared_arguments(atoms))

    def _kind(self, subjects: set[_Subject], code: str) -> tuple[str, int]:
        """The predicate whose facts list these subjects, and how many it lists. It is empty if that is in doubt."""
        width = len(next(iter(subjects)))
        ranging = re.findall(r"\w+(?=\()", re.sub(r"\{[^}]*\}", "", code))
        are_numbers = all(one.type is SymbolType.Number for subject in subjects for one in subject)
        listing = {key: {fact[:width] for fact in facts} for key, facts in self._facts.items()}
        listing = {key: listed for key, listed in listing.items() if subjects <= listed and _is_noun(key[0])}
        fewest = min((arity for _, arity in listing), default=0)  # nurse/1 names them better than hours/2
        # Every problem in words has `variable`, so a predicate of its own says more. Any predicate may list a number.
        ranked = sorted(
            ((name == "variable", name not in ranging, -len(listed)), name)
            for (name, arity), listed in listing.items()
            if arity == fewest and (name in ranging or (arity == width and (subjects == listed or not are_numbers)))
        )
        if not ranked or (len(ranked) > 1 and ranked[0][0] == ranked[1][0]):
            return "", 0
        name = ranked[0][1]
        return name.replace("_", " "), len(listing[name, fewest])


def _shared_arguments(terms: Sequence[Symbol]) -> _Subject:
    """The arguments, at any depth, in which some terms of one name are all alike."""
    if any(term.type is not SymbolType.Function for term in terms):
        return ()
    if len({(term.name, len(term.arguments)) for term in terms}) > 1:
        return ()
    shared: list[Symbol] = []
    for column in zip(*(term.arguments for term in terms), strict=True):
        shared += column[:1] if len(set(column)) == 1 else _shared_arguments(column)
    return tuple(shared)


def _range(numbers: Iterable[int]) -> str:
    distinct = set(numbers)
    return f"{min(distinct):,}" if len(distinct) == 1 else f"{min(distinct):,} to {max(distinct):,}"


def _is_noun(predicate: str) -> bool:
    """Whether it may be one. `n` and `trained` are not."""
    return len(predicate) > 2 and not (len(predicate) > 4 and predicate.endswith("ed"))


def _plural(noun: str) -> str:
    if noun in _PLURALS or re.search(r"[^su]s$", noun):
        return _PLURALS.get(noun, noun)
    if re.search(r"[^aeiou]y$", noun):
        return f"{noun[:-1]}ies"
    return f"{noun}es" if re.search(r"(s|x|ch|sh)$", noun) else f"{noun}s"
