"""Sharing the queue, over HTTP."""

from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest

from tests.serving.served_app import IBAN, claims, described, opened, orders, ruling
from vouchline.schemas.values import now
from vouchline.serving.desk.store import HOUR, MINUTE, DeskStore

PAY = {"question": "outcome", "value": "pay"}


@pytest.fixture
def later(monkeypatch):
    """Moves the desk's clock on by so many milliseconds."""
    steps = []
    monkeypatch.setattr(DeskStore, "now", lambda _: now() + sum(steps))
    return steps.append


def ask(served, *ids, **fields):
    return [served.shop.post("/ask", json={"id": id, "amount": 500, **fields}).json()["case"] for id in ids]


def next_id(who, **body):
    review = who.post("/reviews/next", json=body).json()["review"]
    return review and review["id"]


def desk_of(who, case):
    return who.get(f"/reviews/{case}").json()["desk"]


def by_urgency(served):
    """Cases of one millisecond are in no known order."""
    return [(one["id"], one["case"]) for one in served.ann.get("/reviews").json()["reviews"]]


def test_each_tab_gets_a_case_of_its_own_until_it_leaves_or_dies(later):
    with opened(claims()) as served:
        ann, bob = served.ann, served.bob
        ask(served, *"abcdefgh")
        tabs = [(who, str(tab)) for who in (ann, bob) for tab in range(4)]
        with ThreadPoolExecutor(8) as pool:
            got = list(pool.map(lambda pair: next_id(pair[0], tab=pair[1]), tabs))
        assert sorted(got) == [*"abcdefgh"]
        assert (next_id(ann, tab="0"), next_id(served.ada)) == (got[0], None)

        case = dict(by_urgency(served))[got[0]]
        lease, document = f"/reviews/{case}/lease", ann.get("/openapi.json").json()
        refused = bob.put(lease)
        assert (refused.status_code, refused.json()["detail"]) == (409, "ann has this case open")
        described(document, "/reviews/{case}/lease", ann.put(lease, json={"tab": "second"}))
        ann.delete(lease, params={"tab": "0"})
        bob.delete(lease, params={"tab": "second"})
        assert desk_of(bob, case)["held_by"] == "ann"

        later(50_000)
        ann.put(lease, json={"tab": "second"})
        later(20_000)
        assert [one["id"] for one in bob.get("/reviews?held_by=ann").json()["reviews"]] == [got[0]]
        assert next_id(bob, search=got[1]) is not None
        assert bob.put(lease, json={"take_over": True}).json()["desk"]["held_by"] == "bob"
        assert ann.put(lease, json={"tab": "second"}).status_code == 409

        assert ann.post(f"/reviews/{case}", json=PAY).status_code == 200  # a lease is only advice
        assert (bob.put(lease).status_code, bob.delete(lease).status_code) == (404, 200)


def test_a_skipped_case_goes_to_others_and_comes_back_the_next_day(later):
    with opened(claims()) as served:
        (case,) = ask(served, "a")
        assert next_id(served.ann) == "a"
        assert served.ann.post(f"/reviews/{case}/skip").json() == {"desk": {"skipped": True}}
        assert (next_id(served.ann), desk_of(served.bob, case), next_id(served.bob)) == (None, {}, "a")
        later(8 * HOUR)
        assert next_id(served.ann) == "a"


def test_a_case_that_is_handed_over_comes_first_and_is_not_stranded(later):
    with opened(claims()) as served:
        ann, bob, ada = served.ann, served.bob, served.ada
        ask(served, "a", "b", iban=IBAN)
        (first, _), (last, case) = by_urgency(served)
        hand = lambda who, **body: who.post(f"/reviews/{case}/hand-over", json=body)  # noqa: E731
        assert ann.get("/reviewers").json() == {"reviewers": ["ada", "bob"]}
        bad = [{"to": "bobb"}, {"to": "shop"}, {"to": "ann"}, {"to": "bob", "note": "x" * 2001}, {}]
        assert {hand(ann, **body).status_code for body in bad} == {422}

        ann.put(f"/reviews/{case}/lease")
        assert hand(ada, to="bob").status_code == 409
        desk = hand(ann, to="bob", note=f"Is {IBAN.lower()} his?").json()["desk"]
        assert desk.pop("reserved_until")
        assert desk == {"handed_to": "bob", "handed_by": "ann", "note": "Is *** his?"}
        assert ann.put(f"/reviews/{case}/lease").json()["detail"] == "ann has handed this case to bob"
        assert next_id(bob) == next_id(bob, handed=True) == last
        assert (next_id(ada), next_id(ann), next_id(ada, handed=True)) == (first, None, None)

        later(4 * HOUR - MINUTE)
        assert (next_id(ada), next_id(ann)) == (first, None)
        later(MINUTE)
        assert (next_id(ada), next_id(ann), desk_of(ann, case)["note"]) == (first, last, "Is *** his?")


def test_a_hand_over_leaves_the_others_half_the_time_until_the_case_is_due(later):
    app, outcome = orders()
    outcome.review(within=timedelta(hours=1))
    with opened(app) as served:
        (case,) = ask(served, "a")
        served.ann.post(f"/reviews/{case}/hand-over", json={"to": "bob"})
        later(25 * MINUTE)
        assert next_id(served.ann) is None
        later(5 * MINUTE)
        assert next_id(served.ann) == "a"


def test_a_reviewer_keeps_a_case_until_its_last_question():
    with opened(orders()[0]) as served:
        (case,) = ask(served, "a", amount=13)
        assert (next_id(served.ann, question="route"), next_id(served.ann, question="gift")) == (None, "a")
        served.ann.post(f"/reviews/{case}", json=ruling("gift", True))
        assert (desk_of(served.bob, case)["held_by"], next_id(served.bob)) == ("ann", None)
