"""`know`, `tell` and `retract`: an app's knowledge."""

import logging
from argparse import Namespace

from pydantic import ValidationError

from vouchline.commands import BAD_INPUT, FOUND, OK
from vouchline.commands.opening import print_json, print_lines
from vouchline.commands.sending import GoodRows
from vouchline.processors.app import App
from vouchline.processors.catalog.loading import load_app
from vouchline.schemas.errors import InvalidEvent
from vouchline.schemas.knowledge import Item
from vouchline.schemas.strictness import describe, read_object
from vouchline.sinks.terminal import as_json, counted, table
from vouchline.streams.client import Client

log = logging.getLogger("vouchline")


def _client(arguments: Namespace) -> Client:
    return Client(load_app(arguments.app), arguments.bootstrap, kafka_config=arguments.kafka_config)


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


def read_items(file: str, app: App) -> list[Item] | None:
    """None if a row is refused."""

    def item(row: bytes) -> Item:
        try:
            return Item.model_validate(read_object(row))
        except ValidationError as error:
            raise InvalidEvent(describe(error)) from None

    items = list(rows := GoodRows(file, Item, item, app))
    return None if rows.refused else items


def tell(arguments: Namespace) -> int:
    client = _client(arguments)
    if (items := read_items(arguments.file, client._app)) is None:
        log.error("nothing was added")
        return BAD_INPUT
    print_lines(ids := client.knowledge.tell_all(items))
    for group in (group for group in client.knowledge.contradictions() if group.keys() & ids):
        log.warning("the sources now contradict one another: %s", ", ".join(group))
    return OK


def retract(arguments: Namespace) -> int:
    client = _client(arguments)
    decisions = client.resting_on(items := client.knowledge.retract(*arguments.ids))
    if arguments.json:
        print_json({"items": items, "decisions": decisions})
    else:
        print_lines([f"took back {counted(len(items), 'item')}", *(f"  {id}" for id in items)])
        print_lines(
            [
                f"{counted(len(decisions), 'decision')} rested on them",
                *(f"  {d['id']} ({d['case']})" for d in decisions),
            ]
        )
    return OK
