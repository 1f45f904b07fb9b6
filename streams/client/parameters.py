"""Changing an app's parameters on Kafka, and listing their changes."""

import getpass
from collections.abc import Mapping
from typing import Any, NamedTuple

from pydantic import ValidationError

from vouchline.processors.cases.failures import Failure
from vouchline.processors.catalog.tables import Parameter
from vouchline.processors.engine.compiled_app import CompiledApp
from vouchline.processors.tables.parameters import Setting, Settings, stored_value
from vouchline.processors.tables.rows import EARLIEST, LATEST
from vouchline.schemas.chain import fresh
from vouchline.schemas.errors import InvalidEvent
from vouchline.schemas.framing import MAX_BYTES, too_large
from vouchline.schemas.parameters import ParameterChange
from vouchline.schemas.strict_json import describe
from vouchline.schemas.values import dump, iso, now, show
from vouchline.streams.client.app_connection import AppConnection
from vouchline.streams.kafka.batch import Outgoing
from vouchline.streams.kafka.topics import PARAMETERS
from vouchline.streams.kafka.transaction import one_off
from vouchline.streams.state.parameter_log import apply_changes


class ListedChange(NamedTuple):
    """A change of a parameter, or its default, which has only a name, a value and a status."""

    name: str
    value: Any
    status: str
    key: bytes = b""
    since: str | None = None
    by: str | None = None
    at: str | None = None

    def replaces(self, other: "ListedChange") -> bool:
        """Whether it holds from a later time than `other`."""
        return (self.since or "") > (other.since or "")


def parameter_named(app: CompiledApp, name: str) -> Parameter:
    """Raises InvalidEvent if no question of the app reads such a parameter."""
    if name not in app.plan.parameters:
        known = ", ".join(app.plan.parameters) or "none"
        raise InvalidEvent(f"no question of {app.name} reads a parameter {show(name)}; its parameters are {known}")
    return app.plan.parameters[name]


def set_parameters(kafka: AppConnection, values: Mapping[str, Any], since: int | None, by: str | None) -> set[bytes]:
    """Write the changes in one transaction, and return their records' keys. Raises InvalidEvent."""
    at = now()
    if since is not None and not EARLIEST <= since <= LATEST:
        raise InvalidEvent("the time from which it holds is out of range")
    heading = {"from": iso(at if since is None else since), "by": login_name() if by is None else by, "at": iso(at)}
    records: list[Outgoing] = []
    for name, value in values.items():
        parameter = parameter_named(kafka.app, name)
        change = {
            "format": 1,
            "name": parameter.stored_as,
            "value": stored_value(name, parameter.hint, value),
            **heading,
        }
        try:
            ParameterChange.model_validate(change)
        except ValidationError as error:
            raise InvalidEvent(describe(error)) from None
        if len(record := dump(change)) > MAX_BYTES:
            raise too_large(len(record))
        records.append((kafka.topics[PARAMETERS], record, f"{parameter.stored_as}/{fresh().hex()}".encode(), 0, None))
    kafka.reader.require("Write", [kafka.topics[PARAMETERS]])
    one_off(kafka.reader.connection, kafka.topics, f"{kafka.app.name}.set").commit(records)
    return {key for _, _, key, _, _ in records if key}


def login_name() -> str:
    """Who makes a change, unless a name is given."""
    try:
        return getpass.getuser()
    except (KeyError, OSError):
        raise InvalidEvent("this process has no login name, so say by whom the change is made") from None


def stored_settings(kafka: AppConnection) -> Settings:
    """The changes that the topic has now."""
    settings = Settings()
    apply_changes(settings, kafka.app.plan.parameters, kafka.reader.whole(kafka.topics[PARAMETERS]))
    return settings


def listed_changes(kafka: AppConnection) -> list[ListedChange]:
    """Each parameter's default and then its changes, in the order in which they take effect."""
    settings = stored_settings(kafka)
    return [one for parameter in kafka.app.plan.parameters.values() for one in changes_of(parameter, settings)]


def changes_of(parameter: Parameter, settings: Settings) -> list[ListedChange]:
    """The same for one parameter."""
    name, changes, clock = parameter.name, settings.of(parameter.name), now()
    is_replaced = bool(changes) and changes[0].since <= clock
    listed = [ListedChange(name, parameter.default, "default" if is_replaced else "default, in force")]
    for setting, following in zip(changes, [*changes[1:], None], strict=False):
        listed.append(_listed(name, setting, _status(setting, following, clock)))
    return listed


def _status(setting: Setting, following: Setting | None, clock: int) -> str:
    if following and following.since == setting.since:
        return "replaced"
    if setting.since > clock:
        return "to come"
    return "ended" if following and following.since <= clock else "in force"


def _listed(name: str, setting: Setting, status: str) -> ListedChange:
    if isinstance(setting.value, Failure):
        return ListedChange(name, None, f"{status}, and {setting.value.message}", setting.id, iso(setting.since))
    version = setting.value.version or {}
    since, by, at = version["from"], version["by"], version.get("at")  # `App.set` records no time
    return ListedChange(name, setting.value.value, status, setting.id, since, by, at)
