"""Turning the records of an app's topics into rows, and adding them to the store in bulk."""

import re
from collections import defaultdict
from collections.abc import Callable
from functools import lru_cache
from tempfile import TemporaryFile
from typing import Any

from vouchline.schemas import chain
from vouchline.schemas.errors import InvalidEvent
from vouchline.schemas.framing import Framer, Registry
from vouchline.schemas.records import FORMAT, KafkaRecord
from vouchline.schemas.values import clip, dump, iso, parse
from vouchline.sinks.duckdb.database import Offsets, Store, tag_of
from vouchline.sinks.duckdb.erasure import erased_in, scrub, spared

Row = dict[str, Any]

_SPAN = {"start": "starts_at", "end": "ends_at"}
_COPIED = {
    # topic: its format, its table, and the columns that are not named as their fields
    "_joined": ("joined", "labels", {"case": "case_id", "at": "labelled_at", "by": "labelled_by"}),
    "dead": ("dead", "dead_letters", {"at": "failed_at", "key": "key_base64", "value": "value_base64"}),
    "_windows": ("window", "windows", _SPAN | {"by": "answered_by"}),
    "drift": ("drift", "drift", _SPAN | {"at": "raised_at", "before": "share_before", "after": "share_after"}),
    "calibration": (
        "calibration",
        "calibration",
        _SPAN | {"group": "per", "limit": "promised", "at": "published_at", "expires": "expires_at"},
    ),
}
_COPIED["erasures"] = ("erasure", "erasures", {"at": "erased_at"})
TOPICS = ("decisions", "trace", "_catalogs", *_COPIED)

_KEYS = {"dead_letters": "letter", "windows": "span", "drift": "id", "calibration": "version", "catalogs": "catalog"}
_KEYS["erasures"] = "lot"
"""In these tables, and in the trace's, a row replaces the one with its key."""
_TRACE = ("_links", "_values")
_TRACE_KEY = re.compile(r"([^/]+)/(v?)(0|[1-9][0-9]{0,8})")
_UNREADABLE = (InvalidEvent, ValueError, LookupError, TypeError, AttributeError, OverflowError)
_READING = "format = 'array', records = true, ignore_errors = true, maximum_object_size = 33554432"
_tag = lru_cache(maxsize=64)(tag_of)


