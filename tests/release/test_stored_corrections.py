"""What corrections store: a corrected case, and two reviews that its wrong ruling had cleared."""

import json
from base64 import b64decode
from pathlib import Path

from tests.processors.engine.harness import Harness, answers_in, outcome_of
from tests.themed_app import fitted
from vouchline.processors.engine.inputs import LabelInput
from vouchline.schemas import avro
from vouchline.schemas.framing import Framer

STORED = json.loads((Path(__file__).parents[1] / "fixtures" / "corrections-1.json").read_text())


def test_a_joined_correction_is_read_and_written_as_stored_and_a_ruling_keeps_the_first_schema():
    framer, stored = Framer("joined", "", True, None), b64decode(STORED["joined"])
    joined = framer.decode(stored)
    assert (joined["kind"], joined["value"], joined["answer"]) == ("correction", "team 20", "team 3000")
    assert framer.encode(joined) == stored
    assert framer.encode(joined | {"kind": "ruling"}).startswith(avro.published("joined").header)


def test_stored_state_knows_a_repeat_takes_a_correction_and_opens_the_cleared_reviews():
    harness = Harness(fitted())
    harness.now = STORED["now"]
    for key, value, expires in STORED["state"]:
        harness.file.query("insert into state values (?, ?, ?)", bytes.fromhex(key), value.encode(), expires)
    assert outcome_of(harness.deliver(LabelInput(harness.record(b64decode(STORED["label"])), 0))) == "repeat"
    assert [change.case for change in harness.wait(1).reviews] == STORED["cleared"]
    id = avro.published("label2").decode(b64decode(STORED["label"]))["id"]
    corrected = harness.label(id=id, question="team", value="team 1", kind="correction", replaces=2)
    assert answers_in(corrected) == [(3, {"team": ("team 1", "human")})]
