"""`fit`, `publish` and `rollback`: making a model, and choosing which one the workers use."""

import logging
import threading
import time
from argparse import Namespace
from pathlib import Path

from confluent_kafka import KafkaException

from vouchline.commands import FOUND, OK
from vouchline.commands.cli.loading import open_app
from vouchline.commands.cli.output import print_lines
from vouchline.commands.learn.fit import read_examples
from vouchline.processors.app.app import App, compiled, runtime
from vouchline.processors.learning.registry import suited, version_of
from vouchline.processors.training import examples
from vouchline.schemas.errors import VouchlineError
from vouchline.streams.admin.model_publishing import NotPromoted, Published
from vouchline.streams.kafka.reader import Reader
from vouchline.streams.kafka.topics import Topics, prepare

log = logging.getLogger("vouchline")


def publish(arguments: Namespace) -> int:
    from vouchline.processors.training.promotion import (
        gates,  # `run` imports this module, and not scipy
        refusals,
    )

    app, reader = open_app(arguments)
    artifact, published = (
        _read(app, arguments.file or compiled(app).files.model),
        Published(reader, prepare(reader, compiled(app)), app.name),
    )
    refused = refusals(artifact, replacing=bool(published.versions))
    if arguments.holdout:
        (rows,) = read_examples(app, "published", arguments.holdout)
        runtime(app).use_model(artifact)
        examples.prepare(compiled(app).pipeline, rows, runtime(app).models)
        met = list(gates(compiled(app).pipeline, artifact, published.artifact(), rows))
        print_lines(f"Passed: {gate.line}" for gate in met if gate.passed)
        refused += [gate.line for gate in met if not gate.passed]
    print_lines(f"FAILED: {line}" for line in dict.fromkeys(refused))
    if refused and not arguments.force:
        print_lines(["The workers keep the model that they have; --force publishes this one all the same"])
        return FOUND
    published.replace(artifact, force=True)
    print_lines([f"The workers of {app.name} take up the model {version_of(artifact)[:12]}"])
    return OK


def rollback(arguments: Namespace) -> int:
    from vouchline.processors.training.fit_app import write_model

    app, reader = open_app(arguments)
    published = Published(reader, prepare(reader, compiled(app)), app.name)
    if (artifact := published.artifact(back=1)) is None:
        raise VouchlineError(f"{app.name} has no earlier model to go back to")
    published.replace(suited(compiled(app).plan, compiled(app).manifest, artifact, "the earlier model"), force=True)
    if (
        compiled(app).files.model.exists()
        and version_of(compiled(app).files.model.read_bytes()) == published.versions[-1]
    ):
        write_model(compiled(app).files.model, artifact)
    print_lines([f"The workers go back from the model {published.versions[-1][:12]} to {version_of(artifact)[:12]}"])
    return OK


def _read(app: App, path: Path) -> bytes:
    if not path.is_file():
        raise VouchlineError(f"there is no fitted model {path}; `vouchline fit` makes one")
    return suited(compiled(app).plan, compiled(app).manifest, path.read_bytes(), path)


def keep_published(app: App, reader: Reader, topics: Topics) -> None:
    """Publish the app's model file if it is new, and again whenever it changes.

    A file that was in use before stays where it is, or each start on a machine with an old copy would roll back.
    """
    stamp, published = _stamp(compiled(app).files.model), Published(reader, topics, app.name)
    version = stamp and version_of(compiled(app).files.model.read_bytes())
    if version and version not in published.versions:
        artifact = _read(app, compiled(app).files.model)
        try:
            published.replace(artifact)
        except NotPromoted as error:  # the workers can start all the same
            log.error("%s; `vouchline publish --force` overrules that", error)
    elif version and version != published.versions[-1]:
        log.warning("%s has been replaced on the topic; `vouchline publish` brings it back", compiled(app).files.model)
    elif not published.versions:
        log.warning("there is no fitted model, so a person gets every case under a promise; run `vouchline fit`")
    threading.Thread(target=_watch, args=(app, reader, topics, stamp), daemon=True).start()


def _watch(app: App, reader: Reader, topics: Topics, seen: int | None) -> None:
    while True:
        time.sleep(0.5)
        if (stamp := _stamp(compiled(app).files.model)) and stamp != seen:
            seen = stamp
            try:
                Published(reader, topics, app.name).replace(_read(app, compiled(app).files.model))
            except (VouchlineError, KafkaException, OSError) as error:
                log.error("the new model was not published: %s; `vouchline publish` tries again", error)


def _stamp(path: Path) -> int | None:
    try:
        return path.stat().st_mtime_ns
    except FileNotFoundError:
        return None
