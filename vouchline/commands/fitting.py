"""`fit` and `publish`: making a model, and having the workers use it."""

import logging
import threading
import time
from argparse import Namespace
from pathlib import Path

from confluent_kafka import KafkaException

from vouchline.commands import BAD_INPUT, FOUND, OK
from vouchline.commands.opening import open_app, print_lines
from vouchline.commands.sending import GoodRows
from vouchline.processors.app import App
from vouchline.processors.catalog.loading import load_app
from vouchline.processors.learning.models import suited, version_of
from vouchline.schemas.errors import VouchlineError
from vouchline.streams import publishing
from vouchline.streams.reading import Reader
from vouchline.streams.topics import Topics, prepare

log = logging.getLogger("vouchline")


def fit(arguments: Namespace) -> int:
    app = load_app(arguments.app)
    reader = app._examples()
    files = [GoodRows(file, reader.columns, reader.read) for file in (arguments.file, arguments.calibration) if file]
    examples, held, *_ = [*map(list, files), []]
    if refused := sum(file.refused for file in files):
        log.error("nothing was fitted, as %d of the rows could not be read", refused)
        return BAD_INPUT
    log.info("fitting on %s examples", f"{len(examples) + len(held):,}")
    fitted = app._fit_to(examples, held, arguments.seed)
    print_lines(fitted.lines)
    if not fitted.promised and not arguments.output and fitted.home.exists():
        print_lines([f"{fitted.home} stays as it was; to replace it all the same, name it with --output"])
        return FOUND
    print_lines([f"The model {fitted.version[:12]} is in {fitted.save(arguments.output)}"])
    return OK if fitted.promised else FOUND


def publish(arguments: Namespace) -> int:
    app, reader = open_app(arguments)
    artifact = _read(app, arguments.file or app._fitted)
    publishing.publish(reader, prepare(reader, app), app.name, artifact)
    print_lines([f"The workers of {app.name} take up the model {version_of(artifact)[:12]}"])
    return OK


def _read(app: App, path: Path) -> bytes:
    if not path.is_file():
        raise VouchlineError(f"there is no fitted model {path}; `vouchline fit` makes one")
    return suited(app._pipeline, path.read_bytes(), path)


def keep_published(app: App, reader: Reader, topics: Topics) -> None:
    """Publish the app's model file if it is new, and again whenever it changes.

    A file that was in use before stays where it is, or each start on a machine with an old copy would roll back.
    """
    stamp, current = _stamp(app._fitted), publishing.current_model(reader, topics)
    known = [*current["earlier"], current["version"]] if current else []
    version = stamp and version_of(app._fitted.read_bytes())
    if version and version not in known:
        publishing.publish(reader, topics, app.name, _read(app, app._fitted))
    elif version and version != known[-1]:
        log.warning("%s has been replaced on the topic; `vouchline publish` brings it back", app._fitted)
    elif not known:
        log.warning("there is no fitted model, so a person gets every case under a promise; run `vouchline fit`")
    threading.Thread(target=_watch, args=(app, reader, topics, stamp), daemon=True).start()


def _watch(app: App, reader: Reader, topics: Topics, seen: int | None) -> None:
    while True:
        time.sleep(0.5)
        if (stamp := _stamp(app._fitted)) and stamp != seen:
            seen = stamp
            try:
                publishing.publish(reader, topics, app.name, _read(app, app._fitted))
            except (VouchlineError, KafkaException, OSError) as error:
                log.error("the new model was not published: %s; `vouchline publish` tries again", error)


def _stamp(path: Path) -> int | None:
    try:
        return path.stat().st_mtime_ns
    except FileNotFoundError:
        return None
