"""What the desk stores. Field names are stored keys, and times are milliseconds on the desk's clock."""

from typing import Any, Literal

from pydantic import BaseModel, ConfigDict

from vouchline.schemas.values import dump, parse

DESK_FORMAT = 1


class _Stored(BaseModel):
    model_config = ConfigDict(frozen=True)


class Lease(_Stored):
    by: str
    tabs: dict[str, int]
    """By each tab that has the case open, when its lease lapses."""


class HandOver(_Stored):
    to: str
    by: str
    note: str | None = None
    until: int
    """Until then, the case is given to nobody else."""


class SentRuling(_Stored):
    """A ruling or a correction that a server has accepted. The workers have the last word on it."""

    question: str
    by: str
    value: Any
    kind: Literal["ruling", "correction"] = "ruling"
    revision: int
    """The case's latest revision when it was made."""
    is_audit: bool = False
    follows: str | None = None
    """When the ruling was proposed that awaited approval then, if one did."""
    until: int
    """When it stops keeping others off the question, if nothing has been heard of it."""
    place: str | None = None
    """That of its label, once Kafka has it."""
    was_proposed: bool = False
    """Whether it has been seen to await approval."""
    refusal: str | None = None
    """Why the workers made a dead letter of it."""


class CaseState(_Stored):
    """All that the desk knows of one case."""

    at: int = 0
    """When it was written."""
    lease: Lease | None = None
    hand_over: HandOver | None = None
    skips: dict[str, int] = {}
    """By reviewer, until when the case is not given to them."""
    rulings: tuple[SentRuling, ...] = ()
    """Each reviewer's latest on each question."""


class Visit(_Stored):
    """A reviewer has worked at the desk."""

    at: int


def encode(record: _Stored) -> bytes:
    return dump({"format": DESK_FORMAT, **record.model_dump(exclude_defaults=True)})


def fields_of(value: bytes) -> dict[str, Any]:
    """Raises ValueError for what is no record of this format."""
    fields = parse(value)
    if not isinstance(fields, dict) or fields.get("format") != DESK_FORMAT:
        raise ValueError("it is in no format that this release knows")
    return fields
