"""`models list`: show ONNX models."""

from argparse import Namespace

from vouchline.commands import OK
from vouchline.commands.cli.output import print_json, print_lines
from vouchline.processors.app.model_inventory import by_source, defaults, named


def show(arguments: Namespace) -> int:
    for source, uses in by_source([*defaults(), *named(arguments.app, [])]).items():
        users, there = list(dict.fromkeys(use.by for use in uses)), uses[0].network.on_disk
        if arguments.json:
            print_json({"model": source, "on_disk": there, "used_by": users})
        else:
            print_lines([f"{source:<40}  {'on disk' if there else 'missing'}  {', '.join(users)}"])
    return OK
