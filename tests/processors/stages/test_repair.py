import threading
from datetime import timedelta
from types import SimpleNamespace

import pytest

from tests import llm_server
from tests.processors.learning.scripted import Absent, Quick, Slow, answer, at_the_gate, desk, not_fraud, review, served
from vouchline import Budget
from vouchline.deciders import LLM, Objection, Proposal, Spent
from vouchline.processors.app.app import compiled, runtime
from vouchline.processors.engine.pipeline import SLOW_STAGES
from vouchline.processors.learning import question_model
from vouchline.schemas import values

HOUR = timedelta(hours=1)


@pytest.fixture
def clock(monkeypatch):
    """Its one item is the time, in milliseconds."""
    time = [0]
    monkeypatch.setattr(values, "time", SimpleNamespace(time_ns=lambda: time[0] * 1_000_000))
    return time


def checked(slow, otherwise=None, **options):
    app, topic = desk(slow=slow, **options)
    topic.require(not_fraud, otherwise=otherwise)
    topic.require(served, otherwise=otherwise)
    return app


def test_the_slow_path_is_asked_only_about_what_system_1_hands_over():
    app = checked(slow := Slow("loan"))
    given = [answer(app, **event) for event in ({}, {"sure": 0.6}, {"sure": 0.5}, {"guess": "fraud"}, {"guess": "?"})]
    assert [(one.value, one.by) for one in given] == [("card", "s1")] + [("loan", "s2")] * 4
    assert len(slow.tasks) == 4


def test_each_refused_answer_is_fed_back_with_a_typed_reason():
    app = checked(slow := Slow("cards", "fraud", "loan"), rounds=3)
    assert answer(app, sure=0.6).value == "loan"
    assert [len(task.feedback) for task in slow.tasks] == [0, 1, 2]
    assert slow.tasks[-1].feedback == (
        ("cards", Objection("no such option", "'cards' is not an option")),
        ("fraud", Objection("failed check", "not_fraud = False (topic = 'fraud')")),
    )


@pytest.mark.parametrize(
    ("reply", "asked", "reason"),
    [
        ("fraud", 2, "failed check"),
        (Proposal(failure=Objection("unreadable", "no JSON")), 2, "no JSON"),
        (Proposal(failure=Objection("declined", "not for me")), 1, "not for me"),
        (ConnectionError("refused"), 1, "unavailable"),
        (Proposal.best_of({"card": 0.9, "loan": 0.89}), 1, "near tie"),
        (Proposal("loan", 0.7), 1, "0.8 is required"),
    ],
)
def test_a_person_gets_what_the_slow_path_cannot_settle_in_its_rounds(reply, asked, reason):
    given = answer(checked(slow := Slow(reply)), sure=0.6)
    assert (given.status, len(slow.tasks)) == ("abstain", asked) and reason in given.reasons[-1]


@pytest.mark.parametrize("event", [{"region": "abroad"}, {"guess": "fraud"}], ids=["on a fact", "on the answer"])
def test_a_forced_answer_is_neither_rethought_nor_audited(event):
    app = checked(slow := Slow(), otherwise="loan", audit=1)
    given = answer(app, sure=0.6, **event)
    assert (given.status, given.value, review(app, sure=0.6, **event), slow.tasks) == ("forced", "loan", None, [])


def test_no_model_is_asked_about_a_case_that_a_hard_check_gives_to_a_person():
    app = checked(slow := Slow())
    assert (review(app, region="abroad")["candidates"], slow.tasks) == ([], [])


def costing(cost, value="fraud"):
    return Slow(Proposal(value, 0.9, spent=Spent(calls=1, cost=cost)))


@pytest.mark.parametrize(
    ("budget", "asked"),
    [
        ((), 3),
        (Budget(calls=5), 5),
        (Budget(cost=0.5), 2),
        ([Budget(calls=2), Budget(calls=5)], 2),
        (Budget(cost=25, per=HOUR), 1),
    ],
)
def test_rounds_end_when_the_budget_of_the_decision_is_spent(budget, asked):
    app = checked(slow := costing(0.25), rounds=10, budget=budget)
    assert (answer(app, sure=0.6).status, len(slow.tasks)) == ("abstain", asked)


def test_the_slow_path_is_told_what_it_may_still_spend():
    answer(checked(slow := costing(0.25), budget=Budget(calls=4, cost=1)), sure=0.6)
    assert [(task.allowance.calls, task.allowance.cost) for task in slow.tasks] == [(4, 1), (3, 0.75)]


def test_a_slow_path_that_hangs_is_given_up(monkeypatch):
    monkeypatch.setattr(question_model, "_GRACE", 0)
    slow, released = Slow(), threading.Event()
    slow.propose = lambda task, rows: released.wait()
    given = answer(checked(slow, budget=Budget(seconds=0.01)), sure=0.6)
    released.set()
    assert given.status == "abstain" and "no answer in 0.01 s" in given.reasons[-1]


@pytest.mark.parametrize("limit", [{"calls": 4}, {"cost": 1}])
def test_a_period_pays_only_for_what_was_used_and_the_next_starts_afresh(clock, limit):
    app = checked(costing(0.25, "loan"), budget=Budget(**limit, per=HOUR))
    given = [answer(app, sure=0.6) for _ in range(5)]
    assert [one.by for one in given] == ["s2"] * 4 + [None] and "spent its budget" in given[-1].reasons[-1]
    assert answer(app).by == "s1"
    clock[0] = 3_600_000
    assert answer(app, sure=0.6).by == "s2"


def test_cases_in_flight_cannot_overdraw_a_period(clock):
    app = checked(slow := Slow("fraud"), budget=[Budget(calls=2), Budget(calls=5, per=HOUR)])
    cases = [at_the_gate(app, sure=0.6) for _ in range(4)]
    assert [case.referred for case in cases] == [True, True, True, False]
    compiled(app).pipeline.run(cases[:3], SLOW_STAGES, runtime(app).driver.context)
    assert len(slow.tasks) == 5


def test_a_case_that_has_queued_too_long_goes_to_a_person_and_costs_nothing(clock):
    app = checked(slow := Slow(), budget=Budget(calls=1, per=HOUR))
    case = at_the_gate(app, sure=0.6)
    clock[0] = 11 * 60_000
    compiled(app).pipeline.run([case], SLOW_STAGES, runtime(app).driver.context)
    assert "queued for over" in case.answers["topic"]["reasons"][-1] and not slow.tasks
    assert answer(app, sure=0.6).by == "s2"


def test_questions_of_one_case_take_their_own_paths():
    app = checked(Slow("loan"))
    for name, options in (("hasty", {"min_confidence": 0}), ("wary", {"min_confidence": 1, "slow": Slow("card")})):
        app.question(name, str).learn(["guess", "sure", "novelty"], using=Quick(), **options)
    decision = app.decide({"sure": 0.6})
    assert {name: one.by for name, one in decision.answers.items()} == {"topic": "s2", "hasty": "s1", "wary": None}
    assert app.replay(decision.trace).ok


def test_an_llm_mends_its_answer_on_feedback_and_the_case_replays_without_it():
    script = llm_server.in_turn(llm_server.answer("fraud", 0.9), llm_server.answer("loan", 0.9))
    with llm_server.LLMServer(script) as server:
        decision = checked(LLM("any", url=server.url)).decide({"sure": 0.6})
    assert (decision["topic"].value, decision["topic"].by) == ("loan", "s2")
    assert [(one["answer"], one["objection"]) for one in server.requests[1].feedback] == [("fraud", "failed check")]
    assert checked(Absent(), using=Absent()).replay(decision.trace).ok
