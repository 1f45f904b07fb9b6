"""`know`, `tell` and `retract`: an app's knowledge."""

import logging
from argparse import Namespace

from pydantic import ValidationError

from vouchline.commands import BAD_INPUT, FOUND, OK
from vouchline.commands.opening import print_json, print_lines
from vouchline.commands.sending import GoodRows
from vouchline.processors.app.loading import load_app
from vouchline.schemas.errors import InvalidEvent
from vouchline.schemas.knowledge import Item
from vouchline.schemas.strict_json import describe, read_object
from vouchline.sinks.render.terminal import as_json, counted, table
from vouchline.streams.client.client import Client

log = logging.getLogger("vouchline")


def _client(arguments: Namespace) -> Client:
    app = load_app(arguments.app)
    return Client(app, arguments.bootstrap, kafka_config=arguments.kafka_config, registry=arguments.registry)


def know(arguments: Namespace) -> int:
    knowledge = _client(arguments).knowledge
    disputed = {id for group in knowledge.contradictions() for id in group}
    items = [(id, item) for id, item in knowledge.items().items() if id in disputed or not arguments.contradictions]
    items.sort(key=lambda pair: (pair[1].kind, pair[1].name, pair[1].about))
    if arguments.json:
        for id, item in items:
            print_json({"id": id, **item.model_dump(), "contradicted": id in disputed})
    elif items:
        rows = [
            [id, i.kind, i.name, i.about, as_json(i.value), f"{i.source}: {i.by}", "CONTRADICTED" * (id in disputed)]
            for id, i in items
        ]
        print_lines(table(["id", "kind", "name", "about", "value", "source", ""], rows))
    return FOUND if disputed and arguments.contradictions else OK


def _item(row: bytes) -> Item:
    try:
        return Item.model_validate(read_object(row))
    except ValidationError as error:
        raise InvalidEvent(describe(error)) from None


def tell(arguments: Namespace) -> int:
    client = _client(arguments)
    rows = GoodRows(arguments.file, Item, _item, client._app)
    items = list(rows)
    if rows.refused:
        log.error("nothing was added")
        return BAD_INPUT
    ids = client.knowledge.tell_all(items)
    print_lines(ids)
    for group in (group for group in client.knowledge.contradictions() if group.keys() & ids):
        log.warning("the sources now contradict one another: %s", ", ".join(group))
    return OK


def retract(arguments: Namespace) -> int:
    client = _client(arguments)
    items = client.knowledge.retract(*arguments.ids)
    decisions = client.resting_on(items)
    if arguments.json:
        print_json({"items": items, "decisions": decisions})
    else:
        print_lines([f"took back {counted(len(items), 'item')}", *(f"  {id}" for id in items)])
        print_lines([f"{counted(len(decisions), 'decision')} rested on them"])
        print_lines(f"  {decision['id']} ({decision['case']})" for decision in decisions)
    return OK
