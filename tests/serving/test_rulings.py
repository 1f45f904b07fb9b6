"""Rulings over HTTP: retries, races, what becomes of them, and many at once."""

from contextlib import contextmanager
from unittest.mock import patch

import pytest

from tests.deployment import eventually
from tests.serving.served_app import Claim, claims, described, opened, orders
from tests.serving.test_leases import ask, desk_of, later, next_id  # noqa: F401
from tests.themed_app import fitted, message
from vouchline import App, Quote
from vouchline.processors.engine.revisions import theme_queues
from vouchline.schemas.errors import Unavailable
from vouchline.serving.backend.in_process import InProcessBackend
from vouchline.serving.desk.store import DAY, HOUR, MINUTE, DeskStore
from vouchline.serving.desk.sweeping import sweep


@contextmanager
def stopped_workers():
    """Yields the labels that are sent meanwhile, each with its backend. Those left in the list are then delivered."""
    held = []

    def hold(backend, label):
        held.append((backend, label))
        return f"held/{len(held)}"

    with patch.object(InProcessBackend, "label", hold):
        yield held
    for backend, label in held:
        backend.label(label)


def rule(who, case, value, **more):
    return who.post(f"/reviews/{case}?wait=0", json={"question": "outcome", "value": value, **more})


def fate(who, case, question="outcome"):
    return who.get(f"/reviews/{case}/rulings").json().get(question, {}).get("state")


def test_a_retry_is_told_taken_and_a_rival_is_told_at_once():
    with opened(claims()) as served:
        ann, bob, (case,) = served.ann, served.bob, ask(served, "a")
        document = ann.get("/openapi.json").json()
        with stopped_workers() as held:
            sent = [described(document, "/reviews/{case}", rule(ann, case, "pay", note="By phone")) for _ in range(2)]
            assert sent == [{"id": case, "state": "sent"}] * 2
            lost = [rule(bob, case, "hold"), rule(bob, case, "pay"), rule(ann, case, "hold")]
            assert [one.status_code for one in lost] == [409] * 3 and "ann has ruled on outcome" in lost[0].text
            assert (len(held), next_id(bob), next_id(ann), fate(ann, case)) == (1, None, None, "sent")
            assert desk_of(bob, case) == {"pending": {"outcome": {"by": "ann", "value": "pay"}}}
        told = described(document, "/reviews/{case}/rulings", ann.get(f"/reviews/{case}/rulings"))
        assert (told["outcome"]["state"], fate(bob, case)) == ("taken", None)
        assert rule(ann, case, "pay").json()["revision"] == 1
        assert [rule(ann, case, "hold").status_code, rule(bob, case, "pay").status_code] == [409, 409]
        assert "By phone" in ann.get(f"/cases/{case}").text
        assert ann.get("/reviews/0-0-0/rulings").status_code == 404


def test_a_retry_is_not_refused_while_its_question_has_left_the_review_and_has_no_revision_yet():
    with opened(claims()) as served:
        (case,) = ask(served, "a")
        with stopped_workers() as held:
            rule(served.ann, case, "pay")
            held[0][0].index.put("reviews", case, None)
            assert [rule(who, case, "pay").status_code for who in (served.ann, served.bob)] == [202, 409]
            assert len(held) == 1


def test_a_correction_to_another_place_of_the_same_quote_is_no_retry():
    app = App("notes", Claim)
    app.question("outcome", Quote[str]).cites("note").rule(lambda note: None)
    with opened(app) as served:
        (case,) = ask(served, "a", note="red, and again red")
        assert [rule(served.ann, case, "red").json()["revision"] for _ in range(2)] == [1, 1]
        second = {"text": "red", "start": 15, "end": 18}
        assert rule(served.ann, case, second, kind="correction").json()["answers"]["outcome"]["value"]["start"] == 15


