"""Open a guard and its runner."""

from argparse import Namespace
from pathlib import Path

from vouchline.guard import Guard, Runner
from vouchline.guard.runner import Execute
from vouchline.processors.app.app import compiled
from vouchline.processors.app.loading import load_app
from vouchline.schemas.errors import VouchlineError
from vouchline.streams.client.client import Client


def open_guard(arguments: Namespace) -> tuple[Guard, Path]:
    if not isinstance(guard := load_app(arguments.app), Guard):
        raise VouchlineError(f"{arguments.app} is no Guard; see docs/guides/guard-tool-calls.md")
    if (arguments.kafka_config or arguments.registry) and not arguments.bootstrap:
        raise VouchlineError("give --bootstrap too; without it, no broker is used")
    return guard, arguments.journal or compiled(guard).files.journal


def open_runner(arguments: Namespace, guard: Guard, journal: Path, execute: Execute | None = None) -> Runner:
    if not arguments.bootstrap:
        return guard.runner(journal, execute=execute)
    client = Client(guard, arguments.bootstrap, kafka_config=arguments.kafka_config, registry=arguments.registry)
    return guard.runner(client, execute=execute)
