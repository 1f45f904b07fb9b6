"""Corrections, notes, and rulings that lose a race."""

import json
from datetime import timedelta
from typing import Literal

import pytest
from pydantic import BaseModel

from tests.chained_apps import NEEDS_SCREENING, orders, payouts_of_decisions
from tests.processors.building import ORDER, part, shop
from tests.processors.engine.harness import Harness, answers_in, asked_in, assert_all_replay, outcome_of
from tests.processors.engine.test_dependents import UNSURE, routed
from tests.processors.engine.test_emissions import approved, payments
from tests.processors.engine.test_labels import SEVERITY, unsure_shop
from tests.processors.engine.test_themes import Desk
from tests.processors.learning.scripted import Quick, Ticket, Topic, desk, examples
from vouchline import Answered, App, Count, InvalidEvent, Labelled, Quote
from vouchline.processors.engine.corrections import LOST
from vouchline.processors.engine.engine import Engine
from vouchline.processors.engine.event_index import id_row, row_key
from vouchline.processors.engine.inputs import ErasureInput, EventInput, LabelInput
from vouchline.schemas.masks import MASK
from vouchline.sinks.render import terminal

DAY = 86_400


def ruled(app=None, value="inspect", event=ORDER, question="outcome", **more):
    """An engine with one case, on which ann has ruled."""
    engine = Harness(app or unsure_shop([]))
    engine.send(event)
    assert engine.label(id=event.get("id", "t1"), question=question, value=value, by="ann", **more).decisions
    return engine


def correct(engine, value, question="outcome", by="bob", **more):
    engine.now += 1
    return engine.label(id=engine.decisions[0]["id"], question=question, value=value, by=by, kind="correction", **more)


def state_of(engine):
    return b"".join(value for (value,) in engine.file.query("select value from state"))


def in_backlog(engine, *labels, then=()):
    """Labels, and then events, that were sent while no worker ran."""
    inputs = [LabelInput(engine.record(label)._replace(offset=place), 0) for place, label in enumerate(labels)]
    inputs += [EventInput(engine.record(event), 0) for event in then]
    engine.now += 5000
    engine._heard.clear()
    engine.driver.run(*inputs)
    return engine._effects()


def test_a_correction_makes_the_next_revision_and_the_story_has_both_with_their_notes():
    engine = ruled(app := unsure_shop([]), note="looks odd")
    effects = correct(engine, "refund", note="wrong key,\nsorry " + "x" * 300)
    assert answers_in(effects) == [(2, {"outcome": ("refund", "human")})]
    assert effects.decisions[0].decision["answers"]["outcome"]["reasons"][:2] == ["corrected by bob", "ruled by ann"]
    assert [(one["kind"], one["answer"], one["revised"]) for one in effects.joined] == [("correction", "inspect", True)]
    assert not effects.reviews
    story = app.explain(engine.file.traces()[0])
    assert story.causes == [
        "",
        "ann ruled on outcome: 'looks odd'",
        f"bob corrected outcome: 'wrong key, sorry {'x' * 300}'",
    ]
    assert "wrong key, sorry" in "".join(map(str, terminal.explanation(story)))
    assert_all_replay(engine, app)


def test_a_note_is_bounded_and_masked():
    app = payments(sensitive=["card"])
    engine = ruled(app, "approve", {"id": "p1", "eur": 100, "card": "4242424242"}, note="card 4242 4242 42 is known")
    assert outcome_of(correct(engine, "decline", note="x" * 2001)).startswith("note: ")
    trace = engine.file.traces()[0]
    assert app.explain(trace).causes[1] == f"ann ruled on outcome: 'card {MASK} is known'"
    assert "4242 4242 42" in app.explain(trace, unmasked=True).causes[1]


