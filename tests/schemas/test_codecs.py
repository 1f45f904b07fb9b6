"""Properties of the codecs: what is written reads back, and what is damaged is refused with our own error."""

import json
from contextlib import suppress
from decimal import Decimal
from io import BytesIO
from pathlib import Path
from typing import Any

import fastavro
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.schemas.reading import reader, seen
from tests.schemas.test_framing import MONEY, Registry, confluent, schema, single
from vouchline import InvalidEvent
from vouchline.schemas import avro
from vouchline.schemas.framing import Framer, Unframer, load_schemas
from vouchline.schemas.strict_json import read_object, rewritten
from vouchline.schemas.values import canonical, dump, parse, plain

LONGS, FLOATS = st.integers(-(2**63), 2**63 - 1), st.floats(allow_nan=False, allow_infinity=False)
TEXTS = st.text('a"\\\0\n\xe9\u2028😀', max_size=5)
SCALARS = st.none() | st.booleans() | LONGS | FLOATS | TEXTS
VALUES = st.recursive(SCALARS | st.integers(), lambda one: st.lists(one) | st.dictionaries(TEXTS, one), max_leaves=6)
OBJECTS = st.dictionaries(TEXTS, VALUES, max_size=3)
NUMERALS = st.builds(
    "{}.{}{}".format, st.integers(-(10**24), 10**24), st.integers(0, 10**24), st.sampled_from(["", "0", "e-30", "E+9"])
)
DAMAGE = st.tuples(st.integers(0, 200), st.integers(0, 3), st.binary(max_size=3))
PRIMITIVES = {
    "null": st.none(),
    "boolean": st.booleans(),
    "int": st.integers(-(2**31), 2**31 - 1),
    "long": LONGS,
    "double": FLOATS,
    "string": TEXTS,
    "bytes": st.binary(max_size=5),
}


def damaged(data, damage):
    at, cut, inserted = damage
    at %= len(data)
    return data[:at] + inserted + data[at + cut :]


def instances(kind, named):
    """A strategy for the data of an Avro type."""
    if isinstance(kind, list):
        return st.one_of(instances(member, named) for member in kind)
    if isinstance(kind, str):
        return PRIMITIVES[kind] if kind in PRIMITIVES else instances(named[kind], named)
    match kind["type"]:
        case "record":
            return st.fixed_dictionaries({field["name"]: instances(field["type"], named) for field in kind["fields"]})
        case "array":
            return st.lists(instances(kind["items"], named), max_size=2)
        case "map":
            return st.dictionaries(TEXTS, instances(kind["values"], named), max_size=2)
        case "enum":
            return st.sampled_from(kind["symbols"])
        case "fixed":
            return st.binary(min_size=kind["size"], max_size=kind["size"])
    return PRIMITIVES[kind["type"]]


@given(st.integers(0, 2**63 - 1), LONGS, st.binary() | st.sampled_from([63, 64, 1023, 1024, 8192]).map(bytes))
def test_numbers_and_bytes_written_by_hand_are_the_librarys(natural, signed, data):
    def written(kind, value):
        fastavro.schemaless_writer(out := BytesIO(), kind, value)
        return out.getvalue()

    assert (avro.long(natural), avro.sized(data)) == (written("long", natural), written("bytes", data))
    assert avro.read_long(b"x" + (raw := written("long", signed)) + b"x", 1) == (signed, len(raw) + 1)


@pytest.mark.parametrize("name", sorted(path.stem for path in Path(avro.__file__).parent.glob("*.avsc")))
@settings(max_examples=12)
@given(st.data())
def test_each_published_format_reads_back_whole_and_never_in_part(name, data):
    published = avro.published(name)
    record = data.draw(instances(published.schema, published.schema["__named_schemas"]))
    raw = published.encode(record)
    assert published.decode(raw) == record
    for other in (raw[: data.draw(st.integers(0, len(raw) - 1))], raw + b"\0"):
        with pytest.raises(ValueError, match=r"Avro|not a"):
            published.decode(other)


FIELDS = {"note": ["null", "string"], "counts": {"type": "array", "items": "long"}}
WRITER = schema(*({"name": name, "type": kind} for name, kind in FIELDS.items()), type=MONEY)
UNFRAME = Unframer(load_schemas(WRITER), Registry(WRITER))
EVENTS = st.fixed_dictionaries(
    {"amount": st.decimals(-(10**25), 10**25, places=2)} | {name: instances(kind, {}) for name, kind in FIELDS.items()}
)


@given(EVENTS, DAMAGE)
def test_an_event_is_the_same_in_either_framing_and_damage_raises_no_other_error(event, damage):
    for raw in (single(WRITER, **event), confluent(258, WRITER, **event)):
        found = json.loads(UNFRAME(raw))
        assert found | {"amount": Decimal(found["amount"])} == event
        with suppress(InvalidEvent):
            read_object(UNFRAME(raw[:10] + damaged(raw[10:] or b"\0", damage)))


FRAMERS = [Framer("review", "shop.topic", *how) for how in [(False, None), (True, None), (True, Registry())]]


@settings(max_examples=60)
@given(st.lists(SCALARS | st.lists(LONGS | TEXTS | st.booleans()), max_size=3), OBJECTS)
def test_a_review_is_the_same_in_every_framing(allowed, event):
    question = {"reasons": [], "allowed": allowed, "candidates": [], "shortlist": None, "audit": None}
    review = {"format": 1, "case": "c", "id": "a", "app": "shop", "at": "", "questions": {"q": question}}
    for framer in FRAMERS:
        assert repr(framer.decode(framer.encode(review | {"event": event}))) == repr(review | {"event": event})


@given(VALUES)
def test_a_value_is_recorded_as_the_standard_library_reads_it(value):
    assert repr(json.loads(dump(plain(value)))) == repr(parse(json.dumps(value).encode())) == repr(value)


@settings(max_examples=40)
@given(OBJECTS, st.sets(TEXTS | st.integers(), max_size=4))
def test_the_canonical_form_does_not_depend_on_order(fields, members):
    backwards = dict(reversed(fields.items())), frozenset(reversed(list(members)))
    assert canonical((fields, members)) == canonical(backwards)


ANY, DECIMAL = reader(Any), reader(Decimal)


@given(NUMERALS)
def test_no_digit_of_a_number_is_lost(numeral):
    raw = b'{"amount": %s}' % numeral.encode()
    assert json.loads(rewritten(read_object(raw)), parse_float=Decimal) == {"amount": Decimal(numeral)}
    assert Decimal(seen(DECIMAL, raw).split("'")[1]) == Decimal(numeral)


@given(VALUES, DAMAGE)
def test_damaged_json_is_refused_or_read_as_the_standard_library_reads_it(value, damage):
    raw = damaged(json.dumps({"amount": value}).encode(), damage)
    with suppress(InvalidEvent):
        assert seen(ANY, raw) == repr(json.loads(raw)["amount"])
