"""An audit of an app's topics and store that uses none of Vouchline's code.

It is written from docs/reference/topics.md and docs/reference/store.md.
"""

import json
from base64 import b64decode
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Mapping
from contextlib import closing
from functools import cache
from hashlib import sha256
from io import BytesIO
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple

import duckdb
import fastavro
from confluent_kafka import Consumer, KafkaError, KafkaException, TopicPartition

_TOPICS = ("events", "labels", "decisions", "dead", "trace", "_joined", "_skips", "_leaves", "_windows", "_hopping")
_SCHEMAS = Path(__file__).parents[2] / "schemas" / "avro"


class Record(NamedTuple):
    partition: int
    key: str
    value: bytes


Topics = Mapping[str, list[Record]]


def read(bootstrap: str, app: str, isolation: str = "read_committed") -> dict[str, list[Record]]:
    """In each partition's order."""
    settings = {"bootstrap.servers": bootstrap, "group.id": "audit", "enable.auto.commit": False, "log_level": 0}
    settings |= {"isolation.level": isolation, "enable.partition.eof": True, "fetch.queue.backoff.ms": 10}
    records = {f"{app}.{short}": [] for short in _TOPICS}
    with closing(Consumer(settings)) as consumer:
        known = consumer.list_topics(timeout=30).topics
        unread = {(topic, partition) for topic in records for partition in known[topic].partitions}
        consumer.assign([TopicPartition(*place, 0) for place in unread])
        while unread:
            if (message := consumer.poll(60)) is None:
                raise TimeoutError(f"cannot read to the end of {min(unread)}")
            if not message.error():
                record = Record(message.partition(), (message.key() or b"").decode(), message.value())
                records[message.topic()].append(record)
            elif message.error().code() == KafkaError._PARTITION_EOF:
                unread.discard((message.topic(), message.partition()))
            else:
                raise KafkaException(message.error())
    return {short: records[f"{app}.{short}"] for short in _TOPICS}


def lost_and_doubled(topics: Topics) -> dict[str, tuple[int, int]]:
    """For each kind of outcome. Every event is taken to be valid, and every ruling to answer an open review."""
    events, labels, decisions = (_json(topics[short]) for short in ("events", "labels", "decisions"))
    ids, sent = {event["id"] for event in events}, Counter(map(_label, labels))
    ruled = Counter(id for id, _ in {(id, question) for id, question, _, kind in sent if kind == "ruling"})
    counting = sent - Counter(map(_label, lost_rulings(topics)))
    revisions = [(id, revision + 1) for id, questions in ruled.items() for revision in range(questions)]
    made = [(decision["id"], decision["revision"]) for decision in decisions]
    repeats = len(events) - len(ids) + counting.total() - len(counting)
    return {
        "decisions": _gaps(ids, (id for id, revision in made if not revision)),
        "revisions": _gaps(revisions, (one for one in made if one[1])),
        "labels": _gaps(counting.keys(), (_label(_avro("joined", record.value)) for record in topics["_joined"])),
        "skips": _gaps(range(repeats), range(len(topics["_skips"]))),
    }


def lost_rulings(topics: Topics) -> list[Any]:
    """Those that are dead letters because another ruling came first."""
    letters = (letter for letter in _json(topics["dead"]) if letter["reason"].startswith("lost: "))
    return [json.loads(b64decode(letter["value"])) for letter in letters]


def miscounted(topics: Topics, key: str, question: str) -> int:
    """How many answers are off. Each should count the events with its `key` that were taken in before it, as the
    trace orders them, and whose `at` is no later."""
    events = {event["id"]: event for event in _json(topics["events"])}
    firsts = {f"{one['case']}/0": one for one in _json(topics["decisions"]) if not one["revision"]}
    times, wrong = defaultdict(list), 0
    for decision in (firsts[record.key] for record in topics["trace"] if record.key in firsts):
        earlier = times[(event := events[decision["id"]])[key]]
        wrong += decision["answers"][question]["value"] != str(sum(at <= event["at"] for at in earlier))
        earlier.append(event["at"])
    return wrong


def broken_chains(topics: Topics) -> list[str]:
    """The cases whose records do not make one whole chain, which has the answers of each of its decisions."""
    traces, decisions = defaultdict(list), defaultdict(list)
    for record in topics["trace"]:
        case, _, name = record.key.partition("/")
        traces[case].append((name, record.value))
    for decision in _json(topics["decisions"]):
        decisions[decision["case"]].append(decision)
    return [case for case in traces.keys() | decisions.keys() if not _holds(case, traces[case], decisions[case])]


