"""Whose data is to be erased, and what must change in the state for it."""

import re
from base64 import b64decode
from codecs import BOM_UTF8
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from typing import Any, NamedTuple

from vouchline.processors.audit.grouping import Piece
from vouchline.processors.audit.verify import verify
from vouchline.processors.engine.compiled_app import CompiledApp
from vouchline.processors.engine.event_index import case_row, id_row, key_row, row_key
from vouchline.processors.engine.records import ErasureOrder
from vouchline.processors.stages.extraction import event_in
from vouchline.processors.stages.extraction.history import history_key, mark_of
from vouchline.schemas import chain
from vouchline.schemas.chain import Trace
from vouchline.schemas.errors import InvalidEvent, VouchlineError
from vouchline.schemas.strict_json import read_object, with_aliases
from vouchline.schemas.values import parse

_ESCAPE = re.compile(r"\\u([0-9a-fA-F]{4})")


class Found(NamedTuple):
    case: str
    id: str
    key: str
    event: bytes


class Selection:
    """`names` are cases or the ids of events."""

    def __init__(self, app: CompiledApp, names: Collection[str], subjects: Collection[str]) -> None:
        if subjects and not app.subject:
            raise VouchlineError(f"{app.name} does not say whose data an event is; give its App subject=FIELD")
        if not all(text.strip() for text in (*names, *subjects)):
            raise VouchlineError("a case, an id or a subject cannot be empty")
        self._app, self._reader, self.subjects = app, app.reader, set(subjects)
        self.cases = {name for name in names if chain.is_case(name)}
        self.ids = set(names) - self.cases
        self.found: dict[str, Found] = {}
        self._asked = {"--case": list(names), "--subject": list(subjects)}
        self._met = set(self.cases)

    def search(self, pieces: Iterable[Piece]) -> None:
        for case, event, opening in _openings(pieces):
            met = self.subjects and self.subjects & set(self._reader.spellings(event, self._app.subject or ""))
            if met or case in self.cases or opening["id"] in self.ids:
                self.found[case] = Found(case, opening["id"], self._key(event, opening), event)
                self.cases.add(case)
                self._met |= met | (self.ids & {opening["id"]})

    def unmet(self) -> list[str]:
        """What no case and no letter has matched so far, by its place on the command line, which names nobody."""
        return [
            f"{flag} number {place}" if texts[1:] else flag
            for flag, texts in self._asked.items()
            for place, text in enumerate(texts, 1)
            if text not in self._met
        ]

    def flying(self, traces: Collection[Trace], letters: Iterable[Mapping[str, Any]]) -> list[str]:
        """The unfinished cases, but for those that will stay so: their event is a dead letter, or was re-driven."""
        known = [trace for trace in traces if trace.case in self.found]
        unfinished = [trace for trace in known if verify(trace, []).status == "unfinished"]
        dead = [self._data(letter) for letter in letters if unfinished]
        dead += [inner for data in dead for _, inner in _fields(data)]

        def is_given_up(trace: Trace) -> bool:
            event = self.found[trace.case].event
            twins = (other for other in known if self.found[other.case][1:] == self.found[trace.case][1:])
            return parse(event) in dead or any(_begun(other) > _begun(trace) for other in twins)

        return [trace.case for trace in unfinished if not is_given_up(trace)]

    def _key(self, event: bytes, opening: dict[str, Any]) -> str:
        field = self._app.event.key
        return next(iter(self._reader.spellings(event, field) if field else ()), opening["id"])

    def remembering(self, pieces: Iterable[Piece], histories: Collection[str]) -> list[str]:
        """The other cases of the same keys that recorded a history, and so may hold an erased value."""
        keys = {found.key for found in self.found.values()}
        return [
            case
            for case, event, opening in _openings(pieces)
            if case not in self.cases
            and any(map(opening["facts"].get, histories))
            and self._key(event, opening) in keys
        ]

    def letters(self, letters: Iterable[Mapping[str, Any]]) -> list[str]:
        """A letter with no field to go by is taken if it has the subject or an id as a word."""
        ids, taken = self.ids | {found.id for found in self.found.values()}, []
        model, subjects = self._app.model, self.subjects
        wanted = dict.fromkeys(with_aliases(model, [self._app.subject or ""]), subjects)
        own_ids = dict.fromkeys({"id", *with_aliases(model, [self._app.event.id])}, ids)
        for letter in letters:
            data = self._data(letter)
            # As it came, and as it reads: JSON may spell a letter as an escape.
            raw = b" ".join(b64decode(letter[part] or "") for part in ("value", "key")).decode(errors="replace")
            text = f"{raw} {data or _ESCAPE.sub(lambda code: chr(int(code[1], 16)), raw)}"
            if any(name in wanted for name, _ in _fields(data)) and not _holds(data, wanted):
                mine = not subjects and _holds(data, own_ids)  # another person's event may have the same id
            else:
                words = subjects if data else subjects | ids
                mine = _holds(data, wanted | own_ids) or any(_has_word(text, word) for word in words)
            if mine:
                taken.append(letter["letter"])
                self._met |= {word for word in subjects | self.ids if _has_word(text, word)}
        return taken

    def _data(self, letter: Mapping[str, Any]) -> Any:
        try:
            return read_object(self._app.unframe(b64decode(letter["value"] or "")).removeprefix(BOM_UTF8))
        except InvalidEvent:
            return None

    def orders(
        self, histories: Collection[tuple[str, str]], links: Mapping[str, int]
    ) -> Iterator[tuple[str, ErasureOrder]]:
        """The orders for the workers, each with the id or key on whose partition its state is.

        `histories` has the name and field of every history that the app has had, and `links` counts each case's links.
        """
        for event_id in self.ids:
            yield event_id, {"key": row_key(id_row(event_id)).hex()}
        for case, event_id, key, _ in self.found.values():
            if case not in self.cases:
                continue
            for row in (id_row(event_id), case_row(event_id, case)):
                yield event_id, {"key": row_key(row).hex(), "case": case, "links": links.get(case, 0)}
            yield key, {"key": row_key(key_row(event_id, key)).hex(), "seen": True}
            for name, field in histories:
                yield key, {"key": history_key(name, field, key).hex(), "mark": mark_of(event_id)}
        if self._app.subject == self._app.event.key:
            for subject in self.subjects:
                for name, field in histories:
                    yield subject, {"key": history_key(name, field, subject).hex(), "mark": None}


def _openings(pieces: Iterable[Piece]) -> Iterator[tuple[str, bytes, dict[str, Any]]]:
    """Each case with its event and its first payload."""
    for case, _, key, value in pieces:
        if value and key.endswith("/v0"):
            with suppress(ValueError, LookupError, TypeError):
                opening = parse(payload := chain.read_values(value)[1][0])
                if type(opening["id"]) is str and type(opening["event"]) is dict:
                    yield case, event_in(payload), opening


def _fields(data: Any, depth: int = 3) -> Iterator[tuple[str, Any]]:
    """Also those inside an envelope."""
    for name, value in data.items() if isinstance(data, dict) and depth else ():
        yield name, value
        yield from _fields(value, depth - 1)


def _holds(data: Any, wanted: Mapping[str, set[str]]) -> bool:
    return any(str(value) in wanted.get(name, ()) for name, value in _fields(data))


def _has_word(text: str, word: str) -> bool:
    return word in text and bool(re.search(rf"(?<!\w){re.escape(word)}(?!\w)", text))


def _begun(trace: Trace) -> int:
    with suppress(ValueError):
        return chain.read_link(trace.records.get(f"{trace.case}/0") or b"").at
    return 0
