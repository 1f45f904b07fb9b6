"""Cuts a text that is too long for a model into windows of two sizes, each of which covers all of it."""

import re
from collections.abc import Callable, Iterator
from itertools import pairwise
from typing import NamedTuple

from vouchline.processors.protocols.decider import Objection, Proposal
from vouchline.schemas.quotes import Span
from vouchline.schemas.values import show

LONGEST_TEXT = 16_000
"""In characters. Reading more would hold up the events behind it for seconds."""

_PHRASES = ((48, 6), (24, 16))
"""A sentence of over so many words is read in phrases of so many. The longest are several with no stop between."""
_RUN_ON = 800  # characters
_SHORTEST_PAGE = 16  # characters

_SENTENCE_END = re.compile(r"(?<!\.\w)[.!?][\"'\u201d\u2019)]?\s++|[\n\u3002\uff01\uff1f]\s*+|\\n|\",\"")
_UNSPACED = "\u0e00-\u0eff\u2e80-\u9fff"
_WORD = re.compile(rf"[{_UNSPACED}]{{1,2}}|[^\s{_UNSPACED}]{{1,20}}")


class TextWindows(NamedTuple):
    pages: list[Span]
    """As long as the model can read, so that they keep the context."""
    sentences: list[Span]
    """Short enough that a request is not drowned by what is around it."""
    runs_on: bool
    """Whether it goes on for much of a page with no stop."""


def windows_of(text: str, fits: Callable[[str], bool]) -> TextWindows:
    """`fits` says whether the model reads all of a text. No window is blank."""
    sentences = [span for sentence in _sentences(text) for span in _pages(text, *sentence, fits)]
    runs_on = any(end - start > _RUN_ON for start, end in pairwise([0, *_sentence_ends(text)]))
    return TextWindows(list(_pages(text, 0, len(text), fits)), sentences, runs_on)


def _sentences(text: str) -> Iterator[Span]:
    start = 0
    for end in _sentence_ends(text):
        words = [word.span() for word in _WORD.finditer(text, start, end)]
        size = next((size for longest, size in _PHRASES if len(words) > longest), len(words))
        if words:
            for first in (*range(0, len(words) - size, size // 2 or 1), len(words) - size):  # they overlap by half
                yield words[first][0], words[first + size - 1][1]
        start = end


def _sentence_ends(text: str) -> list[int]:
    return [*(found.end() for found in _SENTENCE_END.finditer(text)), len(text)]


def _pages(text: str, start: int, end: int, fits: Callable[[str], bool]) -> Iterator[Span]:
    """Halve a stretch until its parts fit: at a sentence's end if one is near the middle, or else at a space."""
    part = text[start:end]
    if not part.strip():
        return
    if len(part) <= _SHORTEST_PAGE or fits(part):
        yield start, end
        return
    middle = len(part) // 2
    for cuts in (_sentence_ends(part), [word.end() for word in _WORD.finditer(part)], [middle]):
        cut = min(cuts, key=lambda at: abs(at - middle))
        if abs(cut - middle) <= middle // 2:
            break
    yield from _pages(text, start, start + cut, fits)
    yield from _pages(text, start + cut, end, fits)


def likely(options: int) -> float:
    """The confidence, halfway from a guess to certainty, at which a window is never taken for filler."""
    return (1 + 1 / options) / 2


def too_long(name: str, text: str, limit: int = LONGEST_TEXT) -> Proposal:
    detail = f"{name} has {len(text):,} characters, and it reads up to {limit:,}"
    return declined(f"{detail}; for documents, use OnSections")


def disagreement(name: str, one: tuple[Span, Proposal], other: tuple[Span, Proposal]) -> Proposal:
    first, second = (
        f"characters {start} to {end} say {show(proposal.value)}"
        for (start, end), proposal in sorted([one, other], key=lambda read: read[0])
    )
    return declined(f"the parts of {name} disagree: {first}, and {second}")


def declined(detail: str) -> Proposal:
    return Proposal(failure=Objection("declined", detail))


def what_was_read(name: str, text: str, windows: TextWindows, decisive: Span) -> str:
    count = len(windows.pages) + len(windows.sentences)
    read = f"it read all {len(text):,} characters of {name} in {count} windows"
    return read if decisive == (0, len(text)) else f"{read}, and goes by characters {decisive[0]} to {decisive[1]}"
