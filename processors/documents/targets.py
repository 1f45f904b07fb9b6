"""Labelled texts as the windows that a span model is tuned on."""

from collections.abc import Sequence
from random import Random
from typing import NamedTuple

from vouchline.processors.documents.token_windows import OVERLAP, Window, Windows
from vouchline.processors.protocols.extractor import Marked
from vouchline.schemas.quotes import Span

_OF_EACH = 3  # windows of a text with an answer, and without; else a long text would teach only "no answer"


class Target(NamedTuple):
    window: Window
    answers: list[tuple[int, int]]
    """The first and last token of each place that is right."""


def targets(windows: Windows, question: str, marked: Marked, random: Random) -> list[Target]:
    """A label that the text does not have gives none."""
    if marked.answers and not marked.spans:
        return []
    having, lacking = [], []
    for window in windows(question, marked.text):
        start, end = window.offsets[0][0], window.offsets[-1][1]
        touched = [span for span in marked.spans if span[0] < end and start < span[1]]
        if not touched:
            lacking.append(Target(window, [(0, 0)]))
        elif answers := sorted({found for span in touched if (found := _tokens(window, span))}):
            having.append(Target(window, answers))
    return [*_some(having, random), *_some(lacking, random)]


def _tokens(window: Window, span: Span) -> tuple[int, int] | None:
    """An answer that is too long stands as its beginning. One that the window cuts short teaches nothing."""
    inside = [at for at, (a, b) in enumerate(window.offsets) if a < b and a < span[1] and span[0] < b]
    if not inside or span[0] < window.offsets[0][0]:
        return None
    if span[1] > window.offsets[-1][1] and inside[-1] - inside[0] + 1 < OVERLAP:
        return None
    return window.first + inside[0], window.first + max(at for at in inside if at < inside[0] + OVERLAP)


def _some(found: Sequence[Target], random: Random) -> list[Target]:
    return random.sample(found, min(len(found), _OF_EACH))