def test_the_default_of_a_sensitive_field_is_masked_in_a_note():
    class Salary(BaseModel):
        id: str
        account: str = "DE4450010517"

    app = App("salaries", Salary, sensitive=["account"])
    app.question("outcome", bool).rule(lambda id: None)
    trace = ruled(app, True, {"id": "s1"}, note="paid to de44 5001 0517").file.traces()[0]
    assert app.explain(trace).causes[1] == f"ann ruled on outcome: 'paid to {MASK}'"


@pytest.mark.parametrize("says_what_it_saw", [True, False])
def test_a_label_that_comes_again_neither_revises_nor_undoes_a_later_correction(says_what_it_saw):
    engine = ruled()
    first, second = ({"replaces": number} if says_what_it_saw else {} for number in (1, 2))
    assert correct(engine, "refund", **first).decisions
    assert outcome_of(correct(engine, "refund", **first)) == "repeat"
    assert outcome_of(correct(engine, "refund", by="cy", **first)) == "repeat"
    assert correct(engine, "decline", **second).decisions
    for by in ("bob", "cy"):
        again = outcome_of(correct(engine, "refund", by=by, **first))
        assert again == "repeat" if says_what_it_saw else again.startswith(f"{LOST}this correction was made before")
    assert outcome_of(engine.label(id="o1", question="outcome", value="inspect", by="ann")) == "repeat"
    assert len(engine.decisions) == 4
    assert answers_in(correct(engine, "refund", replaces=3)) == [(4, {"outcome": ("refund", "human")})]


def test_of_two_corrections_of_one_revision_the_second_is_lost():
    engine = ruled()
    correct(engine, "refund", replaces=1)
    assert outcome_of(correct(engine, "decline", by="cy", replaces=1)) == (
        "lost: outcome had been corrected by bob already, in revision 2; a correction can replace that"
    )


def test_a_correction_obeys_the_hard_checks_that_the_ruling_did():
    engine = ruled(unsure_shop([(False, "inspect", None), (False, None, None)], SEVERITY))
    before = state_of(engine)
    assert "goes against a failed hard check" in outcome_of(correct(engine, "refund"))
    assert state_of(engine) == before
    assert correct(engine, "decline").decisions


def test_a_correction_keeps_a_constraint_with_an_answer_that_came_after_the_ruling():
    app, outcome = shop()
    outcome.rule(part("unsure", None))
    app.question("fast", bool).rule(part("unsure_too", None))

    @app.constraint
    def no_fast_refund_of_much(outcome: str, fast: bool, amount: int) -> bool:
        return not (outcome == "refund" and fast and amount > 10)

    engine = ruled(app)
    engine.label(id="o1", question="fast", value=True)
    assert outcome_of(correct(engine, "refund")).endswith("goes against the constraint no_fast_refund_of_much")
    assert correct(engine, False, "fast").decisions
    assert correct(engine, "refund").decisions
    assert_all_replay(engine, app)


def test_a_corrected_quote_must_be_in_the_text():
    class Bill(BaseModel):
        id: str
        text: str

    app = App("bills", Bill)
    app.question("payee", Quote[str]).cites("text").rule(lambda text: None)
    engine = ruled(app, "Acme", {"id": "b1", "text": "From Acme to Bolt"}, "payee")
    assert "is no quote of text" in outcome_of(correct(engine, "Crane", "payee"))
    ((_, answers),) = answers_in(correct(engine, "Bolt", "payee"))
    assert answers["payee"][0] == {"text": "Bolt", "start": 13, "end": 17, "value": "Bolt"}
    assert outcome_of(correct(engine, "Bolt", "payee")) == "repeat"
    assert outcome_of(correct(engine, "Bolt", "payee", by="cy")) == "repeat"
    assert_all_replay(engine, app)


