"""An MCP proxy that lets a guard decide each tool call before it reaches the real server.

The "host" is the agent's program, which connects to the proxy. "Upstream" is the real server.
See docs/guides/guard-an-mcp-server.md.
"""

import asyncio
import logging
import os
import sys
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import AsyncExitStack, asynccontextmanager, redirect_stdout
from contextvars import ContextVar
from typing import Any, NamedTuple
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

META = "vouchline"
"""The key in `_meta` under which the host describes a call, and the proxy reports its status."""
KEY_META = "vouchline/idempotency_key"
"""The key in `_meta` under which the server gets a call's idempotency key."""
_NOT_RUN_ERRORS = (types.INVALID_PARAMS, types.METHOD_NOT_FOUND)
"""The errors by which a server says that it did not run the tool. After any other, the tool may have had its effect."""
_ADVICE = {
    "review": ". Tell the user that call {id} awaits approval. After the ruling, make the same call again.",
    "unknown": ". Tell the user that the outcome of call {id} is unknown.",
}
"""What the agent is told to do next, by the status of its call."""

_PROPOSED = ContextVar[dict[str, Any]]("proposed")
"""The arguments of the current call, exactly as the agent gave them."""

log = logging.getLogger("vouchline")


class Upstream(NamedTuple):
    """A connection to the real server."""

    client: Client
    tools: list[types.Tool]


@asynccontextmanager
async def connect(server: str | list[str], timeout: float) -> AsyncIterator[Upstream]:
    """Connect to a server at a URL, or start one by its command. Raises `Unavailable` if it cannot be used."""
    options: dict[str, Any] = {"read_timeout_seconds": timeout, "validate_tool_results": False, "cache": None}
    if isinstance(server, str):
        token = os.environ.get("VOUCHLINE_MCP_TOKEN")
        client = Client(server, keep_open_on_network_error=True, auth=BearerAuth(token) if token else None, **options)
    else:
        # The host set the environment for the server, so the server inherits it, apart from our own secrets.
        env = {name: value for name, value in os.environ.items() if not name.startswith("VOUCHLINE_")}
        client = Client(StdioServerParameters(command=server[0], args=server[1:], env=env), **options)
    try:
        async with client:
            yield Upstream(client, await _list_all_tools(client))
    except Exception as error:
        cause = error
        while isinstance(cause, ExceptionGroup):
            cause = cause.exceptions[0]
        if isinstance(cause, VouchlineError):
            raise cause from None
        raise Unavailable(f"the MCP server cannot be used: {_error_text(cause)}") from error


async def _list_all_tools(client: Client) -> list[types.Tool]:
    """Read every page of the server's tools."""
    if not client.server_capabilities.tools:
        return []
    tools: list[types.Tool] = []
    cursors: list[str | None] = [None]
    while True:
        page = await client.list_tools(cursor=cursors[-1])
        tools += page.tools
        if not page.next_cursor:
            return tools
        if page.next_cursor in cursors:
            raise Unavailable("the MCP server's list of tools has no end: it gave the same cursor twice")
        cursors.append(page.next_cursor)


