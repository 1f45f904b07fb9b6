"""A key's earlier events, read and updated in event time."""

from bisect import insort
from datetime import timedelta
from operator import itemgetter
from typing import Any

from vouchline.processors.cases.case import Case, Missing
from vouchline.processors.catalog.parts import History
from vouchline.processors.state.store import KeyValueStore, state_key
from vouchline.schemas.values import dump, now, parse, plain

MAX_ENTRIES = 1000
"""How many events a key's history holds."""


def history_key(name: str, of: str, key: str) -> bytes:
    return state_key("history", name, of, key)


def mark_of(event_id: str) -> str:
    return state_key("entry", event_id)[:8].hex()


def update_history(history: History, case: Case, state: KeyValueStore, horizon: int) -> None:
    """Hand `case` the history of its key, and add it to that history.

    Entries stay for `horizon` beyond the window, so that an event that late still finds its past.
    """
    key = history_key(history.name, history.of, case.key)
    stored = parse(state.get(key) or b'{"dropped":null,"entries":[]}')
    within, mark = history.within // timedelta(milliseconds=1), mark_of(case.event_id)
    entries = [entry for entry in stored["entries"] if entry[1] != mark]  # an event is not its own past
    case.injected_values[history.name] = _window(history, entries, stored["dropped"], case.time - within, case.time)

    insort(entries, [case.time, mark, plain(case.facts[history.of])], key=itemgetter(0))
    # An event dated far ahead must not push out the present.
    oldest = min(case.time, clock := now()) - within - horizon
    room = min(MAX_ENTRIES, 2 * history.last + 8) if history.last else MAX_ENTRIES
    cut = max(len(entries) - room, sum(entry[0] <= oldest for entry in entries))
    dropped = [time for time in (stored["dropped"], entries[cut - 1][0] if cut else None) if time is not None]
    kept = {"dropped": max(dropped, default=None), "entries": entries[cut:]}
    state.put(key, dump(kept), clock + within + horizon)


def _window(history: History, entries: list[list[Any]], dropped: int | None, start: int, end: int) -> Any:
    """The values in (start, end], oldest first, unless one that belongs there may have been dropped."""
    inside = [entry for entry in entries if start < entry[0] <= end]
    if history.last:
        inside = inside[-history.last :]
    filled = len(inside) == history.last and (dropped is None or inside[0][0] >= dropped)
    if dropped is not None and dropped > start and not filled:
        return Missing(f"is incomplete: the event came too late, or its key has over {MAX_ENTRIES:,} in the window")
    return [entry[2] for entry in inside]
