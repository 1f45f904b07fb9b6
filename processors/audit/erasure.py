"""Whose data is to be erased, and what must change in the state for it."""

import re
from base64 import b64decode
from codecs import BOM_UTF8
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from datetime import datetime
from typing import Any, NamedTuple

from vouchline.processors.aggregates.contributions import mark_of, tree_key
from vouchline.processors.aggregates.released_history import history_key
from vouchline.processors.audit.deployments import Deployments
from vouchline.processors.audit.erased_state import ErasedEvent
from vouchline.processors.audit.grouping import Piece
from vouchline.processors.audit.subjects import Ownership, SubjectFinder, texts_at
from vouchline.processors.audit.verify import verify
from vouchline.processors.catalog.series import history_series_id
from vouchline.processors.engine.compiled_app import CompiledApp
from vouchline.processors.engine.event_index import case_row, id_row, key_row, revision_row, row_key
from vouchline.processors.engine.ordering import ledger, ledger_labels
from vouchline.processors.engine.records import ErasureOrder
from vouchline.processors.engine.repeats import is_conflict
from vouchline.processors.stages.extraction import event_in
from vouchline.schemas import chain
from vouchline.schemas.chain import Trace
from vouchline.schemas.errors import InvalidEvent, VouchlineError
from vouchline.schemas.event_framing import event_unframer
from vouchline.schemas.field_paths import JsonKeys, json_spellings, root_of, value_at
from vouchline.schemas.framing import VALUE_SCHEMA_HEADER, Registry
from vouchline.schemas.records import KafkaRecord
from vouchline.schemas.strict_json import read_object, rewritten
from vouchline.schemas.values import MAX_DEPTH, dump, millis, parse, plain

_ESCAPE = re.compile(r"\\u([0-9a-fA-F]{4})")
_AS_SENT = "record as sent"
_NO_CASE = "none"
"""In an order for a history, it spares the entries of all of a row's changes."""


class Found(NamedTuple):
    """A stored case that is to be erased."""

    case: str
    id: str
    key: str
    event: bytes
    time: int


class _Suspect(NamedTuple):
    """A case that has a subject's value somewhere, until its catalog is known."""

    event: bytes
    opening: dict[str, Any]
    present: list[str]
    """Its subject as the present app reads it."""


