"""How likely each option was, from the probabilities of the tokens that spell an answer."""

import json
import math
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple


class Token(NamedTuple):
    text: bytes
    """Bytes, because a token may hold part of a character."""
    logprob: float
    top: Mapping[bytes, float]
    """The logprobs of the likeliest tokens at this place, whether or not the schema allows them."""


class _Step(NamedTuple):
    """A token of the answer. It and its rivals are each given as the whole value up to their end."""

    taken: bytes
    chance: float
    rivals: list[tuple[bytes | None, float]]


def score(tokens: Sequence[Token], field: str, value: Any, options: Sequence[Any]) -> dict[Any, float]:
    """By option, the chance that `field` of the JSON reply would hold it. Empty if the tokens do not tell.

    With no options, it is the chance of the tokens of `value`.
    """
    steps = list(_steps(tokens, field, value))
    if not steps or not all(step.chance for step in steps):
        return {}
    if not options:
        return {value: math.prod(step.chance for step in steps if step.taken != b'"')}
    spelled = {option: _spellings(option) for option in options}
    scores, reach = dict.fromkeys(options, 0.0), 1.0
    for step in steps:
        going_on = _fitting(step.taken, spelled)
        stay, leave = _shares(step, spelled, going_on)
        total = stay + sum(leave.values())
        for option, share in leave.items():
            scores[option] += reach * share / total
        reach *= stay / total
        spelled = {option: spelled[option] for option in going_on}
    scores[value] = min(scores[value] + reach, 1.0)
    return scores


def _shares(step: _Step, spelled: Mapping[Any, set[bytes]], going_on: list[Any]) -> tuple[float, dict[Any, float]]:
    """The chance of going the way the reply went, and of turning off to each option."""
    stay, leave = step.chance, dict[Any, float]()
    for written, chance in step.rivals:
        fitting = [] if written is None else _fitting(written, spelled)
        if fitting == going_on:
            stay += chance
        elif len(fitting) < len(spelled):
            # What would have followed a token that was not taken is unknown, so its options share alike.
            for option in fitting:
                leave[option] = leave.get(option, 0.0) + chance / len(fitting)
    # An option that is not listed gets the most it can have, or a short list would look like certainty.
    unlisted = [option for option in spelled if option not in leave and option not in going_on]
    listed = [step.chance, *(chance for _, chance in step.rivals)]
    for option in unlisted:
        leave[option] = min(*listed, max(1 - sum(listed), 0.0) / len(unlisted))
    return stay, leave


def _steps(tokens: Sequence[Token], field: str, value: Any) -> Iterator[_Step]:
    # The tokens may begin with thinking that the reply's content leaves out, so the search is in them, from the end.
    text, key = b"".join(token.text for token in tokens), re.compile(rb'"%b"\s*:\s*' % re.escape(field.encode()))
    if not (keys := list(key.finditer(text))):
        return
    origin, start = keys[-1].span()
    ends = [start + len(spelling) for spelling in _spellings(value) if text.startswith(spelling, start)]
    if not ends:
        return
    end = max(ends) + (not isinstance(value, str))  # only what follows a 1 tells it from a 10

    def written(at: int, token: bytes) -> bytes | None:
        found = key.match(whole := text[:at] + token, origin)
        return whole[found.end() :] if found else None

    at = 0
    for token in tokens:
        if at < end and at + len(token.text) > start:
            rivals = [(written(at, other), _chance(log)) for other, log in token.top.items() if other != token.text]
            yield _Step(text[start : at + len(token.text)], _chance(token.logprob), rivals)
        at += len(token.text)


def _fitting(written: bytes, spelled: Mapping[Any, set[bytes]]) -> list[Any]:
    """The options that a value which begins so can still become."""

    def fits(spelling: bytes) -> bool:
        return spelling.startswith(written) or (written.startswith(spelling) and written[len(spelling)] in b",} \t\r\n")

    return [option for option, spellings in spelled.items() if any(map(fits, spellings))]


def _spellings(value: Any) -> set[bytes]:
    forms = [value, int(value)] if isinstance(value, float) and value.is_integer() else [value]
    return {json.dumps(form, ensure_ascii=escaped).encode() for form in forms for escaped in (False, True)}


def _chance(logprob: float) -> float:
    return math.exp(min(logprob, 0.0))
