"""Which rows a tuned model has seen.

The record is inside its graph, so that no copy lacks it and its fingerprint covers it.
"""

import re
from collections.abc import Iterable
from hashlib import sha256
from typing import Literal, Self
from unicodedata import normalize

from pydantic import BaseModel, ValidationError, field_serializer

from vouchline.processors.models.hub import Network
from vouchline.schemas.errors import CatalogError

RECORD_KEY = "vouchline_tuning"
"""The record's key in the metadata of the graph, and in the config of the checkpoint."""
DIGESTS = 2**32
"""How many different digests there are."""


def text_digest(text: str) -> int:
    """A short hash of a text. Case, spaces and punctuation are ignored, as another export may have changed them."""
    letters = re.sub(r"\W+", "", normalize("NFKC", text).casefold())
    return int.from_bytes(sha256((letters or text).encode(errors="backslashreplace")).digest()[:4])


def digests_of(values: Iterable[object]) -> set[int]:
    """The digests of those values that are texts."""
    return {text_digest(value) for value in values if isinstance(value, str) and value.strip()}


class TuningRecord(BaseModel, frozen=True):
    """The digests of the texts that a tuning used."""

    format: Literal[1] = 1
    trained: frozenset[int] = frozenset()
    """Those that changed the weights. The model does better on them than it will on any others."""
    judged: frozenset[int] = frozenset()
    """Those on which the result was scored, and so perhaps chosen."""

    @classmethod
    def parse(cls, text: str, source: str) -> Self:
        """Read the record of the model `source`. Raises CatalogError if this version cannot."""
        try:
            return cls.model_validate_json(text)
        except ValidationError:
            raise CatalogError(f"the model {source} was tuned by a later version of Vouchline; upgrade") from None

    def trained_on(self, values: Iterable[object]) -> bool:
        """Whether a row with these values changed the weights."""
        return not self.trained.isdisjoint(digests_of(values))

    def __or__(self, other: "TuningRecord") -> "TuningRecord":
        return TuningRecord(trained=self.trained | other.trained, judged=self.judged | other.judged)

    @field_serializer("trained", "judged")
    def _in_order(self, digests: frozenset[int]) -> list[int]:
        return sorted(digests)


def tuning_of(network: Network) -> TuningRecord | None:
    """The record of a model that `models tune` made, and None for any other. It loads the model."""
    text = network.metadata.get(RECORD_KEY)
    return TuningRecord.parse(text, network.source) if text else None
