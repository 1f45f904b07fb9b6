"""The figures of a review team."""

from contextlib import closing

import numpy as np
import pytest

from tests.serving.served_app import claims
from vouchline.schemas.values import iso, now
from vouchline.serving.backend import team_records
from vouchline.serving.server import service_of
from vouchline.serving.team import team

MINUTE, HOUR, DAY = 60_000, 3_600_000, 86_400_000


@pytest.fixture
def service():
    with closing(service_of(claims(), None)) as service:
        yield service


def label(case, by, value="pay", kind="ruling", at=None, **more):
    joined = {"case": case, "question": "outcome", "kind": kind, "by": by, "value": value, "at": iso(at or now())}
    return joined | {"answer": None, "revised": kind in ("ruling", "correction"), "audit": None} | more


def decision(case, revision, at, status="ok", by=None, reasons=()):
    answer = {"value": None, "status": status, "by": by, "reasons": list(reasons)}
    return {"case": case, "id": case, "revision": revision, "at": iso(at), "answers": {"outcome": answer}}


def review(case, at, **questions):
    return {"case": case, "id": case, "at": iso(at), "event": {}, "questions": questions}


def test_waits_run_from_the_opening_whichever_topic_tells_it_and_in_whatever_order(service):
    index, at = service.backend.index, now()
    minutes = [1, 2, 3, 5, 8, 13, 21, 34, 55, 89, 600]
    for case in "abcdefghijk":
        index.add_label(label(case, "ann", at=at))
    assert team(service, 1)["total"]["median"] is None
    for case, waited in zip("abcdefghijk", minutes, strict=True):
        if waited % 2:
            index.add(decision(case, 0, at - waited * MINUTE, "abstain"))
        else:
            index.put("reviews", case, review(case, at - waited * MINUTE))
    index.add_label(label("opening unknown", "ann"))
    index.add_label(label("long ago", "ann", at=at - 2 * DAY))
    index.add_label(label("a label, and no review", "ann", revised=False))
    for revision in (1, 2):
        index.add(decision("defaulted", revision, at, by="timeout"))
        index.add(decision("a", revision, at, by="human", reasons=["ruled by ann", "proposed by bob"]))
    figures = team(service, 1)
    expected = np.percentile(np.multiply(minutes, 60), [50, 90], method="inverted_cdf").tolist()
    assert [figures["total"][name] for name in ("median", "p90", "timed", "rulings", "defaults")] == [
        *expected,
        11,
        12,
        1,
    ]
    assert [(one["name"], one["rulings"], one["proposals"]) for one in figures["reviewers"]] == [
        ("ann", 12, 0),
        ("bob", 0, 1),
    ]
    assert team(service, 3)["total"]["rulings"] == 13


def test_agreement_follows_corrections_retractions_and_erasures(service):
    index, audit = service.backend.index, {"audit": 0.05, "answer": "pay"}
    for one in [
        label("agreed", "ann", **audit),
        label("disagreed", "ann", "hold", **audit),
        label("slip", "ann", "hold", **audit),
        label("slip", "bob", "pay", "correction"),
        label("taken back", "ann", "hold", **audit),
        label("taken back", "ann", None, "retract"),
        label("borne out", "bob"),
        label("borne out", "bank", "pay", "outcome"),
        label("borne out", "shop", "hold", "outcome"),
        label("borne out", "shop", None, "retract"),
        label("borne out", "eve", "hold", "lost"),
        label("contradicted", "bob"),
        label("contradicted", "bank", "hold", "outcome"),
        label("never reviewed", "bank", "hold", "outcome"),
        label("erased", "eve"),
    ]:
        index.add_label(one)
    index.forget(["erased"])
    reviewers = {one.pop("name"): {name: n for name, n in one.items() if n} for one in team(service, 1)["reviewers"]}
    assert reviewers == {
        "ann": {"audits": 3, "audits_agreed": 2, "corrected": 1},
        "bob": {"rulings": 2, "corrections": 1, "outcomes": 2, "outcomes_agreed": 1},
    }


def test_the_backlog_counts_each_review_once_under_each_of_its_questions_and_causes(service):
    at, unsure = now(), {"cause": "unsure"}
    for backend, one in [
        (service.backend, review("a", at - 8 * DAY, outcome=unsure, abroad=unsure) | {"due": iso(at - DAY)}),
        (service.backend, review("b", at - 2 * HOUR, outcome=unsure | {"proposed": {"by": "ann"}}, abroad={})),
        (service.messages, review("c", at - MINUTE, outcome={"audit": 0.05})),
    ]:
        backend.index.put("reviews", one["case"], one)
    backlog = team(service, 1)["backlog"]

    def counts(part):
        return part["open"], part["overdue"], part["approval"], part["by_age"]

    assert (counts(backlog), backlog["oldest"]) == ((3, 1, 1, [1, 1, 0, 1]), iso(at - 8 * DAY))
    assert {
        part.get("question") or part["cause"]: counts(part) for part in backlog["questions"] + backlog["causes"]
    } == {
        "outcome": (3, 1, 1, [1, 1, 0, 1]),
        "abroad": (2, 1, 0, [0, 1, 0, 1]),
        "unsure": (2, 1, 1, [0, 1, 0, 1]),
        "other": (1, 0, 0, [0, 1, 0, 0]),
        "audit": (1, 0, 0, [1, 0, 0, 0]),
    }


def test_it_says_since_when_it_is_complete_once_older_work_has_made_way(service, monkeypatch):
    monkeypatch.setattr(team_records, "KEPT", 20)
    at = now() - HOUR
    for number in range(30):
        assert number > 20 or team(service, 1)["complete_since"] is None
        service.backend.index.add_label(label(str(number), "ann", at=at + number))
    figures = team(service, 1)
    assert (figures["complete_since"], figures["total"]["rulings"]) == (iso(at + 9), 21)
