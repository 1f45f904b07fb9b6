"""Finding the stored decisions that read an item of knowledge."""

from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress

from vouchline.processors.audit.grouping import Piece
from vouchline.processors.knowledge.lookups import SUFFIX
from vouchline.schemas import chain
from vouchline.schemas.values import parse


def resting_on(ids: Collection[str], pieces: Iterable[Piece]) -> Iterator[dict[str, str]]:
    """The `case` and `id` of each stored decision that read one of these items."""
    wanted, told = set(ids), set()
    for case, _, key, value in pieces:
        if value and "/v" in key and case not in told and SUFFIX.encode() in value:
            with suppress(ValueError, LookupError, TypeError, AttributeError):
                opening = parse(chain.read_values(value)[1][0])
                if any(
                    name.endswith(SUFFIX) and wanted & known.keys()
                    for name, known in opening["facts"].items()
                    if type(known) is dict
                ):
                    told.add(case)
                    yield {"case": case, "id": opening["id"]}