def test_a_ruling_that_goes_astray_does_not_hide_its_case_for_good(later):  # noqa: F811
    with opened(claims()) as served:
        ann, bob, (case,) = served.ann, served.bob, ask(served, "a")
        with patch.object(InProcessBackend, "label", side_effect=Unavailable("it did not reach the topic")):
            assert rule(ann, case, "pay").status_code == 503
        later(MINUTE)
        assert (next_id(bob), fate(ann, case)) == ("a", "refused")

        with stopped_workers() as held:
            rule(ann, case, "pay")
            ((backend, _),) = held
            held.clear()
        later(HOUR - MINUTE)
        assert next_id(bob) is None
        later(MINUTE)
        assert (next_id(bob), rule(bob, case, "hold").status_code, fate(ann, case)) == ("a", 200, "lost")

        sweep(backend)
        assert case in backend.desk.states()
        later(DAY + HOUR)
        sweep(backend)
        assert (backend.desk.states(), fate(bob, case)) == ({}, "taken")


def test_a_ruling_that_is_sent_while_the_desk_is_away_is_followed_up_once_it_is_back():
    with opened(claims()) as served:
        ann, bob, (raced, corrected) = served.ann, served.bob, ask(served, "a", "b")
        rule(ann, corrected, "pay")
        with stopped_workers() as held:
            rule(bob, raced, "hold")
            with patch.object(DeskStore, "catch_up", side_effect=Unavailable("its topic is away")):
                sent = [rule(ann, raced, "pay"), rule(ann, corrected, "hold", kind="correction")]
                assert [one.json()["state"] for one in sent] == ["sent"] * 2
            assert (fate(ann, raced), fate(ann, corrected)) == ("sent", "sent")
            assert len(held) == 3
        assert (fate(ann, raced), fate(bob, raced), fate(ann, corrected)) == ("lost", "taken", "taken")


def test_a_refusal_outlasts_its_dead_letter_and_an_erasure_clears_the_desk():
    with opened(claims()) as served:
        (case,) = ask(served, "a")
        with stopped_workers() as held:
            rule(served.ann, case, "pay")
            backend, _ = held.pop()
        backend.index.note_refusal("held/1", "", "it is too late")
        sweep(backend)
        backend.index.put("refused", "held/1", None)
        assert (fate(served.ann, case), next_id(served.bob)) == ("refused", "a")
        backend.index.forget([case])
        sweep(backend)
        assert backend.desk.states() == {}


def test_a_correction_is_the_next_revision_unless_the_answer_has_changed_since_it_was_seen():
    with opened(claims()) as served:
        ann, bob, (case,) = served.ann, served.bob, ask(served, "a")
        correct = lambda who, value, **more: rule(who, case, value, kind="correction", **more)  # noqa: E731
        assert [correct(ann, "pay").status_code, correct(ann, False, question="abroad").status_code] == [409, 409]
        rule(ann, case, "pay")
        with stopped_workers():
            assert correct(ann, "hold", replaces=1, note="Wrong key").json()["state"] == "sent"
            assert (correct(bob, "hold").status_code, fate(ann, case)) == (409, "sent")
        again = correct(ann, "hold", replaces=1, note="Wrong key").json()
        assert (again["revision"], again["answers"]["outcome"]["reasons"][0]) == (2, "corrected by ann")
        assert "corrected by ann already" in correct(bob, "pay", replaces=1).text
        assert correct(bob, "pay", replaces=2).json()["revision"] == 3
        assert correct(ann, "hold", replaces=1).status_code == 409
        assert "has changed since" in ann.get(f"/reviews/{case}/rulings").json()["outcome"]["detail"]


