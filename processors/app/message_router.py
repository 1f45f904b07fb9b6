"""Which of an app's questions a free message asks."""

from collections.abc import Mapping, Sequence
from functools import cached_property, partial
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
        """The question that the text asks, or None if it is like none or like several.

        A text that is too long for the encoder is read in windows, of which none may ask another question.
        """
        from vouchline.processors.models.encoder import fits
        from vouchline.processors.models.text_windows import LONGEST_TEXT, windows_of

        if fits(self._encoder, text) or text.isspace():
            parts = [text]
        elif len(text) <= LONGEST_TEXT:
            windows = windows_of(text, partial(fits, self._encoder))
            parts = list(dict.fromkeys(text[start:end] for start, end in (*windows.pages, *windows.sentences)))
        else:
            return None
        asked = {question for vector in self._encoder(parts) for question in self._questions_like(vector)}
        return asked.pop() if len(asked) == 1 else None

    def _questions_like(self, vector: Any) -> list[str]:
        """The most similar question, if it is similar enough, and those that it hardly leads."""
        scores: dict[str, float] = {}
        for question, similarity in zip(self._questions, self._vectors @ vector, strict=True):
            scores[question] = max(scores.get(question, -1), float(similarity))
        best = max(scores.values())
        return [one for one, score in scores.items() if best - score < _MIN_LEAD] if best >= _MIN_SIMILARITY else []