def test_what_cannot_be_corrected_is_refused_with_the_cause():
    engine = Harness(payments())
    engine.send({"id": "p1", "eur": 100})
    assert outcome_of(correct(engine, "decline")).startswith("outcome has yet to be ruled on")
    engine.label(id="p1", question="outcome", value="approve")
    assert outcome_of(correct(engine, "fast", "speed")).startswith("the app gave the answer to speed")

    ((key, value),) = engine.file.query("select key, value from state")
    row = json.loads(value)
    del row["entry"]["settled"], row["entry"]["closed"]  # as version 0.1.0 leaves it
    engine.file.query("update state set value = ? where key = ?", json.dumps(row).encode(), key)
    assert "under an earlier release" in outcome_of(correct(engine, "decline"))


def test_a_default_can_be_corrected_as_far_as_the_hard_checks_allow():
    app, outcome = shop(severity=SEVERITY)
    outcome.require(otherwise="inspect")(part("failed", False))
    outcome.require()(part("failed_too", False))
    outcome.rule(part("unsure", None))
    outcome.review(within=timedelta(minutes=1), otherwise="decline")
    engine = Harness(app)
    engine.send(ORDER)
    assert answers_in(engine.wait(61)) == [(1, {"outcome": ("decline", "timeout")})]
    late = engine.label(id="o1", question="outcome", value="inspect", replaces=0)
    assert outcome_of(late).startswith("lost: outcome had been given its default already")
    assert "goes against" in outcome_of(correct(engine, "refund"))
    assert answers_in(correct(engine, "inspect")) == [(2, {"outcome": ("inspect", "human")})]
    assert_all_replay(engine, app)


def test_dependents_are_decided_again_and_a_forced_one_cannot_be_corrected():
    app, *_ = routed()
    engine = ruled(app, "card", UNSURE | {"region": "abroad"}, "topic")
    assert answers_in(correct(engine, "credit", "team")) == [
        (2, {"topic": ("card", "human"), "team": ("credit", "human"), "urgent": (False, "s1")})
    ]
    assert answers_in(correct(engine, "fraud", "topic")) == [
        (3, {"topic": ("fraud", "human"), "team": ("legal", "s1"), "urgent": (True, "s1")})
    ]
    assert outcome_of(correct(engine, "cards", "team")).endswith("which leaves 'legal'")
    assert_all_replay(engine, app)


def test_a_ruling_on_a_dependent_is_withdrawn_with_its_premise_and_one_that_was_on_its_way_is_lost():
    app, _ = desk()
    app.question("next", Topic).learn(["topic", "guess", "sure", "novelty"], using=Quick(), min_confidence=0.8)
    engine = ruled(app, "card", UNSURE, "topic")
    on_next = {"id": "t1", "question": "next", "value": "loan", "by": "cy", "replaces": 1}
    assert [one.lesson.answer for one in engine.label(**on_next).lessons] == ["loan"]

    effects = correct(engine, "fraud", "topic")
    assert (answers_in(effects), asked_in(effects)) == (
        [(3, {"topic": ("fraud", "human"), "next": (None, None)})],
        ["next"],
    )
    assert [(one.question, one.lesson and one.lesson.answer) for one in effects.lessons] == [
        ("topic", "fraud"),
        ("next", None),
    ]
    assert outcome_of(engine.label(**on_next)) == "repeat"
    assert outcome_of(engine.label(**on_next | {"by": "di"})).startswith("lost: next has changed in revision 3")
    assert answers_in(engine.label(**on_next | {"replaces": 3}))[0][1]["next"] == ("loan", "human")
    assert_all_replay(engine, app)


def test_a_correction_makes_its_revision_though_the_run_for_its_dependents_fails(monkeypatch):
    app, *_ = routed()
    engine = ruled(app, "card", UNSURE, "topic")
    correct(engine, "credit", "team")
    with monkeypatch.context() as patched:
        patched.setattr(Engine, "_resume", lambda *_: 1 / 0)
        effects = correct(engine, "fraud", "topic")
    assert answers_in(effects) == [(3, {"topic": ("fraud", "human"), "team": (None, None), "urgent": (None, None)})]
    assert [(one["question"], one["value"]) for one in effects.joined] == [("topic", "fraud"), ("team", None)]
    assert engine.label(id="t1", question="team", value="security", replaces=3).decisions
    assert_all_replay(engine, app)


