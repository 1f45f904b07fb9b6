"""A ruling that needs a second person."""

from datetime import timedelta
from typing import Literal

import pytest
from pydantic import BaseModel

from tests.processors.engine.harness import Harness, answers_in, assert_all_replay, outcome_of
from tests.processors.engine.test_themes import Desk as ThemedDesk
from tests.themed_app import declared, fitted
from vouchline import App, CatalogError, InvalidEvent, Labelled, Sum
from vouchline.processors.app.questions import Question
from vouchline.processors.audit.verify import read_chain
from vouchline.processors.engine import approvals
from vouchline.processors.engine.inputs import LabelInput
from vouchline.sinks.render import terminal

LARGE = {"id": "a", "amount": 20_000, "iban": "DE4450010517"}


class Payment(BaseModel):
    id: str
    amount: int | None = None
    iban: str = ""


class Bureau:
    is_up = False


def over(limit):
    return lambda amount: amount > limit


def payments(*, name="outcome", yes="approve", with_payout=False, **terms):
    app = App("payments", Payment, sensitive=["iban"])
    outcome = app.question(name, Literal[yes, "decline", "hold"], was=() if name == "outcome" else "outcome")
    if yes != "approve":
        outcome.option(yes, was="approve")

    @app.fact(recorded=True)
    def score() -> int:
        return 700 // Bureau.is_up

    outcome.rule(lambda score: "hold")
    outcome.review(**terms)
    if with_payout:
        app.question("payout", bool).rule(lambda outcome: outcome == "approve")
    return app


class Desk(Harness):
    def __init__(self, event=LARGE, **terms):
        self.app = payments(**terms)
        super().__init__(self.app)
        self.opened = self.send(event).reviews[-1].review["questions"]["outcome"]

    def rule(self, by, value="approve", question="outcome", **more):
        return self.label(id="a", question=question, value=value, by=by, **more)

    def revises(self, by, value="approve", **more):
        return bool(self.rule(by, value, **more).decisions)


def proposal_in(effects, question="outcome"):
    """Who proposes what, if nothing else has come of the label."""
    assert not (effects.decisions or effects.traces or effects.lessons or effects.label_verdicts)
    proposed = effects.reviews[-1].review["questions"][question].get("proposed")
    return proposed and (proposed["by"], proposed["value"])


@pytest.mark.parametrize("with_payout", [False, True])
def test_the_same_ruling_of_a_second_person_makes_the_revision_with_both_in_the_trace(with_payout):
    desk = Desk(approval=True, with_payout=with_payout)
    assert (desk.opened["approval"], "proposed" in desk.opened) == (True, False)
    first = desk.rule("ann", note="I rang the owner of DE4450010517")
    assert (proposal_in(first), first.joined) == (("ann", "approve"), [])
    second = desk.rule("bob", note="agreed")
    ((revision, answers),) = answers_in(second)
    assert (revision, answers["outcome"], second.reviews[-1].review) == (1, ("approve", "human"), None)
    assert desk.decisions[-1]["answers"]["outcome"]["reasons"][:2] == ["ruled by bob", "proposed by ann"]
    assert [(one["by"], one["revised"]) for one in second.joined] == [("bob", True)]
    assert_all_replay(desk, desk.app)
    (trace,) = desk.file.traces()
    told = " ".join(" ".join(map(str, terminal.explanation(desk.app.explain(trace)))).split())
    assert all(words in told for words in ("ann", "I rang the owner of ***", "bob", "agreed"))
    assert "DE4450010517" not in told
    assert outcome_of(desk.rule("ann", note="I rang the owner of DE4450010517")) == "repeat"


def test_one_person_is_never_two_and_nobody_is_none():
    desk = Desk(approval=True)
    for nobody in (None, " "):
        assert "needs a name" in outcome_of(desk.rule(nobody))
    desk.rule("Ann Lee")
    assert [outcome_of(desk.rule(name)) for name in ("Ann Lee", " ann  LEE")] == ["repeat"] * 2
    assert "needs a name" in outcome_of(desk.rule(None))
    assert proposal_in(desk.rule("eve", "decline", proposed={"by": "bob"})) == ("eve", "decline")
    assert len(desk.decisions) == 1


