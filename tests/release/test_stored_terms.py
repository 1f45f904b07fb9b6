"""What a weighted `max_missed` stored in its first format. Never change the fixture."""

import base64
import json

from tests.fixtures.record_joint import FILE, TERMS
from tests.processors.learning.payments import screen
from vouchline.processors.app.app import runtime
from vouchline.processors.windows.aggregation import Aggregation, Hopping

STORED = json.loads(FILE.read_text())


def test_the_app_keeps_its_version_and_its_model_answers_as_it_did():
    app = screen(**TERMS)
    runtime(app).use_model(base64.b64decode(STORED["model"]))
    assert app.version == STORED["version"]
    assert {answer["status"] for _, answer in STORED["answers"]} == {"ok", "abstain"}
    for row, answer in STORED["answers"]:
        assert app.decide(row).to_dict()["answers"]["fraud"] == answer


def test_the_windows_go_on_from_their_stored_watch():
    outputs = Aggregation(Hopping(**STORED["hopping"]), {}).take(3, STORED["summary"])
    (record,) = (output.record for output in outputs if output.topic == "calibration")
    assert record == STORED["calibration"]
    assert record["labels"]
