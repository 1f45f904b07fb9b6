"""How each promise stood over a period: for how long it was in each state, when it was stopped, and how it ended."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime
from itertools import groupby
from operator import itemgetter
from typing import Any, TypedDict

from vouchline.sinks.prometheus.families import PROMISE_STATES

STOPPED = "stopped"


class Stop(TypedDict):
    stopped_at: datetime
    """It may lie before the period."""
    resumed_at: datetime | None
    seconds: float
    """Those within the period."""


class Course(TypedDict):
    """One question, group and term."""

    question: str
    per: str
    term: str
    state: str
    """The last in the period."""
    stale: bool
    """Whether its last record had expired by then."""
    ended: bool
    """Whether a deploy has taken the promise away."""
    seconds: dict[str, float]
    """By state."""
    seconds_stale: float
    """How many of those passed after a record had expired, and before the next came."""
    stops: list[Stop]


def courses(changes: Sequence[Mapping[str, Any]], start: datetime, end: datetime) -> Iterator[Course]:
    """`changes` has each series' records that began a state, in order, and with them what is known of its last record.

    A state lasts until the next, as workers keep that of a stale record. An ended promise counts until it expired.
    """
    for (question, per, term), group in groupby(changes, itemgetter("question", "per", "term")):
        rows = list(group)
        expiry, ended = rows[-1]["last_expiry"], bool(rows[-1]["ended"])
        last_moment = min(end, expiry) if ended else end
        if last_moment < start:
            continue
        seconds, stops = defaultdict[str, float](float), []
        for row, following in zip(rows, [*(row["published_at"] for row in rows[1:]), None], strict=True):
            if following and following <= start and row["published_at"] < start:
                continue
            length = max(((following or last_moment) - max(row["published_at"], start)).total_seconds(), 0)
            seconds[row["state"]] += length
            if row["state"] == STOPPED:
                stops.append(Stop(stopped_at=row["published_at"], resumed_at=following, seconds=length))
        stale = bool(expiry and expiry < end)
        since_last = (last_moment - max(expiry, start)).total_seconds() if stale else 0
        yield Course(
            question=question,
            per=per,
            term=term,
            state=rows[-1]["state"],
            stale=stale,
            ended=ended,
            seconds={**seconds},
            seconds_stale=(rows[-1]["seconds_lapsed"] or 0) + since_last,
            stops=stops,
        )


def share_of(course: Course, state: str) -> float:
    """The share of its time in the period that a promise was in a state."""
    whole = sum(course["seconds"].values())
    return course["seconds"].get(state, 0) / whole if whole else float(course["state"] == state)


def badness(course: Course) -> tuple[bool, float, int, float]:
    """Sorts from the best to the worst."""
    is_stopped = course["state"] == STOPPED and not course["ended"]
    return is_stopped, share_of(course, STOPPED), _rank(course["state"]), share_of(course, "at risk")


def state_at_end(course: Course) -> str:
    if course["ended"]:
        return "ended"
    return f"{course['state']}, stale" if course["stale"] else course["state"]


def headlines(all_courses: Sequence[Course]) -> dict[str, str]:
    """The worst state at the period's end, after what that would hide: a stop, or a period mostly at risk or stale."""
    present = [course for course in all_courses if not course["ended"]]
    worst = max(present, key=lambda course: (_rank(course["state"]), course["stale"]), default=None)
    at_end = state_at_end(worst) if worst else "ended"
    again = "holding again" if at_end == "holding" else at_end
    stopped = [share_of(course, STOPPED) for course in all_courses if course["stops"]]
    at_risk = max((share_of(course, "at risk") for course in all_courses), default=0)
    if stopped and not at_end.startswith(STOPPED):
        return {"promise": f"stopped {percent(max(stopped))} of the time", "at the end": again}
    if at_risk > 0.5 and not at_end.startswith((STOPPED, "at risk")):
        return {"promise": f"at risk {percent(at_risk)} of the time", "at the end": again}
    stale = max((one["seconds_stale"] / (sum(one["seconds"].values()) or 1) for one in present), default=0)
    if stale > 0.5 and at_end == "holding":
        return {"promise": f"stale {percent(stale)} of the time", "at the end": again}
    return {"promise": at_end} if worst else {}


def percent(share: float) -> str:
    """It rounds to neither nothing nor all."""
    if share < 0.01:
        return "under 1%"
    return "over 99%" if 0.99 < share < 1 else f"{share:.0%}"


def _rank(state: str) -> int:
    return PROMISE_STATES.index(state) if state in PROMISE_STATES else 0
