"""The fourth version of the review's Avro schema. The fixture's Avro was written by fastavro alone."""

import json
from base64 import b64decode
from io import BytesIO
from pathlib import Path

import fastavro
import pytest

from vouchline.schemas import avro
from vouchline.schemas.framing import Framer
from vouchline.schemas.review_briefs import with_briefs

LINES = (Path(__file__).parents[1] / "fixtures" / "reviews-4.jsonl").read_text().splitlines()
STORED = [(one["json"], b64decode(one["avro"])) for one in map(json.loads, LINES)]
FRAMER = Framer("review", "t", True, None)


@pytest.mark.parametrize(("review", "stored"), STORED)
def test_a_review_that_needs_approval_is_read_and_written_as_stored(review, stored):
    assert json.dumps(FRAMER.decode(stored), sort_keys=True) == json.dumps(review, sort_keys=True)
    assert FRAMER.encode(review) == stored


@pytest.mark.parametrize("name", ["review", "review2", "review3"])
def test_each_earlier_schema_reads_the_fourth_and_is_read_by_it(name):
    earlier, fourth, written = avro.published(name).schema, avro.published("review4").schema, BytesIO()
    read = fastavro.schemaless_reader(BytesIO(STORED[1][1][10:]), fourth, earlier)
    fastavro.schemaless_writer(written, earlier, read)
    back = fastavro.schemaless_reader(BytesIO(written.getvalue()), earlier, fourth)["questions"]["outcome"]
    assert (back["reasons"], back["proposed"]) == (STORED[1][0]["questions"]["outcome"]["reasons"], None)


def test_a_review_with_no_approval_keeps_the_first_schema_and_has_its_summary_in_a_header():
    shown = {key: one for key, one in STORED[0][0]["questions"]["outcome"].items() if key != "approval"}
    review = STORED[0][0] | {"questions": {"outcome": shown}}
    header = json.dumps({"outcome": {key: shown[key] for key in ("cause", "summary", "missing")}}).encode()
    written = FRAMER.encode(review)
    assert written.startswith(avro.published("review").header)
    assert with_briefs(FRAMER.decode(written), {"vouchline.briefs": header}) == review
    headers = {"vouchline.briefs": header, "vouchline.sensitive": b'["4242"]'}
    assert with_briefs(FRAMER.decode(FRAMER.encode(review | {"sensitive": ["4242"]})), headers)["sensitive"] == ["4242"]
