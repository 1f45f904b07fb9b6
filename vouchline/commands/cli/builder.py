"""How a command and its options are declared. `--help` waits for all that this imports."""

from argparse import ArgumentParser
from collections.abc import Callable
from pathlib import Path
from typing import Any, Self

from vouchline.commands.cli.argument_types import positive

APP = "file.py:app or module:app"


class Command(ArgumentParser):
    """Each method that declares an option returns the command, so that they chain."""

    def commands(self, called: str) -> Callable[..., "Command"]:
        """What adds one. `where` is the module that has the function of its name, or `module:function`."""
        below = self.add_subparsers(dest=called, required=True, metavar=called.upper())

        def add(name: str, where: str, does: str, app: bool = True, kafka: bool = True) -> Command:
            added, (module, _, function) = below.add_parser(name, help=does, description=does), where.partition(":")
            added.set_defaults(module=module, function=function or name)
            added.flag("--verbose", "show the traceback of an error")
            if app:
                added.option("app", "APP", APP)
            return added.kafka("or VOUCHLINE_BOOTSTRAP; else 127.0.0.1:9092") if kafka else added

        return add

    def option(self, name: str, called: str, does: str = "", **how: Any) -> Self:
        if how.get("default") not in (None, "", []):
            does = "; ".join(filter(None, [does, "default: %(default)s"]))
        self.add_argument(name, metavar=called, help=does, **how)
        return self

    def flag(self, name: str, does: str) -> Self:
        self.add_argument(name, action="store_true", help=does)
        return self

    def path(self, name: str, does: str = "", called: str = "FILE", **how: Any) -> Self:
        return self.option(name, called, does, type=Path, **how)

    def number(self, name: str, does: str = "", default: int | None = None, called: str = "N", **how: Any) -> Self:
        return self.option(name, called, does, **{"type": positive, "default": default, **how})

    def repeated(self, name: str, called: str, does: str, **how: Any) -> Self:
        return self.option(name, called, does, action="append", default=[], **how)

    def kafka(self, bootstrap: str) -> Self:
        group = self.add_argument_group("Kafka")
        group.add_argument("--bootstrap", metavar="HOST:PORT", help=bootstrap)
        group.add_argument("--kafka-config", metavar="FILE", help="client properties, one name=value a line")
        group.add_argument("--registry", metavar="URL", help="or VOUCHLINE_REGISTRY: a Confluent schema registry")
        return self

    def json(self, form: str = "JSON Lines") -> Self:
        return self.flag("--json", f"print {form}")

    def store(self) -> Self:
        return self.path("--store", "the DuckDB file; default: NAME.duckdb beside the app")

    def state(self) -> Self:
        return self.path("--state-dir", "the folder of local state; default: ~/.cache/vouchline/state", "D")

    def archives(self, does: str) -> Self:
        return self.repeated("--archive", "FOLDER", does, type=Path)

    def all_cases(self) -> Self:
        self.archives("read the cases that have moved there too")
        return self.flag("--offline", "read the archives alone, with no broker")

    def parse_known_args(self, args: Any = None, namespace: Any = None) -> Any:
        """A server's command is all that follows `--`. As a positional, argparse would drop a `--` of its own."""
        if self.get_default("server") is None or "--" not in args:
            return super().parse_known_args(args, namespace)
        dashes = args.index("--")
        parsed, unknown = super().parse_known_args(args[:dashes], namespace)
        parsed.server = args[dashes + 1 :]
        return parsed, unknown