def test_the_lesson_follows_a_correction_and_never_goes_back_to_the_wrong_ruling():
    engine = ruled(desk()[0], "card", UNSURE, "topic")
    assert [one.lesson.answer for one in correct(engine, "loan", "topic").lessons] == ["loan"]
    assert engine.label(id="t1", question="topic", kind="retract", by="ann").lessons == []
    assert [one.lesson for one in engine.label(id="t1", question="topic", kind="retract", by="bob").lessons] == [None]
    engine.label(id="t1", question="topic", value="fraud", kind="outcome")
    assert [one.lesson.answer for one in correct(engine, "card", "topic").lessons] == ["fraud"]


def test_the_promise_is_told_once_of_an_error_that_a_slip_had_hidden():
    app, _ = desk(max_error=0.05, audit=1)
    app.fit(examples(600))
    engine = ruled(app, "card", {"guess": "card"}, "topic")
    seen = [correct(engine, value, "topic", note=str(n)) for n, value in enumerate(["loan", "card", "fraud"])]
    assert [one.joined[0]["wrong"] for one in seen] == [True, False, True]
    assert [[verdict["wrong"] for verdict in one.label_verdicts] for one in seen] == [[True], [], []]


def test_a_correction_withdraws_what_was_emitted_and_a_chained_app_follows():
    engine = ruled(approved(), "approve", {"id": "p1", "eur": 100})
    assert [one.value["change"] for one in correct(engine, "decline").emissions] == ["withdrawn"]
    assert [one.value["change"] for one in correct(engine, "approve").emissions] == ["new"]

    upstream = ruled(orders(), "approve", {"id": "o1", "eur": NEEDS_SCREENING})
    upstream.label(id="o1", question="speed", value="fast")
    correct(upstream, "decline")
    following = Harness(payouts_of_decisions())
    emitted = [one for decision in upstream.decisions for one in following.send(decision).emissions]
    assert [one.value["change"] for one in emitted if one.topic == "payouts.paid"] == ["new", "withdrawn"]


def test_a_superseded_case_cannot_be_corrected():
    class Upstream(BaseModel):
        id: str
        answers: dict

    app = App("next", Upstream, topic="shop.decisions")
    app.question("outcome", bool).rule(lambda answers: None)
    upstream = ruled()
    engine = ruled(app, True, upstream.decisions[0])
    engine.send(upstream.decisions[1])
    assert "has been superseded" in outcome_of(correct(engine, False, case=engine.decisions[0]["case"]))


def counting():
    """Its question `seen` gives how many earlier cases are labelled, and answered, as fraud."""
    app = App("desk", Ticket)
    app.question("topic", Topic).rule(lambda sure, guess: guess if sure > 0.8 else None)
    app.aggregate("labelled", Count(), by="region", within=timedelta(days=1), where=Labelled("topic", "fraud"))
    app.aggregate("answered", Count(), by="region", within=timedelta(days=1), where=Answered("topic", "fraud"))
    app.question("seen", str).rule(lambda labelled, answered: f"{labelled} {answered}")
    return app


def test_aggregates_follow_a_correction_in_the_engine_and_in_process():
    engine = ruled(counting(), "fraud", UNSURE, "topic")
    assert answers_in(engine.send({"id": "t2"}))[0][1]["seen"][0] == "1 1"
    correct(engine, "loan", "topic")
    assert answers_in(engine.send({"id": "t3"}))[0][1]["seen"][0] == "0 0"

    app = counting()
    first = app.rule_on(app.decide(UNSURE), "topic", "fraud")
    second = app.rule_on(first, "topic", "loan", by="bob", kind="correction", note="a slip")
    assert (second.revision, app.decide({"id": "t2"})["seen"].value) == (2, "0 0")
    assert app.explain(second.trace).causes[-1] == "bob corrected topic: 'a slip'"
    assert app.replay(second.trace).ok
    for kind, message in [("correction", "that answer already"), ("ruling", "not open"), ("outcome", "kind is")]:
        with pytest.raises(InvalidEvent, match=message):
            app.rule_on(second, "topic", "loan", kind=kind)


