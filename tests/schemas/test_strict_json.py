"""What lenient parsers let through is refused, or read exactly."""

from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from enum import Enum
from typing import Annotated, Literal

import pytest
from pydantic import AliasPath, BaseModel, BeforeValidator, Field, RootModel

from tests.schemas.reading import reader, seen
from vouchline import InvalidEvent
from vouchline.processors.app.app import compiled

LONG = "12345678901234567.89"


class Line(BaseModel):
    price: Decimal | float = Field(alias="unitPrice")


class Total(BaseModel):
    net: float = Field(validation_alias=AliasPath("sums", 0))


@dataclass
class Fee:
    price: float


class Currency(Enum):
    EURO = "eur"


class Tier(Enum):
    GOLD = 1


def event(amount):
    return f'{{"amount": {amount}}}'


@pytest.mark.parametrize(
    ("raw", "reason"),
    [
        (b"", "empty"),
        (b"null", "must be a JSON object"),
        (b'[{"amount": 1}]', "must be a JSON object"),
        (b"\xff\xfe garbage", "not valid JSON"),
        (b'{"amount": 1} {"amount": 2}', "not valid JSON"),
        (b'{"amount": 1, "amount": 2}', "duplicate key"),
        (b'{"amount": 1, "\\u0061mount": 2}', "duplicate key"),
        (b'{"amount": 1, "unread": {"a": 1, "a": 2}}', "duplicate key"),
        (b'{"amount": 1, "unread": "\\ud800"}', "not valid JSON"),
        (b'{"amount": 1, "unread": "\xed\xa0\x80"}', "not valid JSON"),
        (b'{"amount": 1, "unread": "Zo\xeb"}', "not valid JSON"),
        (b"{}", "amount: Field required"),
    ],
)
def test_an_unreadable_record_is_refused_with_its_reason(raw, reason):
    with pytest.raises(InvalidEvent, match=reason):
        reader(int).decide(raw)


@pytest.mark.parametrize("hint", [int, float, Decimal, float | None])
@pytest.mark.parametrize("amount", ["NaN", '"nan"', "-Infinity", '"inf"', "1e999", '"1e999"', "true", "false"])
def test_what_is_no_finite_number_is_no_amount(hint, amount):
    with pytest.raises(InvalidEvent):
        reader(hint).decide(event(amount))


@pytest.mark.parametrize("bad", ["true", '"nan"'])
@pytest.mark.parametrize(
    ("hint", "shape"),
    [
        (list[float], "[2, %s]"),
        (tuple[str, float], '["a", %s]'),
        (set[float], "[2, 1, 2, %s]"),
        (dict[str, float], '{"a": %s}'),
        (dict[Currency, float], '{"eur": %s}'),
        (list[Line], '[{"unitPrice": %s}]'),
        (Total, '{"sums": [%s]}'),
        (RootModel[list[float]], "[%s]"),
        (Fee, '{"price": %s}'),
        (Literal[1, 2], "%s"),
        (Tier, "%s"),
        (timedelta, "%s"),
    ],
)
def test_a_number_is_vetted_wherever_it_stands(hint, shape, bad):
    app = reader(hint)
    assert app.decide(event(shape % 1))["seen"].status == "ok"
    with pytest.raises(InvalidEvent, match="amount"):
        app.decide(event(shape % bad))


@pytest.mark.parametrize(
    ("hint", "amount", "expected"),
    [
        (Decimal, LONG, Decimal(LONG)),
        (Decimal, f'"{LONG}"', Decimal(LONG)),
        (Decimal, "100.000000000000000001", Decimal("100.000000000000000001")),
        (Decimal, "1e-400", Decimal("1e-400")),
        (Decimal, 2**53 + 1, Decimal(2**53 + 1)),
        (Decimal, 2**67 + 1, Decimal(2**67 + 1)),
        (int, 2**53 + 1, 2**53 + 1),
        (int, f"{2**53 + 1}.0", 2**53 + 1),
        (int, 2**67, 2**67),
        (float, "0.1000000000000000055", 0.1),
        (list[Decimal], f"[{LONG}]", [Decimal(LONG)]),
        (set[Decimal], f"[{LONG}, {LONG}]", {Decimal(LONG)}),
        (dict[Currency, Decimal], f'{{"eur": {LONG}}}', {Currency.EURO: Decimal(LONG)}),
        (bool, "true", True),
        (int | bool, "true", True),
        (str, '"true \\ud83d\\ude00"', "true 😀"),
    ],
)
def test_a_value_reaches_the_rule_and_replay_exactly(hint, amount, expected):
    assert seen(reader(hint), event(amount)) == repr(expected)


@pytest.mark.parametrize("at", ['"20260403"', '"202604031000"', '"46115.5"', '"2026"', "20260403", "20260403100000"])
@pytest.mark.parametrize(("hint", "shape"), [(datetime, "%s"), (datetime | None, "%s"), (list[datetime], "[%s]")])
def test_a_date_in_digits_alone_is_not_taken_for_an_epoch(hint, shape, at):
    with pytest.raises(InvalidEvent, match=r"amount.*ambiguous as a time"):
        reader(hint).decide(event(shape % at))


@pytest.mark.parametrize("at", ["1775210400", "1775210400000", '"1775210400"', '"1775210400000"'])
def test_an_epoch_in_seconds_or_milliseconds_is_read(at):
    assert compiled(reader(datetime)).reader.read(event(at).encode(), "", 0).model.amount == datetime(
        2026, 4, 3, 10, tzinfo=UTC
    )


def test_an_app_may_say_how_to_read_digits():
    hint = Annotated[datetime, BeforeValidator(lambda text: datetime.strptime(text, "%Y%m%d"))]
    assert seen(reader(hint), event('"20260403"')) == repr(datetime(2026, 4, 3))


def test_a_fraction_too_fine_for_a_float_is_no_integer():
    with pytest.raises(InvalidEvent, match="amount"):
        reader(int).decide(event("100.000000000000000001"))


def test_a_record_may_have_a_million_bytes_and_no_more():
    app, filler = reader(int), 1_000_000 - len('{"amount": 1, "unread": ""}')
    assert seen(app, event(f'1, "unread": "{"x" * filler}"')) == "1"
    with pytest.raises(InvalidEvent, match="1,000,001 bytes; the limit is 1,000,000"):
        app.decide(event(f'1, "unread": "{"x" * (filler + 1)}"'))


def nested(levels, opening, closing):
    return event('1, "unread": ' + opening * (levels - 1) + "0" + closing * (levels - 1))


@pytest.mark.parametrize("brackets", [("[", "]"), ('{"a":', "}")])
@pytest.mark.parametrize("levels", [65, 100_000])
def test_a_record_may_have_64_levels_and_no_more(brackets, levels):
    assert seen(reader(int), nested(64, *brackets)) == "1"
    with pytest.raises(InvalidEvent, match="64 levels"):
        reader(int).decide(nested(levels, *brackets))


def test_brackets_side_by_side_or_in_text_are_not_nesting():
    assert seen(reader(int), {"amount": 1, "unread": [[]] * 100, "text": "[" * 100}) == "1"


@pytest.mark.parametrize(
    ("hint", "amount", "advice"),
    [
        (float, "NaN", "JSON has no NaN"),
        (date, '"20260403"', "write year-month-day"),
        (datetime, '"03/04/2026"', "write year-month-day"),
    ],
)
def test_a_common_slip_is_named(hint, amount, advice):
    with pytest.raises(InvalidEvent, match=advice):
        reader(hint).decide(event(amount))
