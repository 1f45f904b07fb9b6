"""A text with its quotes marked."""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

from vouchline.processors.audit.explain import Explanation
from vouchline.processors.quoting.grounding import locate
from vouchline.schemas.quotes import Span

_WHOLE, _AROUND = 4000, 240


class Stretch(NamedTuple):
    text: str
    cited_by: list[str]


def highlighted(story: Explanation) -> dict[str, list[Stretch]]:
    """By each text that an answer quotes. Of a long one, what lies far from any quote is left out."""
    texts = story.event | {name: part.value for name, part in story.parts.items() if part.ran}
    marks: dict[str, list[tuple[Span, str]]] = {}
    for question, answer in (item for revision in story.revisions for item in revision.items()):
        for quote in (one for one in answer.evidence if isinstance(texts.get(one.of or ""), str)):
            text = texts[source := quote.of or ""]
            # A mask in the text moves what follows it.
            in_place = text[quote.start : quote.end] == quote.text
            if span := (quote.start, quote.end) if in_place else locate(quote.text, text):
                marks.setdefault(source, []).append((span, question))
    return {source: list(_stretches(texts[source], found)) for source, found in marks.items()}


def _stretches(text: str, marks: list[tuple[Span, str]]) -> Iterator[Stretch]:
    for start, end in pairwise(sorted({0, len(text), *(edge for span, _ in marks for edge in span)})):
        names = list(dict.fromkeys(name for span, name in marks if span[0] <= start < span[1]))
        if names or len(text) <= _WHOLE or end - start <= 3 * _AROUND:
            yield Stretch(text[start:end], names)
        else:
            after = text[start : start + _AROUND] if start else ""
            before = text[end - _AROUND : end] if end < len(text) else ""
            yield Stretch(f"{after} […] {before}", [])
