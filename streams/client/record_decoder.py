"""Any record of an app's topics as JSON, for a person or a script to read."""

from collections.abc import Callable
from typing import Any

from vouchline.processors.engine.compiled_app import CompiledApp
from vouchline.schemas import avro, chain
from vouchline.schemas.errors import InvalidEvent
from vouchline.schemas.event_framing import event_unframer
from vouchline.schemas.formats import FORMAT_OF
from vouchline.schemas.framing import VALUE_SCHEMA_HEADER, Framer, Registry
from vouchline.schemas.record_json import record_to_json
from vouchline.schemas.records import KafkaRecord
from vouchline.schemas.review_briefs import with_briefs
from vouchline.schemas.values import parse


def view(app: CompiledApp, topic: str, registry: Registry | None) -> Callable[[KafkaRecord], Any]:
    """A function that gives a record of the topic with this short name as JSON. It marks one that is unreadable."""
    unframe = event_unframer(app.avro_schemas, registry, takes_decisions=app.reader.takes_decisions)
    schema = FORMAT_OF.get(topic) or FORMAT_OF.get(f"_{topic}")  # the events topic has the app's own
    framer = Framer(schema, topic, False, registry) if schema else None

    def shown(record: KafkaRecord) -> Any:
        key = record.key.decode(errors="backslashreplace") if record.key is not None else None
        if record.value is None:
            return {"key": key, "deleted": True}
        try:
            if topic == "trace" and (key or "").endswith(f"/{chain.ARCHIVED}"):
                return {"key": key, "archived": record.value.decode()}
            if topic == "trace":
                return {"key": key, **_trace_record(record.value)}
            if framer and schema == "review" and not record.value.startswith(b"{"):  # Avro
                return with_briefs(framer.decode(record.value), record.headers)
            if framer:
                return framer.decode(record.value)
            return parse(unframe(unframe.framed(record.value, record.headers.get(VALUE_SCHEMA_HEADER))))
        except (InvalidEvent, ValueError, AttributeError):
            return {"unreadable": True, **record_to_json(record)}

    return shown


def _trace_record(value: bytes) -> dict[str, Any]:
    """A record of the trace topic: either the values of some links, or one link."""
    if value.startswith(avro.published("values").header):
        salt, payloads = chain.read_values(value)
        return {"salt": salt.hex(), "payloads": [parse(payload) for payload in payloads]}
    link = chain.read_link(value)._asdict()
    return {name: field.hex() if isinstance(field, bytes) else field for name, field in link.items()}
