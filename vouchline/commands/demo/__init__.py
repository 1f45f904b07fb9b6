"""The `demo` command: a tour of the product with two of the example apps."""

from vouchline.commands.cli.argument_types import whole_number
from vouchline.commands.cli.builder import CommandGroup


def declare(commands: CommandGroup) -> None:
    demo = commands.add("demo", "run two example apps on a local broker, then exit", app=False, kafka=False)
    demo.flag("--serve", "instead, serve the console over a live stream, until Ctrl-C")
    demo.number("--port", "the console's port", default=8000, type=whole_number)
