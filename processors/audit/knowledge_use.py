"""Finding the stored decisions that read an item of knowledge."""

from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from typing import Any

from vouchline.processors.audit.grouping import Piece
from vouchline.processors.knowledge.lookups import SUFFIX
from vouchline.schemas import chain
from vouchline.schemas.values import parse


def resting_on(ids: Collection[str], pieces: Iterable[Piece]) -> Iterator[dict[str, str]]:
    """The `case` and `id` of each stored decision that read one of these items."""
    wanted = set(ids)
    found: set[str] = set()
    for case, _, key, value in pieces:
        # Most records mention no lookup, and need not be parsed.
        if value and "/v" in key and case not in found and SUFFIX.encode() in value:
            with suppress(ValueError, LookupError, TypeError, AttributeError):
                _, payloads = chain.read_values(value)
                extraction = parse(payloads[0])
                if _has_read(extraction["facts"], wanted):
                    found.add(case)
                    yield {"case": case, "id": extraction["id"]}


def _has_read(facts: dict[str, Any], wanted: set[str]) -> bool:
    """A lookup's fact is named with `SUFFIX`, and holds the items that it found by their ids."""
    return any(name.endswith(SUFFIX) and type(items) is dict and wanted & items.keys() for name, items in facts.items())
