"""The SDK's client reaches a server of the SDK through `vouchline proxy`."""

import asyncio
import json
import os
import socket
import subprocess
import sys
from contextlib import contextmanager
from types import SimpleNamespace
from unittest.mock import patch

import pytest
from anyio.from_thread import start_blocking_portal
from mcp import Client, StdioServerParameters

from tests.deployment import VOUCHLINE, eventually, here
from vouchline.commands.cli.parser import parser

SERVER = """
import asyncio, json, os, sys
from pathlib import Path
import uvicorn
from mcp import MCPError, stdio_server, types as t
from mcp.server import Server

def tool(name, **types):
    return t.Tool(name=name, input_schema={"type": "object", "properties": {n: {"type": k} for n, k in types.items()}})

TOOLS = [tool("refund", order="string", amount="number"), tool("tip", amount="number"), tool("act", how="string")]

async def tools(_, params):
    at = int(params and params.cursor or 0)
    return t.ListToolsResult(tools=[TOOLS[at]], next_cursor=str(at + 1) if at < 2 else None)

async def call(_, params):
    with Path(__file__).with_name("calls").open("a") as calls:
        print(json.dumps({"arguments": params.arguments, "meta": params.meta}), file=calls)
    match how := params.arguments.get("how"):
        case "die": os._exit(1)
        case "crash": raise MCPError(t.INTERNAL_ERROR, "half way")
        case "refuse": raise MCPError(t.INVALID_PARAMS, "no such thing")
    content = [t.TextContent(text="ok"), t.ImageContent(data="AAAA", mime_type="image/png")]
    return t.CallToolResult(content=content, structured_content=params.arguments | {"n": None}, is_error=how == "err")

async def resources(_, params):
    return t.ListResourcesResult(resources=[t.Resource(name="terms", uri="shop://terms")])

async def read(_, params):
    return t.ReadResourceResult(contents=[t.TextResourceContents(uri=params.uri, text="30 days")])

async def prompts(_, params):
    return t.ListPromptsResult(prompts=[t.Prompt(name="greet")])

async def prompt(_, params):
    content = t.TextContent(text=params.arguments["who"])
    return t.GetPromptResult(messages=[t.PromptMessage(role="user", content=content)])

server = Server("shop", on_list_tools=tools, on_call_tool=call, on_list_resources=resources, on_read_resource=read,
                on_list_prompts=prompts, on_get_prompt=prompt)

async def main():
    async with stdio_server() as streams:
        await server.run(*streams, server.create_initialization_options())

if sys.argv[1:]:
    uvicorn.run(server.streamable_http_app(), fd=int(sys.argv[1]), log_level="error")
else:
    asyncio.run(main())
"""
GUARD = '''
import json
from decimal import Decimal
from pathlib import Path
from vouchline.guard import Guard

app = Guard(NAME)
app.tools(json.loads(SCHEMAS), refund={"from_user": "order"})
print("this must not reach the host")

@app.tool
def tip(amount: Decimal): ...

@app.policy("refund", otherwise="person")
def small(amount):
    """a refund over 200 needs a supervisor"""
    print("nor this")
    return amount <= 200

@app.policy()
def staff(roles):
    """only a clerk may use tools"""
    return "clerk" in roles
'''
SAID = [{"role": "user", "content": "Refund order W-17, please."}]


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    folder = tmp_path_factory.mktemp("shop")
    (folder / "server.py").write_text(SERVER)
    (folder / "said.json").write_text(json.dumps(SAID))
    server = [sys.executable, str(folder / "server.py")]
    listed = here("proxy", "--list", "--", *server)
    assert listed.returncode == 0, listed.stderr
    source = GUARD.replace("SCHEMAS", repr(json.dumps(json.loads(listed.stdout)[:1])))
    (folder / "guarded.py").write_text(source.replace("NAME", "'shop'"))
    return SimpleNamespace(folder=folder, server=server, app=f"{folder / 'guarded.py'}:app", source=source)


