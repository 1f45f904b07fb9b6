"""The rules of holding, skipping and handing over a case. Each move is a pure function of its state and the time."""

from vouchline.schemas.errors import VouchlineError
from vouchline.serving.desk.records import CaseState, HandOver, Lease
from vouchline.serving.desk.store import HOUR, MINUTE

LEASE = MINUTE
SKIP = 8 * HOUR
LONGEST_RESERVATION = 4 * HOUR
_OVERDUE_RESERVATION = 15 * MINUTE
_MOST_TABS = 20


class Taken(VouchlineError):
    """Another reviewer has the case. It is HTTP's 409."""


def live_lease(state: CaseState, now: int) -> Lease | None:
    """The lease, with only those of its tabs that are alive."""
    if state.lease is None:
        return None
    tabs = {tab: until for tab, until in state.lease.tabs.items() if until > now}
    return Lease(by=state.lease.by, tabs=tabs) if tabs else None


def reserved_for(state: CaseState, now: int) -> str | None:
    return state.hand_over.to if state.hand_over and state.hand_over.until > now else None


def has_skipped(state: CaseState, now: int, by: str) -> bool:
    return state.skips.get(by, 0) > now


def is_free_for(state: CaseState, now: int, by: str, tab: str) -> bool:
    """Whether the queue may give the case to this tab."""
    if has_skipped(state, now, by):
        return False
    if lease := live_lease(state, now):
        return lease.by == by and tab in lease.tabs
    return reserved_for(state, now) in (None, by)


def hold(state: CaseState, now: int, by: str, tab: str, take_over: bool = False) -> CaseState:
    """Take or renew the lease. Raises Taken, unless it is to `take_over`."""
    if not take_over:
        _require_not_taken(state, now, by)
    if reserved_for(state, now) != by:
        state = _unreserved(state, now)
    lease = live_lease(state, now)
    others = {name: until for name, until in lease.tabs.items() if name != tab} if lease and lease.by == by else {}
    tabs = [*sorted(others.items(), key=lambda pair: pair[1]), (tab, now + LEASE)][-_MOST_TABS:]
    return state.model_copy(update={"lease": Lease(by=by, tabs=dict(tabs))})


def release(state: CaseState, now: int, by: str, tab: str | None = None) -> CaseState:
    """End the lease of one of a reviewer's tabs, or of all. Another reviewer's lease stays."""
    lease = live_lease(state, now)
    if lease is None or lease.by != by:
        return state
    tabs = {name: until for name, until in lease.tabs.items() if tab not in (None, name)}
    return state.model_copy(update={"lease": Lease(by=by, tabs=tabs) if tabs else None})


def finish(state: CaseState, now: int, by: str) -> CaseState:
    """A reviewer has ruled on all that they can, so whatever is left of the case is for anybody."""
    return _unreserved(release(state, now, by), now)


def skip(state: CaseState, now: int, by: str) -> CaseState:
    """Leave the case to others, also if it was handed to this reviewer."""
    if reserved_for(state, now) == by:
        state = _unreserved(state, now)
    skips = {name: until for name, until in state.skips.items() if until > now} | {by: now + SKIP}
    return release(state, now, by).model_copy(update={"skips": skips})


def hand_over(state: CaseState, now: int, by: str, to: str, note: str | None, due: int | None) -> CaseState:
    """Reserve the case for `to`. Raises Taken if a third reviewer has it."""
    before = state.hand_over
    if before and before.until > now and (before.to, before.by, before.note) == (to, by, note):
        return state  # a retry
    _require_not_taken(state, now, by, to)
    handed = HandOver(to=to, by=by, note=note, until=now + _reservation(now, due))
    skips = {name: until for name, until in state.skips.items() if name != to}
    return release(state, now, by).model_copy(update={"hand_over": handed, "skips": skips})


def _reservation(now: int, due: int | None) -> int:
    """The person may be away, so the others keep half of the time until the case is due."""
    if due is None:
        return LONGEST_RESERVATION
    return min((due - now) // 2, LONGEST_RESERVATION) if due > now else _OVERDUE_RESERVATION


def _require_not_taken(state: CaseState, now: int, by: str, also: str | None = None) -> None:
    if lease := live_lease(state, now):
        if lease.by not in (by, also):
            raise Taken(f"{lease.by} has this case open")
    elif (handed := state.hand_over) and handed.until > now and by != handed.to and not (also and by == handed.by):
        raise Taken(f"{handed.by} has handed this case to {handed.to}")


def _unreserved(state: CaseState, now: int) -> CaseState:
    """The note stays, for whoever gets the case."""
    if state.hand_over is None or state.hand_over.until <= now:
        return state
    return state.model_copy(update={"hand_over": state.hand_over.model_copy(update={"until": 0})})
