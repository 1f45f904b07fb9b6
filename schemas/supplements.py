"""The supplement to a manifest: what is recorded of a deployed app besides, and is no part of its catalog version.

One version may have several, as when only `subject=` has changed. Version 0.1.0 wrote none.
"""

from collections.abc import Iterable
from hashlib import sha256
from typing import Any, Literal, NotRequired, TypedDict

from vouchline.schemas.canaries import CanaryMark
from vouchline.schemas.errors import VouchlineError
from vouchline.schemas.source_commits import SourceCommit
from vouchline.schemas.values import canonical, parse

SUPPLEMENT_FORMAT = 1

REKEYED_KEY = "rekeyed"
STARTED_KEY = "started"
UNRECORDED_PREFIX = "unrecorded/"
"""With a version, the key of a record whose timestamp says until when that version ran with no supplement."""

_KEY_PREFIX = "supplement/"


class EventFields(TypedDict):
    """The arguments of `App` that say how an event is read."""

    id: str
    key: str | None
    time: str | None
    subject: str | None
    topic: str | None


StateKind = Literal[
    "events",
    "ids",
    "history",
    "aggregate",
    "limit",
    "question",
    "promise",
    "themes",
    "budget",
    "parameter",
    "knowledge",
    "table",
    "emit",
]


class StoredState(TypedDict):
    """One thing that an app keeps from event to event."""

    kind: StateKind
    id: str
    """Equal in any two versions that share it, whatever each calls it."""
    name: str
    """What this version calls it, in words."""
    terms: dict[str, Any]
    """What else says whether another version can go on with it. It depends on the `kind`."""


class FieldForm(TypedDict):
    """What the value that a field gets from an event's JSON depends on."""

    types: list[str]
    options: NotRequired[list[Any]]
    validators: NotRequired[str]
    """A fingerprint of its own, if it has any."""
    outer: NotRequired[str]
    """The same for those of the models that hold it."""


class Supplement(TypedDict):
    format: int
    version: str
    event: EventFields
    state: list[StoredState]
    fields: NotRequired[dict[str, str]]
    """A fingerprint of each field of the event model."""
    forms: NotRequired[dict[str, FieldForm]]
    """By the first name of each field or path that its state goes by."""
    source: NotRequired[SourceCommit]
    spellings: NotRequired[dict[str, list[list[str | int]]]]
    """For the fields of its id and its subject: each list of keys that may lead to that field in an event's JSON."""
    tasks: NotRequired[dict[str, str]]
    """By learned question, a digest of what its deciders are asked."""
    canary: NotRequired[CanaryMark]
    """Set if the version was started as a canary, and so is not the running one."""


class Rekeyed(TypedDict):
    """The record, on the catalogs topic, of the last change of `id=`, `key=` or `time=` that left state behind."""

    format: int
    ids: StoredState
    """How the ids are filed since."""
    missed: int
    """How many cases within the horizon could not be filed so."""


class Started(TypedDict):
    """The record, on the catalogs topic, of the worker that last made its version the running one."""

    format: int
    version: str
    run_began: int
    """When its `vouchline run` began, in milliseconds."""


def supplement_key(supplement: Supplement) -> bytes:
    """Its key on the catalogs topic. Compaction keeps one of each that differs."""
    return f"{_KEY_PREFIX}{supplement['version']}/{sha256(canonical(supplement)).hexdigest()[:16]}".encode()


def is_supplement_key(key: str) -> bool:
    return key.startswith(_KEY_PREFIX)


def read_supplements(records: Iterable[tuple[str, bytes | None]]) -> list[Supplement]:
    """The supplements among the keys and values of a catalogs topic, in the order in which each last started.

    Raises VouchlineError for a later release's format.
    """
    latest: dict[str, Any] = {}
    for key, value in records:
        if is_supplement_key(key):
            latest.pop(key, None)
            if value:
                latest[key] = parse(value)
    if any(one["format"] > SUPPLEMENT_FORMAT for one in latest.values()):
        raise VouchlineError("the app was last run by a later release of Vouchline; upgrade this one")
    return list(latest.values())
