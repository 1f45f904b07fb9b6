import json
from base64 import b64encode
from datetime import timedelta
from typing import Literal

from pydantic import BaseModel

from tests.processors.audit.tampering import erase
from tests.processors.engine.harness import Harness
from vouchline import App, Retry
from vouchline.processors.aggregates.contributions import mark_of
from vouchline.processors.app.app import compiled
from vouchline.processors.audit.erased_state import StateRow, revisable_cases
from vouchline.processors.audit.erasure import Selection
from vouchline.processors.audit.grouping import PieceKind, Stored
from vouchline.processors.audit.verify import read_chain
from vouchline.schemas import chain
from vouchline.schemas.chain import Trace
from vouchline.schemas.values import dump
from vouchline.sinks.parquet.archive import Archive


class Claim(BaseModel):
    id: str
    customer: int | str


app = App("claims", Claim, subject="customer")


@app.question("outcome", Literal["pay"]).rule
def always(id: str):
    return "pay"


def letter(name, value):
    raw = value if isinstance(value, bytes) else json.dumps(value).encode()
    return {"letter": name, "key": None, "value": b64encode(raw).decode()}


def searched(traces, names=(), subjects=()):
    selection = Selection(compiled(app), names, subjects)
    selection.search((trace.case, PieceKind.TRACE, *record) for trace in traces for record in trace.records.items())
    return selection


def extracted(event, at):
    first, case = read_chain(app.decide(event).trace)[0], chain.new_case(0)
    steps = [("extraction", first.payload)]
    return Trace(case, chain.append(case, 0, chain.START, steps, first.link.version, at, first.salt)[0])


def test_a_letter_is_taken_however_it_spells_the_subject():
    letters = [letter("escaped", {"client": "Zoë"}), letter("cut", b'{"customer": "Zo\\u00eb", "i')]
    letters += [letter("plain", "of Zoë".encode()), letter("longer", "of Zoëé".encode())]
    assert searched([], subjects=["Zoë"]).letters(letters) == ["escaped", "cut", "plain"]
    assert searched([], subjects=["Zo"]).letters(letters[2:]) == []


def test_each_name_that_matches_nothing_is_told_by_its_place():
    selection = searched([app.decide({"id": "a", "customer": 7}).trace], ["b"], ["7", "typo", "dead"])
    selection.letters([letter("one", {"customer": "dead"})])
    assert selection.unmatched() == ["--case", "--subject number 2"]


def test_a_case_that_was_given_up_between_stages_can_be_erased():
    event = {"id": "a", "customer": "ana"}
    first, again = extracted(event, 1), extracted(event, 2)
    selection = searched([first, again], subjects=["ana"])
    assert selection.in_flight([first], [letter("other", event | {"id": "b"})]) == [first.case]
    assert selection.in_flight([first], [letter("own", event)]) == []
    assert selection.in_flight([first, again], []) == [again.case]


def test_an_archive_takes_no_decision_of_an_erased_case(tmp_path):
    gone, kept = (app.decide({"id": id, "customer": "ana"}) for id in "ab")
    erase(gone.trace)
    archive = Archive(tmp_path, app.name)
    archive.add([Stored(one.trace, {"place": dump({"case": one.trace.case})}) for one in (gone, kept)])
    assert [case for case, kind, *_ in archive.pieces() if kind == PieceKind.ARCHIVED_DECISION] == [kept.trace.case]


def test_a_dead_letter_that_may_have_had_its_turn_leaves_the_histories():
    keyed = App("claims", Claim, key="customer", subject="customer")
    keyed.question("outcome", Literal["pay"]).rule(always)
    selection = Selection(compiled(keyed), ["crashed", "twice", "invalid"], [])
    letters = [
        letter("a", {"id": "crashed", "customer": "ana"}) | {"kind": "event", "reason": "it killed its worker"},
        letter("b", {"id": "twice", "customer": "bo"}) | {"kind": "event", "reason": "conflict: the id 'twice'"},
        letter("c", {"id": "invalid", "customer": []}) | {"kind": "event", "reason": "customer: it is no text"},
    ]
    assert selection.letters(letters) == ["a", "b", "c"]
    orders = selection.orders([("ids", "id")], {}, has_sequencer=True)
    assert [(key, order["mark"]) for key, order in orders if "series" in order] == [("ana", mark_of("crashed"))]


def test_a_history_that_only_a_second_try_recorded_is_named():
    keyed, down = App("claims", Claim, key="customer"), []
    keyed.history("earlier", of="id", within=timedelta(days=1))
    outcome = keyed.question("outcome", Literal["pay"])
    outcome.rule(lambda earlier: "pay")

    @keyed.fact(recorded=True, retry=Retry())
    def is_known(customer) -> bool:
        if down:
            raise down.pop()
        return True

    @outcome.require
    def is_served(is_known: bool) -> bool:
        return is_known

    engine = Harness(keyed)
    engine.send({"id": "erased", "customer": "ana"}), engine.wait(1)
    down.append(ConnectionError())
    engine.send({"id": "later", "customer": "ana"}), engine.wait(1), engine.wait(1)
    pieces = [(one.case, PieceKind.TRACE, *record) for one in engine.file.traces() for record in one.records.items()]
    selection = Selection(compiled(keyed), ["erased"], [])
    selection.search(pieces)
    assert selection.with_history_of_erased(pieces, [("earlier", "id")], False) == [engine.decisions[1]["case"]]


def test_a_case_that_keeps_a_history_which_nothing_has_read_is_named_while_it_can_be_revised():
    keyed = App("claims", Claim, key="customer")
    keyed.history("earlier", of="id", within=timedelta(days=1))
    outcome = keyed.question("outcome", Literal["pay"])
    outcome.rule(lambda earlier: "pay")

    @outcome.require
    def is_usual(id: str) -> bool:
        return id != "open"

    engine = Harness(keyed)
    engine.send({"id": "erased", "customer": "ana"})
    cases = [engine.send({"id": "open", "customer": name}).decisions[0].decision["case"] for name in ("ana", "bob")]
    pieces = [(one.case, PieceKind.TRACE, *record) for one in engine.file.traces() for record in one.records.items()]
    selection = Selection(compiled(keyed), ["erased"], [])
    selection.search(pieces)

    def named():
        rows = [StateRow(0, key, value) for key, value in engine.file.query("select key, value from state")]
        assert revisable_cases(rows) == set(cases)
        return selection.with_history_of_erased(pieces, [("earlier", "id")], False, revisable_cases(rows))

    assert named() == cases[:1]
    assert engine.label(id="open", case=cases[0], question="outcome", value="pay", by="ann").decisions
    assert named() == cases[:1]