def _holds(case: str, records: list[tuple[str, bytes]], decisions: list[dict[str, Any]]) -> bool:
    unread, head, salted, payloads = dict(records), bytes(32), [], {}
    if len(unread) < len(records) or not decisions:
        return False
    for seq in count():
        if not (stored := unread.pop(str(seq), None)):
            break
        if written := unread.pop(f"v{seq}", None):
            values = _avro("values", written)
            salted += [(values["salt"], payload) for payload in values["payloads"]]
        link, (salt, payload) = _avro("link", stored), salted.pop(0) if salted else (b"", b"")
        if (link["case"], link["seq"], link["previous"], link["digest"]) != (case, seq, head, _hash(salt + payload)):
            return False
        head = _hash(stored)
        payloads[head.hex()] = payload
    whole = not unread and not salted and decisions[-1]["head"] == head.hex()
    return whole and all(
        json.loads(payloads.get(decision["head"], "{}")).get("answers") == decision["answers"] for decision in decisions
    )


def links(topics: Topics) -> list[Record]:
    return [record for record in topics["trace"] if record.key.partition("/")[2].isdigit()]


def misnotarised(topics: Topics) -> int:
    """How many leaves of the notary's logs are missing, extra or out of their place."""
    logs, leaves = defaultdict(list), []
    for record in links(topics):
        logs[record.partition].append(record.value)
    for record in topics["_leaves"]:
        some = _avro("leaves", record.value)
        leaves += [(record.partition, *leaf) for leaf in enumerate(some["links"], some["first"])]
    return sum(_gaps(((partition, *leaf) for partition, own in logs.items() for leaf in enumerate(own)), leaves))


def miswindowed(topics: Topics) -> int:
    """How many cases are in no window or in two, once all have closed. A window may come again, but only as it was."""
    counted = sum(json.loads(value)["cases"] for value in {record.value for record in topics["_windows"]})
    late = json.loads(topics["_hopping"][-1].value)["late"][0]
    return abs(len({event["id"] for event in _json(topics["events"])}) - counted - late)


def store_differences(topics: Topics, file: Path) -> int:
    """How many rows DuckDB lacks, or has beyond the topics."""
    decisions, joined = _json(topics["decisions"]), [_avro("joined", record.value) for record in topics["_joined"]]
    values = [(record.key, _avro("values", record.value)) for record in topics["trace"] if "/v" in record.key]
    due = {
        "select case_id, id, revision, catalog, head from decisions": [
            (one["case"], one["id"], one["revision"], one["version"], one["head"]) for one in decisions
        ],
        "select case_id, revision, question, value, status, answered_by from answers": [
            (one["case"], one["revision"], question, answer["value"], answer["status"], answer["by"])
            for one in decisions
            for question, answer in one["answers"].items()
        ],
        "select id, question, labelled_by, kind, case_id, value, revised from labels": [
            (*_label(one), one["case"], one["value"], one["revised"]) for one in joined
        ],
        "select case_id || '/' || seq, hash from trace": [
            (record.key, _hash(record.value).hex()) for record in links(topics)
        ],
        "select case_id, sha256(payload) from payloads": [
            (key.partition("/")[0], _hash(payload).hex()) for key, some in values for payload in some["payloads"]
        ],
        "select span, cases from windows": {r.key: json.loads(r.value)["cases"] for r in topics["_windows"]}.items(),
        "select letter from dead_letters": {(record.key,) for record in topics["dead"]},
        "select problem from unreadable": [],
    }
    with duckdb.connect(file, read_only=True) as store:
        return sum(sum(_gaps(rows, store.execute(query).fetchall())) for query, rows in due.items())


def _gaps(due: Iterable[Hashable], found: Iterable[Hashable]) -> tuple[int, int]:
    """How many are missing, and how many are too many."""
    due, found = Counter(due), Counter(found)
    return (due - found).total(), (found - due).total()


def _label(label: dict[str, Any]) -> tuple[str, ...]:
    return label["id"], label["question"], label["by"], label.get("kind", "ruling")


def _hash(data: bytes) -> bytes:
    return sha256(data).digest()


def _json(records: list[Record]) -> list[Any]:
    return [json.loads(record.value) for record in records]


def _avro(name: str, value: bytes) -> Any:
    """The single-object encoding has ten bytes before the record."""
    return fastavro.schemaless_reader(BytesIO(value[10:]), _schema(name))


@cache
def _schema(name: str) -> Any:
    return fastavro.parse_schema(json.loads((_SCHEMAS / f"{name}.avsc").read_text()))