RACE = [
    {"id": "t1", "question": "topic", "value": value, "by": by} for value, by in [("card", "ann"), ("fraud", "bob")]
]


def test_the_loser_of_a_race_in_a_backlog_is_told_and_teaches_nothing():
    engine = Harness(desk()[0])
    engine.send(UNSURE)
    effects = in_backlog(engine, *RACE)
    assert [(one.record.offset, one.reason) for one in effects.dead_letters] == [
        (1, "lost: topic had been ruled by ann already, in revision 1; a correction can replace that")
    ]
    assert ([one["by"] for one in effects.joined], [one.lesson.answer for one in effects.lessons]) == (
        ["ann"],
        ["card"],
    )
    afterwards = engine.label(**RACE[1])  # one that is sent after the answer is a label
    assert (afterwards.decisions, [one.lesson.answer for one in afterwards.lessons]) == ([], ["fraud"])


@pytest.mark.parametrize("by", ["ann", None])
def test_a_sender_who_rules_twice_or_retracts_and_rules_again_has_raced_nobody(by):
    engine = Harness(desk()[0])
    engine.send(UNSURE)
    first, second = (one | {"by": by} for one in RACE)
    effects = in_backlog(engine, first, second, first | {"kind": "retract", "value": None}, first)
    assert (len(effects.decisions), effects.dead_letters) == (1, [])
    assert [one.lesson and one.lesson.answer for one in effects.lessons] == ["card", "fraud", None, "card"]


def test_no_event_behind_a_lost_ruling_counts_it():
    engine = Harness(counting())
    engine.send(UNSURE)
    in_backlog(engine, *RACE, then=[{"id": "t2"}])
    engine.send({"id": "t3"})
    assert [one["answers"]["seen"]["value"] for one in engine.decisions if one["id"] != "t1"] == ["0 0", "0 0"]


def test_a_ruling_and_its_correction_in_one_backlog_both_count():
    engine = Harness(routed()[0])
    engine.send(UNSURE)
    effects = in_backlog(engine, RACE[0], RACE[1] | {"by": "ann", "kind": "correction"})
    assert [answers["team"][0] for _, answers in answers_in(effects)] == ["cards", "security"]


def test_a_correction_follows_a_rename_that_another_label_has_met_first():
    def version(name, options, **was):
        app = App("desk", Ticket)
        question = app.question(name, Literal[options], severity=options, **was)
        question.require(otherwise=options[1])(part("failed", False))
        question.require()(part("failed_too", False))
        question.rule(part("unsure", None))
        return app

    engine = ruled(version("topic", ("a", "b", "c")), "b", UNSURE, "topic")
    engine.deploy(later := version("subject", ("a", "b", "c"), was="topic"))
    engine.label(id="t1", question="subject", value="a", kind="outcome")
    assert "goes against" in outcome_of(correct(engine, "c", "subject"))
    assert answers_in(correct(engine, "a", "topic")) == [(2, {"subject": ("a", "human")})]
    assert later.explain(engine.file.traces()[0]).causes[-1] == "bob corrected subject"
    assert version("topic", ("a", "b", "c")).replay(engine.file.traces()[0]).ok


def test_a_correction_replays_though_a_deploy_had_removed_its_dependent():
    def version(*dependents):
        app = App("desk", Ticket)
        app.question("topic", Topic).rule(part("unsure", None))
        for name in dependents:
            app.question(name, bool).rule(lambda topic: topic == "fraud")
        return app

    engine = ruled(earlier := version("urgent"), "fraud", UNSURE, "topic")
    engine.deploy(version())
    assert correct(engine, "card", "topic").decisions
    assert earlier.replay(engine.file.traces()[0]).ok


