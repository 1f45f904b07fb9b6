"""Putting a fitted model on its topic, for every worker to take up, and going back to the one before."""

from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import Any

from vouchline.processors.learning.origins import Erased, has_origins
from vouchline.processors.learning.registry import version_of
from vouchline.schemas.errors import VouchlineError
from vouchline.schemas.records import FORMAT
from vouchline.schemas.values import dump, iso, now, parse
from vouchline.streams.admin.erasure import erased_cases
from vouchline.streams.kafka.reader import Reader
from vouchline.streams.kafka.topics import MODEL_TOPICS, Topics, prepare_named
from vouchline.streams.kafka.transaction import one_off

CURRENT = b"current"
"""The key of the record that names the model in use. Its bytes are in pieces, under the keys `version/N`."""

_ERASED = b"erased/"
"""Before the mark of a demonstration that was erased, in a key that stays."""
_PIECE_BYTES = 500_000
_VERSIONS_REMEMBERED = 100


class NotPromoted(VouchlineError):
    """The model has failed a promotion check, or has values that were erased."""


def piece_keys(model: dict[str, Any]) -> list[bytes]:
    """The keys of the pieces of the model that a `CURRENT` record names."""
    return [_piece_key(model["version"], number) for number in range(model["pieces"])]


def _piece_key(version: str, number: int) -> bytes:
    return f"{version}/{number}".encode()


class Published:
    """An app's topic of models, as it was when this was created. An absent topic has no model."""

    def __init__(self, reader: Reader, topics: Topics, app: str) -> None:
        self._reader = reader
        self._topics = topics
        self._app = app
        self._stored = reader.latest(topics["_models"]) if reader.existing([topics["_models"]]) else {}
        self._current: dict[str, Any] | None = parse(self._stored.get(CURRENT, b"null"))
        self.versions: list[str] = [*self._current["earlier"], self._current["version"]] if self._current else []
        """The versions that have been in use, the current one last."""

    def artifact(self, back: int = 0) -> bytes | None:
        """The current model, or with `back=1` the one before it. None if the topic does not have it whole."""
        if back >= len(self.versions):
            return None
        version = self.versions[-1 - back]
        pieces: list[bytes] = []
        while piece := self._stored.get(_piece_key(version, len(pieces))):
            pieces.append(piece)
        artifact = b"".join(pieces)
        return artifact if version_of(artifact) == version else None

    def replace(self, artifact: bytes, force: bool = False) -> None:
        """Make `artifact` the current model, and drop all others but the one that it replaces, in one transaction.

        Raises NotPromoted if it has erased values, or if it has failed a promotion check and `force` is not set.
        """
        from vouchline.processors.training.promotion import refusals  # only an app that learns pays for scipy
        from vouchline.schemas.artifacts import read_artifact

        version = version_of(artifact)
        if self.versions and self.versions[-1] == version:
            return
        refused = [] if force else refusals(artifact, replacing=bool(self.versions))
        if has_origins(document := read_artifact(artifact)) and self.erased().is_in(document):
            refused = ["it has values of an example or a case that was erased; fit again without that"]
        if refused:
            raise NotPromoted(f"the model {version[:12]} is not promoted: {refused[0]}")
        self._put(artifact, self.versions, kept=self.versions[-1:])

    def amend(self, artifact: bytes | None, keeps_previous: bool) -> None:
        """For an erasure: put `artifact` in the place of the current model, which is dropped. None leaves that."""
        *earlier, current = self.versions
        previous = earlier[-1:] if keeps_previous else []
        if artifact:
            # It must still count as having been in use, and yet not be what a rollback returns to.
            self._put(artifact, [*earlier[:-1], current, *earlier[-1:]], kept=previous)
        else:
            self._commit(dict.fromkeys(self._pieces_other_than([current, *previous])))

    @property
    def has_erased(self) -> bool:
        """Whether a demonstration has ever been erased."""
        return any(key.startswith(_ERASED) for key in self._stored)

    def erased(self) -> Erased:
        marks = {key.removeprefix(_ERASED).decode() for key in self._stored if key.startswith(_ERASED)}
        return Erased(erased_cases(self._reader, self._topics), marks)

    def note_erased(self, marks: Iterable[str]) -> None:
        """No model with a demonstration of these marks can be published from now on."""
        self._commit({_ERASED + mark.encode(): dump({"format": FORMAT}) for mark in sorted(marks)})

    def _put(self, artifact: bytes, earlier: list[str], kept: list[str]) -> None:
        """Make `artifact` the current model, and drop all versions but the `kept`."""
        size = min(_PIECE_BYTES, self._prepared.max_bytes // 2)
        pieces = [artifact[start : start + size] for start in range(0, len(artifact), size)]
        model = {"format": FORMAT, "version": version_of(artifact), "pieces": len(pieces), "at": iso(now())}
        records: dict[bytes, bytes | None] = dict(zip(piece_keys(model), pieces, strict=True))
        records[CURRENT] = dump(model | {"earlier": earlier[-_VERSIONS_REMEMBERED:]})
        self._commit(records | dict.fromkeys(self._pieces_other_than(kept) - records.keys()))

    def _pieces_other_than(self, versions: list[str]) -> set[bytes]:
        staying = (CURRENT, _ERASED, *(f"{version}/".encode() for version in versions))
        return {key for key in self._stored if not key.startswith(staying)}

    @cached_property
    def _prepared(self) -> Topics:
        return prepare_named(self._reader, self._app, self._topics.names, None, MODEL_TOPICS)

    def _commit(self, records: Mapping[bytes, bytes | None]) -> None:
        topics = self._prepared
        self._reader.require("Write", [topics["_models"]])
        transactions = one_off(self._reader.connection, topics, f"{self._app}.publish")
        transactions.commit((topics["_models"], value, key, 0, None) for key, value in records.items())
