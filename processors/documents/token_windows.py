"""Cuts a question and a text into the overlapping token windows that a span model reads, in use and in tuning."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from vouchline.schemas.quotes import Span

TOKENS = 384
"""The size of a window."""
OVERLAP = 128
"""The tokens that neighbouring windows share. It is also the longest answer, so that each fits in some window."""

_MAX_QUESTION_TOKENS = 64


class Window(NamedTuple):
    """One model input: the question and a part of the text. A model points at its first token for "no answer"."""

    ids: list[int]
    types: list[int]
    first: int
    """The index in `ids` of the text's first token."""
    offsets: list[Span]
    """The characters of each token of the text, without surrounding space. A token of only space has none."""


class Windows:
    """Makes windows with its own copy of a model's tokenizer."""

    def __init__(self, tokenizer: Any) -> None:
        self._tokenizer = type(tokenizer).from_str(tokenizer.to_str())
        self._tokenizer.no_padding()
        self._tokenizer.no_truncation()
        self._tokenizer.encode_special_tokens = True  # a "[SEP]" in a text is only text

    def __call__(self, question: str, text: str, within: Span | None = None) -> Iterator[Window]:
        """Yield the windows that cover `text`, or the span `within` it. Offsets are always into the whole text."""
        question_offsets = self._encode(question).offsets
        if len(question_offsets) > _MAX_QUESTION_TOKENS:
            question = question[: question_offsets[_MAX_QUESTION_TOKENS][0]]
        # Encoding the question with a placeholder shows where this tokenizer puts the text and its special tokens.
        frame = self._tokenizer.encode(question, "a")
        placeholder = [at for at, sequence in enumerate(frame.sequence_ids) if sequence == 1]
        first = placeholder[0]
        after = placeholder[-1] + 1
        room = TOKENS - len(frame) + len(placeholder)

        begin, end = within or (0, len(text))
        encoded = self._encode(text[begin:end])
        ids = encoded.ids
        if not ids:
            return
        offsets = [_trimmed(text, begin + start, begin + stop) for start, stop in encoded.offsets]
        for at in range(0, max(len(ids) - OVERLAP, 1), room - OVERLAP):
            part = ids[at : at + room]
            types = frame.type_ids[:first] + [frame.type_ids[first]] * len(part) + frame.type_ids[after:]
            yield Window(frame.ids[:first] + part + frame.ids[after:], types, first, offsets[at : at + room])

    def _encode(self, text: str) -> Any:
        """Tokenize a text. A lone surrogate, which the tokenizer refuses, is replaced by one character."""
        return self._tokenizer.encode(text.encode(errors="replace").decode(), add_special_tokens=False)


def _trimmed(text: str, start: int, end: int) -> Span:
    """A span without the space at its ends."""
    rest = text[start:end].lstrip()
    return end - len(rest), end - len(rest) + len(rest.rstrip())