@contextmanager
def proxied(shop, *options, app=None, mode="auto"):
    arguments = ["proxy", app or shop.app, "--conversation", shop.folder / "said.json", "--role", "clerk", *options]
    arguments += [] if "--url" in options else ["--", *shop.server]
    command = StdioServerParameters(command=VOUCHLINE[0], args=[*VOUCHLINE[1:], *map(str, arguments)], env=os.environ)
    with start_blocking_portal() as portal, portal.wrap_async_context_manager(Client(command, mode=mode)) as client:

        def call(name, arguments, **told):
            (calls := shop.folder / "calls").write_text("")
            result = portal.call(lambda: client.call_tool(name, arguments, meta={"vouchline": told} if told else None))
            reached = [*map(json.loads, calls.read_text().splitlines())]
            return SimpleNamespace(
                whole=result, text=result.content[0].text, reached=reached, **result.meta["vouchline"]
            )

        yield SimpleNamespace(call=call, ask=lambda asking: portal.call(asking, client))


@pytest.fixture(scope="module")
def host(shop):
    with proxied(shop) as host:
        yield host


def test_it_lists_every_page_of_tools(host):
    tools = host.ask(Client.list_tools).tools
    assert [tool.name for tool in tools] == ["refund", "tip", "act"]
    assert tools[1].input_schema == {"type": "object", "properties": {"amount": {"type": "number"}}}


def test_an_allowed_call_has_its_key_and_its_whole_result(host):
    done = host.call("refund", {"order": "W-17", "amount": 40}, user="ann")
    assert (done.status, done.whole.is_error) == ("done", False)
    assert [block.type for block in done.whole.content] == ["text", "image"]
    assert done.whole.structured_content == {"order": "W-17", "amount": 40, "n": None}
    (reached,) = done.reached
    assert reached["meta"]["vouchline/idempotency_key"] and "vouchline" not in reached["meta"]


def test_a_typed_function_leaves_the_arguments_as_they_were_sent(host):
    assert host.call("tip", {"amount": 2.5}).reached[0]["arguments"] == {"amount": 2.5}


@pytest.mark.parametrize(
    ("name", "arguments", "told", "why"),
    [
        ("refund", {"order": "W-99", "amount": 1}, {}, "W-99"),
        ("refund", {"order": "W-17", "amount": 1}, {"conversation": []}, "W-17"),
        ("act", {"how": 1}, {}, "string"),
        ("act", {"how": "x", "force": True}, {}, "force"),
        ("act", {"how": "x"}, {"roles": []}, "only a clerk"),
        ("refunds", {}, {}, "did you mean refund"),
    ],
)
def test_a_denied_call_never_reaches_the_server(host, name, arguments, told, why):
    denied = host.call(name, arguments, **told)
    assert (denied.status, denied.whole.is_error, denied.reached) == ("denied", True, [])
    assert why in denied.text


def test_a_call_is_run_again_only_if_it_has_no_id_or_another(host):
    first, again = (host.call("act", {"how": "twice"}, id="call-1") for _ in range(2))
    assert (len(first.reached), again.reached, again.whole) == (1, [], first.whole)
    assert not host.call("act", {"how": "twice"}, id="call-1", conversation=SAID * 2).reached
    assert all(host.call("act", {"how": "twice"}, **told).reached for told in ({"id": "call-2"}, {}, {}))


def test_equal_calls_at_once_are_both_run(host):
    async def both(client):
        return await asyncio.gather(*(client.call_tool("act", {"how": "together"}) for _ in range(2)))

    assert len({result.meta["vouchline"]["id"] for result in host.ask(both) if not result.is_error}) == 2


def test_the_conversation_is_read_at_each_call(host, shop):
    (said := shop.folder / "said.json").write_text("[{")
    broken = host.call("refund", {"order": "W-18", "amount": 1})
    said.write_text("".join(json.dumps(turn) + "\n" for turn in [*SAID, {"role": "user", "content": "And W-18."}]))
    assert (broken.status, broken.reached) == ("error", []) and "said.json" in broken.text
    assert host.call("refund", {"order": "W-18", "amount": 1}).status == "done"


@pytest.mark.parametrize("told", [{"conversation": "hello"}, {"id": 7}])
def test_a_faulty_meta_stops_that_call_alone(host, told):
    assert host.call("act", {"how": "meta"}, **told).status == "error"
    assert host.call("act", {"how": "meta"}).status == "done"


