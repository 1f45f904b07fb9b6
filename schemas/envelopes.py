"""The envelopes that other systems put around an event. Each opener passes a bare event through."""

import base64
from collections.abc import Callable
from typing import Any, Literal

from vouchline.schemas.errors import InvalidEvent
from vouchline.schemas.strict_json import read_object

Envelope = Literal["cloudevents", "debezium", "connect"]
Opened = tuple[Any, str | None]
"""The event (None for a deletion), and the id that the envelope gives it."""


def _cloudevents(data: dict[str, Any]) -> Opened:
    """A CloudEvent in structured mode has the event as its `data` or `data_base64`."""
    if "specversion" not in data:
        return data, None  # binary mode: the attributes are headers
    event_id = str(data["id"]) if data.get("id") else None
    if isinstance(data.get("data_base64"), str):
        try:
            return read_object(base64.b64decode(data["data_base64"], validate=True)), event_id
        except ValueError:
            raise InvalidEvent("the CloudEvent's data_base64 is not base64") from None
    if data.get("data") is None:
        raise InvalidEvent("the CloudEvent has no data")
    return data["data"], event_id


def _connect(data: dict[str, Any]) -> Opened:
    """Kafka Connect's JSON converter puts the event beside its schema, as `payload`."""
    if data.keys() == {"schema", "payload"}:
        return data["payload"], None
    return data, None


def _debezium(data: dict[str, Any]) -> Opened:
    """A Debezium change has the row as `after`, and none for a deletion. It may be within Connect's envelope."""
    change, _ = _connect(data)
    if isinstance(change, dict) and "op" in change and ("after" in change or "before" in change):
        if change.get("after") is None and change["op"] in ("c", "r", "u"):
            raise InvalidEvent("the Debezium change is no deletion, yet has no row in after")
        return change.get("after"), None
    return change, None


OPENERS: dict[str, Callable[[dict[str, Any]], Opened]] = {
    "cloudevents": _cloudevents,
    "debezium": _debezium,
    "connect": _connect,
}
