"""Avro input is resolved by Avro's rules or refused; it is never misread."""

import json
from datetime import UTC, datetime
from decimal import Decimal
from io import BytesIO

import fastavro
import pytest
from fastavro.schema import fingerprint, to_parsing_canonical_form

from tests.schemas.reading import reader, seen
from vouchline import CatalogError, InvalidEvent
from vouchline.schemas import avro
from vouchline.schemas.errors import Unavailable
from vouchline.schemas.framing import Framer, Unframer, load_schemas

LONG = Decimal("12345678901234567.89")
MONEY = {"type": "bytes", "logicalType": "decimal", "precision": 30, "scale": 2}


def schema(*more, **amount):
    return {"type": "record", "name": "Event", "fields": [{"name": "amount", "type": "long", **amount}, *more]}


def datum(writer, **record):
    out = BytesIO()
    fastavro.schemaless_writer(out, writer, record)
    return out.getvalue()


def single(writer, **record):
    crc = fingerprint(to_parsing_canonical_form(writer), "CRC-64-AVRO")
    return b"\xc3\x01" + bytes.fromhex(crc) + datum(writer, **record)


def confluent(number, writer, **record):
    return b"\0" + number.to_bytes(4, "big") + datum(writer, **record)


class Registry:
    def __init__(self, answer=None):
        self.answer = answer

    def schema(self, number):
        assert number == 258
        if isinstance(self.answer, Exception):
            raise self.answer
        return fastavro.parse_schema(self.answer)

    def register(self, subject, schema):
        assert subject == "shop.topic-value"
        self.answer = schema
        return 258


@pytest.mark.parametrize(
    ("kind", "hint", "value"),
    [
        ("long", int, 2**53 + 1),
        (MONEY, Decimal, LONG),
        (MONEY, Decimal, Decimal(f"-{2**67}.01")),
        (["null", "string"], str | None, "Zoë"),
        ({"type": "long", "logicalType": "local-timestamp-millis"}, datetime, datetime(2026, 1, 9, 23, 30)),
    ],
)
def test_an_avro_value_reaches_the_rule_exactly(kind, hint, value):
    writer = schema(type=kind)
    assert seen(reader(hint, avro=writer), single(writer, amount=value)) == repr(value)


def test_an_avro_timestamp_is_the_same_instant_in_the_readers_unit():
    old = schema({"name": "note", "type": "string"}, type={"type": "long", "logicalType": "timestamp-millis"})
    unframe = Unframer(load_schemas([schema(type={"type": "long", "logicalType": "timestamp-micros"}), old]))
    event = json.loads(unframe(single(old, amount=86_400_000, note="")))
    assert datetime.fromisoformat(event["amount"]) == datetime(1970, 1, 2, tzinfo=UTC)


@pytest.mark.parametrize(
    ("writer", "record", "expected"),
    [
        (schema(type="int"), {"amount": 900}, "900"),
        (schema({"name": "newer", "type": "string"}), {"amount": 900, "newer": "x"}, "900"),
        (schema(name="sum"), {"sum": 900}, "900"),
        (schema(name="other"), {"other": 900}, "7"),
    ],
    ids=["promoted", "added", "renamed", "defaulted"],
)
def test_an_older_or_newer_writer_is_resolved_to_the_first_schema(writer, record, expected):
    app = reader(int, avro=[schema(default=7, aliases=["sum"]), writer])
    assert seen(app, single(writer, **record)) == expected


@pytest.mark.parametrize(
    ("raw", "reason"),
    [
        (confluent(1, schema(), amount=900), "Confluent-framed"),
        (datum(schema(), amount=900), "not valid JSON"),
        (single(schema(type="int"), amount=900), "unknown schema"),
        (single(schema(), amount=900)[:-1], "does not fit its schema"),
        (single(schema(), amount=900) + b"\0", "bytes are left"),
        (single(schema(type="string"), amount="900"), "does not fit its schema"),
        (single(schema(), amount=900) + bytes(1_000_000), "the limit is 1,000,000"),
    ],
    ids=["confluent", "unframed", "unknown", "cut", "too long", "unresolvable", "too large"],
)
def test_avro_that_cannot_be_resolved_is_refused(raw, reason):
    with pytest.raises(InvalidEvent, match=reason):
        reader(int, avro=[schema(), schema(type="string")]).decide(raw)


