"""How a ring of recent inputs is stored: one row for its head, and one for each input. Each is `[kind, 1, fields]`."""

from hashlib import sha256
from typing import TypedDict

from vouchline.processors.state.store import KeyValueStore, WritableStore, state_key
from vouchline.schemas.values import dump, parse

RING, RING_INPUT = "ring", "ring input"
"""The kinds of the rows."""

_DAY = 86_400_000
IDLE_DAYS = 30
"""A ring that has had no input for so long is deleted, as is that of a replaced model or a removed question."""


class HeadRow(TypedDict):
    count: int
    """How many inputs there have been."""
    places: int
    stamp: str
    """It changes with each change to the ring, which tells a copy in memory whether it is up to date."""
    expires: int


class InputRow(TypedDict):
    ring: str
    """The key of the ring's head, in hex."""
    number: int
    case: str
    vector: str
    odds: float
    option: str
    nearest: float
    share: float
    chance: float
    """That it was of an unseen class, as judged when it came."""
    theme: str | None


def ring_key(question: str, model: str) -> bytes:
    """`question` is the first name that it had."""
    return state_key(RING, question, model)


def input_key(ring: bytes, place: int) -> bytes:
    return state_key(RING_INPUT, ring.hex(), str(place))


def read_head(state: KeyValueStore, ring: bytes) -> HeadRow:
    stored = state.get(ring)
    head: HeadRow = parse(stored)[2] if stored else HeadRow(count=0, places=0, stamp="", expires=0)
    return head


def read_input(state: KeyValueStore, key: bytes) -> InputRow | None:
    stored = state.get(key)
    row: InputRow | None = parse(stored)[2] if stored else None
    return row


def write_head(state: KeyValueStore, ring: bytes, head: HeadRow, change: str) -> None:
    """Store the head, with a stamp that follows from its last one and the `change`."""
    head["stamp"] = sha256(f"{head['stamp']} {change}".encode()).hexdigest()[:24]
    state.put(ring, dump((RING, 1, head)), head["expires"])


def expiry_after(now: int) -> int:
    """It moves once a day, so that the timer need not move with each input."""
    return (now // _DAY + IDLE_DAYS + 1) * _DAY


def erase_input(state: WritableStore, key: bytes, case: str) -> None:
    """Delete the row under `key`, unless a later case has taken its place."""
    row = read_input(state, key)
    if row and row["case"] == case:
        state.delete(key)
        ring = bytes.fromhex(row["ring"])
        write_head(state, ring, read_head(state, ring), f"erased {row['number']}")


def delete_ring(state: WritableStore, ring: bytes) -> None:
    for place in range(read_head(state, ring)["places"]):
        state.delete(input_key(ring, place))
    state.delete(ring)