def adopt(guard: Guard, tools: list[types.Tool]) -> list[dict[str, Any]]:
    """Declare on the guard each of the server's tools that it lacks. Returns the names and schemas of those added."""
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
    """An MCP server that offers the upstream tools which the guard declares, and guards every call of them.

    Resources, prompts and completions pass through unguarded.

    Args:
        guard: The guard that decides the calls.
        upstream: The client of the real server.
        tools: The real server's tools.
        make_runner: Makes a runner that executes allowed calls with the function that it is given.
        pending: The calls that await a ruling or whose outcome is unknown, by which a repeated call is recognised.
        call_defaults: Given the fields that the host put in a call's `_meta`, returns defaults for the others.
    """

    def __init__(
        self,
        guard: Guard,
        upstream: Client,
        tools: list[types.Tool],
        make_runner: Callable[[Execute], Runner],
        pending: PendingCalls,
        call_defaults: Callable[[Mapping[str, Any]], dict[str, Any]],
    ) -> None:
        self._upstream = upstream
        self._runner = make_runner(self._execute)
        self._pending = pending
        self._call_defaults = call_defaults
        self._tools = {tool.name: tool for tool in tools if tool.name in tools_of(guard)}
        self._loop = asyncio.get_running_loop()
        self._locks = WeakValueDictionary[str, asyncio.Lock]()  # by the identity of a call
        if absent := tools_of(guard).keys() - self._tools.keys():
            log.warning("the guard declares tools that the server lacks: %s", ", ".join(sorted(absent)))

    async def serve(self) -> None:
        """Serve on standard input and output, until the host closes them."""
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
            with redirect_stdout(sys.__stdout__):  # the transport takes the real stdout, and diverts other output
                reading, writing = await stack.enter_async_context(stdio_server())
            await server.run(reading, writing, server.create_initialization_options())

    async def _list(self, _context: Any, _params: Any) -> types.ListToolsResult:
        return types.ListToolsResult(tools=list(self._tools.values()))

    async def _call(self, _context: Any, params: types.CallToolRequestParams) -> types.CallToolResult:
        """Decide one tool call, and run it if it is allowed."""
        try:
            from_host = dict(params.meta or {}).get(META, {})
            if not isinstance(from_host, dict):
                raise InvalidEvent(f"the host's _meta.{META} is no object")
            call = {"id": uuid4().hex, **self._call_defaults(from_host), **from_host}
            call |= {"name": params.name, "arguments": params.arguments or {}}
            # Equal calls run one at a time. Otherwise the second would see the first as having an unknown outcome.
            async with self._locks.setdefault(identity_of(call), asyncio.Lock()):
                await self._require_server()
                outcome = await asyncio.to_thread(self._decide_and_run, call)
        except VouchlineError as error:
            log.warning("%s: %s", params.name, error)
            return _text_result(f"The guard could not complete this call: {error}", {"status": "error"})
        return self._result(params.name, outcome)

    async def _require_server(self) -> None:
        """Raise if the server is gone. A call to it would use up budget, and count as unknown though it never ran."""
        try:
            await self._upstream.list_tools()
        except Exception as error:
            raise Unavailable(f"the server does not answer ({_error_text(error)}), so nothing was sent to it") from None

    def _decide_and_run(self, call: dict[str, Any]) -> Outcome:
        _PROPOSED.set(call["arguments"])
        return self._pending.call(call, self._runner.call)

    def _execute(self, name: str, checked: dict[str, Any], key: str) -> Any:
        """Send an allowed call to the server. The runner calls this from a worker thread."""
        meta: Any = {KEY_META: key}
        # The defaults in `checked` are sent, since the guard decided with them. But the agent's own values win,
        # because in `checked` a number may have become the text of a Decimal.
        sending = self._upstream.call_tool(name, checked | _PROPOSED.get(), meta=meta)
        try:
            result = asyncio.run_coroutine_threadsafe(sending, self._loop).result()
        except Exception as error:
            if isinstance(error, MCPError) and error.code in _NOT_RUN_ERRORS:
                raise
            raise NoResult(_error_text(error)) from error
        return result.model_dump(mode="json", by_alias=True, exclude_none=True)

    def _result(self, name: str, outcome: Outcome) -> types.CallToolResult:
        """What the agent gets: the server's own result if there is one, and otherwise the outcome in words."""
        report = {"status": outcome.status, "id": outcome.decision.id}
        if outcome.status != "done":
            return _text_result(str(outcome) + _ADVICE.get(outcome.status, "").format(**report), report)
        if isinstance(outcome.result, dict) and "content" in outcome.result:
            result = types.CallToolResult.model_validate(outcome.result)
            return result.model_copy(update={"meta": {**(result.meta or {}), META: report}})
        # A person reported that it ran, or its result was too large to keep. If the tool has an output schema,
        # MCP lets only an error result go without structured content.
        has_schema = name in self._tools and self._tools[name].output_schema is not None
        return _text_result(f"It has run; do not repeat it. {outcome}", report, error=has_schema)


def _passed_through(upstream: Client) -> dict[str, Any]:
    """Handlers that forward the server's other capabilities unchanged."""

    def paged(listing: Any) -> Any:
        return lambda _, params: listing(cursor=params and params.cursor)

    offered = upstream.server_capabilities
    handlers: dict[str, Any] = {}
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


def _text_result(text: str, report: Mapping[str, Any], error: bool = True) -> types.CallToolResult:
    return types.CallToolResult(content=[types.TextContent(text=text)], is_error=error, _meta={META: report})


def _error_text(error: BaseException) -> str:
    return clip(str(error) or type(error).__name__, 300)
