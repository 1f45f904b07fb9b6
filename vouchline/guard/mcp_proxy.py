"""A guard in front of an MCP server. See docs/guides/guard-an-mcp-server.md."""

import asyncio
import logging
import os
import sys
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import AsyncExitStack, asynccontextmanager, redirect_stdout
from contextvars import ContextVar
from typing import Any
from uuid import uuid4
from weakref import WeakValueDictionary

from mcp import Client, MCPError, StdioServerParameters, stdio_server, types
from mcp.client.oauth import BearerAuth
from mcp.server import Server

from vouchline.guard import Guard, NoResult, Outcome, Runner
from vouchline.guard.runner import Execute
from vouchline.processors.systems.guard.catalog import tools_of
from vouchline.processors.systems.guard.pending_calls import PendingCalls, identity_of
from vouchline.schemas.errors import CatalogError, InvalidEvent, Unavailable, VouchlineError
from vouchline.schemas.values import clip

META, KEY_META = "vouchline", "vouchline/idempotency_key"
_REFUSED = (types.INVALID_PARAMS, types.METHOD_NOT_FOUND)
"""The errors by which a server says that it did not begin. After any other, the tool may have had its effect."""
_NEXT = {
    "review": ". Tell the user that call {id} awaits approval. After the ruling, make the same call again.",
    "unknown": ". Tell the user that the outcome of call {id} is unknown.",
}
_PROPOSED = ContextVar[dict[str, Any]]("proposed")

log = logging.getLogger("vouchline")


@asynccontextmanager
async def connect(server: str | list[str], timeout: float) -> AsyncIterator[tuple[Client, list[types.Tool]]]:
    """To a URL or a command. It gives the client and all the server's tools."""
    options: dict[str, Any] = {"read_timeout_seconds": timeout, "validate_tool_results": False, "cache": None}
    if isinstance(server, str):
        token = os.environ.get("VOUCHLINE_MCP_TOKEN")
        client = Client(server, keep_open_on_network_error=True, auth=BearerAuth(token) if token else None, **options)
    else:  # the host meant the environment for the server, which has no business with our own keys
        env = {name: value for name, value in os.environ.items() if not name.startswith("VOUCHLINE_")}
        client = Client(StdioServerParameters(command=server[0], args=server[1:], env=env), **options)
    try:
        async with client:
            yield client, await _tools_of(client)
    except Exception as error:
        cause = error
        while isinstance(cause, ExceptionGroup):
            cause = cause.exceptions[0]
        if isinstance(cause, VouchlineError):
            raise cause from None
        raise Unavailable(f"the MCP server cannot be used: {_said(cause)}") from error


async def _tools_of(client: Client) -> list[types.Tool]:
    tools, cursors = list[types.Tool](), list[str | None]([None])
    while client.server_capabilities.tools:
        page = await client.list_tools(cursor=cursors[-1])
        tools += page.tools
        if not page.next_cursor:
            break
        if page.next_cursor in cursors:
            raise Unavailable("the MCP server's list of tools has no end: it gave the same cursor twice")
        cursors.append(page.next_cursor)
    return tools


def adopt(guard: Guard, tools: list[types.Tool]) -> list[dict[str, Any]]:
    """Declare those that the guard does not, by the server's schemas, which it returns."""
    adopted = []
    for tool in (tool for tool in tools if tool.name not in tools_of(guard)):
        hints = tool.annotations or types.ToolAnnotations()
        try:
            guard.tool(tool, idempotent=bool(hints.read_only_hint or hints.idempotent_hint))
            adopted.append({"name": tool.name, "inputSchema": tool.input_schema})
        except CatalogError as error:
            log.warning("%s is left out: %s", tool.name, error)
    return adopted


