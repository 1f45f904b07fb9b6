"""What themes store: four reviews, of which one has been ruled on and the others have just borrowed its lesson."""

import json
from base64 import b64decode
from io import BytesIO
from pathlib import Path

import fastavro

from tests.processors.engine.harness import Harness
from tests.themed_app import fitted
from vouchline.processors.protocols.decider import Lesson
from vouchline.schemas import avro
from vouchline.schemas.framing import Framer
from vouchline.schemas.records import KafkaRecord
from vouchline.streams.kafka.parcels import decode_message

STORED = json.loads((Path(__file__).parents[1] / "fixtures" / "themes-1.json").read_text())


def test_a_review_with_a_theme_is_read_and_written_as_stored_and_the_first_schema_reads_it_too():
    framer, stored = Framer("review", "t", True, None), b64decode(STORED["avro"])
    assert (framer.decode(stored), framer.encode(STORED["review"])) == (STORED["review"], stored)
    schemas = (avro.published(name).schema for name in ("review3", "review"))
    assert fastavro.schemaless_reader(BytesIO(stored[10:]), *schemas)["case"] == STORED["review"]["case"]


def test_stored_queues_lessons_and_requests_lead_to_the_answers_of_the_waiting_reviews():
    harness = Harness(fitted())
    harness.now = STORED["now"]
    for key, value, expires in STORED["state"]:
        harness.file.query("insert into state values (?, ?, ?)", bytes.fromhex(key), value.encode(), expires)
    for question, case, lesson in STORED["lessons"]:
        harness.engine.models.teach(question, case, Lesson(*lesson))
    assert len(harness.engine.models.lessons["team"].in_force) == 3
    for request in STORED["requests"]:
        harness.deliver(decode_message(KafkaRecord("", 0, 0, 0, None, b64decode(request), {})))
    harness.wait(2)
    assert [one["answers"]["team"]["value"] for one in harness.decisions] == ["team 20"] * 3
