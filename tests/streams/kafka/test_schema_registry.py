"""Avro on the public topics, with a scripted schema registry."""

import io
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import fastavro
import pytest

from tests.apps import payments, values
from vouchline.schemas import avro

FIELDS = [{"name": "id", "type": "string"}, {"name": "amount", "type": "long"}]
SCHEMA = {"type": "record", "name": "Payment", "fields": FIELDS}
NEWER = SCHEMA | {"fields": [{"name": "channel", "type": "string", "default": ""}, *FIELDS]}


def encoded(prefix, schema, record):
    out = io.BytesIO()
    fastavro.schemaless_writer(out, schema, record)
    return prefix + out.getvalue()


def confluent(number):
    return b"\0" + number.to_bytes(4)


@pytest.fixture
def registry():
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            schema = server.schemas.get(int(self.path.partition("?")[0].rpartition("/")[2]))
            self.reply(*((200, {"schema": schema}) if schema else (404, {"error_code": 40403, "message": "unknown"})))

        def do_POST(self):
            schema = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["schema"]
            server.schemas[number := len(server.schemas) + 1] = schema
            self.reply(200, {"id": number})

        def reply(self, status, body):
            status, body = (503, {"error_code": 503, "message": "down"}) if server.down else (status, body)
            self.send_response(status)
            self.end_headers()
            self.wfile.write(json.dumps(body).encode())

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.schemas, server.down = {1: json.dumps(NEWER)}, False
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


def test_single_object_avro_in_and_out(deploy):
    app = deploy(payments(f"avro={SCHEMA}, output='avro'"))
    app.run()
    record = {"id": "a", "amount": 900}
    app.produce(encoded(avro.header(SCHEMA), SCHEMA, record), encoded(confluent(1), SCHEMA, record | {"id": "b"}))
    (decision,) = app.messages("decisions", 1)
    assert values([avro.published("decision").decode(decision.value())]) == {"a": "hold"}
    assert "no --registry" in app.read("dead", 1)[0]["reason"]
    assert values(app.command("tail", "--count", "1").json()) == {"a": "hold"}
    assert app.audit() == {"ok": 1}


def test_a_registry_that_is_down_means_waiting_and_an_unknown_schema_a_dead_letter(deploy, registry):
    app = deploy(payments(f"avro={SCHEMA}, output='avro'"))
    registry.down = True
    run = app.run("--registry", registry.url)
    record = {"channel": "web", "id": "a", "amount": 900}
    app.produce(encoded(confluent(1), NEWER, record), encoded(confluent(99), NEWER, record), partition=0)
    run.await_log("the schema registry.*trying again", 2)
    assert app.read("dead") == []
    registry.down = False

    (decision,) = app.messages("decisions", 1)
    writer = json.loads(registry.schemas[int.from_bytes(decision.value()[1:5])])
    assert values([fastavro.schemaless_reader(io.BytesIO(decision.value()[5:]), writer)]) == {"a": "hold"}
    assert "schema 99" in app.read("dead", 1)[0]["reason"]
    assert app.command("replay", "--registry", registry.url).stdout == "replayed 1 case: 1 ok\n"
    assert app.command("replay").returncode == 2