@pytest.mark.parametrize(("ruling", "status"), [("allow", "done"), ("deny", "denied")])
def test_a_held_call_goes_on_after_a_ruling(host, shop, ruling, status):
    large = {"order": "W-17", "amount": 500}
    held = host.call("refund", large, user=ruling)
    assert (held.status, held.reached) == ("review", []) and held.id in held.text
    (listed,) = [one for one in here("rule", shop.app).json() if one["user"] == ruling]
    assert (listed["id"], listed["arguments"]) == (held.id, large) and "supervisor" in listed["why"]
    assert "allow or deny" in here("rule", shop.app, held.id, "done", "--by", "bo").stderr
    assert here("rule", shop.app, held.id, ruling, "--by", "bo").returncode == 0
    assert host.call("refund", large, user=f"not {ruling}").status == "review"
    later = {"user": ruling, "id": "retry", "conversation": SAID * 2}
    after = host.call("refund", large, **later)
    assert (after.status, len(after.reached)) == (status, int(ruling == "allow"))
    assert not host.call("refund", large, **later).reached
    assert host.call("refund", large, user=ruling).status == "review"  # the ruling was for one call


@pytest.mark.parametrize(
    ("how", "status", "text"), [("err", "done", "ok"), ("refuse", "failed", "no such"), ("crash", "unknown", "half")]
)
def test_a_failure_is_unknown_unless_the_server_says_what_happened(host, how, status, text):
    failed = host.call("act", {"how": how})
    assert (failed.status, failed.whole.is_error) == (status, True) and text in failed.text


def test_resources_and_prompts_pass_through(host):
    assert host.ask(Client.list_resources).resources[0].uri == "shop://terms"
    assert host.ask(lambda client: client.read_resource("shop://terms")).contents[0].text == "30 days"
    assert host.ask(Client.list_prompts).prompts[0].name == "greet"
    assert host.ask(lambda client: client.get_prompt("greet", {"who": "Ann"})).messages[0].content.text == "Ann"


def test_a_call_that_the_server_died_in_is_not_run_again_after_a_restart(host, shop):
    with proxied(shop, mode="legacy") as doomed:
        died, next_one = doomed.call("act", {"how": "die"}), doomed.call("act", {"how": "next"})
    assert (died.status, len(died.reached)) == ("unknown", 1)
    assert next_one.status == "error" and "nothing was sent" in next_one.text
    again = host.call("act", {"how": "die"})  # another process, with the same journal
    assert (again.status, again.reached) == ("unknown", [])
    assert here("rule", shop.app, died.id, "done", "--by", "bo").returncode == 0
    settled = host.call("act", {"how": "die"})
    assert (settled.status, settled.reached) == ("done", []) and "bo found" in settled.text


def test_only_declared_tools_pass_to_a_server_over_http(shop):
    with socket.create_server(("127.0.0.1", 0)) as own:
        server = subprocess.Popen([*shop.server, str(own.fileno())], pass_fds=[own.fileno()])
        try:
            with proxied(shop, "--declared-only", "--url", f"http://127.0.0.1:{own.getsockname()[1]}/mcp") as host:
                assert [tool.name for tool in host.ask(Client.list_tools).tools] == ["refund", "tip"]
                assert host.call("act", {"how": "x"}).status == "denied"
                assert host.call("tip", {"amount": 1}).status == "done"
        finally:
            server.kill()
            server.wait()


def test_the_workers_decide_and_a_held_call_goes_on(shop, deploy):
    (deployed := deploy(shop.source)).run(skip=("windows", "sink", "notary"))
    kafka, large = ("--bootstrap", deployed.bootstrap), {"order": "W-17", "amount": 500}
    with proxied(shop, *kafka, app=deployed.address) as host:
        assert host.call("act", {"how": "x"}).status == "denied"
        assert (held := host.call("refund", large)).status == "review"
        assert here("rule", deployed.address, held.id, "allow", "--by", "bo", *kafka).returncode == 0
        assert len(eventually(lambda: host.call("refund", large).reached, 30)) == 1


def test_a_command_keeps_its_own_options():
    server = ["cargo", "run", "--verbose", "--", "-x"]
    assert parser().parse_args(["proxy", "a.py:app", "--", *server]).server == server


def test_mistakes_are_told_plainly(shop):
    assert "name one server" in here("proxy", shop.app).stderr
    assert "server cannot be used" in here("proxy", shop.app, "--", shop.folder / "absent").stderr
    assert "server cannot be used" in here("proxy", shop.app, "--", sys.executable, "-c", "").stderr
    with patch.dict(sys.modules, {"mcp": None}):
        assert "pip install 'vouchline[mcp]'" in here("proxy", shop.app, "--", "x").stderr
