"""Where an app's parameters and cases are kept, and who decides: this process, or workers on Kafka."""

from contextlib import suppress
from typing import Any, Literal, NamedTuple, Protocol

from vouchline.processors.audit.grouping import Stored
from vouchline.processors.catalog.tables import Parameter
from vouchline.processors.changes.preview import NewestCases, begun_at
from vouchline.processors.deploys.deploy_plan import SHORT_VERSION
from vouchline.processors.engine.compiled_app import CompiledApp
from vouchline.processors.tables.parameters import Setting, Settings
from vouchline.processors.tables.versions import ALWAYS
from vouchline.schemas import chain
from vouchline.schemas.errors import InvalidEvent
from vouchline.schemas.framing import Framer
from vouchline.schemas.records import KafkaRecord
from vouchline.schemas.supplements import STARTED_KEY, is_supplement_key
from vouchline.schemas.values import iso, now, parse
from vouchline.serving.backend.in_process import InProcessBackend
from vouchline.serving.backend.kafka import KafkaBackend
from vouchline.serving.backend.protocol import Backend
from vouchline.streams.client.app_connection import AppConnection
from vouchline.streams.client.case_reader import CaseReader
from vouchline.streams.client.parameters import set_parameters
from vouchline.streams.kafka.reader import TopicPartitionKey
from vouchline.streams.kafka.schema_registry import registry_at
from vouchline.streams.kafka.topics import PARAMETERS, names_of
from vouchline.streams.state.parameter_log import apply_changes

_RECORDS_PER_CASE = 8, 80
"""How far back the trace is read for each case that is wanted. Its last records may all be revisions or erasures."""
_LAST_DECISIONS = 50
"""How many are read of each partition, to see which version decides there."""


class Deployment(NamedTuple):
    """Whether cases are decided by the decision tables that this server has."""

    app: str
    state: Literal["in force", "partly deployed", "not deployed"]
    detail: str
    has_canary: bool = False


class Site(Protocol):
    def settings(self, app: CompiledApp) -> Settings:
        """The changes of the parameters that this version of the app reads."""

    def set(self, parameter: Parameter, value: Any, since: int | None, by: str) -> None:
        """Change a parameter, by default from now."""

    def newest(self, most: int) -> NewestCases: ...

    def deployment(self) -> Deployment: ...


def site_of(backend: Backend) -> Site:
    if isinstance(backend, KafkaBackend):
        return _OnKafka(backend)
    assert isinstance(backend, InProcessBackend)
    return _InProcess(backend)


class _InProcess:
    def __init__(self, backend: InProcessBackend) -> None:
        self._backend = backend
        self._tables = backend.runtime.tables

    def settings(self, app: CompiledApp) -> Settings:
        """Of those that --from-topics has read, only the one in force."""
        settings, behind = Settings(), self._tables.behind
        for name in app.plan.parameters:
            if read := behind and behind.setting(name, now()):
                settings.add(name, Setting(ALWAYS, b"", read))
            for setting in self._tables.settings.of(name):
                settings.add(name, setting)
        return settings

    def set(self, parameter: Parameter, value: Any, since: int | None, by: str) -> None:
        at = now()
        self._tables.set(parameter, value, at if since is None else since, by, at)

    def newest(self, most: int) -> NewestCases:
        traces = self._backend.newest_traces(most + 1)
        return NewestCases([Stored(trace) for trace in traces[:most]], len(traces) <= most)

    def deployment(self) -> Deployment:
        app = self._backend.app
        return Deployment(
            app.name, "in force", f"This server decides by these tables, as catalog {_short(app.version)}."
        )


