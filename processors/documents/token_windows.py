"""A question and a text as the overlapping windows that a span model reads, in use and in tuning alike."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from vouchline.schemas.quotes import Span

TOKENS = 384
OVERLAP = 128
"""Also the longest answer, in tokens, so that each lies whole in some window."""

_QUESTION = 64


class Window(NamedTuple):
    """Pointing at its first token says that it has no answer."""

    ids: list[int]
    types: list[int]
    first: int
    """Where the text's tokens begin."""
    offsets: list[Span]
    """Of each of those, without the space that some tokenizers count in. One that is all space is empty."""


class Windows:
    def __init__(self, tokenizer: Any) -> None:
        self._tokenizer = type(tokenizer).from_str(tokenizer.to_str())
        self._tokenizer.no_padding()
        self._tokenizer.no_truncation()
        self._tokenizer.encode_special_tokens = True  # a "[SEP]" in a text is only text

    def __call__(self, question: str, text: str, within: Span | None = None) -> Iterator[Window]:
        """Offsets are into all of `text`."""
        asked = self._encode(question).offsets
        frame = self._tokenizer.encode(question[: asked[_QUESTION][0]] if asked[_QUESTION:] else question, "a")
        inside = [at for at, sequence in enumerate(frame.sequence_ids) if sequence == 1]
        first, after = inside[0], inside[-1] + 1
        begin, end = within or (0, len(text))
        encoded, room = self._encode(text[begin:end]), TOKENS - len(frame) + len(inside)
        ids, offsets = encoded.ids, [_trimmed(text, begin + a, begin + b) for a, b in encoded.offsets]
        for at in range(0, max(len(ids) - OVERLAP, 1) if ids else 0, room - OVERLAP):
            some = ids[at : at + room]
            types = frame.type_ids[:first] + [frame.type_ids[first]] * len(some) + frame.type_ids[after:]
            yield Window(frame.ids[:first] + some + frame.ids[after:], types, first, offsets[at : at + room])

    def _encode(self, text: str) -> Any:
        """A lone surrogate, which the tokenizer refuses, becomes one other character."""
        return self._tokenizer.encode(text.encode(errors="replace").decode(), add_special_tokens=False)


def _trimmed(text: str, start: int, end: int) -> Span:
    rest = text[start:end].lstrip()
    return end - len(rest), end - len(rest) + len(rest.rstrip())
