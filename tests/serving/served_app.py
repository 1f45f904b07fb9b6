"""A small app, served over HTTP and MCP, with a client for each of its callers."""

import os
import threading
from contextlib import ExitStack, contextmanager
from decimal import Decimal
from types import SimpleNamespace
from typing import Literal
from unittest.mock import patch

import httpx2
import numpy as np
from jsonschema import Draft202012Validator
from pydantic import BaseModel, Field

from vouchline import App
from vouchline.serving.server import serving

TOKENS = {name: f"{name}-0123456789abcdef" for name in ("ann", "bob", "shop", "ada")}
ENVIRONMENT = {
    "VOUCHLINE_REVIEWERS": f"ann={TOKENS['ann']},bob={TOKENS['bob']}",
    "VOUCHLINE_ADMINS": f"ada={TOKENS['ada']}",
    "VOUCHLINE_CLIENTS": f"shop={TOKENS['shop']}",
}
IBAN = "DE89370400440532013000"


class Claim(BaseModel):
    id: str | None = None
    amount: Decimal = Field(gt=0, description="the price that you paid")
    note: str = ""
    iban: str = ""


def claims(gate=None):
    """From 100 up a claim is for a person. One with the note "slow" waits for the gate."""
    app, gate = App("claims", Claim, sensitive=["iban"]), gate or threading.Event()

    @app.question("outcome", Literal["pay", "hold"]).rule
    def by_size(amount: Decimal):
        return "pay" if amount < 100 else None

    @app.fact(recorded=True)
    def waited(note: str) -> bool:
        return note == "slow" and gate.wait(30)

    app.question("abroad", bool).rule(lambda iban, waited: not iban.startswith("DE"))
    encoder = lambda texts: np.array([[float("money" in text)] for text in texts])  # noqa: E731
    app.for_messages("claims-desk", {"outcome": "Do I get my money back?"}, encoder=encoder)
    return app


class Order(BaseModel):
    id: str
    amount: int = 500
    wants: list[str] = []


def orders(lookup=lambda id: None, retry=None, **options):
    """The app and its question `outcome`, which is what `lookup` gives. `route` builds on it, and `gift` does not."""
    app = App("orders", Order, asks="wants", **options)
    outcome = app.question("outcome", Literal["ship", "hold"])

    @app.fact(recorded=True, retry=retry)
    def advice(id: str) -> str | None:
        return lookup(id)

    outcome.rule(lambda advice: advice)
    app.question("route", Literal["van", "shelf"]).rule(lambda outcome: "van" if outcome == "ship" else "shelf")
    app.question("gift", bool).rule(lambda amount: None if amount == 13 else False)
    return app, outcome


def ruling(question="outcome", value="ship"):
    return {"question": question, "value": value}


@contextmanager
def opened(app, reader=None, tokens=True, unmasked=False, **environment):
    """An HTTP client for each name, and `nobody`."""
    unset = dict.fromkeys([*ENVIRONMENT, "VOUCHLINE_MODEL"], "")
    with ExitStack() as stack:
        stack.enter_context(patch.dict(os.environ, unset | (ENVIRONMENT if tokens else {}) | environment))
        address, _ = stack.enter_context(serving(app, reader, "127.0.0.1", 0, unmasked))
        headers = {name: {"authorization": f"Bearer {token}"} for name, token in TOKENS.items()} | {"nobody": {}}
        clients = {
            name: stack.enter_context(
                httpx2.Client(base_url=address, headers=given, trust_env=False, verify=False, timeout=60)
            )
            for name, given in headers.items()
        }
        yield SimpleNamespace(address=address, **clients)


def faults(document, schema, value):
    """How a value fails a schema that stands in an OpenAPI or AsyncAPI document."""
    whole = schema | {"components": document["components"]}
    return [error.message for error in Draft202012Validator(whole).iter_errors(value)]


def described(document, path, response):
    """The body of a response, which must be as the OpenAPI document says."""
    told = document["paths"][path][response.request.method.lower()]["responses"][str(response.status_code)]
    assert faults(document, told["content"]["application/json"]["schema"], response.json()) == []
    return response.json()
