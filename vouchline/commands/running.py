"""`broker` and `run`: the commands that stay in the foreground until they are stopped."""

import logging
from argparse import Namespace
from contextlib import nullcontext
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Event

from vouchline.commands import OK
from vouchline.commands.fitting import keep_published
from vouchline.commands.opening import open_app, print_lines
from vouchline.processors.pipeline import STAGES
from vouchline.schemas.errors import VouchlineError
from vouchline.streams.deadline import ending
from vouchline.streams.local import cache_directory
from vouchline.streams.local.broker import LocalBroker
from vouchline.streams.registry import registry_at
from vouchline.streams.supervisor import Supervisor, jobs_for
from vouchline.streams.topics import prepare
from vouchline.streams.topology import FUSED, REPAIR

log = logging.getLogger("vouchline")


def broker(arguments: Namespace) -> int:
    place = nullcontext(arguments.dir) if arguments.dir else TemporaryDirectory(prefix="vouchline-")
    with place as directory, LocalBroker(Path(directory), arguments.port) as kafka:
        fate = f"Its data is in {directory}." if arguments.dir else "Its data is deleted on exit; --dir keeps it."
        print_lines([f"Kafka is ready at {kafka.bootstrap}. {fate}"])
        assert kafka.process
        raise VouchlineError(f"Kafka stopped ({ending(kafka.process.wait())})")


def run(arguments: Namespace) -> int:
    app, reader = open_app(arguments)
    registry_at(reader.connection.registry)
    topics = prepare(reader, app, arguments.partitions)
    log.info("%s, catalog %s: %s -> %s", app.name, app.version[:12], topics["events"], topics["decisions"])
    for unseen in app.manifest["unseen"]:
        log.info("not fingerprinted, in %s", unseen)
    plan = app._pipeline.plan
    if plan.learned:
        keep_published(app, reader, topics)
    every = [*(STAGES if arguments.split else [FUSED]), *[REPAIR] * plan.slow]
    roles = list(dict.fromkeys(arguments.only or every))
    state = arguments.state_dir or cache_directory() / "state"
    jobs = jobs_for(
        app, arguments.app, roles, arguments.workers, reader.connection, state, arguments.stall, arguments.concurrency
    )
    del reader
    Supervisor(jobs).run(Event())
    return OK
