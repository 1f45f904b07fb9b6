"""Keeping the values of sensitive fields and facts out of text that leaves the trace."""

import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from datetime import datetime
from typing import Any

from vouchline.schemas.values import plain, show

MASK = "***"
_SHORTEST, _DISTINCT, _LONGEST = 3, 8, 200
"""Characters of a value. From the second on, it is no accident even inside a word."""
_GAPS = re.compile(r"[\s-]+")
_AS_SAID = r"""(?:'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*"|.*?)(?=, \w+ = |\); |\)?$)"""


class Mask:
    """`reads` gives what each part reads. In the methods, `facts` hold the values to hide."""

    def __init__(self, names: Iterable[str] = (), reads: Mapping[str, Iterable[str]] = {}) -> None:
        self.names = frozenset(names)
        self.resting = set(self.names)
        """With all the parts that rest on them."""
        while more := {name for name in reads.keys() - self.resting if not self.resting.isdisjoint(reads[name])}:
            self.resting |= more

    def said(self, facts: Mapping[str, Any], name: str) -> str:
        """A fact as it reads in a reason."""
        if not self.names:
            return f"{name} = {show(facts[name])}"
        value = None if name in self.names else plain(facts[name])
        hidden = self.over(facts, {name: value})[name]
        return f"{name} = {MASK if hidden == MASK else show(facts[name] if hidden == value else hidden)}"

    def unsaid(self, reason: str) -> str:
        """A reason that was written with no mask. It goes by names, as a trace may spell the values another way."""
        for name in sorted(self.names):
            reason = re.sub(rf"\b({re.escape(name)} = ){_AS_SAID}", rf"\1{MASK}", reason)
        return reason

    def over(self, facts: Mapping[str, Any], values: Mapping[str, Any]) -> dict[str, Any]:
        """JSON by name. An equal number is a copy only in a part that rests on something sensitive."""
        secrets = self._secrets(facts)
        return {
            name: MASK if name in self.names else _without(value, secrets, name in self.resting)
            for name, value in values.items()
        }

    def within(self, facts: Mapping[str, Any], value: Any) -> Any:
        """JSON, with any sensitive value that stands in its text replaced."""
        return _without(value, self._secrets(facts), False)

    def _secrets(self, facts: Mapping[str, Any]) -> list[str]:
        texts = {text for name in self.names & facts.keys() for text in _texts(facts[name])}
        texts = {text for text in texts if len(_GAPS.sub("", text)) >= _SHORTEST}
        return sorted(texts | {repr(text)[1:-1] for text in texts}, key=lambda text: (-len(text), text))


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, datetime):
        yield str(value)
    with suppress(ValueError):
        value = plain(value)
    if isinstance(value, dict | list):
        yield from (text for item in (value.values() if isinstance(value, dict) else value) for text in _texts(item))
    elif value is not None and not isinstance(value, bool):
        yield _spelt(value)


def _spelt(value: Any) -> str:
    return str(value).removesuffix(".0") if isinstance(value, float) else str(value)


def _without(value: Any, secrets: list[str], numbers: bool) -> Any:
    if isinstance(value, dict):
        return {_without(key, secrets, numbers): _without(item, secrets, numbers) for key, item in value.items()}
    if isinstance(value, list):
        return [_without(item, secrets, numbers) for item in value]
    if not isinstance(value, str):
        return MASK if numbers and type(value) in (int, float) and _spelt(value) in secrets else value
    folded = _GAPS.sub("", value).lower()
    for secret in secrets:
        if len(secret) > _LONGEST:
            value = value.replace(secret, MASK)
        elif (bare := _GAPS.sub("", secret).lower()) in folded:
            spaced = r"[\s-]*".join(map(re.escape, bare))
            pattern = spaced if len(bare) >= _DISTINCT else rf"(?<![a-z0-9]){spaced}(?![a-z0-9])"
            value = re.sub(pattern, MASK, value, flags=re.IGNORECASE)
    return "…".join(_without_start(piece, secrets) for piece in value.split("…")) if "…" in value else value


def _without_start(clipped: str, secrets: list[str]) -> str:
    """A message may have been cut short in the middle of a value."""
    for secret in secrets:
        at = clipped.find(secret[:_DISTINCT], max(len(clipped) - len(secret), 0))
        if at >= 0 and secret.startswith(clipped[at:]):
            return clipped[:at] + MASK
    return clipped
