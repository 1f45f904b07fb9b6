"""Putting a fitted model on its topic, for every worker to take up, and going back to the one before."""

from typing import Any

from vouchline.processors.learning.registry import version_of
from vouchline.schemas.errors import VouchlineError
from vouchline.schemas.records import FORMAT
from vouchline.schemas.values import dump, iso, now, parse
from vouchline.streams.kafka.reader import Reader
from vouchline.streams.kafka.topics import MODEL_TOPICS, Topics, prepare_named
from vouchline.streams.kafka.transaction import one_off

CURRENT = b"current"
_PIECE = 500_000
_REMEMBERED = 100


class NotPromoted(VouchlineError):
    """The model has failed a gate."""


def piece_keys(model: dict[str, Any]) -> list[bytes]:
    return [f"{model['version']}/{number}".encode() for number in range(model["pieces"])]


class Published:
    """The topic of models, as it is now."""

    def __init__(self, reader: Reader, topics: Topics, app: str) -> None:
        self._reader, self._topics, self._app = reader, topics, app
        self._stored = reader.latest(topics["_models"]) if reader.existing([topics["_models"]]) else {}
        self._model: dict[str, Any] | None = parse(self._stored.get(CURRENT, b"null"))
        self.versions: list[str] = [*self._model["earlier"], self._model["version"]] if self._model else []
        """Those that have been in use, the present one last."""

    def artifact(self, back: int = 0) -> bytes | None:
        """The present model, or with 1 the one before it."""
        version, pieces = [None, None, *self.versions][-1 - back], list[bytes]()
        while piece := self._stored.get(f"{version}/{len(pieces)}".encode()):
            pieces.append(piece)
        return b"".join(pieces) if version_of(b"".join(pieces)) == version else None

    def replace(self, artifact: bytes, force: bool = False) -> None:
        """One transaction writes it, and drops all others but the one that it replaces."""
        from vouchline.processors.training.promotion import refusals  # only an app that learns pays for scipy

        version = version_of(artifact)
        if self.versions[-1:] == [version]:
            return
        if not force and (refused := refusals(artifact, replacing=bool(self.versions))):
            raise NotPromoted(f"the model {version[:12]} is not promoted: {refused[0]}")
        topics = prepare_named(self._reader, self._app, self._topics.names, None, MODEL_TOPICS)
        size = min(_PIECE, topics.max_bytes // 2)
        pieces = [artifact[start : start + size] for start in range(0, len(artifact), size)]
        model = {"format": FORMAT, "version": version, "pieces": len(pieces), "at": iso(now())}
        records: dict[bytes, bytes | None] = dict(zip(piece_keys(model), pieces, strict=True))
        records[CURRENT] = dump(model | {"earlier": self.versions[-_REMEMBERED:]})
        records |= dict.fromkeys(
            self._stored.keys() - records.keys() - set(piece_keys(self._model) if self._model else ())
        )
        self._reader.require("Write", [self._topics["_models"]])
        transactions = one_off(self._reader.connection, self._topics, f"{self._app}.publish")
        transactions.commit((self._topics["_models"], value, key, 0, None) for key, value in records.items())
