"""A key's earlier events, read and updated in event time.

A history is stored as `{"dropped": time, "entries": [[time, mark, value], ...], "of": [name, field]}`. The entries are
oldest first, and `dropped` is the time of the newest entry that was ever removed, or null. Version 0.1.0 wrote no `of`.
"""

from bisect import insort
from datetime import timedelta
from operator import itemgetter
from typing import Any

from vouchline.processors.cases.case import Case
from vouchline.processors.cases.failures import Failure, FailureKind
from vouchline.processors.catalog.parts import History
from vouchline.processors.state.store import NEVER, KeyValueStore, state_key
from vouchline.schemas.values import dump, parse, plain

MAX_ENTRIES = 1000
"""How many events a key's history holds."""

_TIME, _MARK, _VALUE = range(3)  # the places in an entry, which stays a list because a history is parsed per event


def history_key(name: str, of: str, key: str) -> bytes:
    """The state key of the history `name`, of the field `of`, for the events with this key."""
    return state_key("history", name, of, key)


def mark_of(event_id: str) -> str:
    """A short hash of an event's id, by which its entry is found again."""
    return state_key("entry", event_id)[:8].hex()


def update_history(history: History, case: Case, state: KeyValueStore, now: int, horizon: int) -> None:
    """Give `case` the history of its key, and add its event to that history.

    Entries stay for `horizon` milliseconds beyond the window, so that an event that late still finds its past.
    """
    key = history_key(history.name, history.of, case.key)
    within = history.within // timedelta(milliseconds=1)
    found = state.get(key)
    if found:
        stored = parse(found)
    else:
        stored = {"dropped": _maybe_expired(history, state, now - within - horizon), "entries": []}
    mark = mark_of(case.event_id)
    entries = [entry for entry in stored["entries"] if entry[_MARK] != mark]  # an event is not its own past
    dropped = stored["dropped"]
    case.injected_values[history.name] = _window(history, entries, dropped, case.time - within, case.time)

    insort(entries, [case.time, mark, plain(case.facts[history.of])], key=itemgetter(_TIME))
    oldest = min(case.time, now) - within - horizon  # an event dated far ahead must not push out the present
    room = min(MAX_ENTRIES, 2 * history.last + 8) if history.last else MAX_ENTRIES
    cut = max(len(entries) - room, sum(entry[_TIME] <= oldest for entry in entries))
    if cut:
        newest_cut = entries[cut - 1][_TIME]
        dropped = newest_cut if dropped is None else max(dropped, newest_cut)
    updated = {"dropped": dropped, "entries": entries[cut:], "of": [history.name, history.of]}
    state.put(key, dump(updated), max(now, entries[-1][_TIME]) + within + horizon)


def note_expired_history(value: bytes, state: KeyValueStore) -> None:
    """If `value` is a history, remember how new its events were, so that its absence is not read as no events."""
    if value.startswith(b'{"dropped":'):
        stored = parse(value)
        note = _expiry_note(*stored.get("of", ()))
        times = [entry[_TIME] for entry in stored["entries"]]
        known = [time for time in (*times, stored["dropped"], parse(state.get(note) or b"null")) if time is not None]
        if known:
            state.put(note, dump(max(known)), NEVER)


def _expiry_note(*history: str) -> bytes:
    """Under this state key, each partition has the time of the newest event that expired from a history, of any key."""
    return state_key("expired histories", *history)


def _maybe_expired(history: History, state: KeyValueStore, kept_since: int) -> int | None:
    """The time up to which a key that has no history may have had events. None if nothing has ever expired."""
    times = []
    if own := state.get(_expiry_note(history.name, history.of)):
        times.append(int(own))
    if unnamed := state.get(_expiry_note()):  # of what 0.1.0 stored, which may have been a shorter history
        times.append(min(int(unnamed), kept_since))
    return max(times, default=None)


def _window(
    history: History, entries: list[list[Any]], dropped: int | None, start: int, end: int
) -> list[Any] | Failure:
    """The values in (start, end], oldest first. A failure if one that belongs there may have been dropped."""
    inside = [entry for entry in entries if start < entry[_TIME] <= end]
    if history.last:
        inside = inside[-history.last :]
    if dropped is not None and dropped > start:
        has_the_newest = len(inside) == history.last and inside[0][_TIME] >= dropped
        if not has_the_newest:
            why = f"the event came too late, or its key has over {MAX_ENTRIES:,} in the window"
            return Failure(FailureKind.INCOMPLETE_HISTORY, message=why)
    return [entry[_VALUE] for entry in inside]