class Load:
    """The rows of one transaction. `trace_id` is the id of the trace topic."""

    def __init__(self, registry: Registry | None, trace_id: str) -> None:
        formats = {"decisions": "decision"} | {topic: format for topic, (format, _, _) in _COPIED.items()}
        self._framers = {topic: Framer(format, topic, False, registry) for topic, format in formats.items()}
        self._trace_id = trace_id
        self._added: dict[str, list[Row]] = defaultdict(list)
        self._keyed: dict[str, dict[str, Row | None]] = defaultdict(dict)
        self._takers: dict[str, Callable[[str, KafkaRecord], None]] = dict.fromkeys(_COPIED, self._copy)
        self._takers |= {"decisions": self._decision, "trace": self._trace, "_catalogs": self._catalog}

    def take(self, topic: str, record: KafkaRecord) -> None:
        """`topic` is its short name."""
        try:
            self._takers[topic](topic, record)
        except _UNREADABLE as error:
            self.unreadable(record.topic, record.partition, record.offset, clip(ascii(error)))

    def unreadable(self, topic: str, partition: int, offset: int, problem: str) -> None:
        place = {"topic": topic, "kafka_partition": partition, "kafka_offset": offset}
        self._added["unreadable"].append(place | {"problem": problem})

    def _decoded(self, topic: str, record: KafkaRecord) -> Row:
        found = self._framers[topic].decode(record.value or b"")
        if found["format"] > FORMAT:
            raise ValueError("it was written by a later release")
        return found

    def _decision(self, topic: str, record: KafkaRecord) -> None:
        found = self._decoded(topic, record)
        row = {"case_id": found["case"], "id": found["id"], "revision": found["revision"], "decided_at": found["at"]}
        answers = [{**a, **row, "question": q, "answered_by": a["by"]} for q, a in found["answers"].items()]
        self._added["decisions"].append({**row, "catalog": found["version"], "head": found["head"]})
        self._added["answers"] += answers

    def _copy(self, topic: str, record: KafkaRecord) -> None:
        (_, table, names), key = _COPIED[topic], (record.key or b"").decode()
        if record.value is None and table in _KEYS:
            self._keyed[table][key] = None
            return
        row = {names.get(field, field): value for field, value in self._decoded(topic, record).items()}
        if table in _KEYS:
            self._keyed[table][key] = row | {_KEYS[table]: key, "closed_at": iso(record.timestamp)}
        else:
            self._added[table].append(row)

    def _catalog(self, _topic: str, record: KafkaRecord) -> None:
        if record.value and "parts" in (manifest := parse(record.value)):
            version = (record.key or b"").decode()
            self._keyed["catalogs"][version] = {"catalog": version, "manifest": manifest}

    def _trace(self, _topic: str, record: KafkaRecord) -> None:
        if record.value and (name := (record.key or b"").decode()).endswith(f"/{chain.ARCHIVED}"):
            case = name.partition("/")[0]
            self._keyed["_links"][name] = {"tag": _tag(case), "case_id": case, "seq": -1, "record": record.value.hex()}
            return
        if not (key := _TRACE_KEY.fullmatch((record.key or b"").decode())):
            raise ValueError("its key names no link and no values")
        (case, is_values, seq), value = key.groups(), record.value
        row = {"tag": _tag(case), "case_id": case, "seq": int(seq)}
        self._keyed["_values" if is_values else "_links"][key[0]] = row
        if value is None:
            return
        if not is_values:
            row["record"] = value.hex()
            link = chain.read_link(value)
            row["stage"], row["catalog"], row["written_at"] = link.stage, link.version.hex(), iso(link.at)
            return
        try:
            salt, payloads = chain.read_values(value)
            row["payloads"], row["salt"] = [payload.decode() for payload in payloads], salt.hex()
        except ValueError:
            row["record"] = value.hex()  # so that it shows as altered, and not as erased
            raise
        if seq == "0":
            row["topic_id"], row["id"] = self._trace_id, parse(payloads[0])["id"]

    def commit(self, store: Store, offsets: Offsets) -> None:
        """The rows and all offsets, or nothing. After a new erasure the store must be closed."""
        for (lot,) in store.all("select lot from erasures") if "erasures" in self._keyed else ():
            self._keyed["erasures"].pop(lot, None)  # the command has been here first
        erased = erased_in(store)
        store.db.begin()
        for table, keyed in self._keyed.items():
            rows = [row for row in keyed.values() if row]
            rows = spared(table, rows, erased) if erased else rows
            if table in _TRACE:
                _add_to_trace(store, table, rows)
            else:
                store.db.execute("create or replace temp table fresh (key varchar)")
                _insert(store, "fresh", [{"key": key} for key in keyed])
                store.db.execute(f"delete from {table} where {_KEYS[table]} in (from fresh)")
                _insert(store, table, rows)
        for table, rows in self._added.items():
            _insert(store, table, spared(table, rows, erased) if erased else rows)
        store.db.execute("delete from offsets")
        columns = "topic", "topic_id", "kafka_partition", "next_offset"
        _insert(store, "offsets", [dict(zip(columns, (*at, offset), strict=True)) for at, offset in offsets.items()])
        store.db.commit()
        scrub(store)


def _insert(store: Store, table: str, rows: list[Row]) -> None:
    """They travel as a JSON file, the fastest way in with no data frame. It has no name, so a kill leaves nothing.
    A value that does not fit its column becomes null, so no record can fail a load."""
    types = {name: str(kind) for name, kind, *_ in store.db.execute(f"from {table} limit 0").description}
    shape = {name: "VARCHAR" if kind == "BLOB" else kind for name, kind in types.items()}
    columns = ", ".join(f"unhex({name})" if kind == "BLOB" else name for name, kind in types.items())
    with TemporaryFile() as file:
        file.write(dump(rows))
        file.seek(0)
        source = f"read_json('/dev/fd/{file.fileno()}', columns = {shape}, {_READING})"
        store.db.execute(f"insert into {table} select {columns} from {source}")


def _add_to_trace(store: Store, table: str, rows: list[Row]) -> None:
    """A key is hardly ever written twice, so the search for one reads only two columns of numbers."""
    store.db.execute(f"create or replace temp table fresh as from {table} limit 0")
    _insert(store, "fresh", rows)
    if store.all(f"select 1 from {table} semi join fresh using (tag, seq) limit 1"):
        same = "(old.tag, old.seq, old.case_id) = (fresh.tag, fresh.seq, fresh.case_id)"
        store.db.execute(f"delete from {table} old using fresh where {same}")
    store.db.execute(f"insert into {table} from fresh")