@pytest.mark.parametrize(
    ("kind", "value"), [("double", float("nan")), ("double", float("inf")), ("boolean", True), ("bytes", b"\xff")]
)
def test_an_avro_value_that_is_no_finite_number_is_no_amount(kind, value):
    with pytest.raises(InvalidEvent):
        reader(float, avro=schema(type=kind)).decide(single(schema(type=kind), amount=value))


def test_schemas_that_share_a_fingerprint_but_not_a_meaning_are_refused_at_start_up():
    with pytest.raises(CatalogError, match="fingerprint"):
        reader(Decimal, avro=[schema(type=MONEY), schema(type=MONEY | {"scale": 4})])


def test_schemas_that_differ_only_in_what_no_writer_uses_can_be_listed_together():
    assert seen(reader(int, avro=[schema(doc="cents", default=7), schema()]), single(schema(), amount=900)) == "900"


def test_a_schema_can_be_a_file_and_json_is_still_read(tmp_path):
    path = tmp_path / "event.avsc"
    with pytest.raises(CatalogError, match=r"event\.avsc"):
        reader(int, avro=path)
    path.write_text(json.dumps(schema()))
    app = reader(int, avro=path)
    assert seen(app, single(schema(), amount=900)) == seen(app, {"amount": 900}) == "900"


def test_confluent_framing_names_the_writer_in_the_registry():
    writer = schema({"name": "newer", "type": "string"})
    unframe = Unframer(load_schemas(schema()), Registry(writer))
    assert json.loads(unframe(confluent(258, writer, amount=900, newer="x"))) == {"amount": 900}


@pytest.mark.parametrize("error", [InvalidEvent("unknown id"), Unavailable("down")])
def test_an_unknown_id_and_a_registry_that_is_down_stay_apart(error):
    with pytest.raises(type(error)):
        Unframer(registry=Registry(error))(confluent(258, schema(), amount=900))


def test_a_record_too_short_for_a_schema_id_is_refused_without_the_registry():
    with pytest.raises(InvalidEvent):
        Unframer(registry=Registry(Unavailable("down")))(b"\0\x01\x02")


@pytest.mark.parametrize(
    ("as_avro", "registry", "start"),
    [(False, None, b"{"), (True, None, b"\xc3\x01"), (True, Registry(), b"\0\0\0\1\2")],
)
@pytest.mark.parametrize("value", [None, True, 1, 2**53 + 1, 1.0, "1", ["a", 1, False]])
def test_a_review_keeps_its_values_and_their_types_in_every_framing(as_avro, registry, start, value):
    review = {"format": 1, "case": "c", "id": "a", "app": "shop", "at": "2026-01-09T10:00:00Z"}
    review |= {
        "questions": {
            "q": {"reasons": ["why"], "allowed": [value], "candidates": [], "shortlist": None, "audit": None}
        },
        "event": {"amount": 2**67},
    }
    framer = Framer("review", "shop.topic", as_avro, registry)
    raw = framer.encode(review)
    assert raw.startswith(start)
    assert repr(framer.decode(raw)) == repr(review)


@pytest.mark.parametrize("levels", [65, 100_000])
def test_the_limit_on_nesting_holds_for_a_recursive_schema(levels):
    writer = schema({"name": "inner", "type": ["null", "Event"]}, {"name": "note", "type": "string"})
    app, start = reader(int, avro=writer), single(writer, amount=1, inner=None, note="")[:10]

    def nested(depth):
        return start + b"\2\2" * (depth - 1) + b"\2\0" + b"\0" * (depth - 1) + b"\xa0\x1f" + b"x" * 2000

    assert seen(app, nested(64)) == "1"
    with pytest.raises(InvalidEvent, match="64 levels"):
        app.decide(nested(levels))


def test_the_limit_on_decimals_leaves_other_readers_in_the_process_alone():
    schema = {"type": "bytes", "logicalType": "decimal", "precision": 4000}
    datum = avro.sized((10**3000).to_bytes(1300))
    with pytest.raises(ValueError, match="the limit is 1,000"):
        avro.read(datum, fastavro.parse_schema(schema), foreign=True)
    assert fastavro.schemaless_reader(BytesIO(datum), schema) == 10**3000
