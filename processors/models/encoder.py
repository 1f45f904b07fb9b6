"""Embeds texts as unit vectors."""

import os
from collections.abc import Sequence
from copy import copy
from functools import cached_property
from typing import Protocol, Self

import numpy as np

from vouchline.processors.models.hub import Floats, Network
from vouchline.processors.models.pooling import EncoderUsage, usage_of
from vouchline.processors.protocols.decider import fingerprint_of

DEFAULT_ENCODER = "Xenova/all-MiniLM-L6-v2"
_ALWAYS_READ = 500  # characters: about 128 tokens of English, which is the lowest limit in common use


class Encoder(Protocol):
    """What `Head` and `Retriever` need of a text encoder.

    It may also have `fits(text)`, which says whether it reads all of a text.
    """

    @property
    def fingerprint(self) -> str:
        """A string that changes whenever the vectors could."""

    def __call__(self, texts: Sequence[str]) -> Floats:
        """Return a matrix with one unit vector per text."""


def fits(encoder: Encoder, text: str) -> bool:
    """Whether the encoder reads all of the text. One that cannot say is tested: does a further ending count?"""
    if own_test := getattr(encoder, "fits", None):
        return bool(own_test(text))
    if len(text) <= _ALWAYS_READ:
        return True
    vector, with_more = encoder([text, f"{text} and then something else: {text[:100]}"])
    return not np.allclose(vector, with_more, rtol=0, atol=1e-6)


class SentenceEncoder:
    """Embeds a text with a transformer, prompted and pooled as its configuration says, or else by its tokens' mean.

    `source` is a hub name or a folder.
    """

    def __init__(self, source: str | os.PathLike[str]) -> None:
        self._network = Network(source)

    @cached_property
    def _usage(self) -> EncoderUsage:
        return usage_of(self._network)

    @property
    def files_fingerprint(self) -> str:
        """A digest of the graph and the tokenizer alone."""
        return self._network.fingerprint

    @cached_property
    def fingerprint(self) -> str:
        files = self.files_fingerprint
        return files if self._usage == EncoderUsage() else fingerprint_of("encoder", files, self._usage)

    def unconfigured(self) -> Self:
        """The same model with no prompt and mean pooling, which is how version 0.1.0 used every encoder."""
        plain = copy(self)
        plain.__dict__.update(_usage=EncoderUsage(), fingerprint=self.files_fingerprint)
        return plain

    def __call__(self, texts: Sequence[str]) -> Floats:
        return self._embed(self._usage.case_prompt, texts)

    def fits(self, text: str) -> bool:
        """Whether a call reads all of the text."""
        return self._network.fits(self._usage.case_prompt + text)

    def queries(self, texts: Sequence[str]) -> Floats:
        return self._embed(self._usage.query_prompt, texts)

    def sections(self, texts: Sequence[str]) -> Floats:
        """The vectors of texts that queries are to find."""
        return self._embed(self._usage.section_prompt, texts)

    def _embed(self, prompt: str, texts: Sequence[str]) -> Floats:
        outputs = self._network.run([(prompt + text,) for text in texts])
        prompt_tokens = len(self._network.tokenizer.encode(prompt)) - 1 if prompt else 0  # less the closing token
        # A graph that gives one vector for a text has done its own pooling.
        vectors = np.array(
            [self._usage.pool(one, prompt_tokens) if one.ndim == 2 else np.ravel(one) for one in outputs]
        )
        unit: Floats = vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(1e-12)
        return unit
