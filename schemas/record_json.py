"""A Kafka record as JSON, as it is kept in a dead letter or in state."""

from base64 import b64decode, b64encode
from collections.abc import Mapping
from typing import Any, TypedDict

from vouchline.schemas.records import KafkaRecord


class RecordJson(TypedDict):
    """The key, the value and each header are in base64."""

    origin: dict[str, Any]
    key: str | None
    value: str | None
    headers: dict[str, str]


def record_to_json(record: KafkaRecord) -> RecordJson:
    return {
        "origin": record.origin,
        "key": None if record.key is None else b64encode(record.key).decode(),
        "value": None if record.value is None else b64encode(record.value).decode(),
        "headers": {name: b64encode(data).decode() for name, data in record.headers.items()},
    }


def record_from_json(stored: Mapping[str, Any]) -> KafkaRecord:
    return KafkaRecord(
        **stored["origin"],
        key=None if stored["key"] is None else b64decode(stored["key"]),
        value=None if stored["value"] is None else b64decode(stored["value"]),
        headers={name: b64decode(text) for name, text in stored["headers"].items()},
    )
