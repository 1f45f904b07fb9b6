"""Two drift detectors, each with a bound on its false alarms for independent cases, and the alarms for new themes.

Their fields are stored as JSON in the windows role's state, so the field names cannot change.
"""

import math
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from pydantic import BaseModel

from vouchline.processors.cases.themes import ThemeMark
from vouchline.processors.windows.summaries import LENGTH, NUMBER, merge

ALARM = 1e5
"""With no shift, the mean number of cases to a false alarm is at least this."""

BLOCK = 100
"""Shares are compared once there are this many new cases."""

FALSE_ALARM = 1e-4
"""The chance that one comparison of all an app's fields and answers raises a false alarm."""

LEAST_MOVE = 0.05
"""A share that changes by less is never reported."""

_BETS = (0.1, 0.3, 0.6)  # the detector averages these betting fractions
_PAYS = {"0": 0, "1": 1, "2": 7}  # by digit: 6[p ≤ .1] + [p ≤ .4], which has a mean of 1 without drift
_CALM = 100  # after an alarm, the evidence must fall below this before another can be raised
_LOOK_BACK = 40  # the cases that an alarm describes
_MAX_REFERENCE = 5000
_MAX_THEMES = 500  # more than can be large at one time


class Move(NamedTuple):
    """A change in the share of some cases. Its fields are those of a drift record."""

    what: str
    """Which cases, in words."""
    before: float
    after: float
    cases: int
    """How many cases `after` was measured on."""
    p_value: float


class BlockMove(NamedTuple):
    """A move that `Shares` found."""

    move: Move
    start: int
    """When the block that shows it began."""


class _Group(NamedTuple):
    """A set of values whose share is tested, with its counts in the reference and in the new block."""

    what: str
    before: int
    after: int


class Strangeness(BaseModel):
    """Detects that cases have become less like the calibration examples. One shift raises one alarm.

    It is an e-detector over conformal p-values (Shin, Ramdas and Rinaldo, arXiv:2203.03532).
    """

    wealth: list[float] = [0.0] * len(_BETS)
    """The evidence of drift, for each betting fraction."""
    alarmed: bool = False
    recent: str = ""
    """The latest digits."""

    def observe(self, digits: str) -> Move | None:
        """Take one digit per case, and return a move if they raise an alarm.

        The digit is 2 for a p-value up to 0.1, 1 for one up to 0.4, and otherwise 0.
        """
        move = None
        wealth = self.wealth
        seen = self.recent + digits
        for end, digit in enumerate(digits, len(self.recent) + 1):
            gain = _PAYS[digit] - 1
            wealth = [min((held + 1) * (1 + bet * gain), 10 * ALARM) for held, bet in zip(wealth, _BETS, strict=True)]
            evidence = sum(wealth) / len(_BETS)
            if evidence >= ALARM and not self.alarmed:
                last = seen[max(end - _LOOK_BACK, 0) : end]
                what = "stranger than nine in ten calibration examples"
                move = Move(what, 0.1, last.count("2") / len(last), len(last), 1 / evidence)
                self.alarmed = True
            elif evidence < _CALM and self.alarmed:
                self.alarmed = False
        self.wealth = wealth
        self.recent = seen[-_LOOK_BACK:]
        return move


class NewThemes(BaseModel):
    """Raises one alarm for each theme of a question that has grown large."""

    alarmed: list[str] = []
    """The ids of the latest themes that have had one."""

    def observe(self, theme: ThemeMark) -> Move | None:
        """Take a large theme, and return a move if it is new. It rests on no test, so its p-value is 1."""
        if theme["id"] in self.alarmed:
            return None
        self.alarmed = [*self.alarmed, theme["id"]][-_MAX_THEMES:]
        what = f"in the new theme {theme['id']}, of {theme['size']} cases such as {theme['typical'][0]}"
        return Move(what, 0.0, round(theme["size"] / theme["among"], 4), theme["among"], 1.0)


class Shares(BaseModel):
    """Detects that the values of one field or answer have changed their shares.

    Each block of cases is compared with a reference of earlier ones, by Fisher's exact test on each category and each
    numeric threshold. The reference stops growing, so that a slow slide shows too. After an alarm the block becomes
    the reference.
    """

    reference: dict[str, int] = {}
    block: dict[str, int] = {}
    start: int | None = None
    """When the block began."""

    def observe(self, cells: Mapping[str, int], start: int, watched: int) -> BlockMove | None:
        """Take the counts of a window that began at `start`, and return a move if they raise an alarm.

        `watched` is the number of fields and answers that share the chance of a false alarm.
        """
        if self.start is None:
            self.start = start
        merge(self.block, cells)
        if sum(self.block.values()) < BLOCK:
            return None
        block, self.block = self.block, {}
        began, self.start = self.start, None
        move = _largest_move(self.reference, block) if self.reference else None
        if move and move.p_value * watched <= FALSE_ALARM:
            self.reference = block
            return BlockMove(move._replace(p_value=move.p_value * watched), began)
        if sum(self.reference.values()) < _MAX_REFERENCE:
            merge(self.reference, block)
        return None


def _largest_move(old: Mapping[str, int], new: Mapping[str, int]) -> Move | None:
    """The most significant change between two sets of counts, with a Bonferroni-corrected p-value."""
    old_total = sum(old.values())
    new_total = sum(new.values())
    groups = list(_groups(old, new))

    def z_score(group: _Group) -> float:
        moved = abs(group.after / new_total - group.before / old_total)
        if moved < LEAST_MOVE:
            return 0.0
        share = (group.before + group.after) / (old_total + new_total)
        return moved / math.sqrt(share * (1 - share) * (1 / old_total + 1 / new_total))

    best = max(groups, key=z_score)
    if z_score(best) < 3:
        return None
    from scipy.stats import fisher_exact  # it is slow to import, and seldom needed

    table = [[best.before, old_total - best.before], [best.after, new_total - best.after]]
    p_value = float(fisher_exact(table).pvalue) * len(groups)
    before = round(best.before / old_total, 4)
    after = round(best.after / new_total, 4)
    return Move(best.what, before, after, new_total, float(f"{p_value:.3g}"))


def _groups(old: Mapping[str, int], new: Mapping[str, int]) -> Iterator[_Group]:
    """The groups to test: "this much or more" for each number and each length, and each other value alone."""
    cells = sorted(old.keys() | new.keys())
    for prefix in (NUMBER, LENGTH):
        numbers = {cell: number for cell in cells if (number := _number(cell, prefix)) is not None}
        cells = [cell for cell in cells if cell not in numbers]
        before = after = 0
        for cell in sorted(numbers, key=numbers.__getitem__, reverse=True):
            before += old.get(cell, 0)
            after += new.get(cell, 0)
            yield _Group(f"{prefix[:-1]}about {numbers[cell]:g} or more", before, after)
    for cell in cells:
        yield _Group(cell, old.get(cell, 0), new.get(cell, 0))


def _number(cell: str, prefix: str) -> float | None:
    """The number that a cell with this prefix stands for, or None for any other cell."""
    try:
        return float(cell.removeprefix(prefix)) if cell.startswith(prefix) else None
    except ValueError:  # a category that looks like a number's cell
        return None
