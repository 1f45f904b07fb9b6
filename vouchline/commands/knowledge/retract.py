"""`retract`: take back items of an app's knowledge."""

from argparse import Namespace

from vouchline.commands import OK
from vouchline.commands.cli.loading import open_client
from vouchline.commands.cli.output import print_json, print_lines
from vouchline.processors.app.loading import load_app
from vouchline.sinks.render.terminal import counted


def retract(arguments: Namespace) -> int:
    """Retract the items and those derived from them, then print them and the decisions that read them."""
    client = open_client(arguments, load_app(arguments.app))
    items = client.knowledge.retract(*arguments.ids)
    decisions = client.resting_on(items)
    if arguments.json:
        print_json({"items": items, "decisions": decisions})
    else:
        print_lines([f"took back {counted(len(items), 'item')}"])
        print_lines(f"  {id}" for id in items)
        print_lines([f"{counted(len(decisions), 'decision')} rested on them"])
        print_lines(f"  {decision['id']} ({decision['case']})" for decision in decisions)
    return OK
