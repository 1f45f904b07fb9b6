"""The OpenAPI description of the routes, and the AsyncAPI description of the topics."""

from typing import Any

from vouchline.processors.engine.compiled_app import CompiledApp
from vouchline.schemas.avro import published
from vouchline.schemas.formats import FORMAT_OF
from vouchline.schemas.framing import MAX_BYTES
from vouchline.serving.json_schemas import OBJECT, TEXT, WHOLE, YES_NO, Schema, Shapes, either, fields, many, record
from vouchline.serving.service import Service
from vouchline.streams.kafka.topics import SETTINGS, names_of

_MEANINGS = {
    200: "Done",
    202: "It is on its way; look it up later",
    401: "The token is missing or unknown",
    403: "It takes a reviewer's token, or it came from another origin",
    404: "There is no such thing",
    409: "It conflicts with what came before",
    413: f"The body is over {MAX_BYTES:,} bytes",
    422: "It cannot be read",
    429: "Too many requests are waiting; nothing was sent",
    503: "Kafka does not answer, or the topics have not been read yet",
}
_SENDING = (202, 409, 413, 422, 429, 503)
_ALWAYS_JSON = ("dead", "drift", "calibration", "checkpoints", "erasures", "knowledge", "runs")


def _operations(service: Service, shapes: Shapes) -> dict[str, tuple[Schema | None, Schema | None, tuple[int, ...]]]:
    """By route: its body, its result, and its other statuses."""
    app, words = service.desk.app, service.messages.app if service.messages else None
    apps, event = [desk.app for desk in service.desks], shapes.event(app)
    decision, status = either(*map(shapes.decision, apps)), fields(status=TEXT)
    review = either(*(shapes.review(desk.app) for desk in service.reviewed))
    ruling = either(*(shapes.ruling(desk.app) for desk in service.reviewed))
    in_words = (shapes.message(words), shapes.decision(words), _SENDING) if words else (OBJECT, None, (404, 413, 422))
    letter = fields(letter=TEXT, kind=TEXT, at=TEXT, reason=TEXT, origin=OBJECT, size=WHOLE, text=TEXT)
    case = fields(case=TEXT, replay=OBJECT, revisions=many(decision), stages=many(OBJECT), story={}, texts=OBJECT)
    about = fields(name=TEXT, version=TEXT, questions=OBJECT, caller=OBJECT, kafka=YES_NO, messages=YES_NO)
    return {
        "ask": (event, shapes.decision(app), _SENDING),
        "submit": (event, None, _SENDING),
        "ask_text": in_words,
        "solve": (shapes.problem(), shapes.solved(), _SENDING),
        "decision": (None, decision, (404,)),
        "about": (None, about, ()),
        "topics": (None, OBJECT, ()),
        "decisions": (None, fields(decisions=many(decision)), (422,)),
        "reviews": (None, fields(open=WHOLE, reviews=many(review)), (422,)),
        "rule": (ruling, decision, (404, *_SENDING)),
        "case": (None, case, (404, 409, 503)),
        "flips": (None, OBJECT, (404, 409, 503)),
        "receipt": (None, OBJECT, (404, 409, 503)),
        "watch": (None, fields(calibration=many(record("calibration")), drift=many(record("drift"))), ()),
        "dead": (None, fields(count=WHOLE, letters=many(letter)), (422,)),
        "redrive": (None, None, (202, 404, 409, 503)),
        "health": (None, status, ()),
        "ready": (None, status, (503,)),
    }


def openapi(outline: dict[str, Any], service: Service, signs_in: bool) -> dict[str, Any]:
    """Fills in FastAPI's outline, which knows no body: they are read raw, so that a door is as strict as a topic."""
    operations = _operations(service, shapes := Shapes())
    pending, refusal = shapes.name("Pending", fields(id=TEXT)), shapes.name("Refusal", fields(detail=TEXT))
    for operation in (one for methods in outline["paths"].values() for one in methods.values()):
        body, result, statuses = operations.get(operation["operationId"], (None, OBJECT, (404, 422)))
        if body:
            operation["requestBody"] = {"required": True, **_content(body)}
        if "probes" in operation.get("tags", ()):
            operation["security"] = []
        else:
            statuses += (401, 403)
        results = ({200: result} if result else {}) | {one: pending if one == 202 else refusal for one in statuses}
        operation["responses"] = {
            str(one): {"description": _MEANINGS[one], **_content(results[one])} for one in sorted(results)
        }
    return outline | {
        "security": [{"token": []}] + [{}] * (not signs_in),
        "components": {"schemas": shapes.named, "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}}},
    }


def _content(schema: Schema) -> dict[str, Any]:
    return {"content": {"application/json": {"schema": schema}}}


def asyncapi(service: Service) -> dict[str, Any]:
    """It names no server, as a caller's way to Kafka need not be this process's."""
    shapes, app, channels, operations = Shapes(), service.desk.app, {}, {}
    for one in (desk.app for desk in service.reviewed):
        for short, messages in _messages(one, shapes).items():
            name, cleanup = f"{one.name}.{short}", SETTINGS[short]["cleanup.policy"].split(",")
            binding = {"kafka": {"topicConfiguration": {"cleanup.policy": cleanup}}}
            channels[name] = {"address": names_of(one)[short], "messages": messages, "bindings": binding}
            action = "receive" if short in ("events", "labels", "knowledge") else "send"
            operations[f"{action}.{name}"] = {"action": action, "channel": {"$ref": f"#/channels/{name}"}}
    return {
        "asyncapi": "3.0.0",
        "info": {"title": app.name, "version": app.version},
        "channels": channels,
        "operations": operations,
        "components": {"schemas": shapes.named},
    }


def _messages(app: CompiledApp, shapes: Shapes) -> dict[str, dict[str, Any]]:
    """By public topic, the forms that a record on it may take."""

    def output(name: str, schema: Schema) -> dict[str, Any]:
        return {name: _avro(published(name).source) if app.output == "avro" else _json(schema)}

    event = _json(shapes.event(app))
    if envelope := app.event.envelope:
        event["description"] = f"Bare, or in a {envelope} envelope"
    written = {f"avro{number}": _avro(_as_written(schema)) for number, schema in enumerate(app.avro_schemas)}
    anything: dict[str, dict[str, Schema]] = {"knowledge": {"value": {}}, "run": {"result": {}}}
    plain = {short: FORMAT_OF[short] for short in _ALWAYS_JSON}
    return {
        "events": {"event": event, **written},
        "decisions": output("decision", shapes.decision(app)),
        "reviews": output("review", shapes.review(app)),
        "labels": {"label": _json(shapes.label(app)), "avro": _avro(published("label").source)},
        "trace": {name: _avro(published(name).source) for name in ("link", "values")},
        **{short: {name: _json(record(name, **anything.get(name, {})))} for short, name in plain.items()},
    }


def _json(schema: Schema) -> dict[str, Any]:
    return {"contentType": "application/json", "payload": schema}


def _avro(schema: Any) -> dict[str, Any]:
    payload = {"schemaFormat": "application/vnd.apache.avro+json;version=1.9.0", "schema": schema}
    return {"contentType": "application/octet-stream", "payload": payload}


def _as_written(parsed: Any) -> Any:
    """Without fastavro's own notes."""
    return {key: held for key, held in parsed.items() if key[:2] != "__"} if isinstance(parsed, dict) else parsed
