"""Causes, edits and views of dead letters, with no broker."""

import json
from decimal import Decimal
from pathlib import Path
from typing import Literal

import pytest
from pydantic import BaseModel, Field

from vouchline import App
from vouchline.processors.app.app import compiled
from vouchline.processors.dead_letters import views
from vouchline.processors.dead_letters.causes import Entry, ListChanged, cause_of, causes, selected
from vouchline.processors.dead_letters.contents import Contents
from vouchline.processors.dead_letters.edits import Edit, edited
from vouchline.processors.dead_letters.orders import Order, letters_in
from vouchline.schemas import avro
from vouchline.schemas.errors import InvalidEvent
from vouchline.schemas.record_json import record_from_json, record_to_json
from vouchline.schemas.records import KafkaRecord
from vouchline.schemas.values import iso, now

IBAN = "DE89370400440532013000"
CONFLICT = "conflict: the id 'a' has come before with another payload"
FIXTURE = Path(__file__).parents[2] / "fixtures" / "resolutions-1.jsonl"


class Card(BaseModel):
    number: str
    brand: str = ""


class Payment(BaseModel):
    id: str | None = None
    payer: str = "p"
    amount: Decimal = Field(gt=0)
    note: str = ""
    iban: str = ""
    card: Card | None = None
    lines: list[int] = []


def payments(**options):
    app = App("payments", Payment, **options)
    app.question("outcome", Literal["pay", "hold"]).rule(lambda amount: "pay")
    return app


def contents(masked=False, **options):
    return Contents(compiled(payments(sensitive=["iban", "card.number"], **options)), masked=masked)


def letter(value, reason="amount: Field required", kind="event", key=None, headers=(), name="l", at=0):
    raw = value if isinstance(value, bytes) else json.dumps(value).encode()
    record = record_to_json(KafkaRecord("payments.events", 1, 7, 1000, key, raw, dict(headers)))
    fields = {"format": 1, "letter": name, "kind": kind, "at": iso(at), "reason": reason}
    return fields | record | {"size": len(raw), "cut": False}


def edit(of, one, by="ann", **changes):
    return edited(of, one, record_from_json(one), Edit(**changes), by)


def refusal(event):
    with pytest.raises(InvalidEvent) as refused:
        payments().decide(event)
    return str(refused.value)


@pytest.mark.parametrize(
    "first, second, cause",
    [
        ({"amount": -1}, {"amount": -25.5}, "amount: Input should be greater than 0"),
        ({"amount": "a; b: (c)"}, {"amount": "it's"}, "amount: Input should be a valid decimal"),
        (b'{"a": 1,}', b"garbage", "it is not valid JSON"),
        ({"amount": 1, "lines": [[]]}, {"amount": 1, "lines": [1, {}]}, "lines.…: Input should be a valid integer"),
    ],
)
def test_refusals_that_differ_only_in_values_have_one_cause(first, second, cause):
    assert refusal(first) != refusal(second)
    assert cause_of(refusal(first)) == cause_of(refusal(second)) == cause


@pytest.mark.parametrize(
    "reason, cause",
    [
        (CONFLICT, "conflict: the id has come before with another payload"),
        ("line2: Field required; id: Field required", "line2: Field required; id: Field required"),
        ("it has 1,200,000 bytes; the limit is 1,000,000", "it has … bytes; the limit is …"),
        ("payer: Value error, c17 and 'Ann' of a@b.org are unknown", "payer: Value error, … and … of … are unknown"),
        ("the case 0af3e1 took labels until 2026-01-09T10:00:00.000Z", "the case … took labels until …"),
        (
            "revision 2 of the case 9b was not emitted to eu1.paid: no",
            "revision … of the case … was not emitted to eu1.paid: no",
        ),
    ],
)
def test_a_cause_keeps_names_and_drops_ids_numbers_and_times(reason, cause):
    assert cause_of(reason) == cause


