"""Keeping the values of sensitive fields and facts out of text that leaves the trace."""

import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from typing import Any

from vouchline.schemas.values import plain, show

MASK = "***"
_SHORTEST, _LONGEST = 3, 200
_GAPS = re.compile(r"[\s-]+")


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
        if name in self.names:
            return f"{name} = {MASK}"
        value = plain(facts[name])
        return f"{name} = {show(facts[name] if (hidden := self.within(facts, value)) == value else hidden)}"

    def unsaid(self, facts: Mapping[str, Any], reason: str) -> str:
        for name in self.names & facts.keys():
            reason = reason.replace(f"{name} = {show(facts[name])}", f"{name} = {MASK}")
        return reason

    def over(self, facts: Mapping[str, Any], values: Mapping[str, Any]) -> dict[str, Any]:
        return {name: MASK if name in self.names else self.within(facts, value) for name, value in values.items()}

    def within(self, facts: Mapping[str, Any], value: Any) -> Any:
        """JSON, with any sensitive value that stands in its text replaced."""
        secrets = {text for name in self.names & facts.keys() for text in _texts(facts[name])}
        return _without(value, sorted(secrets, key=lambda text: (-len(text), text))) if secrets else value

    def failure(self, part: str, why: str) -> str:
        """An error's message may spell a value in any way, so it is left out. That of `Abstain` is the author's."""
        return why.partition(":")[0] if part in self.resting and not why.startswith("has no result") else why


def _texts(value: Any) -> Iterator[str]:
    with suppress(ValueError):
        value = plain(value)
    if isinstance(value, dict | list):
        yield from (text for item in (value.values() if isinstance(value, dict) else value) for text in _texts(item))
    elif value is not None and not isinstance(value, bool) and len(_GAPS.sub("", str(value))) >= _SHORTEST:
        yield str(value)


def _without(value: Any, secrets: list[str]) -> Any:
    if isinstance(value, dict):
        return {key: _without(item, secrets) for key, item in value.items()}
    if isinstance(value, list):
        return [_without(item, secrets) for item in value]
    if not isinstance(value, str):
        return value
    folded = _GAPS.sub("", value).lower()
    for secret in secrets:
        if len(secret) > _LONGEST:
            value = value.replace(secret, MASK)
        elif (bare := _GAPS.sub("", secret).lower()) in folded:
            spaced = r"[\s-]*".join(map(re.escape, bare))
            value = re.sub(rf"(?<![a-z0-9]){spaced}(?![a-z0-9])", MASK, value, flags=re.IGNORECASE)
    return value
