"""Turns labelled texts into the windows and token positions that a span model is fine-tuned on."""

from collections.abc import Sequence
from random import Random
from typing import NamedTuple

from vouchline.processors.documents.token_windows import OVERLAP, Window, Windows
from vouchline.processors.protocols.extractor import Marked
from vouchline.schemas.quotes import Span

_MAX_OF_EACH = 3
"""Of one text, the most windows with an answer, and the most without. Else a long text teaches only "no answer"."""

_NO_ANSWER = (0, 0)  # a model says "no answer" by pointing at the first token


class Target(NamedTuple):
    """One training example."""

    window: Window
    answers: list[tuple[int, int]]
    """The first and last token of each place that is right."""


def targets(windows: Windows, question: str, marked: Marked, random: Random) -> list[Target]:
    """Sample the training examples of one text. There are none if it has a label that is not found in it."""
    if marked.answers and not marked.spans:
        return []
    answered = []
    unanswered = []
    for window in windows(question, marked.text):
        start, end = window.offsets[0][0], window.offsets[-1][1]
        touched = [span for span in marked.spans if span[0] < end and start < span[1]]
        if not touched:
            unanswered.append(Target(window, [_NO_ANSWER]))
        elif answers := sorted({found for span in touched if (found := _tokens(window, span))}):
            answered.append(Target(window, answers))
    return [*_sample(answered, random), *_sample(unanswered, random)]


def _tokens(window: Window, span: Span) -> tuple[int, int] | None:
    """The first and last token of a labelled span, or None if the window cuts it short.

    A span that is longer than the longest answer is represented by its beginning.
    """
    inside = [at for at, (start, end) in enumerate(window.offsets) if start < end and start < span[1] and span[0] < end]
    if not inside or span[0] < window.offsets[0][0]:
        return None
    if span[1] > window.offsets[-1][1] and inside[-1] - inside[0] + 1 < OVERLAP:
        return None
    return window.first + inside[0], window.first + max(at for at in inside if at < inside[0] + OVERLAP)


def _sample(found: Sequence[Target], random: Random) -> list[Target]:
    return random.sample(found, min(len(found), _MAX_OF_EACH))
