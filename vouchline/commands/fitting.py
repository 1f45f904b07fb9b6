"""`fit`, `publish` and `rollback`: making a model, and choosing which one the workers use."""

import logging
import threading
import time
from argparse import Namespace
from pathlib import Path

from confluent_kafka import KafkaException

from vouchline.commands import FOUND, OK
from vouchline.commands.opening import open_app, print_lines
from vouchline.commands.sending import GoodRows
from vouchline.processors.app import App
from vouchline.processors.catalog.loading import load_app
from vouchline.processors.learning import examples
from vouchline.processors.learning.models import suited, version_of
from vouchline.schemas.errors import VouchlineError
from vouchline.streams.publishing import NotPromoted, Published
from vouchline.streams.reading import Reader
from vouchline.streams.topics import Topics, prepare

log = logging.getLogger("vouchline")


def _examples(app: App, outcome: str, *files: str | None) -> list[list[examples.Example]]:
    reader = app._examples()
    rows = [GoodRows(file, reader.columns, reader.read, app, deciding=True) if file else None for file in files]
    found = [list(some or ()) for some in rows]
    if refused := sum(some.refused for some in rows if some):
        raise VouchlineError(f"nothing was {outcome}, as {refused} of the rows could not be read")
    return found


def fit(arguments: Namespace) -> int:
    app = load_app(arguments.app)
    given, held, holdout = _examples(app, "fitted", arguments.file, arguments.calibration, arguments.holdout)
    log.info("fitting on %s examples", f"{len(given) + len(held):,}")
    fitted = app._fit_to(given, held, holdout, arguments.seed)
    print_lines(fitted.lines)
    if fitted.refused and not arguments.force and (arguments.output or fitted.home).resolve() == fitted.home.resolve():
        print_lines([f"{fitted.home} stays as it was; --force replaces it all the same"])
        return FOUND
    path = fitted.save(arguments.output, force=arguments.force)
    print_lines([f"The model {version_of(path.read_bytes())[:12]} is in {path}"])
    return OK if fitted.promised and not fitted.refused else FOUND


def publish(arguments: Namespace) -> int:
    from vouchline.processors.learning.promotion import gates, refusals  # `run` imports this module, and not scipy

    app, reader = open_app(arguments)
    artifact, published = _read(app, arguments.file or app._fitted), Published(reader, prepare(reader, app), app.name)
    refused = refusals(artifact, replacing=bool(published.versions))
    if arguments.holdout:
        (rows,) = _examples(app, "published", arguments.holdout)
        app._fit = artifact
        examples.prepare(app._pipeline, rows, app._models)
        met = list(gates(app._pipeline, artifact, published.artifact(), rows))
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
    from vouchline.processors.learning.fit import write_model

    app, reader = open_app(arguments)
    published = Published(reader, prepare(reader, app), app.name)
    if (artifact := published.artifact(back=1)) is None:
        raise VouchlineError(f"{app.name} has no earlier model to go back to")
    published.replace(suited(app._pipeline, artifact, "the earlier model"), force=True)
    if app._fitted.exists() and version_of(app._fitted.read_bytes()) == published.versions[-1]:
        write_model(app._fitted, artifact)
    print_lines([f"The workers go back from the model {published.versions[-1][:12]} to {version_of(artifact)[:12]}"])
    return OK


def _read(app: App, path: Path) -> bytes:
    if not path.is_file():
        raise VouchlineError(f"there is no fitted model {path}; `vouchline fit` makes one")
    return suited(app._pipeline, path.read_bytes(), path)


def keep_published(app: App, reader: Reader, topics: Topics) -> None:
    """Publish the app's model file if it is new, and again whenever it changes.

    A file that was in use before stays where it is, or each start on a machine with an old copy would roll back.
    """
    stamp, published = _stamp(app._fitted), Published(reader, topics, app.name)
    version = stamp and version_of(app._fitted.read_bytes())
    if version and version not in published.versions:
        artifact = _read(app, app._fitted)
        try:
            published.replace(artifact)
        except NotPromoted as error:  # the workers can start all the same
            log.error("%s; `vouchline publish --force` overrules that", error)
    elif version and version != published.versions[-1]:
        log.warning("%s has been replaced on the topic; `vouchline publish` brings it back", app._fitted)
    elif not published.versions:
        log.warning("there is no fitted model, so a person gets every case under a promise; run `vouchline fit`")
    threading.Thread(target=_watch, args=(app, reader, topics, stamp), daemon=True).start()


def _watch(app: App, reader: Reader, topics: Topics, seen: int | None) -> None:
    while True:
        time.sleep(0.5)
        if (stamp := _stamp(app._fitted)) and stamp != seen:
            seen = stamp
            try:
                Published(reader, topics, app.name).replace(_read(app, app._fitted))
            except (VouchlineError, KafkaException, OSError) as error:
                log.error("the new model was not published: %s; `vouchline publish` tries again", error)


def _stamp(path: Path) -> int | None:
    try:
        return path.stat().st_mtime_ns
    except FileNotFoundError:
        return None
