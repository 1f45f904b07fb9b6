"""Putting a fitted model on its topic, for every worker to take up."""

import os
from typing import Any

from vouchline.processors.learning.models import version_of
from vouchline.schemas.records import FORMAT
from vouchline.schemas.values import dump, iso, parse
from vouchline.streams.batch import Batch
from vouchline.streams.reading import Reader
from vouchline.streams.topics import Topics
from vouchline.streams.transaction import Transactions

CURRENT = b"current"
_PIECE = 500_000
_REMEMBERED = 100


def piece_keys(model: dict[str, Any]) -> list[bytes]:
    return [f"{model['version']}/{number}".encode() for number in range(model["pieces"])]


def current_model(reader: Reader, topics: Topics) -> dict[str, Any] | None:
    model: dict[str, Any] | None = parse(reader.latest(topics["_models"]).get(CURRENT, b"null"))
    return model


def publish(reader: Reader, topics: Topics, app: str, artifact: bytes) -> None:
    """One transaction writes the new model and drops the one before. Old decisions replay without it."""
    before, version, size = current_model(reader, topics), version_of(artifact), min(_PIECE, topics.max_bytes // 2)
    if before and before["version"] == version:
        return
    pieces = [artifact[start : start + size] for start in range(0, len(artifact), size)]
    batch = Batch(lambda *_: None, frozenset())
    earlier = [*before["earlier"], before["version"]][-_REMEMBERED:] if before else []
    model = {"format": FORMAT, "version": version, "pieces": len(pieces), "at": iso(batch.at), "earlier": earlier}
    records: dict[bytes, bytes | None] = dict(zip(piece_keys(model), pieces, strict=True))
    records |= {CURRENT: dump(model)} | dict.fromkeys(piece_keys(before) if before else ())
    batch.records += [(topics["_models"], value, key, 0, None) for key, value in records.items()]
    Transactions(reader.connection, f"{app}.publish.{os.urandom(4).hex()}.0", topics).commit(batch)