def test_another_value_replaces_the_proposal_or_rules_at_once_if_it_needs_no_approval():
    desk = Desk(approval=True)
    desk.rule("ann")
    assert proposal_in(desk.rule("bob", "decline")) == ("bob", "decline")
    assert proposal_in(desk.rule("cy")) == ("cy", "approve")
    desk = Desk(approval=["approve"])
    assert desk.opened["approval_of"] == ["approve"]
    assert [desk.revises("ann"), desk.revises("bob", "decline")] == [False, True]
    assert "proposed by ann" not in desk.decisions[-1]["answers"]["outcome"]["reasons"]
    assert_all_replay(desk, desk.app)


def test_only_its_author_can_retract_a_proposal():
    desk = Desk(approval=True)
    desk.rule("ann")
    assert desk.rule("bob", None, kind="retract").reviews == []
    assert proposal_in(desk.rule("ann", None, kind="retract")) is None
    assert proposal_in(desk.rule("bob")) == ("bob", "approve")


@pytest.mark.parametrize(
    ("amount", "when", "is_needed"),
    [
        (10000, over(10000), False),
        (10001, over(10000), True),
        (None, over(10000), True),
        (5, lambda amount: None, True),
        (5, lambda amount: 0, True),
        (5, lambda score: False, True),
    ],
)
def test_a_case_is_spared_only_if_its_condition_returns_false(amount, when, is_needed):
    desk = Desk({"id": "a", "amount": amount}, approval=True, approval_when=when)
    assert ("approval" in desk.opened, desk.revises("ann")) == (is_needed, not is_needed)
    assert_all_replay(desk, desk.app)


def test_a_default_comes_whatever_is_proposed_and_an_overdue_review_keeps_its_proposal():
    desk = Desk(approval=["approve"], within=timedelta(minutes=1), otherwise="decline")
    desk.rule("ann")
    assert answers_in(desk.wait(61)) == [(1, {"outcome": ("decline", "timeout")})]
    assert outcome_of(desk.rule("bob", replaces=0)).startswith("lost: ")
    desk = Desk(approval=True, within=timedelta(minutes=1))
    desk.rule("ann")
    assert proposal_in(desk.wait(61)) == ("ann", "approve")
    assert desk.revises("bob")


def test_deciding_again_keeps_a_proposal_unless_it_answers_or_the_app_has_dropped_approval(monkeypatch):
    desk = Desk(approval=True)
    desk.rule("ann")
    desk.again(desk.decisions[0], "outcome")
    assert (desk.revises("ann"), desk.revises("bob")) == (False, True)
    assert_all_replay(desk, desk.app)

    desk = Desk(approval=True)
    desk.rule("ann")
    desk.deploy(payments())
    shown = desk.again(desk.decisions[0], "outcome").reviews[-1].review["questions"]["outcome"]
    assert (shown.keys() & {"approval", "proposed"}, desk.revises("ann")) == (set(), True)

    desk = Desk(approval=True)
    desk.rule("ann")
    monkeypatch.setattr(Bureau, "is_up", True)
    again = desk.again(desk.decisions[0], "outcome")
    assert (answers_in(again), again.reviews[-1].review) == ([(1, {"outcome": ("hold", "s1")})], None)


@pytest.mark.parametrize(
    ("before", "after", "is_needed"),
    [
        ({}, {"approval": True}, True),
        ({"approval": True}, {}, True),
        ({"approval": ["hold"]}, {"approval": ["approve"]}, True),
        ({"approval": True, "approval_when": over(50_000)}, {"approval": True, "approval_when": over(5_000)}, True),
        ({}, {"approval": True, "approval_when": over(50_000)}, False),
        ({}, {"approval": True, "approval_when": lambda score: False}, True),
    ],
)
def test_across_a_deploy_the_stricter_terms_hold(before, after, is_needed):
    desk = Desk(**before)
    desk.deploy(payments(**after))
    assert desk.revises("ann") != is_needed
    assert desk.revises("bob") == is_needed
    assert desk.app.replay(desk.file.traces()[0]).status == "ok"


