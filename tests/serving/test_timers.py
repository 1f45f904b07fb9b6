"""Priorities, due times, deadlines, retries and dependent answers, for the callers of a server with no broker."""

import threading
from contextlib import closing
from datetime import timedelta
from functools import partial

import pytest

from tests.deployment import eventually
from tests.processors.learning.scripted import Quick, Slow, Topic, desk
from tests.serving.ruling_directly import ruled
from tests.serving.served_app import described, faults, opened, orders, ruling
from tests.serving.test_api import run
from vouchline import Retry
from vouchline.processors.app.app import runtime
from vouchline.serving.backend import in_process
from vouchline.serving.backend.in_process import InProcessBackend
from vouchline.serving.backend.protocol import Conflict

HOUR, MOMENT = timedelta(hours=1), timedelta(milliseconds=50)


def given(decision):
    return {name: (answer["value"], answer["by"]) for name, answer in decision["answers"].items()}


def later(served, id, revision=1):
    return eventually(lambda: (one := served.shop.get(f"/decisions/{id}").json()).get("revision") == revision and one)


def test_the_newest_of_many_reviews_comes_first_by_its_priority_and_all_is_as_described():
    app, outcome = orders()
    outcome.review(priority="amount", within=HOUR, otherwise="hold")
    with opened(app) as served:
        document = served.ann.get("/openapi.json").json()
        for amount in range(115, 220):
            served.shop.post("/ask", json={"id": f"o{amount}", "amount": amount})
        page = described(document, "/reviews", served.ann.get("/reviews?limit=2&skip=1"))
        assert [(one["id"], one["priority"]) for one in page["reviews"]] == [("o218", 218), ("o217", 217)]
        assert (page["open"], page["reviews"][0]["questions"]["outcome"]["otherwise"]) == (105, "hold")
        wrong = page["reviews"][0] | {"overdue": "yes"}
        assert faults(document, {"$ref": "#/components/schemas/orders-review"}, wrong)
        some = described(document, "/ask", served.shop.post("/ask", json={"id": "some", "wants": ["gift"]}))
        assert list(some["answers"]) == ["gift"]
        refused = served.ann.post(f"/reviews/{some['case']}", json=ruling())
        assert (refused.status_code, refused.json()["detail"]) == (409, "outcome was not asked in this case")


@pytest.mark.parametrize("unmasked", [False, True])
def test_a_priority_does_not_give_away_a_sensitive_value(unmasked):
    app, outcome = orders(sensitive=["amount"])
    outcome.review(priority="amount")
    with opened(app, unmasked=unmasked) as served:
        for id, amount in (("small", 987650), ("large", 987651)):
            served.shop.post("/ask", json={"id": id, "amount": amount})
        listed = served.ann.get("/reviews")
        assert [one["id"] for one in listed.json()["reviews"]] == ["large", "small"]
        assert ("98765" in listed.text) == unmasked


def test_asyncapi_has_the_second_review_schema_only_for_an_app_that_writes_it():
    def messages(app):
        with opened(app) as served:
            return list(served.shop.get("/asyncapi.json").json()["channels"]["orders.reviews"]["messages"])

    timed, outcome = orders(output="avro")
    outcome.review(priority=1)
    assert (messages(timed), messages(orders(output="avro")[0])) == (["review2", "review"], ["review"])


def test_a_default_comes_with_no_request_and_a_later_ruling_is_told_so():
    app, outcome = orders()
    outcome.review(within=MOMENT, otherwise="hold")
    with opened(app) as served:
        case = served.shop.post("/ask", json={"id": "a"}).json()["case"]
        later(served, "a")
        revision = described(served.ann.get("/openapi.json").json(), "/decisions/{id}", served.ann.get("/decisions/a"))
        assert given(revision) == {"outcome": ("hold", "timeout"), "route": ("shelf", "s1"), "gift": (False, "s1")}
        late = served.ann.post(f"/reviews/{case}", json=ruling())
        assert late.status_code == 409
        assert late.json()["detail"] == "the time for outcome ran out, and it has its default, 'hold'"


