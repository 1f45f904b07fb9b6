import pytest

from tests.processors.audit.tampering import desk, edit, erase
from tests.processors.building import ORDER, part, shop
from vouchline import VouchlineError


def explained(passes=True, recorded=False):
    app, outcome = shop()
    app.fact(part("unused", 1))
    app.fact(part("rate", OSError("down"), ["id"]))
    app.fallback("rate")(part("usual", 3, ["amount"]))
    app.fallback("rate")(part("last_resort", 4))
    outcome.require(otherwise="decline")(app.check(recorded=recorded)(part("gate", passes)))
    if not recorded:
        outcome.require(otherwise="decline", timeout=60)(part("screened", True))
    outcome.rule(part("by_rate", "refund", ["rate", "gate"]))
    return app.explain(app.decide(ORDER).trace)


@pytest.mark.parametrize("recorded", [False, True])
@pytest.mark.parametrize(
    ("passes", "name", "ran", "why"),
    [
        (True, "gate", True, "required by outcome"),
        (True, "rate", True, "read by by_rate"),
        (True, "usual", True, "an earlier producer gave no result"),
        (True, "outcome.rule", True, "the hard checks of outcome passed"),
        (True, "last_resort", False, "no fallback was called for"),
        (True, "unused", False, "no question needs it"),
        (False, "rate", False, "outcome was settled by gate"),
        (False, "outcome.rule", False, "outcome was settled by gate"),
    ],
)
def test_each_part_says_why_it_was_taken_or_skipped(passes, recorded, name, ran, why):
    found = explained(passes, recorded).parts[name]
    assert (found.ran, found.why) == (ran, why)


def test_a_fact_names_the_fallback_that_produced_it_and_the_failure_before():
    rate = explained().parts["rate"]
    assert (rate.value, rate.function, rate.reads, rate.failure) == (3, "usual", ["amount"], "raised OSError: down")


def test_a_case_of_older_code_is_explained_from_its_own_manifest():
    decision = desk().decide(ORDER)
    newer, outcome = shop()
    outcome.rule(part("always", "refund"))
    explanation = newer.explain(decision.trace)
    assert (explanation.event, explanation.revisions) == (ORDER, [decision.answers])
    assert (explanation.parts["score"].kind, explanation.parts["total"].value) == ("recorded fact", 42)
    assert [stage for stage, _, _ in explanation.links] == ["extraction", "decision", "check", "dispatch"]
    assert explanation.links[-1][2] == decision.head


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (erase, "erased"),
        (lambda trace: edit(trace, "check", b"ok", b"no"), "check stage were altered"),
        (lambda trace: trace.records.pop(f"{trace.case}/1"), "missing"),
        (lambda trace: trace.manifests.clear(), "manifest"),
    ],
)
def test_a_damaged_trace_is_not_explained(damage, message):
    app = desk()
    trace = app.decide(ORDER).trace
    damage(trace)
    with pytest.raises(VouchlineError, match=message):
        app.explain(trace)
