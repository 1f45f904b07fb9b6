"""Splitting a text into the stretches that answers quote and those between, for highlighting."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import pairwise
from typing import Any, NamedTuple

from vouchline.processors.audit.explain import Explanation
from vouchline.processors.quoting.grounding import locate
from vouchline.schemas.quotes import Quote, Span

_MAX_WHOLE_TEXT = 4000
"""A text with more characters than this is shortened."""
_CONTEXT = 240
"""How many characters of a shortened text are kept on each side of a quote."""


class Stretch(NamedTuple):
    """A piece of a text, and the questions whose answers quote it."""

    text: str
    cited_by: list[str]


class _Citation(NamedTuple):
    start: int
    end: int
    question: str


def highlighted(story: Explanation) -> dict[str, list[Stretch]]:
    """The stretches of each quoted text, by its name. Of a long text, what is far from any quote is left out."""
    texts = story.event | {name: part.value for name, part in story.parts.items() if part.ran}
    citations: dict[str, list[_Citation]] = defaultdict(list)
    for revision in story.revisions:
        for question, answer in revision.items():
            for quote in answer.evidence:
                source = quote.of or ""
                text = texts.get(source)
                span = _span_of(quote, text) if isinstance(text, str) else None
                if span:
                    citations[source].append(_Citation(*span, question))
    return {source: list(_stretches(texts[source], cited)) for source, cited in citations.items()}


def _span_of(quote: Quote[Any], text: str) -> Span | None:
    """Masking a sensitive value moves the text after it, so a quote may have to be searched for."""
    if text[quote.start : quote.end] == quote.text:
        return quote.start, quote.end
    return locate(quote.text, text)


def _stretches(text: str, citations: list[_Citation]) -> Iterator[Stretch]:
    edges = {0, len(text), *(cited.start for cited in citations), *(cited.end for cited in citations)}
    for start, end in pairwise(sorted(edges)):
        questions = list(dict.fromkeys(cited.question for cited in citations if cited.start <= start < cited.end))
        if questions or len(text) <= _MAX_WHOLE_TEXT or end - start <= 3 * _CONTEXT:
            yield Stretch(text[start:end], questions)
        else:
            after_quote = text[start : start + _CONTEXT] if start else ""
            before_quote = text[end - _CONTEXT : end] if end < len(text) else ""
            yield Stretch(f"{after_quote} […] {before_quote}", [])
