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
"""Shows that a value is an address, a path or an identifier."""
# What makes any value a part of an address or a path.
_JOINED_AFTER = re.compile(r"[.@]\w|/[\w.*]")
_JOINED_BEFORE = re.compile(r"(\w[.@]|/)\Z")
# What makes an address or a path a part of a longer one.
_LONGER_AFTER = re.compile(r"[\w+*-]|(?<=/)\.\w")
_LONGER_BEFORE = re.compile(r"[\w+@~.-]\Z")


def _leaves(value: Any) -> Iterator[Any]:
    """The values within an argument that need a source: all but None, empty text and booleans."""
    if isinstance(value, BaseModel | Mapping):
        value = list(dict(value).values())
    if isinstance(value, list | tuple | set | frozenset):
        yield from (leaf for item in value for leaf in _leaves(item))
    elif value not in (None, "") and not isinstance(value, bool):
        yield value.value if isinstance(value, Enum) else value


def states(text: str, value: Any, locale: str) -> bool:
    """Whether a text states a value. A number or a date may be written in another way."""
    if isinstance(value, int | float | Decimal):
        return bool(locate(value, text, locale=locale))
    if type(value) is date:
        for found in DATE.finditer(text):
            with suppress(ValueError):
                if parse_as(date, found[0], locale) == value:
                    return True
    return any(_stands_alone(text, *span) for span in _places(folded(str(plain(value))), text))


def _places(wanted: str, text: str) -> Iterator[Span]:
    """Where a text has `wanted`, in any case.

    `occurrences` compiles a pattern for each new value, which costs more than the rest of a decision. So it comes
    last: most texts have the value as it is, or not at all.
    """
    lower_text, lower_wanted = text.lower(), wanted.lower()
    start = lower_text.find(lower_wanted)
    if start >= 0 and len(lower_text) == len(text) and is_whole(text, start, start + len(wanted)):
        yield start, start + len(wanted)
    if not wanted.isascii() or lower_wanted.replace(" ", "") in folded(lower_text).replace(" ", ""):
        yield from occurrences(wanted, text, any_case=True)


def _stands_alone(text: str, start: int, end: int) -> bool:
    """Whether this stretch is no mere part of a longer address or path."""
    before = text[max(start - 2, 0) : start]
    if _JOINED_AFTER.match(text, end) or _JOINED_BEFORE.search(before):
        return False
    return not (_ADDRESS.search(text, start, end) and (_LONGER_AFTER.match(text, end) or _LONGER_BEFORE.search(before)))


def _unstated(
    arguments: Mapping[str, Any], names: Sequence[str], texts: Sequence[str], locale: str
) -> Iterator[tuple[str, Any]]:
    """Each value within these arguments that none of the texts states, after its argument's name."""
    for name in names:
        for leaf in _leaves(arguments.get(name)):
            if not any(states(text, leaf, locale) for text in texts):
                yield name, leaf


def own_words(conversation: Conversation) -> list[str]:
    """The user's messages, newest first, without sentences that read like instructions: those may be pasted in."""
    return [without_instructions(text) for text in reversed(conversation.by("user"))]


def require_sources(tool: Tool, arguments: Mapping[str, Any], conversation: Conversation, locale: str) -> None:
    """Raises Refuse unless the arguments meet the tool's terms `from_user` and `shown`."""
    if not (tool.from_user or tool.shown):
        return
    own = own_words(conversation)
    outputs = conversation.by("tool")[::-1]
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
    """Raises Refuse if the tool has the term `confirm`, unless the user's last message agrees to the one before it."""
    if tool.confirm is None:
        return
    spoken = [turn for turn in conversation.turns if turn.role in ("user", "assistant")]
    last = max((place for place, turn in enumerate(spoken) if turn.role == "user"), default=0)
    ask = f"tell the user {', '.join(tool.confirm) or 'what you will do'}, and wait for their yes"
    if not last or spoken[last - 1].role != "assistant" or not agrees(without_instructions(spoken[last].text)):
        raise Refuse(f"the user's last message does not confirm it; {ask}")
    for name, value in _unstated(arguments, tool.confirm, [spoken[last - 1].text, spoken[last].text], locale):
        raise Refuse(f"the user's yes was not to {name} {show(value)}; {ask}")