def test_a_ruling_that_needs_approval_goes_to_another_person_and_each_learns_how_it_ended():
    app, outcome = orders()
    outcome.review(approval=True)
    with opened(app) as served:
        ann, bob, ada, (case, unattended) = served.ann, served.bob, served.ada, ask(served, "a", "b")
        with stopped_workers():
            given = [(ann, "ship"), (bob, "hold"), (bob, "ship"), (ada, "ship")]
            assert [rule(who, unattended, value).status_code for who, value in given] == [202, 409, 202, 409]
        assert [fate(who, unattended) for who in (ann, bob, ada)] == ["taken", "taken", None]

        assert next_id(ann) == "a"
        assert [rule(ann, case, "hold").json()["state"] for _ in range(2)] == ["awaits approval"] * 2
        assert (next_id(ann), ann.put(f"/reviews/{case}/lease").json(), next_id(bob)) == (None, {"desk": {}}, "a")
        assert bob.post(f"/reviews/{case}/hand-over", json={"to": "ann"}).status_code == 409
        assert rule(bob, case, "ship").json()["state"] == "awaits approval"
        assert (fate(ann, case), next_id(ann)) == ("lost", "a")
        assert rule(ann, case, "ship").json()["revision"] == rule(bob, case, "ship").json()["revision"] == 1

        assert rule(ada, case, "hold", kind="correction").json()["state"] == "awaits approval"
        assert (next_id(ada), next_id(bob, tab="other"), next_id(ann)) == (None, "a", None)
        assert [rule(bob, case, "ship").json()["revision"] for _ in range(2)] == [1, 1]
        assert (fate(ada, case), fate(bob, case)) == ("lost", "taken")
        rule(ada, case, "hold", kind="correction")
        assert (rule(ann, case, "hold").json()["revision"], fate(ada, case)) == (2, "taken")


def theme_of(served, count=12):
    """The id of a theme of new inputs, and its open cases."""
    for voice in range(count):
        served.shop.post("/ask", json=message(20, voice))
    theme = served.ann.get("/reviews").json()["themes"][0]["theme"]
    return theme, [one["case"] for one in served.ann.get(f"/reviews?theme={theme}").json()["reviews"]]


def answer_of(served, case):
    answer = served.ann.get(f"/decisions/{case}").json()["answers"]["team"]
    return answer["value"], answer["by"]


@pytest.fixture
def quick_themes(monkeypatch):
    monkeypatch.setattr(theme_queues, "PAUSE", 20)


def test_no_case_of_a_group_gets_its_answer_from_the_theme_however_late_its_ruling_comes(quick_themes):
    with opened(fitted()) as served:
        ann, (_, (first, taken, slow, other, left, *unseen)) = served.ann, theme_of(served)
        exceptions = [{"case": other, "value": "team 3"}, {"case": left}]
        group = {
            "question": "team",
            "value": "travel",
            "cases": [first, taken, slow, "0-0-0"],
            "exceptions": exceptions,
        }
        bad = [{"value": 7.5}, {"cases": [first, left]}, {"cases": [*map(str, range(199))]}, {"question": "x"}]
        assert [ann.post("/rulings", json=group | change).status_code for change in bad] == [422] * 4
        assert "theme" in ann.get(f"/reviews/{left}").json()["questions"]["team"]

        with stopped_workers() as held:
            served.bob.post(f"/reviews/{taken}?wait=0", json={"question": "team", "value": "travel"})
            response = ann.post("/rulings?wait=0", json=group)
            results = described(ann.get("/openapi.json").json(), "/rulings", response)["results"]
            assert [one["state"] for one in results] == ["sent", "lost", "sent", "refused", "sent", "left open"]
            delayed = [pair for pair in held if pair[1].case in (slow, other)]
            held[:] = [pair for pair in held if pair not in delayed]
        eventually(lambda: ann.get("/reviews").json()["open"] < len(unseen))
        assert ("travel", "s1") in [answer_of(served, case) for case in unseen]
        assert [answer_of(served, case) for case in (slow, other, left)] == [(None, None)] * 3

        for backend, label in delayed:
            backend.label(label)
        again = [one["state"] for one in ann.post("/rulings", json=group).json()["results"]]
        assert again == ["taken", "lost", "taken", "refused", "taken", "left open"]
        assert [answer_of(served, case) for case in (slow, other)] == [("travel", "human"), ("team 3", "human")]
