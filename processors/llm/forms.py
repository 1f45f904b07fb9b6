"""Asking a language model for a form or a list of labels in one reply, and how sure it was of each field."""

import json
import math
import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from vouchline.processors.llm.chat import quoted
from vouchline.processors.llm.logprobs import Token, score
from vouchline.processors.protocols.decider import Objection, Proposal, Task
from vouchline.processors.protocols.proposals import field_proposal
from vouchline.schemas.answers.base import FormField
from vouchline.schemas.values import plain

# These are in no fingerprint, so a change would shift answers under promises that were calibrated before it.
_FORM = "The answer is a JSON object with these fields:"
_LABELS = "The answer is a JSON list, which may be empty, of all these values that apply, each shown with its meaning:"

_ANSWER = re.compile(r'"answer"\s*:\s*')
_BETWEEN = re.compile(r"[\s,:]*")
_decode = json.JSONDecoder().raw_decode


class _Member(NamedTuple):
    """A key of a JSON object with its value. The offsets count bytes."""

    key: str
    value: Any
    key_start: int
    start: int
    end: int


def describe(task: Task) -> list[str]:
    """The lines of the prompt that say what the answer consists of."""
    if fields := task.kind.fields:
        return [_FORM, *(f"{quoted(one.key)}: {one.wording}" for one in fields)]
    return [_LABELS, *(f"{quoted(option)}: {task.meaning(option)}" for option in task.options)]


def composite_proposal(task: Task, answer: Any, tokens: Sequence[Token]) -> Proposal:
    """The model's `answer` once it is validated, or a failure that lists what is wrong with it.

    The confidence is the product of the fields'.
    """
    given = plain(answer)
    try:
        value = task.kind.admit(given)
    except ValueError as error:
        return Proposal(given, failure=Objection("unreadable", str(error)))
    text = b"".join(token.text for token in tokens).decode("latin-1")  # which keeps the offsets of bytes
    written = _answer_in(text, given)
    if not task.kind.fields:
        return Proposal(value, _chance_of(written, tokens) if written else None)
    members = {member.key: member for member in _members(text, written.start)} if written else {}
    parts = tuple(
        _scored(field, member, tokens)
        for field in task.kind.fields
        if (member := members.get(field.key) or members.get(field.name))
    )
    # A field that was left to its default has no tokens, and so no confidence.
    confidences = [part.confidence for part in parts if part.confidence is not None]
    confidence = math.prod(confidences) if len(confidences) == len(task.kind.fields) else None
    return Proposal(task.kind.typed(value), confidence, parts=parts)


def _answer_in(text: str, answer: Any) -> _Member | None:
    """Where the tokens spell the answer. The last place is taken, as thinking may come before it."""
    for key in reversed(list(_ANSWER.finditer(text))):
        try:
            value, end = _value_at(text, key.end())
        except ValueError:
            continue
        if value == answer:
            return _Member("answer", value, key.start(), key.end(), end)
    return None


def _value_at(text: str, start: int) -> tuple[Any, int]:
    _, end = _decode(text, start)
    return json.loads(text[start:end].encode("latin-1")), end


def _members(text: str, opening: int) -> Iterator[_Member]:
    """The members of the valid JSON object whose brace is at `opening`."""

    def skip(at: int) -> int:
        between = _BETWEEN.match(text, at)
        return between.end() if between else at

    key_start = skip(opening + 1)
    while text[key_start] != "}":
        key, key_end = _value_at(text, key_start)
        start = skip(key_end)
        value, end = _value_at(text, start)
        yield _Member(key, value, key_start, start, end)
        key_start = skip(end)


def _scored(field: FormField, member: _Member, tokens: Sequence[Token]) -> Proposal:
    options = field.kind.options if field.kind and field.kind.is_one_option else ()
    options += (None,) if options and field.nullable else ()
    if member.value in options:
        own = _overlapping(tokens, member.key_start, member.end + 1)
        if scores := score(own, member.key, member.value, options):
            return field_proposal(field.name, member.value, scores[member.value], scores)
    return field_proposal(field.name, member.value, _chance_of(member, tokens), {})


def _chance_of(member: _Member, tokens: Sequence[Token]) -> float:
    """The product of the chances of the value's tokens. Tokens that differ only in white space count as one."""
    chance = 1.0
    for token in _overlapping(tokens, member.start, member.end):
        bare = b"".join(token.text.split())
        logprobs = {**token.top, token.text: token.logprob}
        alike = (logprob for text, logprob in logprobs.items() if b"".join(text.split()) == bare)
        chance *= min(sum(math.exp(min(logprob, 0.0)) for logprob in alike), 1.0)
    return chance


def _overlapping(tokens: Sequence[Token], start: int, end: int) -> list[Token]:
    found, at = [], 0
    for token in tokens:
        if at < end and at + len(token.text) > start:
            found.append(token)
        at += len(token.text)
    return found
