"""The queue of open reviews: its filters, counts and pages, and how much work they take."""

import random
from collections import Counter
from contextlib import closing
from dataclasses import replace
from itertools import islice
from typing import Literal

import pytest
from pydantic import BaseModel

from tests.serving.served_app import IBAN, claims, described, opened
from vouchline import App
from vouchline.schemas.values import iso
from vouchline.serving import queue
from vouchline.serving.backend import review_queue, search
from vouchline.serving.backend.review_filter import ReviewFilter
from vouchline.serving.server import service_of

NOW = 1_800_000_000_000
WORDS = ["Zürich", "zoo", "refund", "100%", "a_b"]


@pytest.fixture
def service(monkeypatch):
    """It has two backends, as its app takes free messages."""
    monkeypatch.setattr(review_queue, "now", lambda: NOW)
    with closing(service_of(claims(), None)) as service:
        yield service


def review_of(number, draw):
    def question():
        terms = {
            "cause": draw.choice(["unsure", "near_tie", None]),
            "theme": draw.choice([None, None, {"id": "t1"}, {"id": "t2"}]),
            "proposed": draw.choice([None, None, {"by": "ann", "value": True}]),
        }
        return {"reasons": [], "candidates": [], "audit": None} | {name: one for name, one in terms.items() if one}

    terms = {"priority": draw.choice([None, -1, 2.5, 9]), "due": draw.choice([None, iso(NOW + draw.randint(-3, 3))])}
    return {name: one for name, one in terms.items() if one} | {
        "case": f"0-{draw.getrandbits(112):028x}",
        "id": f"c{number}",
        "at": iso(NOW - draw.randint(0, 5)),
        "questions": {name: question() for name in draw.sample(["outcome", "abroad"], draw.randint(1, 2))},
        "event": {"id": f"c{number}", "amount": 500, "note": " ".join(draw.sample(WORDS, 2))},
    }


def naively(reviews, chosen, now):
    def fits(name, shown):
        has = name, shown.get("cause", "other"), shown.get("theme", {}).get("id"), "proposed" in shown
        wants = chosen.question, chosen.cause, chosen.theme, chosen.approval
        return all(wanted in (None, held) for held, wanted in zip(has, wants, strict=True))

    found = [
        one
        for one in reviews
        if all(word in f"{one['id']} 500 {one['event']['note']}".lower() for word in chosen.search.lower().split())
        and any(fits(*question) for question in one["questions"].items())
        and chosen.overdue in (None, one.get("due", "9") <= iso(now))
        and (chosen.only is None or one["case"] in chosen.only)
        and one["case"] not in chosen.without
    ]
    found.sort(key=lambda one: (-one.get("priority", 0), one.get("due", "9"), one["at"], one["case"]))
    return [one["id"] for one in sorted(found, key=lambda one: one["id"] != chosen.search.lower())]


@pytest.mark.parametrize("few", [3, 2000])
def test_pages_and_counts_are_those_of_a_plain_list_while_reviews_come_go_and_fall_due(service, monkeypatch, few):
    monkeypatch.setattr(review_queue, "FEW", few)
    monkeypatch.setattr(search, "_ROWS_AT_ONCE", 7)
    monkeypatch.setattr(search, "_RENEWED_AFTER", 100)
    draw, held = random.Random(few), {}
    for number in range(150):
        now = NOW - 3 + number // 30
        monkeypatch.setattr(review_queue, "now", lambda now=now: now)
        new = review_of(number, draw)
        if held and draw.random() < 0.3:
            new["case"] = draw.choice(list(held))
        for case, review in [(new["case"], new), *[(case, None) for case in held if draw.random() < 0.003]]:
            service.reviewed[case[-1] in "012"].index.put("reviews", case, review)
            held[case] = review
        reviews = list(filter(None, held.values()))
        terms = {
            "search": draw.choice(["c1", "C2", "ZÜRICH", "z refund", "%", "_", "nowhere"]),
            "question": "outcome",
            "cause": draw.choice(["unsure", "other"]),
            "theme": "t1",
            "overdue": draw.random() < 0.5,
            "approval": draw.random() < 0.5,
            "only": frozenset(case for case in held if draw.random() < 0.5),
            "without": frozenset(case for case in held if draw.random() < 0.2),
        }
        chosen = ReviewFilter(**{name: one for name, one in terms.items() if draw.random() < 0.3})
        expected = naively(reviews, chosen, now)
        skip = draw.randint(0, len(expected))
        page = queue.reviews(service, chosen, 5, skip, "ann")
        assert [one["id"] for one in page["reviews"]] == expected[skip : skip + 5]
        assert [one["id"] for _, one in queue.matching(service, chosen)] == expected

        def count(chosen=chosen, reviews=reviews, now=now, **terms):
            return len(naively(reviews, replace(chosen, **terms), now))

        totals = [page[name] for name in ("open", "matching", "overdue", "approval")]
        assert totals == [len(reviews), len(expected), count(overdue=True), count(approval=True)]
        for term, values in {"cause": ["unsure", "near_tie", "other"], "question": ["outcome", "abroad"]}.items():
            listed = Counter({one[term]: one["count"] for one in page[f"{term}s"]})
            assert listed == Counter({value: count(**{term: value}) for value in values})


