"""Works out how likely each option was, from the probabilities of the tokens that spell a model's answer."""

import json
import math
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple


class Token(NamedTuple):
    """One token of a reply."""

    text: bytes
    """Bytes, because a token may hold part of a character."""
    logprob: float
    top: Mapping[bytes, float]
    """The logprobs of the likeliest tokens at this place, whether or not the schema allows them."""


class _Alternative(NamedTuple):
    """A token that the model could have written instead."""

    written: bytes | None
    """The value as it would read up to the end of this token. None if the token would break the field's key."""
    chance: float


class _Step(NamedTuple):
    """One token of the answer."""

    written: bytes
    """The value up to the end of this token."""
    chance: float
    alternatives: list[_Alternative]


def score(tokens: Sequence[Token], field: str, value: Any, options: Sequence[Any]) -> dict[Any, float]:
    """For each option, the chance that the model would have put it in `field` of its JSON reply, which holds `value`.

    The chances are renormalised over the options. With no options, the result has only `value`, with the product
    of its tokens' probabilities. It is empty if the tokens do not tell.
    """
    steps = list(_steps(tokens, field, value))
    if not steps or not all(step.chance for step in steps):
        return {}
    if not options:
        return {value: math.prod(step.chance for step in steps if step.written != b'"')}
    spellings = {option: _spellings(option) for option in options}  # of the options that are still possible
    scores = dict.fromkeys(options, 0.0)
    path_chance = 1.0  # of following the reply up to this token
    for step in steps:
        remaining = _still_possible(step.written, spellings)
        stay, leave = _branch_chances(step, spellings, remaining)
        total = stay + sum(leave.values())
        for option, chance in leave.items():
            scores[option] += path_chance * chance / total
        path_chance *= stay / total
        spellings = {option: spellings[option] for option in remaining}
    scores[value] = min(scores[value] + path_chance, 1.0)
    return scores


def _branch_chances(
    step: _Step, spellings: Mapping[Any, set[bytes]], remaining: list[Any]
) -> tuple[float, dict[Any, float]]:
    """At one token, the chance of staying on the reply's path, and the chance of leaving it for each option."""
    stay = step.chance
    leave: dict[Any, float] = {}
    for written, chance in step.alternatives:
        possible = [] if written is None else _still_possible(written, spellings)
        if possible == remaining:
            stay += chance
        elif len(possible) < len(spellings):
            # What would have followed this token is unknown, so the options that it allows share equally.
            for option in possible:
                leave[option] = leave.get(option, 0.0) + chance / len(possible)
    # An option that no listed token leads to gets the most it can have, or a short list would look like certainty.
    unlisted = [option for option in spellings if option not in leave and option not in remaining]
    listed = [step.chance, *(alternative.chance for alternative in step.alternatives)]
    for option in unlisted:
        leave[option] = min(*listed, max(1 - sum(listed), 0.0) / len(unlisted))
    return stay, leave


def _steps(tokens: Sequence[Token], field: str, value: Any) -> Iterator[_Step]:
    """Yield the tokens that spell `value` in `field`. There are none if the tokens do not hold it."""
    # The tokens may begin with thinking that the reply's content leaves out, so the last key among them is taken.
    text = b"".join(token.text for token in tokens)
    key = re.compile(rb'"%b"\s*:\s*' % re.escape(field.encode()))
    matches = list(key.finditer(text))
    if not matches:
        return
    key_start, start = matches[-1].span()
    ends = [start + len(spelling) for spelling in _spellings(value) if text.startswith(spelling, start)]
    if not ends:
        return
    end = max(ends)
    if not isinstance(value, str):
        end += 1  # only the next character tells a 1 from a 10

    def value_with(at: int, token: bytes) -> bytes | None:
        """The value so far, had `token` been written at `at`."""
        whole = text[:at] + token
        found = key.match(whole, key_start)
        return whole[found.end() :] if found else None

    at = 0
    for token in tokens:
        if at < end and at + len(token.text) > start:
            alternatives = [
                _Alternative(value_with(at, other), _chance(logprob))
                for other, logprob in token.top.items()
                if other != token.text
            ]
            yield _Step(text[start : at + len(token.text)], _chance(token.logprob), alternatives)
        at += len(token.text)


def _still_possible(written: bytes, by_option: Mapping[Any, set[bytes]]) -> list[Any]:
    """The options that a value beginning with `written` can still turn out to be."""

    def fits(spelling: bytes) -> bool:
        return spelling.startswith(written) or (written.startswith(spelling) and written[len(spelling)] in b",} \t\r\n")

    return [option for option, spellings in by_option.items() if any(map(fits, spellings))]


def _spellings(value: Any) -> set[bytes]:
    """The ways to write a value in JSON: with or without escapes, and a whole float with or without ".0"."""
    forms = [value, int(value)] if isinstance(value, float) and value.is_integer() else [value]
    return {json.dumps(form, ensure_ascii=escaped).encode() for form in forms for escaped in (False, True)}


def _chance(logprob: float) -> float:
    return math.exp(min(logprob, 0.0))
