"""What a change of settings would do to the newest stored cases, found within a bounded time.

A stored answer may be from settings that have been changed since. So each case is compared twice, with the present
settings and with the proposed ones, and only where those two differ is the change responsible.
"""

import time
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from vouchline.processors.audit.grouping import Stored
from vouchline.processors.audit.verify import verify
from vouchline.processors.changes.diff import Differ, Flip
from vouchline.schemas.chain import read_link
from vouchline.schemas.values import dump, iso

_EXAMPLES = 3
_MOST_GROUPS = 50


class NewestCases(NamedTuple):
    cases: Sequence[Stored]
    """The newest first."""
    is_all: bool
    """Whether no older case is stored."""


@dataclass
class Group:
    """The cases in which one answer would change alike, or is unknown for one reason."""

    question: str
    was: Any = None
    now: Any = None
    unknown: str | None = None
    revised: bool = False
    """Whether it is an answer of a later revision."""
    cases: int = 0
    examples: list[dict[str, str]] = field(default_factory=list)


@dataclass
class Preview:
    compared: int = 0
    changed: int = 0
    unknown: int = 0
    """The cases in which no answer is known to change, and some may."""
    outdated: int = 0
    """The cases to which the present settings give another answer than the stored one."""
    groups: list[Group] = field(default_factory=list)
    """The largest, the largest first."""
    unlisted: int = 0
    """How many more groups there are."""
    skipped: dict[str, int] = field(default_factory=dict)
    """The cases that could not be compared, by what `verify` says of them."""
    unshared: list[str] = field(default_factory=list)
    """The questions that only the app has, or only some stored cases."""
    oldest: str | None = None
    newest: str | None = None
    """When the first and the last of the cases began."""
    cut_by: str | None = None
    """Why older cases were left out: "number" or "time". None if there are none."""


def begun_at(stored: Stored) -> int:
    """When a case began, or 0 if its first link does not tell."""
    try:
        return read_link(stored.trace.records.get(f"{stored.trace.case}/0") or b"").at
    except ValueError:
        return 0


def preview(present: Differ, proposed: Differ, newest: NewestCases, seconds: float) -> Preview:
    """Compare the cases, the newest first, for about so many seconds."""
    began, cases = time.monotonic(), newest.cases
    if present.needs_survey or proposed.needs_survey:
        # This pass settles how many cases there is time for, as up to four more follow.
        surveyed: list[Stored] = []
        proposed.survey(_noted(_until(began + seconds / 6, cases), surveyed), lacks_earlier=True)
        is_all = newest.is_all and len(surveyed) == len(cases)
        for differ in (present, proposed) if is_all else (present,):
            differ.survey(surveyed, lacks_earlier=not is_all)
        cases = surveyed
    tally = _Tally()
    covered = 0
    for covered, stored in enumerate(_until(began + seconds, cases), 1):  # noqa: B007
        tally.add(stored, present, proposed)
    result = tally.result()
    if times := [at for stored in cases[:covered] if (at := begun_at(stored))]:
        result.oldest, result.newest = iso(min(times)), iso(max(times))
    if covered < len(newest.cases):
        result.cut_by = "time"
    elif not newest.is_all:
        result.cut_by = "number"
    return result


def _until(deadline: float, cases: Iterable[Stored]) -> Iterator[Stored]:
    """At least the first."""
    for stored in cases:
        yield stored
        if time.monotonic() > deadline:
            return


def _noted(cases: Iterable[Stored], taken: list[Stored]) -> Iterator[Stored]:
    for stored in cases:
        taken.append(stored)
        yield stored


class _Tally:
    def __init__(self) -> None:
        self._preview = Preview()
        self._groups: dict[bytes, Group] = {}
        self._skipped = Counter[str]()
        self._unshared = set[str]()

    def add(self, stored: Stored, present: Differ, proposed: Differ) -> None:
        trace, counts = stored.trace, self._preview
        status = "archived" if stored.archive and not trace.records else verify(trace, []).status
        if status != "ok":
            self._skipped[status] += 1
            return
        comparison = proposed.compare(trace)
        if not comparison.shares_a_question:
            self._skipped["of other questions"] += 1
            return
        self._unshared.update(comparison.added, comparison.removed)
        before = {flip.question: flip for flip in present.flips(trace)}
        after = {flip.question: flip for flip in comparison.flips}
        groups = []
        for question, flip in (before | after).items():
            if group := _difference(before.get(question), after.get(question)):
                groups.append(group)
                self._count(group, flip)
        is_changed = any(group.unknown is None for group in groups)
        counts.compared += 1
        counts.changed += is_changed
        counts.unknown += bool(groups) and not is_changed
        counts.outdated += any(flip.kind == "flip" for flip in before.values())

    def _count(self, like: Group, flip: Flip) -> None:
        group = self._groups.setdefault(dump([like.question, like.was, like.now, like.unknown, like.revised]), like)
        group.cases += 1
        if group.cases <= _EXAMPLES:
            group.examples.append({"id": flip.id, "case": flip.case})

    def result(self) -> Preview:
        groups = sorted(self._groups.values(), key=lambda group: -group.cases)
        result = self._preview
        result.groups, result.unlisted = groups[:_MOST_GROUPS], len(groups[_MOST_GROUPS:])
        result.skipped, result.unshared = dict(self._skipped), sorted(self._unshared)
        return result


def _difference(before: Flip | None, after: Flip | None) -> Group | None:
    """Between the two answers to one question. None stands for the stored answer."""
    flips = [flip for flip in (after, before) if flip]
    question, stored, revised = flips[0].question, flips[0].was, bool(flips[0].revision)
    if doubt := next((flip for flip in flips if flip.kind != "flip"), None):
        why = doubt.reasons[0] if doubt.kind == "unknown" else "the event model refuses its event"
        return Group(question, unknown=why, revised=revised)
    if before and after and dump(before.now) == dump(after.now):
        return None
    return Group(question, before.now if before else stored, after.now if after else stored, revised=revised)