def test_the_work_of_a_page_a_count_a_rare_filter_and_a_repeated_search_does_not_grow_with_the_queue(
    service, monkeypatch
):
    monkeypatch.setattr(review_queue, "FEW", 20)
    draw, index = random.Random(1), service.backend.index

    def grow(by):
        for _ in range(by):
            review = review_of(len(index.queue), draw)
            if len(index.queue) < 5:
                review["event"]["note"] = "needle"
                review["questions"] = {"outcome": {"cause": "limit", "candidates": []}}
            index.put("reviews", review["case"], review)

    def steps(request):
        """SQLite's own count of the instructions that it runs, when the request comes a second time."""
        request()
        grow(1)
        counted = []
        index.queue.scratch.connection.set_progress_handler(lambda: counted.append(1), 1)
        request()
        index.queue.scratch.connection.set_progress_handler(None, 1)
        return len(counted)

    def listing(limit, **terms):
        return lambda: queue.reviews(service, ReviewFilter(**terms), limit, 0, "ann")

    requests = [listing(0), listing(10), listing(10, cause="limit"), listing(10, search="needle")]
    requests.append(listing(0, search="refund"))
    requests.append(lambda: list(islice(queue.matching(service, ReviewFilter(without=frozenset("x"))), 3)))
    grow(100)
    among_few = list(map(steps, requests))
    grow(1900)
    growth = [many / few for many, few in zip(map(steps, requests), among_few, strict=True)]
    assert max(growth) < 1.5, growth


def test_a_review_is_found_by_its_case_or_its_values_but_not_by_a_masked_one():
    with opened(claims()) as served:
        document = served.ann.get("/openapi.json").json()
        event = {"id": "r1", "amount": 512, "iban": IBAN, "note": f"Back to {IBAN.lower()}, Émile"}
        case = served.shop.post("/ask", json=event).json()["case"]

        def listed(**query):
            return described(document, "/reviews", served.ann.get("/reviews", params=query))

        found = ["r1", case, case[4:12], "512 ÉMILE", " "]
        hidden = [IBAN, IBAN[4:10], "iban", "r1 513", "\0"]
        assert [listed(search=words)["matching"] for words in found + hidden] == [1] * 5 + [0] * 4 + [1]
        counts = listed(limit=0, cause="no_rule", theme="")
        assert (counts["causes"], counts["reviews"]) == (
            [{"cause": "no_rule", "count": 1, "title": "No rule covers it"}],
            [],
        )
        one = described(document, "/reviews/{case}", served.ann.get(f"/reviews/{case}"))
        assert ([one], one["event"]["note"]) == (listed()["reviews"], "Back to ***, Émile")
        refused = ["/reviews/r1", "/reviews?overdue=maybe", "/reviews?skip=-1", f"/reviews?search={'x' * 201}"]
        assert [served.ann.get(path).status_code for path in refused] == [404, 422, 422, 422]
        assert served.shop.get(f"/reviews/{case}").status_code == 403


@pytest.mark.parametrize("unmasked", [False, True])
def test_a_sensitive_fact_or_default_is_masked_where_it_stands_in_the_event_or_a_note_and_never_found(unmasked):
    class Letter(BaseModel):
        id: str
        text: str
        account: str = "house-account"

    app = App("letters", Letter, sensitive=["card", "score", "account"])

    @app.fact
    def card(text: str) -> str:
        return "".join(filter(str.isdigit, text))

    @app.fact(recorded=True)
    def score() -> int:
        return 712

    app.question("is_known", bool).review(approval=True).rule(lambda card, score: None)
    text, note = "refund 4242 4242 99 from House Account", "scored 712"
    with opened(app, unmasked=unmasked) as served:
        case = served.shop.post("/ask", json={"id": "a", "text": text}).json()["case"]
        served.ann.post(f"/reviews/{case}", json={"question": "is_known", "value": True, "note": note})
        (review,) = served.bob.get("/reviews").json()["reviews"]
        shown = review["event"]["text"], review["questions"]["is_known"]["proposed"]["note"]
        assert shown == ((text, note) if unmasked else ("refund *** from ***", "scored ***"))
        assert "sensitive" not in review
        found = [served.bob.get("/reviews", params={"search": word}).json() for word in ("refund", "4242", "house")]
        assert [one["matching"] for one in found] == [1, 0, 0]


def test_a_review_from_before_a_rename_is_filtered_under_either_name():
    class Order(BaseModel):
        id: str

    app = App("renamed", Order)
    app.question("verdict", Literal["ship", "hold"], was="outcome").rule(lambda id: None)
    shown = {"reasons": [], "allowed": None, "candidates": [], "shortlist": None, "audit": None}
    with closing(service_of(app, None)) as service:
        review = {"case": "0-1", "id": "a", "at": iso(0), "questions": {"outcome": shown}, "event": {"id": "a"}}
        service.backend.index.put("reviews", "0-1", review)
        for name in ("verdict", "outcome"):
            page = queue.reviews(service, ReviewFilter(question=name), 5, 0, "ann")
            assert page["questions"] == [{"question": "verdict", "count": 1}]
            assert page["reviews"][0]["questions"] == {"verdict": shown}


def test_a_review_from_before_a_field_was_sensitive_shows_it_in_no_reason_quote_or_note(service):
    said = f"paid to {IBAN}"
    evidence = [{"of": "iban", "text": IBAN[:6]}, {"of": "note", "text": said}]
    shown = {"reasons": [said], "summary": said, "evidence": evidence, "proposed": {"by": "ann", "note": said}}
    event = {"id": "a", "amount": 500, "iban": IBAN, "note": said}
    review = {"case": "0-1", "id": "a", "at": iso(0), "questions": {"outcome": shown}, "event": event}
    service.backend.index.put("reviews", "0-1", review)
    told = str(queue.review(service, "0-1", "ann"))
    assert (IBAN[:6] in told, told.count("paid to ***")) == (False, 5)
