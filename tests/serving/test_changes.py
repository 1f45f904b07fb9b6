"""What an id stands for when several cases rightly have it."""

import asyncio
import json
from contextlib import closing

import pytest
from pydantic import create_model

from tests.processors.engine.test_occurrences import Row, change
from tests.serving.ruling_directly import ruled
from vouchline import App
from vouchline.processors.app.app import runtime
from vouchline.serving.backend.in_process import InProcessBackend
from vouchline.serving.backend.protocol import Conflict


def served(model=Row, **options):
    app = App("rows", model, **options)
    app.question("fine", bool).rule(lambda amount: None if amount == 5 else True)
    return closing(InProcessBackend(runtime(app)))


def ask(backend, event):
    return asyncio.run(backend.ask(json.dumps(event).encode(), 30))[1]["case"]


@pytest.mark.parametrize("key", [None, "shop"])
def test_a_rows_id_gives_its_latest_change_though_an_earlier_one_was_ruled_on_since(key):
    with served(envelope="debezium", key=key) as backend:
        earlier, latest = ask(backend, change("c", 1, 5)), ask(backend, change("u", 2, 6))
        assert ruled(backend, earlier, "fine", True, "ann")["revision"] == 1
        assert backend.latest_with_id("a")["case"] == latest


def test_the_id_of_cloudevents_from_two_sources_gives_neither():
    with served(create_model("Event", amount=int), envelope="cloudevents") as backend:
        for source in ("/a", "/b"):
            ask(backend, {"specversion": "1.0", "id": "1", "type": "t", "source": source, "data": {"amount": 1}})
        with pytest.raises(Conflict, match="different sources"):
            backend.latest_with_id("1")
