"""Seeded problems in English. Each sentence has its meaning in plain Python, so no solver judges an answer."""

import random
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from typing import Any, NamedTuple

LEVELS = ("feasible", "tight", "infeasible")
PEOPLE = ["ann", "bob", "cy", "dee", "eli", "fay"]


class Rule(NamedTuple):
    words: str
    about: Sequence[str]
    holds: Callable[..., bool]


@dataclass(frozen=True)
class Puzzle:
    story: str
    variables: Sequence[str]
    values: Sequence[Any]
    rules: Sequence[Rule]

    @property
    def text(self) -> str:
        names = f"Answer with a value for each of {', '.join(self.variables)}, from {', '.join(map(str, self.values))}."
        return " ".join([self.story, *dict.fromkeys(rule.words for rule in self.rules), names])

    def solutions(self) -> list[dict[str, Any]]:
        found: list[dict[str, Any]] = [{}]
        for name in self.variables:
            due = [rule for rule in self.rules if max(rule.about, key=self.variables.index) == name]
            found = _meeting(due, [partial | {name: value} for partial in found for value in self.values])
        return found

    def accepts(self, assignment: Mapping[str, Any]) -> bool:
        """Whatever the case and punctuation of its names."""
        values = {str(value): value for value in self.values}
        read = {_bare(name): values.get(_bare(value)) for name, value in assignment.items()}
        return set(read) == set(self.variables) and None not in read.values() and bool(_meeting(self.rules, [read]))


def _bare(name: Any) -> str:
    return re.sub(r"[^a-z0-9-]", "", str(name).lower())


def _meeting(rules: Sequence[Rule], assignments: list[dict[str, Any]]) -> list[dict[str, Any]]:
    return [one for one in assignments if all(rule.holds(*map(one.get, rule.about)) for rule in rules)]


def _distinct(*values: Any) -> bool:
    return len(set(values)) == len(values)


def _at_most(most: int) -> Callable[..., bool]:
    return lambda *values: max(map(values.count, values)) <= most


def _pairs(names: Sequence[str], words: str, holds: Callable[..., bool]) -> list[Rule]:
    return [Rule(words.format(*pair), pair, holds) for pair in combinations(names, 2)]


def _bans(names: Sequence[str], values: Sequence[Any], words: str) -> list[Rule]:
    return [Rule(words.format(name, value), [name], value.__ne__) for name in names for value in values]


Family = tuple[Puzzle, list[Rule]]
"""A puzzle with many solutions, and further rules that together leave it none."""


def colouring(rng: random.Random) -> Family:
    regions = [f"r{number}" for number in range(1, 9)]
    puzzle = Puzzle("Colour each region of a map.", regions, ["red", "green", "blue"], [])
    return puzzle, _pairs(regions, "Regions {} and {} must differ in colour.", _distinct)


def roster(rng: random.Random) -> Family:
    days, nurses = ["mon", "tue", "wed", "thu", "fri", "sat", "sun"], PEOPLE[:4]
    rules = [Rule("Nobody works two days in a row.", days[at : at + 2], _distinct) for at in range(6)]
    rules.append(Rule("Nobody works more than two days.", days, _at_most(2)))
    puzzle = Puzzle("One nurse is on duty on each day of one week, from mon to sun.", days, nurses, rules)
    return puzzle, _bans(days, nurses, "On {}, {} is away.")


def timetable(rng: random.Random) -> Family:
    exams = ["art", "biology", "chemistry", "drama", "english", "french"]
    rules = [Rule("No slot holds more than two exams.", exams, _at_most(2))]
    more = _pairs(exams, "The {} and {} exams share students, and need different slots.", _distinct)
    more += _pairs(rng.sample(exams, 6), "The {} exam is in an earlier slot than the {} exam.", int.__lt__)
    return Puzzle("Put each exam in one of four numbered slots.", exams, range(1, 5), rules), more


def seating(rng: random.Random) -> Family:
    rules = _pairs(PEOPLE, "No two guests share a seat.", _distinct)
    more = _pairs(PEOPLE, "{} does not sit next to {}.", lambda a, b: abs(a - b) != 1)
    more += _pairs(rng.sample(PEOPLE, 6), "{} has a lower seat number than {}.", int.__lt__)
    return Puzzle("Seat six guests on a straight row of numbered seats.", PEOPLE, range(1, 7), rules), more


def knapsack(rng: random.Random) -> Family:
    items = ["axe", "book", "compass", "drum", "flask", "lamp", "map", "rope"]
    weights, worths = ([rng.randint(2, 12) for _ in items] for _ in range(2))
    listed = " ".join(map("The {} weighs {} and is worth {}.".format, items, weights, worths))

    def total(amounts: list[int], taken: Sequence[str]) -> int:
        return sum(amount for amount, place in zip(amounts, taken, strict=True) if place == "packed")

    some = rng.sample(["packed", "left"] * 4, 8)
    room, least = total(weights, some), total(worths, some)
    rules = [
        Rule(f"What is packed weighs at most {room}.", items, lambda *taken: total(weights, taken) <= room),
        Rule(f"What is packed is worth at least {least}.", items, lambda *taken: total(worths, taken) >= least),
    ]
    more = _pairs(items, "The {} and the {} are not both packed.", lambda *places: "left" in places)
    more += _bans(items, ["packed"], "The {} cannot be {}.")
    return Puzzle(f"Each item is packed or left. {listed}", items, ["packed", "left"], rules), more


def teams(rng: random.Random) -> Family:
    rules = [Rule("Each team has exactly two members.", PEOPLE, _at_most(2))]
    more = _pairs(PEOPLE, "{} and {} are in different teams.", _distinct)
    names = ["north", "south", "west"]
    return Puzzle("Put six people in three teams.", PEOPLE, names, rules), more + _bans(
        PEOPLE, names, "{} is not in {}."
    )


def latin_square(rng: random.Random) -> Family:
    cells = [f"r{row}c{column}" for row in range(1, 5) for column in range(1, 5)]
    lines = [*(cells[at : at + 4] for at in range(0, 16, 4)), *(cells[at::4] for at in range(4))]
    rules = [rule for line in lines for rule in _pairs(line, "No row or column has a number twice.", _distinct)]
    puzzle = Puzzle("Fill a 4 by 4 grid, in which r2c3 is row 2, column 3.", cells, range(1, 5), rules)
    return puzzle, _bans(cells, range(1, 5), "Cell {} is not {}.")


FAMILIES = [colouring, roster, timetable, seating, knapsack, teams, latin_square]


def puzzles(seed: int) -> Iterator[tuple[str, str, Puzzle]]:
    """Rules are added until no solution is left. A tight puzzle has all but the last, and a feasible one half."""
    for family in FAMILIES:
        rng = random.Random(f"{family.__name__} {seed}")
        puzzle, more = family(rng)
        rng.shuffle(more)
        left, count = puzzle.solutions(), 0
        while left:
            left, count = _meeting([more[count]], left), count + 1
        for level, taken in zip(LEVELS, (count // 2, count - 1, count), strict=True):
            yield family.__name__, level, replace(puzzle, rules=[*puzzle.rules, *more[:taken]])
