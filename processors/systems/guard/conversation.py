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
    role: str
    """user, assistant, system or tool."""
    text: str


class Result(NamedTuple):
    tool: str
    arguments: dict[str, Any]
    output: Any
    """Parsed, if it is JSON."""


def _parsed(text: str) -> Any:
    try:
        return from_json(text)
    except (ValueError, TypeError):
        return text


def _blocks(content: Any) -> list[dict[str, Any]]:
    given = content if isinstance(content, list) else [] if content is None else [content]
    return [block if isinstance(block, dict) else {"type": "text", "text": block} for block in given]


def _text(content: Any) -> str:
    if content is None or isinstance(content, str):
        return content or ""
    return "\n".join(
        str(block.get("text", "")) for block in _blocks(content) if str(block.get("type")).endswith("text")
    )


def _blocks_of(message: dict[str, Any], kind: str) -> Sequence[dict[str, Any]]:
    content = message.get("content")
    return [block for block in _blocks(content) if block.get("type") == kind] if isinstance(content, list) else ()


def _outputs(message: dict[str, Any]) -> Sequence[tuple[Any, str]]:
    """Each with the id of its call."""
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
    """Messages in the form of OpenAI's chat completions or Responses, or of Anthropic. The last has a tool's output in
    a message of the user's role, where it counts as the tool's all the same."""

    def __init__(self, messages: list[dict[str, Any]]) -> None:
        self._given, self._messages = messages, [message for item in messages for message in _as_messages(item)]

    @classmethod
    def __get_pydantic_core_schema__(cls, _source: Any, handler: GetCoreSchemaHandler) -> core_schema.CoreSchema:
        dumping = core_schema.plain_serializer_function_ser_schema(cls.tolist)
        return core_schema.no_info_after_validator_function(cls, handler(list[dict[str, Any]]), serialization=dumping)

    def __deepcopy__(self, _memo: Any) -> Self:
        return self  # it hands out nothing that a part could change

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Conversation) and self._given == other._given

    def tolist(self) -> Any:
        return plain(self._given)

    @cached_property
    def turns(self) -> tuple[Turn, ...]:
        found = []
        for message in self._messages:
            for _, text in _outputs(message):
                found.append(Turn("tool", text))
            if message["role"] not in ("tool", "function") and (text := _text(message.get("content"))):
                found.append(Turn(message["role"], text))
        return tuple(found)

    def by(self, role: str) -> list[str]:
        return [turn.text for turn in self.turns if turn.role == role]

    @cached_property
    def _answered(self) -> list[tuple[str, str, str]]:
        """Each call's tool, arguments and output. They stay text, as parsing is the quickest way to a copy."""
        calls: dict[str, tuple[Any, Any]] = {}
        found = []
        for message in self._messages:
            if message["role"] == "assistant":
                for one in message.get("tool_calls") or ():
                    made = one.get("function") or one["custom"]
                    calls[str(one.get("id"))] = made["name"], made.get("arguments", made.get("input"))
                for block in _blocks_of(message, "tool_use"):
                    calls[str(block.get("id"))] = block.get("name"), json.dumps(block.get("input"))
            for id, text in _outputs(message):
                name, arguments = calls.get(str(id), (message.get("name", ""), "{}"))
                found.append((name, arguments if isinstance(arguments, str) else json.dumps(arguments), text))
        return found

    def results(self, *tools: str) -> list[Result]:
        """The calls that have an output, oldest first: of these tools, or of all."""
        return [
            Result(name, _parsed(arguments), _parsed(text))
            for name, arguments, text in self._answered
            if not tools or name in tools
        ]