def test_a_ruling_that_loses_to_a_timer_on_its_way_is_refused_and_teaches_nothing(monkeypatch):
    app, outcome = orders()
    outcome.review(within=HOUR, otherwise="hold")
    with closing(InProcessBackend(runtime(app))) as backend:
        case = run(backend.ask(b'{"id": "a"}', 30))[1]["case"]
        send, places, engine = backend.label, [], runtime(app).engine

        def slowly(label):
            monkeypatch.setattr(engine, "clock", partial(int.__add__, engine.clock(), 3_600_000))
            places.append(send(label))
            return places[-1]

        monkeypatch.setattr(backend, "label", slowly)
        with pytest.raises(Conflict, match="the time for outcome ran out"):
            ruled(backend, case, "outcome", "ship", "ann")
        assert [backend.index.get("refused", place)["reason"][:5] for place in places] == ["lost:"]


def test_a_dependent_takes_no_ruling_while_it_waits_and_comes_with_the_ruling_on_its_root():
    with opened(orders()[0]) as served:
        case = served.shop.post("/ask", json={"id": "a"}).json()["case"]
        early = served.ann.post(f"/reviews/{case}", json=ruling("route", "van"))
        assert early.status_code == 409
        assert early.json()["detail"] == "route waits for the answer to outcome; rule on that first"
        revision = served.ann.post(f"/reviews/{case}", json=ruling()).json()
        assert given(revision) == {"outcome": ("ship", "human"), "route": ("van", "s1"), "gift": (False, "s1")}


def test_a_caller_gets_the_default_at_a_deadline_that_is_within_its_wait():
    app, outcome = orders()
    outcome.deadline(timedelta(seconds=1.5), otherwise="hold")

    @outcome.require(otherwise=None)
    def is_known(amount: int) -> bool:
        return amount != 1

    with opened(app) as served:
        hasty = served.shop.post("/ask?wait=1.4", json={"id": "hasty"}).json()
        assert (hasty["revision"], given(hasty)["outcome"]) == (0, (None, None))
        for id in ("hasty", "patient"):  # a repeat waits too
            assert given(served.shop.post("/ask", json={"id": id}).json())["outcome"] == ("hold", "timeout")
        # A default that the hard checks refuse ends the wait, which is longer than the client's own.
        refused = served.shop.post("/ask?wait=900", json={"id": "refused", "amount": 1}).json()
        assert (refused["revision"], given(refused)["outcome"]) == (1, (None, None))


def with_slow_dependents():
    """Two further waves go to the slow path, the first of them whichever way `topic` is answered."""
    app, topic = desk()
    for name, root in (("queue", "topic"), ("team", "queue")):
        reads = [root, "guess", "sure", "novelty", "second"]
        app.question(name, Topic).learn(reads, min_confidence=0.94, audit=0, using=Quick(), slow=Slow("loan"))
    return app, topic


def test_the_slow_path_is_followed_from_a_later_wave_a_ruling_and_a_timer():
    slow = {"queue": ("loan", "s2"), "team": ("loan", "s2")}
    with opened(with_slow_dependents()[0]) as served:
        assert given(served.shop.post("/ask", json={"sure": 0.9}).json()) == {"topic": ("card", "s1")} | slow
        case = served.shop.post("/ask", json={"id": "ruled", "sure": 0.6}).json()["case"]
        revision = served.ann.post(f"/reviews/{case}", json=ruling("topic", "fraud")).json()
        assert given(revision) == {"topic": ("fraud", "human")} | slow
    app, topic = with_slow_dependents()
    topic.review(within=MOMENT, otherwise="fraud")
    with opened(app) as served:
        served.shop.post("/ask", json={"id": "due", "sure": 0.6})
        assert given(later(served, "due")) == {"topic": ("fraud", "timeout")} | slow


def test_parked_cases_take_up_room_until_their_service_is_back(monkeypatch):
    monkeypatch.setattr(in_process, "MOST_WAITING", 3)
    is_up = threading.Event()
    app, _ = orders(lambda id: "ship" if is_up.is_set() else 1 / 0, Retry(delay=MOMENT, max_delay=MOMENT))
    with opened(app) as served:
        assert [served.shop.post("/ask?wait=0.2", json={"id": id}).status_code for id in "abcd"] == [202] * 3 + [429]
        is_up.set()
        assert [given(later(served, id, 0))["route"] for id in "abc"] == [("van", "s1")] * 3
        assert [served.shop.post("/ask", json={"id": id}).status_code for id in "aaaadefg"] == [200] * 8


