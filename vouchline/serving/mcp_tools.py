"""The same operations as MCP tools. It keeps no session, so each call stands on its own credential."""

import asyncio
from collections.abc import Awaitable, Callable
from importlib.metadata import version
from typing import Any, NamedTuple

from confluent_kafka import KafkaException
from jsonschema import Draft202012Validator
from mcp import types
from mcp.server import Server
from mcp.server.context import ServerRequestContext
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from starlette.requests import Request

from vouchline.schemas.errors import InvalidEvent, VouchlineError
from vouchline.schemas.events import to_json
from vouchline.schemas.strict_json import read_object
from vouchline.schemas.values import dump, show
from vouchline.serving.access import Caller
from vouchline.serving.backend.index import JsonRecord
from vouchline.serving.backend.protocol import LONGEST_WAIT, NotFound, message_of
from vouchline.serving.json_schemas import OBJECT, TEXT, WHOLE, Schema, Shapes, either
from vouchline.serving.service import Service

_Context = ServerRequestContext[Any, Request]
_INSTRUCTIONS = (
    "Each answer has a value and its reasons. One with the status abstain waits for a person. "
    "A result that is pending can be looked up later by its id."
)


class _Tool(NamedTuple):
    run: Callable[..., Awaitable[JsonRecord]]
    """Its name and docstring are the tool's. It takes the caller, and then the arguments."""
    arguments: dict[str, Schema | Callable[[Shapes], Schema]]
    """The service checks those that are made of the app's types, and hides sensitive values in what it says."""
    for_reviewers: bool = False
    reads_only: bool = False

    def schema(self, shapes: Shapes | None) -> Schema:
        made = {
            name: (one(shapes) if shapes else OBJECT) if callable(one) else one for name, one in self.arguments.items()
        }
        required = [name for name, one in made.items() if "default" not in one]
        schema = OBJECT | {"properties": made, "required": required, "additionalProperties": False}
        return schema | ({"$defs": shapes.named} if shapes and shapes.named else {})

    def listed(self) -> types.Tool:
        return types.Tool(
            name=self.run.__name__,
            description=self.run.__doc__,
            input_schema=self.schema(Shapes("#/$defs/")),
            annotations=types.ToolAnnotations(read_only_hint=self.reads_only),
        )

    def completed(self, given: JsonRecord) -> JsonRecord:
        for error in Draft202012Validator(schema := self.schema(None)).iter_errors(given):
            wrong = f"{error.path[0]} must have {error.validator} {error.validator_value}" if error.path else None
            raise InvalidEvent(wrong or error.message)
        return {name: given.get(name, one.get("default")) for name, one in schema["properties"].items()}


def _wait(seconds: int) -> Schema:
    return {"type": "number", "minimum": 0, "maximum": LONGEST_WAIT, "default": seconds, "description": "In seconds"}


def _pending(id: str) -> JsonRecord:
    return {"id": id, "pending": True}


def _asking(service: Service) -> list[_Tool]:
    desk, words = service.desk, service.messages

    async def ask(_: Caller, event: JsonRecord, wait: float) -> JsonRecord:
        """Decide an event, and wait for its decision. A repeat gets that of the first."""
        sent, decision = await desk.ask(dump(event), wait)
        return decision or _pending(sent.id)

    async def submit(_: Caller, event: JsonRecord) -> JsonRecord:
        """Send an event, and look its decision up later."""
        return _pending((await desk.submit(dump(event))).id)

    async def look_up(_: Caller, id: str) -> JsonRecord:
        """The latest revision of the decision for an event's id, or for a case."""
        return service.decision(id)

    async def ask_text(_: Caller, message: JsonRecord, wait: float) -> JsonRecord:
        """Answer a free message. If clarify asks something back, send the reply with the first id in follows."""
        id, decision = await service.ask_text(message, wait)
        return decision or _pending(id)

    async def solve(_: Caller, problem: JsonRecord, wait: float) -> JsonRecord:
        """Solve a constraint problem, given in words or as a clingo program that decides assign/2."""
        id, decision = await service.solve(problem, wait)
        found = await asyncio.to_thread(service.solved, decision) if decision else _pending(id)
        return {name: value for name, value in found.items() if name != "drawing"}

    return [
        _Tool(ask, {"event": lambda shapes: shapes.event(desk.app), "wait": _wait(30)}),
        _Tool(submit, {"event": lambda shapes: shapes.event(desk.app)}),
        _Tool(look_up, {"id": TEXT}, reads_only=True),
        *([_Tool(ask_text, {"message": lambda shapes: shapes.message(words.app), "wait": _wait(30)})] if words else []),
        _Tool(solve, {"problem": Shapes.problem, "wait": _wait(300)}),
    ]


def _reviewing(service: Service) -> list[_Tool]:
    async def list_reviews(_: Caller, limit: float, skip: float) -> JsonRecord:
        """The open reviews, oldest first."""
        return service.reviews(int(limit), int(skip))

    async def rule(caller: Caller, case: str, ruling: JsonRecord) -> JsonRecord:
        """Rule on an open question. It is recorded in the caller's name, and only the first ruling counts."""
        return await service.rule(case, ruling, caller.name) or _pending(case)

    def rulings(shapes: Shapes) -> Schema:
        return either(*(shapes.ruling(desk.app) for desk in service.reviewed))

    limit = WHOLE | {"minimum": 1, "maximum": 500, "default": 20}
    skip = WHOLE | {"minimum": 0, "maximum": 100_000, "default": 0}
    return [
        _Tool(list_reviews, {"limit": limit, "skip": skip}, for_reviewers=True, reads_only=True),
        _Tool(rule, {"case": TEXT, "ruling": rulings}, for_reviewers=True),
    ]


def _caller(context: _Context) -> Caller:
    assert context.request
    caller: Caller = context.request.state.caller
    return caller


def door(service: Service) -> StreamableHTTPSessionManager:
    """It must stand behind `Access`, which names the caller and checks Host and Origin."""
    tools = {tool.run.__name__: tool for tool in (*_asking(service), *_reviewing(service))}

    async def listing(context: _Context, _: Any) -> types.ListToolsResult:
        reviews = _caller(context).reviews
        return types.ListToolsResult(tools=[one.listed() for one in tools.values() if reviews or not one.for_reviewers])

    async def call(context: _Context, asked: types.CallToolRequestParams) -> types.CallToolResult:
        try:
            if (tool := tools.get(asked.name)) is None:
                raise NotFound(f"there is no tool {show(asked.name)}")
            if tool.for_reviewers and not _caller(context).reviews:
                raise VouchlineError("this takes a reviewer's token")
            found = await tool.run(_caller(context), **tool.completed(read_object(to_json(asked.arguments or {}))))
        except (VouchlineError, KafkaException) as error:
            return types.CallToolResult(content=[types.TextContent(text=message_of(error))], is_error=True)
        return types.CallToolResult(content=[types.TextContent(text=dump(found).decode())], structured_content=found)

    server: Server[Any] = Server(
        service.desk.app.name,
        version=version("vouchline"),
        instructions=_INSTRUCTIONS,
        on_list_tools=listing,
        on_call_tool=call,
    )
    return StreamableHTTPSessionManager(server, json_response=True, stateless=True)