class Selection:
    """The cases and dead letters that an erasure asks for. `names` are cases, or the ids of events.

    `deployments` tell where each version of the app had its subject. Where they do not, `subject_fields` may.
    """

    def __init__(
        self,
        app: CompiledApp,
        names: Collection[str],
        subjects: Collection[str],
        deployments: Deployments | None = None,
        subject_fields: Collection[str] = (),
        registry: Registry | None = None,
    ) -> None:
        deployments = deployments or Deployments()
        namings = deployments.namings
        if subjects and not (app.subject or subject_fields or any(one.subject for one in namings)):
            raise VouchlineError(f"{app.name} does not say whose data an event is; give its App subject=FIELD")
        if not all(text.strip() for text in (*names, *subjects)):
            raise VouchlineError("a case, an id or a subject cannot be empty")
        self._app = app
        self._unframe = event_unframer(app.avro_schemas, registry, takes_decisions=app.reader.takes_decisions)
        self._id_places = {*json_spellings(app.model, app.event.id), *(keys for one in namings for keys in one.id)}
        self._finder = SubjectFinder(subjects, deployments, subject_fields)
        self.subjects = set(subjects)
        self.cases = {name for name in names if chain.is_case(name)}
        self.ids = set(names) - self.cases
        self.found: dict[str, Found] = {}
        self.holders: dict[str, Collection[str]] = {}
        """The other cases and dead letters that have a subject's value, each with the fields that have it."""
        self.doubtful: set[str] = set()
        """Those of them that may be the subject's, as nothing tells which field was their subject."""
        self._asked = {"--case": list(names), "--subject": list(subjects)}
        self._matched = set(self.cases)
        self._origins: set[str] = set()
        self._places: set[str | None] = set()
        """Where in Kafka the events of the found cases came from."""
        self._dead_events: set[tuple[str, str]] = set()
        """The id and key of each event among the dead letters to erase."""
        self._possibly_counted: list[ErasedEvent] = []
        """The same events, as any version of the app may have read them."""

    def search(self, pieces: Iterable[Piece]) -> None:
        """Add the cases among these records of the trace that have one of the names, or belong to a subject."""
        suspects: dict[str, _Suspect] = {}
        for piece in pieces:
            case, _, key, value = piece
            if case in suspects and key == f"{case}/0":  # a first link follows its values, and names their catalog
                self._judge(case, suspects.pop(case), _link_in(value))
            for _, event, opening in openings([piece]) if key.endswith("/v0") else ():
                present = self._present_subjects(event)
                is_revision = bool(self._origins) and self._origin(event) in self._origins
                is_named = is_revision or case in self.cases or opening["id"] in self.ids
                if is_named or not self.subjects.isdisjoint(present):
                    self._add(case, event, opening)
                    self._matched |= self.subjects.intersection(present)
                if self.subjects and self._finder.may_own(opening["event"]):
                    suspects[case] = _Suspect(event, opening, present)
        for case, suspect in suspects.items():
            self._judge(case, suspect, None)

    def _present_subjects(self, event: bytes) -> list[str]:
        return self._app.reader.spellings(event, self._app.subject) if self.subjects and self._app.subject else []

    def _judge(self, case: str, suspect: _Suspect, link: chain.Link | None) -> None:
        """Go by the catalog that began the case. With no link, that is one of which nothing is known."""
        time, version = (link.at, link.version.hex()) if link else (0, "")
        ownership = self._finder.ownership(suspect.opening["event"], suspect.present, time, version)
        if ownership.subjects or case in self.found:
            self._add(case, suspect.event, suspect.opening)
            self._matched.update(ownership.subjects)
        else:
            self._note_holder(case, ownership)

    def _add(self, case: str, event: bytes, opening: dict[str, Any]) -> None:
        self.found[case] = Found(case, opening["id"], self._key(event, opening), event, opening["time"])
        self.cases.add(case)
        self._places.add(opening.get("origin"))
        self._matched |= self.ids & {opening["id"]}
        self.holders.pop(case, None)
        self.doubtful.discard(case)

    def _note_holder(self, name: str, ownership: Ownership) -> None:
        if ownership.fields:
            self.holders[name] = ownership.fields
        if ownership.is_doubtful:
            self.doubtful.add(name)

    def erased_events(self) -> list[ErasedEvent]:
        """Those of the cases and of the dead letters to erase."""
        return self._possibly_counted + [
            ErasedEvent(case, event_id, time, key, {key, *_with_normal_forms(self._possible_keys(event, event_id))})
            for case, event_id, key, event, time in self.found.values()
            if case in self.cases
        ]

    def namesakes(self, pieces: Iterable[Piece]) -> set[tuple[str, int]]:
        """The id and the time of each case that stays, and has the id of one that is erased."""
        ids = {event.id for event in self.erased_events()}
        others = (opening for case, _, opening in openings(pieces) if case not in self.cases)
        return {(opening["id"], opening["time"]) for opening in others if opening["id"] in ids}

    def widen(self) -> bool:
        """Ask also for the other revisions of each found event that is another app's output: they hold the same data.

        Returns whether there is any such event, for which `search` must then be called again.
        """
        self._origins = {origin for found in self.found.values() if (origin := self._origin(found.event))}
        return bool(self._origins)

    def _origin(self, event: bytes) -> str | None:
        upstream = self._app.reader.upstream_in(event)
        return upstream.lineage.origin if upstream else None

    def note_matched(self, names: Iterable[str]) -> None:
        """These ids and subjects have been found elsewhere than in a case or a dead letter."""
        self._matched.update(names)

    def unmatched(self) -> list[str]:
        """The names and subjects that nothing has matched so far. Each is given by its flag, which names nobody."""
        return [
            f"{flag} number {place}" if len(texts) > 1 else flag
            for flag, texts in self._asked.items()
            for place, text in enumerate(texts, 1)
            if text not in self._matched
        ]

    def in_flight(self, traces: Collection[Trace], letters: Iterable[Mapping[str, Any]]) -> list[str]:
        """The cases that are still on their way to a decision.

        An unfinished case is not, if its event is a dead letter or has been re-driven as another case.
        """
        known = [trace for trace in traces if trace.case in self.found]
        unfinished = [trace for trace in known if verify(trace, []).status == "unfinished"]
        if not unfinished:
            return []
        dead_events = [self._data(letter) for letter in letters]
        dead_events = [{key: data[key] for key in data.keys() - {_AS_SENT}} for data in dead_events if data]
        dead_events += [inner for data in dead_events for _, inner in _fields(data)]  # from inside their envelopes

        def is_given_up(trace: Trace) -> bool:
            found = self.found[trace.case]
            twins = [
                other for other in known if self.found[other.case]._replace(case=found.case, time=found.time) == found
            ]
            return parse(found.event) in dead_events or any(_begun(twin) > _begun(trace) for twin in twins)

        return [trace.case for trace in unfinished if not is_given_up(trace)]

    def with_history_of_erased(
        self,
        pieces: Iterable[Piece],
        histories: Collection[tuple[str, str]],
        has_changed: bool,
        revisable: Collection[str] = (),
    ) -> list[str]:
        """The other cases of the same keys that recorded a history, and so may hold an erased value.

        One that is `revisable` keeps its histories in the state, even those that no part has read yet.
        If the key `has_changed`, or may have, also those that list an erased value and have any value in common.
        """
        keys = {found.key for found in self.found.values()}
        changed = self.found.values() if has_changed else ()
        old_keys = {key for found in changed for key in self._possible_keys(found.event, found.id)}
        forms = [form for found in changed for form in self._forms(found.event)]
        erased = {(name, dump(value_at(form, of))) for name, of in histories for form in forms if root_of(of) in form}
        cases = []
        for case, event, opening in openings(pieces, every_run=True):
            lists = {name: value for name, _ in histories if (value := opening["facts"].get(name))}
            if case in self.cases or not (lists or case in revisable):
                continue
            listed = ((name, dump(item)) for name, items in lists.items() if type(items) is list for item in items)
            if self._key(event, opening) in keys or (
                erased and not erased.isdisjoint(listed) and old_keys & self._possible_keys(event, opening["id"])
            ):
                cases.append(case)
        return sorted(set(cases))

    def letters(self, letters: Iterable[Mapping[str, Any]]) -> list[str]:
        """The names of the dead letters to erase. One with no field to go by is searched for a subject or an id."""
        ids = self.ids | {found.id for found in self.found.values()}
        subject_places = json_spellings(self._app.model, self._app.subject or "")
        id_places = [("id",), *self._id_places]
        taken = []
        for letter in letters:
            data = self._data(letter)
            text = _searchable_text(letter, data)
            its_subjects = _texts_at(data, subject_places)
            has_id = not ids.isdisjoint(_texts_at(data, id_places))
            if letter.get("kind") == "emit":  # its key is its case
                is_wanted = b64decode(letter["key"]).decode() in self.cases
            elif owners := self._owners_of_letter(letter, data, its_subjects):
                is_wanted = True
                self._matched |= owners
            elif its_subjects:
                is_wanted = has_id and not self.subjects  # another person's event may have the same id
            else:
                words = self.subjects if data else self.subjects | ids
                is_wanted = has_id or any(_has_word(text, word) for word in words)
            if is_wanted or _place_of(letter) in self._places:
                taken.append(letter["letter"])
                self.holders.pop(letter["letter"], None)
                self.doubtful.discard(letter["letter"])
                self._note_dead_event(letter, data)
                self._matched |= {word for word in self.subjects | self.ids if _has_word(text, word)}
        return taken

    def _owners_of_letter(self, letter: Mapping[str, Any], data: Any, present: set[str]) -> set[str]:
        """The subjects whose event it is, by the present app or by the one that was running when it failed."""
        if not (data and self.subjects):
            return set()
        event = data
        with suppress(InvalidEvent):
            event = inner if isinstance(inner := self._app.reader.unwrapped(data), dict) else data
            present = present.union(self._present_subjects(self._app.reader.upcast(rewritten(event))))
        ownership = self._finder.ownership(event, present, _failed_at(letter), None)
        self._note_holder(letter["letter"], ownership)
        return set(ownership.subjects)

    def _note_dead_event(self, letter: Mapping[str, Any], data: Any) -> None:
        """An invalid or conflicting event had no turn, so an entry under its id is another event's."""
        if data and letter.get("kind") == "event" and not is_conflict(letter["reason"]):
            with suppress(InvalidEvent):
                event = self._app.reader.read(self._unframed(letter), "", 0)
                if event and event.id:
                    self._dead_events.add((event.id, event.key))
            for event_id in _texts_at(data, self._id_places):
                keys = _with_normal_forms(self._possible_keys(dump(data), event_id))
                self._possibly_counted.append(ErasedEvent(letter["letter"], event_id, None, None, keys))

    def _key(self, event: bytes, opening: dict[str, Any]) -> str:
        """The key under which the event's state is kept. Without one, that is its id."""
        spellings = self._app.reader.spellings(event, self._app.event.key) if self._app.event.key else []
        return spellings[0] if spellings else str(opening["id"])

    def _possible_keys(self, event: bytes, event_id: str) -> set[str]:
        """The id, and each single value of the event."""
        values = (value for form in self._forms(event) for _, value in _fields(form, MAX_DEPTH))
        return {event_id, *(str(value) for value in values if isinstance(value, str | int | float))}

    def _forms(self, event: bytes) -> list[dict[str, Any]]:
        """An event's fields as JSON: as they were sent, and as the present model reads them, if it does."""
        forms = [parse(event)]
        with suppress(InvalidEvent):
            forms.append(plain(self._app.reader.validate(event).__dict__))
        return forms

    def _data(self, letter: Mapping[str, Any]) -> Any:
        """The JSON object in a dead letter, or None if it holds none.

        A row that Kafka Connect wrote is as the trace would have it, with the whole record within it.
        """
        data = None
        with suppress(InvalidEvent):
            raw = self._unframed(letter)
            data = read_object(raw.removeprefix(BOM_UTF8))
            if (row := self._app.reader.converted(raw)) and row != self._app.reader.unwrapped(data):
                return row | {_AS_SENT: data.get("payload", data)}
        return data

    def _unframed(self, letter: Mapping[str, Any]) -> bytes:
        header = b64decode(letter.get("headers", {}).get(VALUE_SCHEMA_HEADER, ""))
        return self._unframe(self._unframe.framed(b64decode(letter["value"] or ""), header))

    def orders(
        self,
        histories: Collection[tuple[str, str]],
        links: Mapping[str, int],
        has_sequencer: bool,
        has_changed: bool = False,
    ) -> Iterator[tuple[str | None, ErasureOrder]]:
        """The orders for the workers, each with the id or key on whose partition its state is. None is the sequencer's.

        `histories` has the name and field of every history that the app has had, and `links` counts each case's links.
        `has_sequencer` is whether any version of the app has had an aggregate or a history, and `has_changed` whether
        any had another event model or key. Then each value of an event is tried as the key that it was counted under.
        """
        for event_id in self.ids:
            yield event_id, {"key": row_key(id_row(event_id)).hex()}
            if has_sequencer:
                yield None, {"key": ledger_labels.pointer_key(event_id).hex(), "ledger": "labels"}
        for case, event_id, key, event, _ in self.found.values():
            if case not in self.cases:
                continue
            links_seen = links.get(case, 0)
            for row in (id_row(event_id), case_row(event_id, case)):
                yield event_id, {"key": row_key(row).hex(), "case": case, "links": links_seen}
            yield key, {"key": row_key(key_row(event_id, key)).hex(), "case": case, "links": links_seen, "seen": True}
            if origin := self._origin(event):
                yield key, {"key": row_key(revision_row(event_id, origin)).hex(), "seen": True}
            yield from _history_orders(histories, key, mark_of(event_id), case)
            if has_sequencer:
                yield None, {"key": ledger.row_key(event_id, key).hex(), "case": case, "ledger": "case"}
                yield None, {"key": ledger_labels.pointer_key(event_id).hex(), "case": case, "ledger": "labels"}
            for other in self._possible_keys(event, event_id) - {key} if has_sequencer and has_changed else ():
                yield from _history_orders(histories, other, mark_of(event_id), case)
                yield None, {"key": ledger.row_key(event_id, other).hex(), "case": case, "ledger": "counted"}
        for event_id, key in self._dead_events:  # one that failed after its turn is in the histories
            yield from _history_orders(histories, key, mark_of(event_id), _NO_CASE)
        if self._app.subject and self._app.subject == self._app.event.key:
            for subject in self.subjects:
                yield from _history_orders(histories, subject, None)