def test_the_trace_of_a_case_that_is_being_revised_is_not_dropped(monkeypatch):
    """The deadline cuts `label` short, so the first decision has no review, and its next revision is parked."""
    monkeypatch.setattr(in_process, "TRACES_KEPT", 1)
    is_up = threading.Event()
    app, outcome = orders(lambda id: 1 / (id != "a" or is_up.is_set()) and "ship", Retry(delay=MOMENT))
    outcome.deadline(4 * MOMENT, otherwise="hold")
    app.question("label", str).rule(lambda advice: advice)
    with closing(InProcessBackend(runtime(app))) as backend:
        first, *_ = [run(backend.ask(b'{"id": "%c"}' % id, 30))[1] for id in b"abc"]
        assert (given(first)["label"], backend.index.count("reviews")) == ((None, None), 0)
        is_up.set()
        eventually(lambda: len(backend.index.revisions(first["case"])) == 2)
        assert backend.runtime.replay(backend.trace(first["case"])).ok


def test_a_revision_on_which_the_engine_raises_goes_to_a_person_and_stops_no_other_case(monkeypatch):
    app, outcome = orders()
    outcome.review(within=MOMENT, otherwise="hold")
    monkeypatch.setattr("vouchline.processors.engine.engine.result_of_run", lambda *_: 1 / 0)
    with opened(app) as served:
        assert [served.shop.post("/ask", json={"id": id}).status_code for id in "ab"] == [200, 200]
        eventually(lambda: [one.get("overdue") for one in served.ann.get("/reviews").json()["reviews"]] == [True] * 2)
        assert served.shop.post("/ask", json={"id": "c", "wants": ["gift"]}).status_code == 200
        assert served.ann.post("/redecide", json={"all": True}).json()["failed"] == 2


# Deciding again


def counts(response):
    assert response.status_code == 200, response.text
    return {name: count for name, count in response.json().items() if count}


def test_open_reviews_are_decided_again_by_reason_question_or_case():
    advice = {"unsure": None}
    with opened(orders(lambda id: advice[id])[0]) as served:
        document, again = served.ann.get("/openapi.json").json(), partial(served.ann.post, "/redecide")
        events = [{"id": id} for id in ("a", "b", "c", "down", "unsure")] + [{"id": "gift", "amount": 13}]
        cases = {event["id"]: served.shop.post("/ask", json=event).json()["case"] for event in events}
        advice |= dict.fromkeys(("a", "b", "c", "gift"), "ship")

        dry = again(json={"all": True, "dry_run": True})
        assert described(document, "/redecide", dry)["questions"] == {"outcome": 6, "gift": 1}
        assert (counts(dry).keys(), served.ann.get("/reviews").json()["open"]) == ({"chosen", "questions"}, 6)

        named = again(json={"cases": ["a", cases["b"], "typo"], "questions": ["route"], "note": "it is back"})
        assert counts(named) == {"chosen": 2, "questions": {"outcome": 2}, "answered": 2, "not_found": ["typo"]}
        assert given(later(served, "a"))["route"] == ("van", "s1")
        chain = served.ann.get(f"/cases/{cases['a']}")
        assert chain.json()["replay"]["status"] == "ok"
        assert '"by":"ann","note":"it is back"' in chain.text

        by_reason = counts(again(json={"reason": "keyERROR"}))
        assert by_reason == {"chosen": 3, "questions": {"outcome": 3}, "answered": 1, "partly": 1, "open": 1}
        assert served.shop.get("/decisions/unsure").json()["revision"] == 0
        late = served.ann.post(f"/reviews/{cases['c']}", json=ruling())
        assert (late.status_code, late.json()["detail"].endswith("the app has answered it, as 'ship'")) == (409, True)


def test_an_order_takes_a_reviewer_and_says_exactly_which_reviews():
    with opened(orders()[0]) as served:
        served.shop.post("/ask", json={"id": "a"})
        assert served.shop.post("/redecide", json={"all": True}).status_code == 403
        bad = [{}, {"reason": ""}, {"all": True, "reason": "x"}, {"all": "no"}, {"questions": ["typo"]}]
        bad += [{"cases": "a"}, {"all": True, "by": "bob"}, {"all": True, "note": "x" * 1001}, {"cases": []}]
        assert [served.ann.post("/redecide", json=body).status_code for body in bad] == [422] * len(bad)
        assert served.shop.get("/decisions/a").json()["revision"] == 0
