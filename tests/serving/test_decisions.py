"""Searching the newest decisions."""

from contextlib import closing

import pytest
from pydantic import BaseModel

from tests.serving.served_app import IBAN, claims, described, opened
from vouchline import App
from vouchline.processors.app.app import compiled
from vouchline.schemas import chain
from vouchline.schemas.values import dump, iso
from vouchline.serving.backend import recent_decisions
from vouchline.serving.backend.event_words import EventWords
from vouchline.serving.backend.index import Index
from vouchline.serving.decisions import newest_decisions
from vouchline.serving.server import service_of


def decision(number, revision=0):
    return {"case": f"0-c17{number:025}", "id": f"c{number}", "revision": revision, "at": iso(number), "answers": {}}


@pytest.mark.parametrize("few", [3, 2000])
def test_an_exact_id_is_first_and_pages_go_on_from_there(monkeypatch, few):
    monkeypatch.setattr(recent_decisions, "FEW", few)
    with closing(service_of(claims(), None)) as service:
        for number in range(175):
            service.reviewed[number % 2].index.add(decision(number))

        def page(words, skip=0):
            found = newest_decisions(service, words, 4, skip)
            return [one["id"] for one in found["decisions"]], found["more"]

        assert page(" C17") == (["c17", "c174", "c173", "c172"], True)
        assert page("c17", 4) == (["c171", "c170"], False)
        assert page(decision(9)["case"]) == (["c9"], False)


def test_a_decision_is_found_by_its_event_in_each_revision_and_never_by_a_masked_value():
    with opened(claims(), unmasked=True) as served:
        document = served.ann.get("/openapi.json").json()
        event = {"id": "a", "amount": 512, "iban": IBAN, "note": f"Zürich, to {IBAN}"}
        case = served.shop.post("/ask", json=event).json()["case"]

        def listed(**query):
            return described(document, "/decisions", served.ann.get("/decisions", params=query))

        def found(words, **query):
            return [(one["revision"], one["superseded"]) for one in listed(search=words, **query)["decisions"]]

        assert found("ZÜRICH") == [(0, False)]
        until = listed()["searched"]["until"]
        assert served.ann.post(f"/reviews/{case}", json={"question": "outcome", "value": "hold"}).status_code == 200
        assert found("ZÜRICH") == found("zürich 512") == [(1, False), (0, True)]
        assert found("zürich hold") == [(1, False)]
        assert found(IBAN) == found(IBAN[2:12]) == found("zürich", until="2001-01-01T00:00:00Z") == []
        assert found("zürich", until=until)[-1] == (0, True)
        searched = listed(search="x")["searched"]
        assert (searched["decisions"], searched["since"], searched["without_event"]) == (2, until, 0)
        assert served.ann.get("/decisions?until=yesterday").status_code == 422


class Letter(BaseModel):
    id: str
    text: str = ""
    phone: str = ""


def values(*payloads):
    return chain.write_values(bytes(16), list(map(dump, payloads)))


def test_what_a_fact_or_another_version_calls_sensitive_is_not_searched():
    app = App("letters", Letter, sensitive=["card", "pin"])

    @app.fact
    def card(text: str) -> str:
        return text

    @app.fact
    def pin(text: str) -> str:
        return text

    app.question("fine", bool).rule(lambda card, pin: True)
    index, case = Index(horizon=1), decision(1)["case"]
    events = EventWords(compiled(app), index)
    events.note_catalogs([b'{"sensitive": ["phone"]}'])
    event = {"id": "c1", "text": "Hello 4111 1111, pin X9Y8", "phone": "555-0100"}
    events.take(f"{case}/v0", values({"event": event, "facts": {"card": "41111111"}}))
    index.add(decision(1))

    def finds(*searches):
        return [len(index.decisions.find(words, 5)) for words in searches]

    assert finds("hello", "4111", "0100", "x9y8") == [1, 0, 0, 1]
    events.take(f"{case}/v1", values({"facts": {"pin": "X9Y8"}}))
    index.add(decision(1, revision=1))
    assert finds("hello", "x9y8") == [2, 0]


def test_an_erasure_leaves_no_value_in_any_table_whatever_is_read_after_it():
    index, case = Index(horizon=1), decision(1)["case"]
    label = {"case": case, "question": "q", "kind": "ruling", "by": "ann", "at": iso(1), "revised": True, "audit": None}
    index.put("reviews", case, {"case": case, "id": "c1", "at": iso(1), "event": {"name": "ottilie"}})
    for _ in range(2):
        index.add_event(case, "ottilie")
        index.add(decision(1))
        index.add_label(label | {"value": "ottilie", "answer": None})
        if not index.get("erased", case):
            assert len(index.decisions.find("ottilie", 5)) == 1
            index.forget([case])
    assert (index.decisions.find("ottilie", 5), index.decisions.reach()) == ([], (0, None, None, 0))
    for part in (index.decisions, index.queue, index.team):
        assert b"ottilie" not in part.scratch.connection.serialize()


def test_a_decision_that_comes_during_a_search_is_neither_searched_nor_reported_as_missed(monkeypatch):
    with closing(service_of(claims(), None)) as service:
        index = service.backend.index
        index.add(decision(1))
        monkeypatch.setattr(service.backend.on_demand, "read_events", lambda: index.add(decision(10)))
        found = newest_decisions(service, "c1", 5, 0)
        assert [one["id"] for one in found["decisions"]] == ["c1"]
        assert (found["searched"]["decisions"], found["searched"]["without_event"]) == (1, 1)
