"""`know`: list an app's knowledge."""

from argparse import Namespace

from vouchline.commands import FOUND, OK
from vouchline.commands.cli.loading import open_client
from vouchline.commands.cli.output import print_json, print_lines
from vouchline.processors.app.loading import load_app
from vouchline.schemas.knowledge import Item
from vouchline.sinks.render.terminal import as_json, table


def know(arguments: Namespace) -> int:
    """Print the items by kind, name and subject, and mark those that contradict another."""
    knowledge = open_client(arguments, load_app(arguments.app)).knowledge
    contradicted = {id for group in knowledge.contradictions() for id in group}
    items = knowledge.items()
    ids = [id for id in items if id in contradicted or not arguments.contradictions]
    ids.sort(key=lambda id: (items[id].kind, items[id].name, items[id].about))
    if arguments.json:
        for id in ids:
            print_json({"id": id, **items[id].model_dump(), "contradicted": id in contradicted})
    elif ids:
        rows = [_row(id, items[id], id in contradicted) for id in ids]
        print_lines(table(["id", "kind", "name", "about", "value", "source", ""], rows))
    return FOUND if contradicted and arguments.contradictions else OK


def _row(id: str, item: Item, is_contradicted: bool) -> list[str]:
    mark = "CONTRADICTED" if is_contradicted else ""
    return [id, item.kind, item.name, item.about, as_json(item.value), f"{item.source}: {item.by}", mark]
