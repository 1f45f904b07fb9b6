"""`know`, `tell` and `retract`: an app's knowledge."""

from argparse import Namespace

from vouchline.commands import FOUND, OK
from vouchline.commands.cli.loading import open_client
from vouchline.commands.cli.output import print_json, print_lines
from vouchline.sinks.render.terminal import as_json, table


def know(arguments: Namespace) -> int:
    knowledge = open_client(arguments).knowledge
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
