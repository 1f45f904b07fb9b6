"""Read an app's model file, and keep the workers on its latest contents while `run` runs."""

import logging
import threading
import time
from contextlib import AbstractContextManager
from pathlib import Path

from confluent_kafka import KafkaException

from vouchline.processors.catalog.plan import Plan
from vouchline.processors.engine.compiled_app import CompiledApp
from vouchline.processors.learning.registry import suited, version_of
from vouchline.processors.protocols.decider import trains
from vouchline.schemas.errors import VouchlineError
from vouchline.streams.admin.model_publishing import NotPromoted, Published
from vouchline.streams.kafka.reader import Reader
from vouchline.streams.kafka.topics import Topics

_POLL_SECONDS = 0.5

log = logging.getLogger("vouchline")


def read_model(app: CompiledApp, path: Path) -> bytes:
    """Read a fitted model. Raises VouchlineError if there is none, or if it does not suit the app."""
    if not path.is_file():
        raise VouchlineError(f"there is no fitted model {path}; `vouchline fit` makes one")
    return suited(app.plan, app.manifest, path.read_bytes(), path)


def keep_published(app: CompiledApp, reader: Reader, topics: Topics, modules: AbstractContextManager[None]) -> None:
    """Publish the app's model file if it is new, and start a thread that publishes it again whenever it changes.

    A model that was in use before is not published at the start, or a machine with an old copy would roll all back.
    `modules` is the context in which the app's code may be used.
    """
    file = app.files.model
    modified = _modified(file)
    published = Published(reader, topics, app.name)
    version = None if modified is None else version_of(file.read_bytes())
    if version and version not in published.versions:
        with modules:
            artifact = read_model(app, file)
        try:
            published.replace(artifact)
        except NotPromoted as error:  # the workers can start all the same
            log.error("%s: %s; `vouchline publish --force` overrules that", app.name, error)
    elif version and version != published.versions[-1]:
        log.warning("%s has been replaced on the topic; `vouchline publish` brings it back", file)
    elif not published.versions and _needs_fit(app.plan):
        log.warning(
            "%s: there is no fitted model, so a person gets every case under a promise; run `vouchline fit`", app.name
        )
    threading.Thread(target=_watch, args=(app, reader, topics, modules, modified), daemon=True).start()


def _needs_fit(plan: Plan) -> bool:
    """An LLM with no promise answers as it is."""
    models = (question.learning for question in plan.learned)
    return bool(plan.trainable) or any(one.promise or trains(one.using) for one in models)


def _watch(
    app: CompiledApp, reader: Reader, topics: Topics, modules: AbstractContextManager[None], last_modified: int | None
) -> None:
    """Publish the model file each time that it is modified. A failure is logged, and the watch goes on."""
    while True:
        time.sleep(_POLL_SECONDS)
        modified = _modified(app.files.model)
        if modified is None or modified == last_modified:
            continue
        last_modified = modified
        try:
            with modules:
                artifact = read_model(app, app.files.model)
            Published(reader, topics, app.name).replace(artifact)
        except (VouchlineError, KafkaException, OSError) as error:
            log.error("%s: the new model was not published: %s; `vouchline publish` tries again", app.name, error)


def _modified(path: Path) -> int | None:
    """When the file was last modified, or None if there is no such file."""
    try:
        return path.stat().st_mtime_ns
    except FileNotFoundError:
        return None
