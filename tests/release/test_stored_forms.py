"""A model file, a trace and a lesson of forms, one of which an LLM fills in, in the first format."""

import json
from base64 import b64decode
from pathlib import Path

from vouchline.processors.app.loading import load_app
from vouchline.schemas.chain import Trace
from vouchline.streams.kafka.lessons import decode_lesson

STORED = json.loads((Path(__file__).parents[1] / "fixtures/forms-1.json").read_text())
FORM = {"team": "cards", "urgent": True, "tags": ["legal"]}


def test_the_trace_replays_and_the_model_still_answers(tmp_path, monkeypatch):
    monkeypatch.delenv("OPENAI_BASE_URL", raising=False)
    (tmp_path / "desk.py").write_text(STORED["source"].replace('"URL"', "None"))
    (tmp_path / "desk.model").write_bytes(b64decode(STORED["model"]))
    app = load_app(str(tmp_path / "desk.py"))
    records = {key: b64decode(value) for key, value in STORED["records"].items()}
    manifests = {key: value.encode() for key, value in STORED["manifests"].items()}
    assert app.replay(Trace(STORED["case"], records, manifests)).status == "ok"
    assert app.decide({"id": "b", "text": "card now legal w1"})["learned"].value.model_dump() == FORM


def test_the_lesson_opens():
    lesson = decode_lesson(b64decode(STORED["lesson"]))
    assert (lesson.row, lesson.answer) == ({"text": "card now legal w1"}, FORM)