def test_a_proposal_and_its_terms_follow_a_rename():
    desk = Desk(approval=["approve"])
    desk.rule("ann")
    desk.deploy(payments(name="verdict", yes="pay"))
    assert not desk.revises("ann", "pay", question="verdict")
    assert answers_in(desk.rule("bob", "approve")) == [(1, {"verdict": ("pay", "human")})]


@pytest.mark.parametrize("with_payout", [False, True])
@pytest.mark.parametrize("kind", ["ruling", "correction"])
def test_a_correction_waits_in_the_review_while_the_answer_stands(kind, with_payout):
    desk = Desk(approval=["approve"], with_payout=with_payout)
    desk.rule("ann", "decline")
    proposed = desk.rule("ann", kind="correction", note="wrong key")
    assert (proposal_in(proposed), proposed.joined) == (("ann", "approve"), [])
    assert proposed.reviews[-1].review["questions"]["outcome"]["cause"] == "correction"
    assert (desk.revises("ann", kind=kind), desk.again(desk.decisions[0], "outcome").decisions) == (False, [])
    approved = desk.rule("bob", kind=kind)
    assert (approved.reviews[-1].review, [one["kind"] for one in approved.joined]) == (None, ["correction"])
    assert desk.decisions[-1]["answers"]["outcome"]["reasons"][:2] == ["corrected by bob", "proposed by ann"]
    assert_all_replay(desk, desk.app)


def test_a_correction_is_withdrawn_or_rejected_but_not_by_a_ruling_that_is_older():
    desk = Desk(approval=["approve"])
    late = desk.record({"id": "a", "question": "outcome", "value": "approve", "by": "cy"})
    desk.wait(1)
    desk.rule("ann", "decline")
    desk.rule("bob", kind="correction")
    assert outcome_of(desk.deliver(LabelInput(late, 0))).startswith("lost: ")
    assert desk.rule("ann", "decline").reviews[-1].review is None
    desk.rule("bob", kind="correction")
    assert desk.rule("bob", None, kind="retract").reviews[-1].review is None
    assert (len(desk.decisions), desk.revises("bob", "hold", kind="correction")) == (2, True)


@pytest.mark.parametrize(
    "labels",
    [
        [("ann", "approve", "ruling"), ("ann", None, "retract"), ("bob", "approve", "ruling")],
        [("ann", "decline", "ruling"), ("bob", "approve", "correction"), ("ann", "decline", "ruling")],
        [("bob", "approve", "ruling"), ("ann", "decline", "ruling"), ("ann", None, "retract")],
    ],
)
def test_labels_that_are_delivered_again_revive_no_proposal_that_has_ended(labels):
    desk, records = Desk(approval=["approve"]), []
    for by, value, kind in labels:
        desk.wait(1)
        records.append(desk.record({"id": "a", "question": "outcome", "value": value, "by": by, "kind": kind}))
        desk.deliver(LabelInput(records[-1], 0))
    assert [outcome_of(desk.deliver(LabelInput(record, 0))) for record in records] == ["repeat"] * 3


def test_a_correction_of_a_default_needs_approval_too():
    desk = Desk(approval=["approve"], within=timedelta(minutes=1), otherwise="decline")
    desk.wait(61)
    assert [desk.revises(name, kind="correction") for name in ("ann", "bob")] == [False, True]
    assert_all_replay(desk, desk.app)


