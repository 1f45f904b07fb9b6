"""Two detectors of drift, each with a bound on its false alarms for independent cases."""

import math
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from pydantic import BaseModel

from vouchline.processors.windows.summaries import LENGTH, NUMBER, merge

ALARM = 1e5
"""With no shift, the mean number of cases to a false alarm is at least this."""

BLOCK, FALSE_ALARM = 100, 1e-4
"""Shares are compared once there are so many new cases, and all of an app's raise a false alarm with this chance."""

LEAST_MOVE = 0.05
_BETS, _PAYS = (0.1, 0.3, 0.6), {"0": 0, "1": 1, "2": 7}  # 6[p ≤ .1] + [p ≤ .4] has a mean of 1
_CALM, _LOOK_BACK = 100, 40
_REFERENCE = 5000


class Move(NamedTuple):
    what: str
    before: float
    after: float
    cases: int
    p_value: float


class Strangeness(BaseModel):
    """An e-detector over conformal p-values (Shin, Ramdas and Rinaldo, arXiv:2203.03532). A shift alarms once."""

    wealth: list[float] = [0.0] * len(_BETS)
    alarmed: bool = False
    recent: str = ""

    def hear(self, digits: str) -> Move | None:
        move, wealth, seen = None, self.wealth, self.recent + digits
        for place, digit in enumerate(digits, len(self.recent) + 1):
            pays = _PAYS[digit] - 1
            wealth = [min((held + 1) * (1 + bet * pays), 10 * ALARM) for held, bet in zip(wealth, _BETS, strict=True)]
            mean = sum(wealth) / len(_BETS)
            if mean >= ALARM and not self.alarmed:
                last = seen[max(place - _LOOK_BACK, 0) : place]
                what = "stranger than nine in ten calibration examples"
                move, self.alarmed = Move(what, 0.1, last.count("2") / len(last), len(last), 1 / mean), True
            elif mean < _CALM and self.alarmed:
                self.alarmed = False
        self.wealth, self.recent = wealth, seen[-_LOOK_BACK:]
        return move


class Shares(BaseModel):
    """Compares each block of cases with those before it, by Fisher's exact test on each cell and each cut.

    The reference stops growing, so that a slow slide shows too. After an alarm, the new shares are the reference.
    """

    reference: dict[str, int] = {}
    block: dict[str, int] = {}
    start: int | None = None
    """Of the block."""

    def hear(self, cells: Mapping[str, int], start: int, watched: int) -> tuple[Move, int] | None:
        """`watched` is how many share the chance of a false alarm. Returns a move and when its block began."""
        began = self.start = start if self.start is None else self.start
        if sum(merge(self.block, cells).values()) < BLOCK:
            return None
        block, self.block, self.start = self.block, {}, None
        move = _largest_move(self.reference, block) if self.reference else None
        if move and move.p_value * watched <= FALSE_ALARM:
            self.reference = block
            return move._replace(p_value=move.p_value * watched), began
        if sum(self.reference.values()) < _REFERENCE:
            merge(self.reference, block)
        return None


def _largest_move(old: Mapping[str, int], new: Mapping[str, int]) -> Move | None:
    before, after = sum(old.values()), sum(new.values())
    sets = list(_sets(old, new))

    def surprise(found: tuple[str, int, int]) -> float:
        share, moved = (found[1] + found[2]) / (before + after), abs(found[2] / after - found[1] / before)
        return moved / math.sqrt(share * (1 - share) * (1 / before + 1 / after)) if moved >= LEAST_MOVE else 0.0

    what, was, now = best = max(sets, key=surprise)
    if surprise(best) < 3:
        return None
    from scipy.stats import fisher_exact  # it is slow to import, and seldom needed

    p_value = float(fisher_exact([[was, before - was], [now, after - now]]).pvalue) * len(sets)
    return Move(what, round(was / before, 4), round(now / after, 4), after, float(f"{p_value:.3g}"))


def _sets(old: Mapping[str, int], new: Mapping[str, int]) -> Iterator[tuple[str, int, int]]:
    """Each cell that is no number, and the numbers from each upward, with their counts."""
    cells = sorted(old.keys() | new.keys())
    for prefix in (NUMBER, LENGTH):
        numbers = {cell: number for cell in cells if (number := _number(cell, prefix)) is not None}
        cells, was, now = [cell for cell in cells if cell not in numbers], 0, 0
        for cell in sorted(numbers, key=numbers.__getitem__, reverse=True):
            was, now = was + old.get(cell, 0), now + new.get(cell, 0)
            yield f"{prefix[:-1]}about {numbers[cell]:g} or more", was, now
    yield from ((cell, old.get(cell, 0), new.get(cell, 0)) for cell in cells)


def _number(cell: str, prefix: str) -> float | None:
    try:
        return float(cell.removeprefix(prefix)) if cell.startswith(prefix) else None
    except ValueError:  # a category that looks like a number's cell
        return None