def _history_orders(
    histories: Collection[tuple[str, str]], key: str, mark: str | None, case: str | None = None
) -> Iterator[tuple[str, ErasureOrder]]:
    for name, field in histories:
        yield key, {"key": history_key(name, field, key).hex(), "mark": mark}
    for series in {history_series_id(field) for _, field in histories}:
        order: ErasureOrder = {"key": tree_key(series, key).hex(), "mark": mark, "series": series}
        yield key, {**order, "case": case} if case else order


def openings(pieces: Iterable[Piece], every_run: bool = False) -> Iterator[tuple[str, bytes, dict[str, Any]]]:
    """Each case with its event and its first payload. A later try or revision may have recorded more than that has."""
    for case, _, key, value in pieces:
        if value and ("/v" in key if every_run else key.endswith("/v0")):
            with suppress(ValueError, LookupError, TypeError):
                _, (payload, *_) = chain.read_values(value)
                opening = parse(payload)
                if type(opening["id"]) is str and type(opening["event"]) is dict:
                    yield case, event_in(payload), opening


def _fields(data: Any, depth: int = 3) -> Iterator[tuple[str, Any]]:
    """The names and values in a JSON object, and in those within it, such as an envelope's."""
    if not (isinstance(data, dict) and depth):
        return
    for name, value in data.items():
        yield name, value
        yield from _fields(value, depth - 1)


