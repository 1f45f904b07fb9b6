"""What the stages ask of a store of keyed state."""

from hashlib import sha256
from typing import Protocol

from vouchline.schemas.values import dump

NEVER = 2**63 - 1


class KeyValueStore(Protocol):
    def get(self, key: bytes) -> bytes | None: ...

    def put(self, key: bytes, value: bytes, expires: int) -> None:
        """Keep `value` at least until `expires`."""


def state_key(table: str, *names: str) -> bytes:
    """A key that shows no user value."""
    return sha256(dump((table, *names))).digest()[:20]


class MemoryStore:
    """State for an app that runs with no broker."""

    def __init__(self) -> None:
        self._values: dict[bytes, bytes] = {}

    def get(self, key: bytes) -> bytes | None:
        return self._values.get(key)

    def put(self, key: bytes, value: bytes, expires: int) -> None:
        self._values[key] = value
