"""Extractors as fallbacks of one another. No reading is taken on trust."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from functools import cached_property
from typing import Any, Self

from vouchline.processors.protocols.decider import (
    Objection,
    Proposal,
    Row,
    State,
    Task,
    fingerprint_of,
    is_remote,
    spent_by,
    warm,
)
from vouchline.processors.protocols.extractor import Learner, Marked, Reading, Wanted
from vouchline.processors.quoting.grounding import cuts_amount, flaw, folded, locate, occurrences
from vouchline.processors.quoting.patterns import Function, Pattern
from vouchline.processors.quoting.prompt_injection import STEERED, without_instructions
from vouchline.schemas.errors import Unavailable
from vouchline.schemas.quotes import NOT_STATED, Quote, Span
from vouchline.schemas.values import show

_LONG = 80


def extractors_of(given: Any) -> tuple[Any, ...]:
    """Raises ValueError."""
    found: list[Any] = []
    for one in given if isinstance(given, list | tuple) else [given]:
        try:
            if isinstance(one, str | re.Pattern):
                found.append(Pattern(re.compile(one)))
                continue
        except re.error as error:
            raise ValueError(f"{one!r} is no regular expression: {error}") from None
        if isinstance(one, type) or not (hasattr(one, "extract") or callable(one)):
            raise ValueError("an extractor is a pattern, a function of the text, or such as Tagger() or SpanModel()")
        found.append(one if hasattr(one, "extract") else Function(one))
    if not found:
        raise ValueError("it names no extractor")
    return tuple(found)


@dataclass(frozen=True)
class Chain:
    """The decider of a span, and the producer of an extracted fact. The next is tried until one is `sure`."""

    extractors: tuple[Any, ...]
    wanted: Wanted
    source: str
    sure: float = 0.5
    masks = True

    @cached_property
    def _prints(self) -> list[str]:
        return [one.fingerprint for one in self.extractors]

    @property
    def fingerprint(self) -> str:
        return fingerprint_of("extractors", self._prints, self.wanted.about, self.wanted.locale, self.sure)

    @property
    def remote(self) -> bool:
        return any(map(is_remote, self.extractors))

    @property
    def pure(self) -> bool:
        return all(getattr(one, "pure", False) for one in self.extractors)

    @property
    def trains(self) -> bool:
        return any(isinstance(one, Learner) for one in self.extractors)

    def warm(self) -> None:
        warm(*self.extractors)

    def train(self, task: Task | None, rows: Sequence[Row], answers: Sequence[Any]) -> State:
        examples = [self._marked(row[self.source] or "", answer) for row, answer in zip(rows, answers, strict=True)]
        return {
            "states": [one.train(self.wanted, examples) if isinstance(one, Learner) else {} for one in self.extractors]
        }

    def _marked(self, text: str, answer: Any) -> Marked:
        if answer == NOT_STATED:
            return Marked(text, [], [])
        texts = [answer["text"], *answer.get("also", ())]
        spans = (
            [(answer["start"], answer["end"])] if "start" in answer else [s for t in texts for s in _places(t, text)]
        )
        return Marked(text, texts, spans)

    def restore(self, task: Task | None, state: State) -> Self:
        pairs = zip(self.extractors, state["states"], strict=True)
        return replace(
            self, extractors=tuple(x.restore(self.wanted, s) if isinstance(x, Learner) else x for x, s in pairs)
        )

    def propose(self, task: Task, rows: Sequence[Row]) -> list[Proposal]:
        wanted = replace(self.wanted, feedback=task.feedback, allowance=task.allowance)
        return [self.read(row[self.source] or "", (task.masked or row)[self.source] or "", wanted) for row in rows]

    def read(self, text: str, shown: str, wanted: Wanted) -> Proposal:
        """`shown` is the text as a service may see it. The value is a quote as JSON, or "not stated"."""
        tried: list[Proposal] = []
        for extractor, by in zip(self.extractors, self._prints, strict=True):
            seen = shown if is_remote(extractor) else text
            proposal = _vetted(_attempt(extractor, wanted, seen), wanted, text, seen)
            if not proposal.failure and (calm := without_instructions(seen)) != seen:
                again = _vetted(_attempt(extractor, wanted, calm), wanted, text, seen)
                proposal = replace(proposal, spent=proposal.spent + again.spent)
                if again.failure or _said(again, wanted) != _said(proposal, wanted):
                    proposal = replace(proposal, failure=Objection("steered", STEERED))
            tried.append(replace(proposal, by=by))
            if self._is_sure(tried[-1]) or (proposal.failure and proposal.failure.kind == "steered"):
                break
        return replace(self._chosen(tried), parts=tuple(tried) if tried[1:] else (), spent=spent_by(tried))

    def _is_sure(self, proposal: Proposal) -> bool:
        known = self.sure if proposal.confidence is None else proposal.confidence
        return not proposal.failure and proposal.value != NOT_STATED and known >= self.sure

    def _chosen(self, tried: list[Proposal]) -> Proposal:
        """That it is not stated stands only if no extractor found something, or failed."""
        last, failed = tried[-1], [one for one in tried if one.failure]
        if self._is_sure(last) or (last.failure and last.failure.kind == "steered"):
            return last
        quoting = [one for one in tried if not one.failure and one.value != NOT_STATED]
        return max(quoting, key=lambda one: one.confidence or 0) if quoting else next(iter(failed), last)


def _places(label: str, text: str) -> Iterable[Span]:
    """A long label is mostly a copy, and to compile a pattern for it would be most of a fit's time."""
    start = text.find(label) if len(label) > _LONG else -1
    return [(start, start + len(label))] if start >= 0 else occurrences(label, text)


def _attempt(extractor: Any, wanted: Wanted, text: str) -> Reading:
    try:
        reading: Reading = extractor.extract(wanted, text) if text.strip() else Reading(None, 1.0)
        if not (isinstance(reading, Reading) and 0 <= (reading.confidence or 0) <= 1):
            raise TypeError("it gave no Reading with a confidence from 0 to 1")
    except Unavailable:
        raise
    except Exception as error:
        return Reading(failure=Objection("unavailable", f"it raised {type(error).__name__}: {error}"))
    return reading


def _vetted(reading: Reading, wanted: Wanted, text: str, seen: str) -> Proposal:
    proposal = Proposal(NOT_STATED.value, reading.confidence, spent=reading.spent, sections=reading.sections)
    if reading.failure or (quote := reading.quote) is None:
        return replace(proposal, value=None, failure=reading.failure) if reading.failure else proposal
    if seen is not text and (span := locate(quote.text, text)):
        quote = Quote.at(text, *span)
    elif (
        quote.start >= 0
        and folded(text[quote.start : quote.end]) == folded(quote.text) != ""
        and quote.end <= len(text)
    ):
        quote = Quote.at(text, quote.start, quote.end)
    value = {"text": quote.text, "start": quote.start, "end": quote.end}
    if why := flaw(value, text):
        return replace(proposal, value=value, failure=Objection("no such quote", why))
    try:
        wanted.parse(quote.text)
        if wanted.type in (int, float, Decimal) and cuts_amount(text, quote.start, quote.end, wanted.locale):
            raise ValueError(f"{show(quote.text)} leaves out the sign, the scale or some digits of its number")
    except ValueError as error:
        return replace(proposal, value=value, failure=Objection("unreadable", str(error)))
    return replace(proposal, value=value)


def _said(proposal: Proposal, wanted: Wanted) -> Any:
    return wanted.parse(proposal.value["text"]) if isinstance(proposal.value, dict) else None
