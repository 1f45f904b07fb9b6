"""A conversation as a guard reads it: who said what, and what the tools gave."""

import json
import re
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any, NamedTuple, Self

from pydantic import GetCoreSchemaHandler
from pydantic_core import core_schema, from_json

from vouchline.schemas.values import plain

_ITEM = re.compile(r"\w+_(call|output)|mcp_\w+|reasoning|compaction")
"""The types of OpenAI's Responses items that have no role, and hide no message."""


class Turn(NamedTuple):
    """One thing that was said."""

    role: str
    """user, assistant, system or tool."""
    text: str


class ToolResult(NamedTuple):
    """An earlier call, with what the tool gave."""

    tool: str
    arguments: dict[str, Any]
    output: Any
    """Parsed, if it is JSON."""


class _RawResult(NamedTuple):
    """A `ToolResult` as text. Each part needs its own copy, and parsing is the quickest way to make one."""

    tool: str
    arguments: str
    output: str


def _parsed(text: str) -> Any:
    try:
        return from_json(text)
    except (ValueError, TypeError):
        return text


def _blocks(content: Any) -> list[dict[str, Any]]:
    """A message's content as a list of blocks."""
    if content is None:
        return []
    given = content if isinstance(content, list) else [content]
    return [block if isinstance(block, dict) else {"type": "text", "text": block} for block in given]


def _text(content: Any) -> str:
    """The text in a message's content."""
    if content is None or isinstance(content, str):
        return content or ""
    return "\n".join(
        str(block.get("text", "")) for block in _blocks(content) if str(block.get("type")).endswith("text")
    )


def _blocks_of(message: dict[str, Any], kind: str) -> Sequence[dict[str, Any]]:
    content = message.get("content")
    return [block for block in _blocks(content) if block.get("type") == kind] if isinstance(content, list) else ()


def _outputs(message: dict[str, Any]) -> Sequence[tuple[Any, str]]:
    """The tools' outputs in a message, each after the id of its call."""
    content = message.get("content")
    if message["role"] in ("tool", "function"):
        return [(message.get("tool_call_id"), json.dumps(content) if isinstance(content, dict) else _text(content))]
    if not isinstance(content, list):
        return ()
    return [(block.get("tool_use_id"), _text(block.get("content"))) for block in _blocks_of(message, "tool_result")]


def _as_messages(item: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """A Responses item as chat messages. One that is neither a named call nor an output gives none."""
    if isinstance(item.get("role"), str):
        yield item
        return
    if not _ITEM.fullmatch(str(item.get("type"))):
        raise ValueError("each message needs a role, unless it is a Responses item of a call, an output or reasoning")
    id = item.get("call_id") or item.get("id")
    if item["type"].endswith("_call") and "name" in item:
        yield {"role": "assistant", "tool_calls": [{"id": id, "function": item}]}
    if item.get("output") is not None:
        yield {"role": "tool", "tool_call_id": id, "content": item["output"]}


class Conversation:
    """The messages before a call, as a policy reads them through its parameter `conversation`.

    Anthropic puts a tool's output in a message of the user's role. It counts as the tool's even so.

    Args:
        messages: OpenAI chat messages or Responses items, or Anthropic messages.

    Raises:
        ValueError: An item has no role, and may hide a message.
    """

    def __init__(self, messages: list[dict[str, Any]]) -> None:
        self._given = messages
        self._messages = [message for item in messages for message in _as_messages(item)]

    @classmethod
    def __get_pydantic_core_schema__(cls, _source: Any, handler: GetCoreSchemaHandler) -> core_schema.CoreSchema:
        dumping = core_schema.plain_serializer_function_ser_schema(cls.tolist)
        return core_schema.no_info_after_validator_function(cls, handler(list[dict[str, Any]]), serialization=dumping)

    def __deepcopy__(self, _memo: Any) -> Self:
        return self  # it hands out nothing that a part could change

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Conversation) and self._given == other._given

    def tolist(self) -> Any:
        """Give the messages back.

        Returns:
            A copy of them as they were given, as JSON values.
        """
        return plain(self._given)

    @cached_property
    def turns(self) -> tuple[Turn, ...]:
        """All that was said, oldest first. Each has a `text`, and a `role` such as "user", "assistant" or "tool"."""
        found = []
        for message in self._messages:
            for _, text in _outputs(message):
                found.append(Turn("tool", text))
            if message["role"] not in ("tool", "function") and (text := _text(message.get("content"))):
                found.append(Turn(message["role"], text))
        return tuple(found)

    def by(self, role: str) -> list[str]:
        """List what one side has said.

        Args:
            role: "user", "assistant", "system" or "tool".

        Returns:
            The texts, oldest first.
        """
        return [turn.text for turn in self.turns if turn.role == role]

    @cached_property
    def _answered(self) -> list[_RawResult]:
        """Each output, joined to its call by id."""
        calls: dict[str, tuple[Any, Any]] = {}
        found = []
        for message in self._messages:
            if message["role"] == "assistant":
                for call in message.get("tool_calls") or ():
                    function = call.get("function") or call["custom"]
                    calls[str(call.get("id"))] = function["name"], function.get("arguments", function.get("input"))
                for block in _blocks_of(message, "tool_use"):
                    calls[str(block.get("id"))] = block.get("name"), json.dumps(block.get("input"))
            for id, text in _outputs(message):
                name, arguments = calls.get(str(id), (message.get("name", ""), "{}"))
                found.append(_RawResult(name, arguments if isinstance(arguments, str) else json.dumps(arguments), text))
        return found

    def results(self, *tools: str) -> list[ToolResult]:
        """List the earlier calls that have an output.

        Args:
            *tools: Only calls of the tools with these names. With none, all calls.

        Returns:
            Oldest first, each call's `tool`, `arguments` and `output`, which is parsed if it is JSON.
        """
        return [
            ToolResult(name, _parsed(arguments), _parsed(text))
            for name, arguments, text in self._answered
            if not tools or name in tools
        ]
