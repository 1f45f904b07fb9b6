"""`broker` and `run`: the commands that stay in the foreground until they are stopped."""

import logging
import os
from argparse import Namespace
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Event

from vouchline.commands import OK
from vouchline.commands.cli.loading import open_app
from vouchline.commands.cli.parser import METRICS_PORT
from vouchline.commands.learn.publish import keep_published
from vouchline.processors.app.app import compiled
from vouchline.processors.engine.pipeline import STAGES
from vouchline.schemas.errors import VouchlineError
from vouchline.sinks.prometheus.exporter import Metrics, serving
from vouchline.streams.admin.compaction import keep_rolling
from vouchline.streams.kafka.schema_registry import registry_at
from vouchline.streams.kafka.topics import prepare
from vouchline.streams.local import cache_directory
from vouchline.streams.roles.needed_topics import needed_topics
from vouchline.streams.roles.pipeline import FUSED, REPAIR
from vouchline.streams.runtime.supervisor import Supervisor, jobs_for
from vouchline.streams.runtime.worker_spec import KEY_VARIABLE, NOTARY, SINK, WINDOWS, WorkerSpec

log = logging.getLogger("vouchline")


def run(arguments: Namespace) -> int:
    app, reader = open_app(arguments)
    registry_at(reader.connection.registry)
    plan = compiled(app).plan
    key = (arguments.key or compiled(app).files.notary_key).absolute()
    signs = bool(arguments.key or key.exists() or os.environ.get(KEY_VARIABLE))
    every = [*(STAGES if arguments.split else [FUSED]), *[REPAIR] * plan.slow, WINDOWS, SINK, *[NOTARY] * signs]
    if not (signs or arguments.only or NOTARY in arguments.skip):
        log.info("there is no notary here, as there is no key; `vouchline keygen` makes one")
    roles = [role for role in dict.fromkeys(arguments.only or every) if role not in arguments.skip]
    if not roles:
        raise VouchlineError("--skip leaves no role to run")
    topics = prepare(reader, compiled(app), arguments.partitions, needed_topics(plan, roles))
    log.info("%s, catalog %s: %s -> %s", app.name, app.version[:12], topics["events"], topics["decisions"])
    for unseen in app.manifest["unseen"]:
        log.info("not fingerprinted, in %s", unseen)
    if plan.trainable or any(not question.type.is_solved for question in plan.learned):
        keep_published(app, reader, topics)
    state, store = (
        arguments.state_dir or cache_directory() / "state",
        (arguments.store or compiled(app).files.store).absolute(),
    )
    with TemporaryDirectory(prefix="vouchline-") as meters, ExitStack() as stack:
        limits = arguments.stall, arguments.concurrency
        common = WorkerSpec(arguments.app, reader.connection, state, store, logging.INFO, *limits, Path(meters), key)
        supervisor = Supervisor(jobs_for(app.name, common, roles, arguments.workers))
        keep_rolling(reader.connection, topics, app.name)
        del reader
        _serve(stack, Metrics(app.name, Path(meters), supervisor.workers), arguments.metrics)
        supervisor.run(Event())
    return OK


def _serve(stack: ExitStack, metrics: Metrics, address: tuple[str, int] | None) -> None:
    """Several runs on one machine all want the default port, and that must stop none of them."""
    host, port = address or ("127.0.0.1", METRICS_PORT)
    try:
        log.info("metrics at http://%s:%d/metrics", host, stack.enter_context(serving(metrics, host, port)))
    except OSError as error:
        problem = f"cannot serve metrics at {host}:{port} ({error.strerror}); name another port with --metrics"
        if address:
            raise VouchlineError(problem) from None
        log.warning("%s", problem)
