"""`proxy` and `rule`: a guard in front of an MCP server, and a person's word on the calls that it holds."""

import asyncio
import json
import signal
import sys
from argparse import Namespace
from collections.abc import Mapping
from functools import partial
from importlib.util import find_spec
from typing import Any

from vouchline.commands import OK
from vouchline.commands.cli.input_files import read_text
from vouchline.commands.guard.loading import open_guard, open_runner
from vouchline.processors.systems.guard.pending_calls import PendingCalls
from vouchline.schemas.errors import InvalidEvent, VouchlineError


def proxy(arguments: Namespace) -> int:
    if not find_spec("mcp"):
        raise VouchlineError("the proxy needs an extra: pip install 'vouchline[mcp]'")
    if bool(arguments.url) == bool(arguments.server):
        raise VouchlineError("name one server: by --url, or by its command after --")
    if not (arguments.app or arguments.list):
        raise VouchlineError("name the guard, as file.py:app or module:app")
    # Unwinding would wait for a thread that reads standard input. The journal bears a crash, and the server sees EOF.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_DFL)
    asyncio.run(_list(arguments) if arguments.list else _serve(arguments))
    return OK


async def _list(arguments: Namespace) -> None:
    from vouchline.guard.mcp_proxy import connect

    async with connect(arguments.url or arguments.server, arguments.timeout) as (_, tools):
        schemas = [tool.model_dump(mode="json", by_alias=True, exclude_none=True) for tool in tools]
    print(json.dumps(schemas, indent=2), file=sys.__stdout__, flush=True)


async def _serve(arguments: Namespace) -> None:
    from vouchline.guard.mcp_proxy import Proxy, adopt, connect

    guard, journal = open_guard(arguments)
    runner, waiting = partial(open_runner, arguments, guard, journal), PendingCalls(journal)
    async with connect(arguments.url or arguments.server, arguments.timeout) as (upstream, tools):
        if not (arguments.declared_only or arguments.bootstrap):  # the workers know only what the file declares
            adopted = adopt(guard, tools)
            waiting.keep_adopted(guard.version, adopted)
        await Proxy(guard, upstream, tools, runner, waiting, partial(_host, arguments)).serve()


def _host(arguments: Namespace, told: Mapping[str, Any]) -> dict[str, Any]:
    fields = {"session": arguments.session, "user": arguments.user, "roles": arguments.role}
    if (path := arguments.conversation) and "conversation" not in told:
        try:
            text = read_text(path).strip()
            lines = (line for line in text.split("\n") if line.strip())
            fields["conversation"] = json.loads(text) if text.startswith("[") else [*map(json.loads, lines)]
        except (OSError, ValueError) as error:
            raise InvalidEvent(f"the conversation in {path} cannot be read: {error}") from None
    return fields
