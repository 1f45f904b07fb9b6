"""Trying a change on the newest stored cases, and tying a save to what was tried."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from threading import Lock
from typing import Any

from pydantic import BaseModel

from vouchline.processors.cases.failures import Failure
from vouchline.processors.changes.diff import Differ
from vouchline.processors.changes.preview import preview
from vouchline.processors.changes.rejoining import gathered_from
from vouchline.processors.deploys.table_history import TableHistory, digest_of
from vouchline.processors.engine.compiled_app import CompiledApp
from vouchline.processors.tables.in_memory import MemoryTables
from vouchline.processors.tables.parameters import Settings
from vouchline.schemas.values import canonical, plain
from vouchline.serving.backend.protocol import Backend, Busy, Conflict
from vouchline.serving.settings.sites import site_of
from vouchline.streams.client.parameters import changes_of

MOST_CASES = 5_000
SECONDS = 10.0
"""For how long cases are compared, for each app."""


class Previewed(BaseModel):
    """What a preview gives, and a save gives back. It holds only digests, so any server of the app takes it."""

    change: str
    parameters: dict[str, str]
    tables: dict[str, str]

    @classmethod
    def of(cls, change: Any, app: CompiledApp, settings: Settings, history: TableHistory) -> "Previewed":
        """With the settings as they stand. No value of a parameter goes in, as it may be sensitive."""
        parameters = {
            name: _digest([(one.key.hex(), one.since, one.by, one.at) for one in changes_of(parameter, settings)])
            for name, parameter in app.plan.parameters.items()
        }
        tables = {name: digest_of(content) for name, content in history.on_disk().items()}
        return cls(change=_digest([change, app.version]), parameters=parameters, tables=tables)


def _digest(value: Any) -> str:
    return digest_of(canonical(value))[:16]


def require_previewed(
    given: Previewed, change: Any, app: CompiledApp, settings: Settings, history: TableHistory
) -> None:
    """Raises Conflict, with the cause, unless the change and all the settings are as they were at the preview."""
    present = Previewed.of(change, app, settings, history)
    for question, digest in present.tables.items():
        if given.tables.get(question) != digest:
            raise Conflict(f"{who_changed(history, question, digest)} since your preview; preview it again")
    for name, digest in present.parameters.items():
        if given.parameters.get(name) != digest:
            last = max(changes_of(app.plan.parameters[name], settings), key=lambda one: one.at or "")
            cause = f"{last.by} changed {name} at {last.at}," if last.at else f"{name} has changed"
            raise Conflict(f"{cause} since your preview; preview it again")
    if given.change != present.change:
        raise Conflict("this is not the change that was previewed, or the app has changed; preview it again")


def who_changed(history: TableHistory, question: str, digest: str) -> str:
    """The start of a sentence on how a table's file came by its present `digest`."""
    file, changes = history.files[question].path.name, history.changes()
    if changes and changes[-1].after.tables.get(question) == digest:
        last = next((one for one in reversed(changes) if one.before.tables.get(question) != digest), changes[-1])
        return f"{last.by} changed {file} at {last.at},"
    return f"{file} was changed outside the console"


def values_at(app: CompiledApp, settings: Settings, time: int) -> dict[str, Any]:
    """Each parameter's value at a time, but for those that have none."""
    found = {name: settings.at(name, time) for name in app.plan.parameters}
    return {
        name: app.plan.parameters[name].default if one is None else one.value
        for name, one in found.items()
        if not isinstance(one, Failure)
    }


class Trials:
    """It runs one at a time, so that the server stays quick for others."""

    def __init__(self) -> None:
        self._lock = Lock()

    @contextmanager
    def turn(self) -> Iterator[None]:
        """Raises Busy."""
        if not self._lock.acquire(blocking=False):
            raise Busy("another preview is running; try again in a few seconds")
        try:
            yield
        finally:
            self._lock.release()

    def diff(
        self, backend: Backend, candidate: CompiledApp, values: Mapping[str, Any], time: int, with_examples: bool
    ) -> dict[str, Any]:
        """The candidate with these `values` of parameters, beside the present app. Both get the settings of `time`."""
        site = site_of(backend)

        def differ(app: CompiledApp, given: Mapping[str, Any]) -> Differ:
            tables, settings = MemoryTables(), site.settings(app)
            # Giving a parameter makes the aggregates that read it unknown, so those keep the trace's value.
            changed = [
                name for name in app.plan.parameters if settings.of(name) and not gathered_from(app.plan, [name])
            ]
            in_force = {name: value for name, value in values_at(app, settings, time).items() if name in changed}
            for name, value in (in_force | dict(given)).items():
                tables.set(app.plan.parameters[name], value, None, None)
            return Differ(app.pipeline, backend.runtime.models, tables)

        found = preview(differ(backend.app, {}), differ(candidate, values), site.newest(MOST_CASES), SECONDS)
        for group in () if with_examples else found.groups:
            group.examples = []
        return {"app": backend.app.name, **plain(found)}
