"""Keyed state as the stages see it, and the store in memory that `App.decide` uses."""

from hashlib import sha256
from typing import Protocol

from vouchline.schemas.values import dump

NEVER = 2**63 - 1
"""The expiry of a value that is kept until it is replaced."""


class KeyValueStore(Protocol):
    def get(self, key: bytes) -> bytes | None: ...

    def put(self, key: bytes, value: bytes, expires: int) -> None:
        """Keep `value` at least until the time `expires`."""


def state_key(table: str, *names: str) -> bytes:
    """The key of a row of `table`. It is a hash, so it shows no user value."""
    return sha256(dump((table, *names))).digest()[:20]


class MemoryStore:
    """A store that keeps every value for the life of the process."""

    def __init__(self) -> None:
        self._values: dict[bytes, bytes] = {}

    def get(self, key: bytes) -> bytes | None:
        return self._values.get(key)

    def put(self, key: bytes, value: bytes, expires: int) -> None:
        self._values[key] = value
