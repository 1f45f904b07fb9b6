"""`proxy` and `rule`: a guard in front of an MCP server, and a person's word on the calls that it holds."""

import asyncio
import json
import signal
import sys
from argparse import Namespace
from collections.abc import Mapping
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from vouchline.commands import OK
from vouchline.commands.opening import print_json, print_lines, read_text
from vouchline.guard import Guard, Outcome, Runner
from vouchline.guard.runner import Execute
from vouchline.processors.app.app import compiled
from vouchline.processors.app.loading import load_app
from vouchline.processors.systems.guard.pending_calls import PendingCalls
from vouchline.schemas.errors import InvalidEvent, VouchlineError
from vouchline.streams.client.client import Client


def _open(arguments: Namespace) -> tuple[Guard, Path]:
    if not isinstance(guard := load_app(arguments.app), Guard):
        raise VouchlineError(f"{arguments.app} is no Guard; see docs/guard.md")
    if (arguments.kafka_config or arguments.registry) and not arguments.bootstrap:
        raise VouchlineError("give --bootstrap too; without it, no broker is used")
    return guard, arguments.journal or compiled(guard).files.journal


def _runner(arguments: Namespace, guard: Guard, journal: Path, execute: Execute | None = None) -> Runner:
    if not arguments.bootstrap:
        return guard.runner(journal, execute=execute)
    client = Client(guard, arguments.bootstrap, kafka_config=arguments.kafka_config, registry=arguments.registry)
    return guard.runner(client, execute=execute)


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

    guard, journal = _open(arguments)
    runner, waiting = partial(_runner, arguments, guard, journal), PendingCalls(journal)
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


def rule(arguments: Namespace) -> int:
    guard, journal = _open(arguments)
    if not journal.exists():
        raise VouchlineError(f"there is no journal {journal}; give the proxy's --journal")
    waiting = PendingCalls(journal)
    if not arguments.id:
        for one in waiting.held():
            call = {name: one.call.get(name) for name in ("user", "name", "arguments")}
            print_json({"id": one.id, "status": one.status, **call, "why": one.why})
        return OK
    if not (held := next((one for one in waiting.held() if one.id == arguments.id), None)):
        raise VouchlineError(f"no call {arguments.id} waits for a person; with no ID, this lists those that do")
    if arguments.ruling not in (fitting := ("allow", "deny") if held.status == "review" else ("done", "failed")):
        raise VouchlineError(f"its status is {held.status}, so the ruling is {' or '.join(fitting)}")
    if not arguments.by:
        raise VouchlineError("say who rules, with --by")
    guard.tools(schema for schema in waiting.adopted_for(held.id) if schema["name"] not in guard._tools)
    runner = _runner(arguments, guard, journal)
    if held.key:
        found = f"{arguments.by} found that it {'had its' if arguments.ruling == 'done' else 'had no'} effect"
        runner.settle(held.key, found, failed=arguments.ruling == "failed")
    else:
        decision = runner._decide(held.call | {"id": held.id}, 0)
        runner.rule(Outcome("review", None, [], decision), arguments.ruling, by=arguments.by)
    waiting.ruled(held.id)
    print_lines([f"{held.id}: {arguments.ruling}; the agent learns of it when it makes the call again"])
    return OK