def test_a_selection_is_the_letters_that_were_counted_and_no_later_one():
    counted = [Entry.of(letter({}, name=name, at=at)) for at, name in enumerate("ab")]
    other, later = Entry.of(letter({}, kind="label", name="c")), Entry.of(letter({}, name="d", at=5))
    cause, _ = causes([*counted, other])
    assert selected([later, other, *counted], cause["selection"]) == counted
    for changed in ([counted[1], later], [*counted, later._replace(at=0)], []):
        with pytest.raises(ListChanged):
            selected(changed, cause["selection"])


def test_fields_are_changed_in_the_record_itself_and_no_digit_is_lost():
    raw = b'{"id": "a", "sum": 1234567890.0123456789, "iban": "%s", "lines": [1, "x"]}' % IBAN.encode()
    assert views.details(contents(masked=True), letter(raw))["fields"]["lines"] == [1, "x"]
    assert edit(contents(masked=True), letter(raw), set={"amount": 1, "lines": []}).id == "a"
    result = edit(contents(), letter(raw), rename={"sum": "amount"}, drop=["lines.1"], set={"card.number": "4"})
    event = contents().event(result.record).model
    assert (event.amount, event.iban, event.lines) == (Decimal("1234567890.0123456789"), IBAN, [1])
    assert (event.card.number, result.record.place) == ("4", "payments.events/1/7@1000")


def test_an_edit_reaches_into_an_envelope_and_the_kafka_key_follows_it():
    change = {"op": "c", "source": {"lsn": 5}, "after": {"id": "a", "payer": "ann"}}
    of = contents(envelope="debezium", key="payer")
    result = edit(of, letter(change, key=b"ann"), set={"amount": 5, "payer": "bob"})
    assert json.loads(result.record.value) == change | {"after": {"id": "a", "payer": "bob", "amount": 5}}
    assert (result.key, result.record.key) == ("bob", b"bob")
    assert edit(of, letter(change, key=b"shard"), set={"amount": 5, "payer": "bob"}).record.key == b"shard"
    with pytest.raises(InvalidEvent, match="change of a row"):
        edit(of, letter(change), set={"amount": 5}, new_id="b")


@pytest.mark.parametrize(
    "value, headers, options",
    [
        ({"id": "a", "amount": 1}, {"ce_id": b"a"}, {}),
        ({"amount": 1}, {"ce_id": b"a"}, {}),
        ({"specversion": "1.0", "id": "a", "source": "s", "data": {"amount": 1}}, {}, {"envelope": "cloudevents"}),
    ],
    ids=["field", "header", "envelope"],
)
def test_a_conflict_needs_a_new_id_and_gets_it_wherever_the_id_stands(value, headers, options):
    of, one = contents(**options), letter(value, CONFLICT, key=b"a", headers=headers)
    assert of.event(edit(of, one, new_id="{id}-2").record).id == "a-2"
    with pytest.raises(InvalidEvent, match="give it a new id"):
        edit(of, one, set={"amount": 2})


def test_avro_is_edited_as_the_json_that_it_reads_as():
    fields = [{"name": "id", "type": "string"}, {"name": "amount", "type": "long"}]
    of = contents(avro={"type": "record", "name": "Payment", "fields": fields})
    one = letter(avro.header(of.app.avro_schemas[0]) + b"\x02a\x01")  # "a" and -1
    assert json.loads(views.details(of, one)["whole"]) == {"id": "a", "amount": -1}
    assert of.event(edit(of, one, set={"amount": 3}).record).model == Payment(id="a", amount=3)


