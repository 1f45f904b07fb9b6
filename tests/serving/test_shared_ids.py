"""With `key=`, two customers may use one id. Neither may be given the other's decision."""

import json
from concurrent.futures import ThreadPoolExecutor
from unittest.mock import patch

import pytest

from tests.deployment import eventually
from tests.kafka import reader_of
from tests.serving.served_app import described, opened
from vouchline import Client

ORDERS = """
from pydantic import BaseModel
from vouchline import App

class Order(BaseModel):
    id: str
    customer: str

app = App(NAME, Order, key="customer", subject="customer")
app.question("whose", str).rule(lambda customer: customer)
"""


def ask(server, customer):
    return server.shop.post("/ask", json={"id": "order-1", "customer": customer})


def whose(response):
    return response.json()["answers"]["whose"]["value"]


@pytest.mark.parametrize("on_kafka", [True, False], ids=["on Kafka", "with no broker"])
def test_a_retry_gets_its_own_decision_and_the_id_alone_names_neither(deploy, on_kafka):
    app = deploy(ORDERS, bootstrap=None if on_kafka else "unused")
    if on_kafka:
        app.create_topics(2).run()
    with opened(app.load(), reader_of(app) if on_kafka else None) as server:
        first = ask(server, "ann").json()
        assert server.shop.get("/decisions/order-1").json() == first
        assert [whose(ask(server, name)) for name in ("bob", "ann", "bob")] == ["bob", "ann", "bob"]
        ambiguous = server.shop.get("/decisions/order-1")
        assert ambiguous.status_code == 409
        assert "customer" in described(server.ann.get("/openapi.json").json(), "/decisions/{id}", ambiguous)["detail"]
        assert server.shop.get(f"/decisions/{first['case']}").json() == first
        if not on_kafka:
            return

        # A worker of version 0.1.0 names no case in its skips.
        with patch("vouchline.serving.backend.kafka.CASE_HEADER", "absent"):
            assert [whose(ask(server, name)) for name in ("ann", "bob")] == ["ann", "bob"]

        assert app.command("erase", "--subject", "ann", "--wait", "0").returncode == 0
        eventually(lambda: server.shop.get(f"/decisions/{first['case']}").status_code == 404)
        assert (ask(server, "ann").status_code, whose(ask(server, "bob"))) == (409, "bob")


def test_a_client_waits_for_the_decision_of_its_own_key(deploy, broker):
    app = deploy(ORDERS).create_topics(1)
    app.produce({"id": "order-1", "customer": "bob"}, key="bob")
    with ThreadPoolExecutor() as pool:
        asked = pool.submit(Client(app.load(), broker.bootstrap).ask, {"id": "order-1", "customer": "ann"}, timeout=100)
        assert json.loads(app.messages("events", 2)[1].value())["customer"] == "ann"
        app.run()
    assert asked.result()["whose"].value == "ann"
