"""Embeds texts as unit vectors."""

import os
from collections.abc import Sequence
from typing import Protocol

import numpy as np

from vouchline.processors.models.hub import Floats, Network

DEFAULT_ENCODER = "Xenova/all-MiniLM-L6-v2"


class Encoder(Protocol):
    """What `Head` and `Retriever` need of a text encoder."""

    @property
    def fingerprint(self) -> str:
        """A string that changes whenever the vectors could."""

    def __call__(self, texts: Sequence[str]) -> Floats:
        """Return a matrix with one unit vector per text."""


class SentenceEncoder:
    """Embeds a text as the normalised mean of a transformer's token vectors. `source` is a hub name or a folder."""

    def __init__(self, source: str | os.PathLike[str]) -> None:
        self._network = Network(source)

    @property
    def fingerprint(self) -> str:
        return self._network.fingerprint

    def __call__(self, texts: Sequence[str]) -> Floats:
        vectors = np.array([np.atleast_2d(tokens).mean(0) for tokens in self._network.run([(t,) for t in texts])])
        unit: Floats = vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(1e-12)
        return unit