@pytest.mark.parametrize(
    "masked, value, changes, message",
    [
        (True, {"iban": IBAN}, {"text": b'{"amount": 1, "iban": "***"}'}, "stands for a masked value"),
        (True, {"iban": IBAN}, {"set": {"amount": 1, "iban": "***"}}, "stands for a masked value"),
        (False, {"note": "x" * 3000}, {"text": b'{"amount": 1, "note": "xx\\u2026"}'}, "cut short"),
        (False, b'{"note": "\xe9"}', {"text": '{"amount": 1, "note": "\ufffd"}'.encode()}, "not UTF-8"),
        (False, b"\xff\xfe", {"set": {"amount": 1}}, "no JSON object"),
        (True, {"amount": 0, "iban": IBAN}, {"rename": {"iban": "note"}}, "would show as note"),
        (True, {"amount": 0, "IBAN": IBAN}, {"rename": {"IBAN": "note"}}, "would show as note"),
        (True, {"amount": 0, "card": {"pan": IBAN}}, {"rename": {"card.pan": "note"}}, "would show as note"),
        (False, {"sum": 1, "amount": 0}, {"rename": {"sum": "amount"}}, "has a field amount already"),
        (False, {}, {"drop": ["card.brand"]}, "no field card.brand"),
        (False, {}, {"set": {"amount": -1}}, "greater than 0"),
    ],
)
def test_an_edit_that_would_lose_or_show_a_value_is_refused(masked, value, changes, message):
    with pytest.raises(InvalidEvent, match=message) as refused:
        edit(contents(masked), letter(value), **changes)
    assert IBAN not in str(refused.value)


def test_only_a_text_that_can_be_shown_as_it_is_is_offered_whole():
    event = {"id": "a", "IBAN": IBAN, "card": {"pan": "4111"}, "note": f"to {IBAN}" + "x" * 3000}
    assert json.loads(views.details(contents(), letter(event))["whole"]) == event
    assert views.details(contents(), letter(event) | {"cut": True})["whole"] is None
    assert views.details(contents(), letter(b"\xff"))["whole"] is None
    masked = views.details(contents(masked=True), letter(event))
    assert (masked["whole"], masked["fields"]["id"]) == (None, "a")
    assert IBAN not in json.dumps(masked) and "4111" not in json.dumps(masked)


def test_an_edited_ruling_is_the_editors():
    ruling = {"id": "a", "question": "outcome", "value": "pai", "by": "bob"}
    assert contents().label(edit(contents(), letter(ruling, kind="label"), set={"value": "pay"}).record).by == "ann"
    with pytest.raises(InvalidEvent, match="only its sender"):
        edit(contents(), letter(ruling, kind="label"), set={"value": None, "kind": "retract"})


def test_a_conflict_shows_what_differs_from_the_first_event_of_its_key_and_no_secret():
    app = payments(sensitive=["iban"], key="payer")
    first = {"id": "a", "payer": "ann", "amount": 5, "iban": IBAN, "card": {"number": "1", "brand": "visa"}}
    decided = [app.decide(event) for event in (first, first | {"payer": "bob", "amount": 7})]
    second = first | {"iban": "FR7630006000011234567890189", "note": f"not {IBAN}", "card": {"number": "1"}}
    of, one = Contents(compiled(app), masked=True), letter(second, CONFLICT, at=now())
    found = views.conflict(of, one, lambda _: [decision.trace for decision in decided])
    assert (found["case"], found["event"]) == (decided[0].case, first | {"iban": "***"})
    assert found["differences"] == [
        {"field": "iban", "first": "***", "second": "***"},
        {"field": "card.brand", "first": "visa"},
        {"field": "note", "second": "not ***"},
    ]


def test_resolutions_are_written_as_their_fixture_is_and_still_read():
    of, one = contents(), letter({"id": "a", "sum": 5}, key=b"a")
    renaming = Edit(rename={"sum": "amount"})
    written = [
        Order("redrive", "ann", name="01").record(one, None, 1),
        Order("edit", "ann", "a typo", renaming, name="02").record(one, edit(of, one, rename=renaming.rename), 2),
        Order("dismiss", "bob", "a test", name="03").record(one, None, 3),
    ]
    stored = [json.loads(line) for line in FIXTURE.read_text().splitlines()]
    assert written == stored
    assert [views.resolution(of, one)["text"] for one in stored] == [None, '{"id":"a","amount":5}', None]
    assert [len(letters_in(one)) for one in stored] == [1, 2, 1]
