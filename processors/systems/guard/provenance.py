"""Whether a call's values come from where they must, and whether the user has said yes to it."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import date
from decimal import Decimal
from enum import Enum
from typing import Any

from pydantic import BaseModel

from vouchline.processors.documents.cues import DATE
from vouchline.processors.quoting.grounding import folded, is_whole, locate, occurrences
from vouchline.processors.quoting.prompt_injection import without_instructions
from vouchline.processors.systems.guard.consent import agrees
from vouchline.processors.systems.guard.conversation import Conversation
from vouchline.processors.systems.guard.tools import Tool
from vouchline.schemas.errors import Refuse
from vouchline.schemas.quote_values import parse_as
from vouchline.schemas.quotes import Span
from vouchline.schemas.values import plain, show

_ADDRESS = re.compile(r"[@/.]\w|_")
_JOINED_AFTER, _JOINED_BEFORE = re.compile(r"[.@]\w|/[\w.*]"), re.compile(r"(\w[.@]|/)\Z")
_LONGER_AFTER, _LONGER_BEFORE = re.compile(r"[\w+*-]|(?<=/)\.\w"), re.compile(r"[\w+@~.-]\Z")


def _leaves(value: Any) -> Iterator[Any]:
    if isinstance(value, BaseModel | Mapping):
        value = list(dict(value).values())
    if isinstance(value, list | tuple | set | frozenset):
        yield from (leaf for item in value for leaf in _leaves(item))
    elif value not in (None, "") and not isinstance(value, bool):
        yield value.value if isinstance(value, Enum) else value


def states(text: str, value: Any, locale: str) -> bool:
    if isinstance(value, int | float | Decimal):
        return bool(locate(value, text, locale=locale))
    if type(value) is date:
        for found in DATE.finditer(text):
            with suppress(ValueError):
                if parse_as(date, found[0], locale) == value:
                    return True
    return any(_stands_alone(text, *span) for span in _places(folded(str(plain(value))), text))


def _places(wanted: str, text: str) -> Iterator[Span]:
    """`occurrences` compiles a pattern for each new value, which costs more than the rest of a decision. Most texts
    have the value as it is, or not at all."""
    lower, small = text.lower(), wanted.lower()
    if (start := lower.find(small)) >= 0 and len(lower) == len(text) and is_whole(text, start, start + len(wanted)):
        yield start, start + len(wanted)
    if not wanted.isascii() or small.replace(" ", "") in folded(lower).replace(" ", ""):
        yield from occurrences(wanted, text, any_case=True)


def _stands_alone(text: str, start: int, end: int) -> bool:
    """An address or a path is not stated by a longer one."""
    before = text[max(start - 2, 0) : start]
    if _JOINED_AFTER.match(text, end) or _JOINED_BEFORE.search(before):
        return False
    return not (_ADDRESS.search(text, start, end) and (_LONGER_AFTER.match(text, end) or _LONGER_BEFORE.search(before)))


def _unstated(
    arguments: Mapping[str, Any], names: Sequence[str], texts: Sequence[str], locale: str
) -> Iterator[tuple[str, Any]]:
    for name in names:
        yield from (
            (name, leaf)
            for leaf in _leaves(arguments.get(name))
            if not any(states(text, leaf, locale) for text in texts)
        )


def own_words(conversation: Conversation) -> list[str]:
    """What a user pastes may hold another's instructions."""
    return [without_instructions(text) for text in reversed(conversation.by("user"))]


def require_sources(tool: Tool, arguments: Mapping[str, Any], conversation: Conversation, locale: str) -> None:
    if not (tool.from_user or tool.shown):
        return
    own, outputs = own_words(conversation), conversation.by("tool")[::-1]
    for name, value in _unstated(arguments, tool.from_user, own, locale):
        where = (
            "is only in a tool's output"
            if any(states(text, value, locale) for text in outputs)
            else "is not in the user's messages"
        )
        raise Refuse(f"{name} {show(value)} {where}; it must come from the user, so ask them for it")
    for name, value in _unstated(arguments, tool.shown, [*outputs, *own], locale):
        raise Refuse(f"{name} {show(value)} is in no message of the user and no output of a tool; look it up or ask")


def require_yes(tool: Tool, arguments: Mapping[str, Any], conversation: Conversation, locale: str) -> None:
    """The user's last message must agree to the assistant's message before it."""
    if tool.confirm is None:
        return
    spoken = [turn for turn in conversation.turns if turn.role in ("user", "assistant")]
    last = max((place for place, turn in enumerate(spoken) if turn.role == "user"), default=0)
    ask = f"tell the user {', '.join(tool.confirm) or 'what you will do'}, and wait for their yes"
    if not last or spoken[last - 1].role != "assistant" or not agrees(without_instructions(spoken[last].text)):
        raise Refuse(f"the user's last message does not confirm it; {ask}")
    for name, value in _unstated(arguments, tool.confirm, [spoken[last - 1].text, spoken[last].text], locale):
        raise Refuse(f"the user's yes was not to {name} {show(value)}; {ask}")