def test_an_audit_that_overturns_an_answer_replays_though_a_deploy_had_removed_its_dependent():
    def version(*dependents):
        app, _ = desk(max_error=0.05, audit=1)
        for name in dependents:
            app.question(name, bool).rule(lambda topic: topic == "fraud")
        app.fit(examples(600))
        return app

    engine = Harness(earlier := version("urgent"))
    assert answers_in(engine.send({"guess": "card"}))[0][1]["urgent"][0] is False
    engine.deploy(version())
    assert engine.label(id="t1", question="topic", value="fraud", by="ann").decisions
    assert earlier.replay(engine.file.traces()[0]).ok


def test_what_a_correction_needs_goes_with_an_erasure_and_when_the_case_takes_no_more_labels():
    event = {"id": "p1", "eur": 100, "card": "5105105105"}
    engine = ruled(payments(), "approve", event)
    assert b"5105105105" in state_of(engine)
    order = {"key": row_key(id_row("p1")).hex(), "case": engine.decisions[0]["case"], "links": 4}
    engine.deliver(ErasureInput([order], 0))
    assert b"5105105105" not in state_of(engine)

    engine = ruled(payments(labels_for=timedelta(days=30)), "approve", event)
    engine.wait(20 * DAY)
    assert correct(engine, "decline").decisions
    engine.wait(11 * DAY)
    assert state_of(engine) == b""


def test_the_reviews_that_a_wrong_ruling_cleared_are_opened_again_and_get_the_corrected_answer():
    desk = Desk()
    theme, other = desk.themes()
    desk.rule(theme.event_id, "team 3000")
    desk.rule(other.event_id)
    misled = {one["case"] for one in desk.work_off() if one["answers"]["team"]["value"] == "team 3000"}
    assert len(misled) >= 6
    spared = misled.pop()
    desk.rule(desk.id_of(spared), "team 3000", kind="correction")  # a person has looked at this one

    desk.rule(theme.event_id, kind="correction")
    desk.label(id=desk.id_of(spared), question="team", kind="retract")
    revisions = desk.work_off()
    reopened = [one for one in revisions if one["answers"]["team"]["value"] is None]
    assert {one["case"] for one in reopened} == misled
    latest = {one["case"]: one["answers"]["team"]["value"] for one in revisions}
    assert set(latest.values()) <= {"team 20", None}
    assert sum(latest[case] == "team 20" for case in misled) >= len(misled) - 2
    assert all(bool(desk.reviews[case]) == (latest[case] is None) for case in misled)
    causes = desk.app.explain(desk.file.trace(reopened[0]["case"])).causes
    assert causes[2] == f"team was opened again, as the ruling on {theme.case} had been corrected"
    assert desk.work_off() == []
    assert_all_replay(desk, desk.app)


def test_cleared_reviews_stand_if_other_rulings_give_their_answer_too():
    desk = Desk()
    theme = desk.themes()[0]
    teachers = [desk.id_of(case) for case in theme.cases[:4]]
    for teacher in teachers:
        desk.rule(teacher)
    cleared = desk.work_off()
    assert len(cleared) >= 4
    desk.rule(teachers[-1], "team 3", kind="correction")
    assert len([one for one in desk.work_off() if one["answers"]["team"]["value"] is None]) < len(cleared)


def test_cleared_reviews_are_opened_again_even_if_the_corrected_lesson_never_reaches_the_worker(monkeypatch):
    desk = Desk()
    teacher = desk.themes()[0].event_id
    desk.rule(teacher, "team 3000")
    misled = {one["case"] for one in desk.work_off()}
    monkeypatch.setattr(desk.engine.models, "teach", lambda *_: None)
    desk.rule(teacher, kind="correction")
    assert desk.work_off(20) == []
    assert {one["case"] for one in desk.work_off(20)} == misled
    assert all(desk.reviews[case] for case in misled)