def _searchable_text(letter: Mapping[str, Any], data: Any) -> str:
    """A dead letter as it came and as it reads, since JSON may spell a character as an escape."""
    raw = b" ".join(b64decode(letter[part] or "") for part in ("value", "key")).decode(errors="replace")
    return f"{raw} {data or _ESCAPE.sub(lambda code: chr(int(code[1], 16)), raw)}"


def _texts_at(data: Any, places: Collection[JsonKeys]) -> set[str]:
    """The single values at these places of a JSON object, and of those within it, such as an envelope's."""
    objects = [one for one in (data, *(value for _, value in _fields(data, depth=2))) if isinstance(one, dict)]
    return {text for one in objects for text in texts_at(one, places)}


def _with_normal_forms(keys: Iterable[str]) -> set[str]:
    """With what the validator of an earlier model is likeliest to have made of each."""
    return {form for key in keys for form in (key, key.strip(), key.strip().lower(), key.strip().upper())}


def _place_of(letter: Mapping[str, Any]) -> str:
    """An event that was sent again keeps its place, even if its id is in no field."""
    return KafkaRecord(**letter["origin"], key=None, value=None, headers={}).place if "origin" in letter else ""


def _failed_at(letter: Mapping[str, Any]) -> int:
    return millis(datetime.fromisoformat(letter["at"])) if "at" in letter else 0


def _has_word(text: str, word: str) -> bool:
    return word in text and bool(re.search(rf"(?<!\w){re.escape(word)}(?!\w)", text))


def _begun(trace: Trace) -> int:
    """When the case's first link was written."""
    link = _link_in(trace.records.get(f"{trace.case}/0"))
    return link.at if link else 0


def _link_in(record: bytes | None) -> chain.Link | None:
    with suppress(ValueError):
        return chain.read_link(record or b"")
    return None