class Proxy:
    """`host` gives the fields of a call that its `_meta` lacks, and is told those that it has."""

    def __init__(
        self,
        guard: Guard,
        upstream: Client,
        tools: list[types.Tool],
        runner: Callable[[Execute], Runner],
        waiting: PendingCalls,
        host: Callable[[Mapping[str, Any]], dict[str, Any]],
    ) -> None:
        self._upstream, self._runner, self._waiting, self._host = upstream, runner(self._execute), waiting, host
        self._tools = {tool.name: tool for tool in tools if tool.name in tools_of(guard)}
        self._loop, self._turns = asyncio.get_running_loop(), WeakValueDictionary[str, asyncio.Lock]()
        if absent := tools_of(guard).keys() - self._tools.keys():
            log.warning("the guard declares tools that the server lacks: %s", ", ".join(sorted(absent)))

    async def serve(self) -> None:
        """On standard input and output, until the host closes them."""
        info = self._upstream.server_info or types.Implementation(name="vouchline", version="")
        server = Server[Any](
            info.name,
            version=info.version,
            instructions=self._upstream.instructions,
            on_list_tools=self._list,
            on_call_tool=self._call,
            **_passed_through(self._upstream),
        )
        async with AsyncExitStack() as stack:
            with redirect_stdout(sys.__stdout__):  # the transport takes the real one, and diverts all other output
                reading, writing = await stack.enter_async_context(stdio_server())
            await server.run(reading, writing, server.create_initialization_options())

    async def _list(self, _context: Any, _params: Any) -> types.ListToolsResult:
        return types.ListToolsResult(tools=list(self._tools.values()))

    async def _call(self, _context: Any, params: types.CallToolRequestParams) -> types.CallToolResult:
        try:
            told = dict(params.meta or {}).get(META, {})
            if not isinstance(told, dict):
                raise InvalidEvent(f"the host's _meta.{META} is no object")
            call = {"id": uuid4().hex, **self._host(told), **told}
            call |= {"name": params.name, "arguments": params.arguments or {}}
            # Equal calls take turns, or the second would take the first for one whose outcome is unknown.
            async with self._turns.setdefault(identity_of(call), asyncio.Lock()):
                await self._require_server()
                outcome = await asyncio.to_thread(self._decide_and_run, call)
        except VouchlineError as error:
            log.warning("%s: %s", params.name, error)
            return _text(f"The guard could not complete this call: {error}", {"status": "error"})
        return self._result(params.name, outcome)

    async def _require_server(self) -> None:
        """A call to a server that is gone would spend its budget, and be unknown though it never ran."""
        try:
            await self._upstream.list_tools()
        except Exception as error:
            raise Unavailable(f"the server does not answer ({_said(error)}), so nothing was sent to it") from None

    def _decide_and_run(self, call: dict[str, Any]) -> Outcome:
        _PROPOSED.set(call["arguments"])
        return self._waiting.call(call, self._runner.call)

    def _execute(self, name: str, checked: dict[str, Any], key: str) -> Any:
        # A typed function's defaults were checked, so they are sent; its Decimals must not arrive as text.
        meta: Any = {KEY_META: key}
        sending = self._upstream.call_tool(name, checked | _PROPOSED.get(), meta=meta)
        try:
            result = asyncio.run_coroutine_threadsafe(sending, self._loop).result()
        except Exception as error:
            if isinstance(error, MCPError) and error.code in _REFUSED:
                raise
            raise NoResult(_said(error)) from error
        return result.model_dump(mode="json", by_alias=True, exclude_none=True)

    def _result(self, name: str, outcome: Outcome) -> types.CallToolResult:
        about = {"status": outcome.status, "id": outcome.decision.id}
        if outcome.status != "done":
            return _text(str(outcome) + _NEXT.get(outcome.status, "").format(**about), about)
        if isinstance(outcome.result, dict) and "content" in outcome.result:
            result = types.CallToolResult.model_validate(outcome.result)
            return result.model_copy(update={"meta": {**(result.meta or {}), META: about}})
        # A person's word, or a result too large to keep. Only an error result may lack the promised structure.
        promised = name in self._tools and self._tools[name].output_schema is not None
        return _text(f"It has run; do not repeat it. {outcome}", about, error=promised)


def _passed_through(upstream: Client) -> dict[str, Any]:
    def paged(listing: Any) -> Any:
        return lambda _, params: listing(cursor=params and params.cursor)

    offered, handlers = upstream.server_capabilities, dict[str, Any]()
    if offered.resources:
        handlers["on_list_resources"] = paged(upstream.list_resources)
        handlers["on_list_resource_templates"] = paged(upstream.list_resource_templates)
        handlers["on_read_resource"] = lambda _, params: upstream.read_resource(params.uri)
    if offered.prompts:
        handlers["on_list_prompts"] = paged(upstream.list_prompts)
        handlers["on_get_prompt"] = lambda _, params: upstream.get_prompt(params.name, params.arguments)
    if offered.completions:
        handlers["on_completion"] = lambda _, params: upstream.complete(
            params.ref, params.argument.model_dump(), params.context and params.context.arguments
        )
    return handlers


def _text(text: str, about: Mapping[str, Any], error: bool = True) -> types.CallToolResult:
    return types.CallToolResult(content=[types.TextContent(text=text)], is_error=error, _meta={META: about})


def _said(error: BaseException) -> str:
    return clip(str(error) or type(error).__name__, 300)