class _OnKafka:
    def __init__(self, backend: KafkaBackend) -> None:
        self._backend = backend
        self._reader = backend.reader

    def settings(self, app: CompiledApp) -> Settings:
        settings = Settings()
        for topic in self._reader.existing([names_of(app)[PARAMETERS]]) if app.plan.parameters else ():
            apply_changes(settings, app.plan.parameters, self._reader.whole(topic))
        return settings

    def set(self, parameter: Parameter, value: Any, since: int | None, by: str) -> None:
        set_parameters(AppConnection(self._backend.app, self._reader.connection), {parameter.name: value}, since, by)

    def newest(self, most: int) -> NewestCases:
        """It reads the end of each partition, and keeps the cases of the time that all of those ends cover."""
        app = self._backend.app
        places = self._reader.places(names_of(app)["trace"])
        ends, beginnings = self._reader.ends(places), self._reader.beginnings(places)
        for records in _RECORDS_PER_CASE:
            reach = records * most // max(sum(map(bool, ends.values())), 1)
            starts = {place: end - reach for place, end in ends.items() if end - reach > beginnings[place]}
            cases = sorted(CaseReader(self._reader, app, starts).begun(), key=begun_at, reverse=True)
            oldest = {chain.partition_of(one.trace.case): at for one in cases if (at := begun_at(one))}
            if all(partition in oldest for _, partition in starts):
                break
        since = max((oldest.get(partition, 0) for _, partition in starts), default=0)
        covered = [one for one in cases if begun_at(one) >= since]
        return NewestCases(covered[:most], not starts and len(covered) <= most)

    def deployment(self) -> Deployment:
        name, own = self._backend.app.name, _short(self._backend.app.version)
        started, has_canary = self._last_start()
        if started is None:
            return Deployment(name, "not deployed", "No worker has started yet. `vouchline run` starts them.")
        running = _short(parse(started.value or b"")["version"])
        if running != own:
            detail = f"The last worker started with catalog {running}, and what you see here is catalog {own}."
            return Deployment(name, "not deployed", f"{detail} {_HOW_TO_DEPLOY}", has_canary)
        if has_canary:
            detail = f"Workers have started with these tables, as catalog {own}, but a canary decides some cases."
            return Deployment(name, "partly deployed", detail, has_canary)
        if others := self._others_deciding(started.timestamp):
            version, at = max(others, key=lambda other: other[1])
            detail = f"A worker has these tables, but catalog {_short(version)} still decided a case at {iso(at)}."
            return Deployment(name, "partly deployed", f"{detail} {_HOW_TO_DEPLOY}")
        detail = f"A worker has started with these tables, as catalog {own}, and no other version is seen to decide."
        return Deployment(name, "in force", detail)

    def _last_start(self) -> tuple[KafkaRecord | None, bool]:
        """The record of the worker that last made its version the running one, and whether it runs a canary."""
        started, has_canary = None, False
        for record in self._reader.whole(names_of(self._backend.app)["_catalogs"]):
            key = (record.key or b"").decode(errors="replace")
            if record.value and key == STARTED_KEY:
                started, has_canary = record, False
            elif record.value and is_supplement_key(key):
                has_canary = has_canary or "canary" in parse(record.value)
        return started, has_canary

    def _others_deciding(self, since: int) -> list[tuple[str, int]]:
        """The version and time of each partition's last new decision, if another version has made it `since`."""
        reader, app = self._reader, self._backend.app
        topic = names_of(app)["decisions"]
        framer = Framer("decision", topic, False, registry_at(reader.connection))
        ends = reader.ends(reader.places(topic))
        starts = {place: max(first, ends[place] - _LAST_DECISIONS) for place, first in reader.beginnings(ends).items()}
        last: dict[TopicPartitionKey, tuple[str, int]] = {}
        for record in reader.between(starts, ends):
            with suppress(InvalidEvent, ValueError, LookupError, TypeError):  # `verify` reports those
                decision = framer.decode(record.value or b"")
                if not decision["revision"]:
                    last[topic, record.partition] = decision["version"], record.timestamp
        return [(version, at) for version, at in last.values() if version != app.version and at > since]


_HOW_TO_DEPLOY = (
    "Workers that read this server's files restart by themselves within seconds of a save. "
    "For others, download the table and deploy it."
)


def _short(version: str) -> str:
    return version[:SHORT_VERSION]
