"""The official MCP client, over HTTP."""

import asyncio

import httpx2
import pytest
from jsonschema import Draft202012Validator
from mcp import Client
from mcp.client.streamable_http import streamable_http_client

from tests.serving.served_app import IBAN, TOKENS, claims, opened


@pytest.fixture(scope="module")
def served():
    with opened(claims()) as found:
        yield found


def using(served, name, work, mode="auto"):
    async def connected():
        headers = {"authorization": f"Bearer {TOKENS[name]}"}
        async with (
            httpx2.AsyncClient(headers=headers, trust_env=False, timeout=60) as http,
            Client(streamable_http_client(f"{served.address}/mcp", http_client=http), mode=mode) as client,
        ):
            return await work(client)

    return asyncio.run(connected())


def call(served, name, tool, mode="auto", **arguments):
    result = using(served, name, lambda client: client.call_tool(tool, arguments), mode)
    return result.content[0].text if result.is_error else result.structured_content


@pytest.mark.parametrize("mode", ["auto", "legacy"])
def test_a_client_asks_and_a_reviewer_rules_under_their_own_name(served, mode):
    asked = call(served, "shop", "ask", mode, event={"id": mode, "amount": 500})
    assert asked["answers"]["outcome"]["status"] == "abstain"
    ruling = {"case": asked["case"], "ruling": {"question": "outcome", "value": "hold"}}
    assert call(served, "shop", "rule", mode, **ruling) == "this takes a reviewer's token"
    assert [review["id"] for review in call(served, "bob", "list_reviews", mode)["reviews"]] == [mode]
    assert call(served, "bob", "rule", mode, **ruling)["answers"]["outcome"]["reasons"][0] == "ruled by bob"
    assert "ruled by bob already" in call(served, "ann", "rule", mode, **ruling)
    assert call(served, "shop", "look_up", mode, id=mode) == served.shop.get(f"/decisions/{mode}").json()


def test_the_tools_are_those_of_the_caller_with_the_apps_types(served):
    shop, ann = (
        {tool.name: tool.input_schema for tool in using(served, name, lambda client: client.list_tools()).tools}
        for name in ("shop", "ann")
    )
    assert [*shop] == ["ask", "submit", "look_up", "ask_text", "solve"]
    assert ann.keys() - shop.keys() == {"list_reviews", "rule", "look_up_rulings"}
    ask, rule = Draft202012Validator(ann["ask"]), Draft202012Validator(ann["rule"])
    assert [ask.is_valid({"event": {"amount": amount}}) for amount in (5, -5)] == [True, False]
    rulings = [{"case": "c", "ruling": {"question": "outcome", "value": value}} for value in ("pay", "burn")]
    assert [*map(rule.is_valid, rulings)] == [True, False]


def test_it_submits_asks_by_text_and_solves(served):
    assert call(served, "shop", "submit", event={"id": "s", "amount": 5}) == {"id": "s", "pending": True}
    told = call(served, "shop", "ask_text", message={"text": "My money, please. I paid 45.50."})
    assert told["answers"]["outcome"]["value"] == "pay"
    assert call(served, "shop", "solve", problem={"program": "assign(x, 2)."})["assignment"] == {"x": 2}


def test_bad_arguments_are_told_to_the_model_without_sensitive_values(served):
    assert "'event' is a required property" in call(served, "shop", "ask")
    assert call(served, "shop", "ask", event={"amount": 1}, wait=1e9) == "wait must have maximum 900"
    refusal = call(served, "shop", "ask", event={"amount": IBAN, "iban": IBAN})
    assert (refusal.startswith("amount:"), IBAN in refusal) == (True, False)
    assert "no tool" in call(served, "shop", "guess")
