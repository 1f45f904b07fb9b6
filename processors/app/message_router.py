"""Which of an app's questions a free message asks."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

_MIN_SIMILARITY = 0.3
"""How similar a message must be to one of a question's wordings."""
_MIN_LEAD = 0.04
"""By how much it must be more similar to that than to any other question's."""


class MessageRouter:
    """Compares a message's embedding with those of the wordings of each question. The encoder loads on first use."""

    def __init__(self, wordings: Mapping[str, Sequence[str]], encoder: Any = None) -> None:
        self._questions = [question for question, phrases in wordings.items() for _ in phrases]
        self._phrases = [phrase for phrases in wordings.values() for phrase in phrases]
        self._given_encoder = encoder

    @cached_property
    def _encoder(self) -> Any:
        from vouchline.processors.models.encoder import DEFAULT_ENCODER, SentenceEncoder

        return self._given_encoder or SentenceEncoder(DEFAULT_ENCODER)

    @cached_property
    def _vectors(self) -> Any:
        return self._encoder(self._phrases)

    def route(self, text: str) -> str | None:
        """The question that the text asks, or None if it is like none or like several."""
        scores: dict[str, float] = {}
        for question, similarity in zip(self._questions, self._vectors @ self._encoder([text])[0], strict=True):
            scores[question] = max(scores.get(question, -1), float(similarity))
        best = max(scores, key=scores.__getitem__)
        runner_up = max((score for question, score in scores.items() if question != best), default=-1)
        if scores[best] >= _MIN_SIMILARITY and scores[best] - runner_up >= _MIN_LEAD:
            return best
        return None
