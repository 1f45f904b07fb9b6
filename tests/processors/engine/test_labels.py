import pytest

from tests.processors.building import ORDER, part, shop
from tests.processors.engine.harness import Harness, outcome_of
from vouchline.processors.audit.verify import verify
from vouchline.processors.engine.event_index import id_row, row_key
from vouchline.processors.engine.expiry import NO_CASE_CAME
from vouchline.processors.engine.inputs import ErasureInput

SEVERITY = ["decline", "inspect", "refund"]
WEEK = 7 * 86_400_000


def unsure_shop(checks, severity=()):
    """An app that abstains on every order."""
    app, outcome = shop(severity=severity)
    for index, (result, otherwise, timeout) in enumerate(checks):
        outcome.require(otherwise=otherwise, timeout=timeout)(part(f"check{index}", result))
    outcome.rule(part("unsure", None))
    return app


def rule(engine, value):
    return engine.label(id="o1", question="outcome", value=value, by="desk")


def test_only_the_first_ruling_makes_a_revision_and_it_replays():
    engine = Harness(app := unsure_shop([]))
    first = engine.send(ORDER).decisions[0].decision
    revision = rule(engine, "inspect").decisions[0].decision
    trace = engine.file.trace(first["case"])
    assert (revision["revision"], revision["answers"]["outcome"]["by"]) == (1, "human")
    assert app.replay(trace).ok
    assert verify(trace, [first, revision]).ok
    assert outcome_of(rule(engine, "inspect")) == "repeat"
    second = rule(engine, "refund")
    assert (second.joined[0]["conflict"], second.decisions) == ("an earlier ruling by desk said 'inspect'", [])


def test_a_revision_is_not_dated_before_its_decision_by_a_clock_that_is_behind():
    engine = Harness(unsure_shop([]))
    first = engine.send(ORDER).decisions[0].decision
    engine.now -= 100
    assert rule(engine, "inspect").decisions[0].decision["at"] == first["at"]


def test_a_ruling_that_came_early_follows_the_first_decision():
    engine = Harness(unsure_shop([]))
    assert outcome_of(rule(engine, "inspect")) is None
    effects = engine.send(ORDER)
    assert [one.decision["answers"]["outcome"]["value"] for one in effects.decisions] == [None, "inspect"]
    assert [bool(change.review) for change in effects.reviews] == [True, False]


@pytest.mark.parametrize("timers_fire", [True, False])
def test_a_label_waits_no_longer_than_the_horizon_however_late_its_timer_is(timers_fire, monkeypatch):
    engine = Harness(unsure_shop([]))
    if not timers_fire:
        monkeypatch.setattr(engine.file, "due_timers", lambda *_: [])
    rule(engine, "inspect")
    engine.now += WEEK
    effects = engine.send(ORDER)
    assert ([letter.reason for letter in effects.dead_letters], effects.joined) == ([NO_CASE_CAME], [])


def test_an_open_review_outlasts_the_horizon_and_a_closed_one_does_not():
    engine = Harness(unsure_shop([]))
    engine.send(ORDER)
    engine.now += 10 * WEEK
    assert rule(engine, "inspect").decisions
    engine.now += WEEK
    engine.send(b"no event")
    assert engine.file.query("select count(*) from state") == [(0,)]


@pytest.mark.parametrize(
    ("checks", "severity", "allowed"),
    [
        ([(OSError(), "decline", None)], [], SEVERITY),
        ([(False, "inspect", None), (False, "decline", None)], [], ["decline", "inspect"]),
        ([(False, "inspect", None), (False, None, None)], SEVERITY, ["decline", "inspect"]),
        *(
            ([(False, "inspect", None), (OSError(), "decline", None), milder], SEVERITY, ["decline", "inspect"])
            for milder in [(False, "refund", None), (OSError(), "refund", None), (True, "refund", 60)]
        ),
    ],
)
def test_no_ruling_goes_against_a_failed_hard_check(checks, severity, allowed):
    def accepted(value):
        engine = Harness(unsure_shop(checks, severity))
        engine.send(ORDER)
        effects = rule(engine, value)
        assert bool(effects.decisions) != bool(effects.dead_letters)
        return bool(effects.decisions)

    assert list(filter(accepted, SEVERITY)) == allowed


def test_an_erasure_keeps_the_waiting_labels_that_name_another_case():
    engine, theirs = Harness(unsure_shop([])), "0-" + "b" * 28
    ours = engine.send(ORDER).decisions[0].decision["case"]
    engine.label(id="o1", question="outcome", value="refund", case=theirs)
    engine.deliver(ErasureInput([{"key": row_key(id_row("o1")).hex(), "case": ours, "links": 4}], 0))
    engine.now += WEEK
    assert NO_CASE_CAME in [letter.reason for letter in engine.send(b"no event").dead_letters]