def test_with_no_engine_both_people_are_named_at_once():
    app = payments(approval=True)
    decision = app.decide(LARGE)
    for people, refusal in [
        ({}, "approved_by"),
        ({"approved_by": "Ann"}, "their own"),
        ({"approved_by": ""}, "a name"),
    ]:
        with pytest.raises(InvalidEvent, match=refusal):
            app.rule_on(decision, "outcome", "approve", by="ann", **people)
    revised = app.rule_on(decision, "outcome", "approve", by="ann", note="fine", approved_by="bob")
    label = read_chain(revised.trace)[-1].values()["label"]
    assert (label["by"], label["proposed"]["by"], label["proposed"]["note"]) == ("bob", "ann", "fine")
    assert app.replay(revised.trace).status == "ok"
    with pytest.raises(InvalidEvent, match="approved_by"):
        app.rule_on(revised, "outcome", "hold", by="ann", kind="correction")


@pytest.mark.parametrize("with_payout", [False, True])
@pytest.mark.parametrize("fault", ["covers", "same_person"])
def test_replay_finds_a_revision_that_one_person_made(monkeypatch, fault, with_payout):
    desk = Desk(approval=True, with_payout=with_payout)
    monkeypatch.setattr(approvals, fault, lambda *_: False)
    assert desk.revises("ann") or desk.revises("ann")
    assert not desk.app.replay(desk.file.traces()[0])


def as_text(amount: int | None) -> str: ...


@pytest.mark.parametrize(
    ("terms", "error"),
    [
        ({"approval": "approve"}, "must be True, or a list of answers"),
        ({"approval": []}, "must be True, or a list of answers"),
        ({"approval": ["aprove"]}, "aprove"),
        ({"approval_when": over(5)}, "needs approval="),
        ({"approval": True, "approval_when": "amount"}, "must be a function"),
        ({"approval": True, "approval_when": lambda amout: True}, "question outcome reads amout.*did you mean amount"),
        ({"approval": True, "approval_when": lambda outcome: True}, "reads outcome, an answer that it does not wait"),
        ({"approval": True, "approval_when": as_text}, "a condition returns bool"),
        ({"approval": ["approve"], "within": timedelta(hours=1), "otherwise": "approve"}, "cannot be the default"),
    ],
)
def test_a_mistake_in_the_terms_shows_at_start_up(terms, error):
    with pytest.raises(CatalogError, match=error):
        payments(**terms).decide(LARGE)


def test_the_terms_are_part_of_the_catalog_version():
    terms = [
        {},
        {"approval": True},
        {"approval": ["hold"]},
        *({"approval": True, "approval_when": over(n)} for n in (1, 2)),
    ]
    assert len({payments(**one).version for one in terms}) == len(terms)


def test_a_theme_clears_only_the_reviews_that_need_no_approval():
    app = declared()
    Question(app._catalog_builder, "team").review(approval=True, approval_when=lambda id: int(id[-1]) % 2 == 1)
    desk = ThemedDesk(fitted(app))
    teacher = desk.themes()[0].event_id
    for name in ("ann", "bob"):
        desk.rule(teacher, by=name)
    assert {int(one["id"][-1]) % 2 for one in desk.work_off()} == {0}


def test_an_aggregate_counts_a_ruling_and_a_correction_only_once_they_are_approved():
    app = App("payments", Payment)
    app.aggregate("approved", Sum(Labelled("is_paid")), by="iban", within=timedelta(days=1))
    app.question("is_paid", bool).review(approval=True).rule(lambda amount: None)
    app.question("so_far", str).rule(lambda approved: str(approved))
    harness, seen = Harness(app), []
    harness.send(LARGE)
    for by, value, kind in [
        ("ann", True, "ruling"),
        ("bob", True, "ruling"),
        ("cy", False, "correction"),
        ("di", False, "ruling"),
    ]:
        harness.label(id="a", question="is_paid", value=value, by=by, kind=kind)
        seen.append(answers_in(harness.send(LARGE | {"id": by}))[0][1]["so_far"][0])
    assert seen == ["0", "1", "1", "0"]
