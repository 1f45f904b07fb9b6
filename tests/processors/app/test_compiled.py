"""A compiled app is frozen: nothing that is declared later reaches it."""

from dataclasses import FrozenInstanceError

import pytest

from tests.processors.building import ORDER, part, shop
from vouchline import Abstain
from vouchline.guard import Guard
from vouchline.processors.app.app import compiled
from vouchline.processors.app.runtime import AppRuntime
from vouchline.processors.catalog import manifest


def decide(earlier, event):
    """Decide with a compiled app, whatever has become of its `App`."""
    return AppRuntime(lambda: earlier).driver.decide(event)


def described(app):
    return manifest.describe(app.name, app.model, tuple(app.event), app.plan)


def test_later_declarations_leave_an_earlier_compiled_app_as_it_was():
    app, outcome = shop()
    small = app.check(part("small", False, ["amount"]))
    app.fact(part("score", Abstain("no score")))
    outcome.rule(part("by_score", "refund", ["small", "score"]))
    earlier = compiled(app)

    outcome.require(otherwise="decline", timeout=5)(small)
    app.fallback("score")(part("guessed", 1))
    outcome.limit("refund", to=1)

    assert app.decide(ORDER)["outcome"].value == "decline"
    assert described(earlier) == earlier.manifest != compiled(app).manifest
    assert earlier.plan.steps["score"].part.fallbacks == ()
    assert decide(earlier, ORDER)["outcome"].status == "abstain"


def test_a_guard_that_was_compiled_earlier_does_not_know_a_later_tool():
    guard = Guard("desk")
    guard.tool({"name": "read"})
    earlier = compiled(guard)
    guard.tool({"name": "erase"})
    call = {"id": "c1", "name": "erase"}
    assert guard.decide(call)["verdict"].value == "allow"
    assert decide(earlier, call)["verdict"].value == "deny"
    assert described(earlier) == earlier.manifest


def test_an_app_for_messages_is_not_changed_by_later_declarations_of_its_original():
    def made():
        app, outcome = shop()
        app.fact(part("score", 1))
        outcome.rule(part("by_score", "refund", ["score"]))
        return app, app.for_messages("inbox", {"outcome": "I want my money back"})

    app, inbox = made()
    app.fallback("score")(part("guessed", 2))
    assert inbox.version == made()[1].version


def test_a_plan_cannot_be_changed():
    app, outcome = shop()
    outcome.rule(part("always", "refund"))
    plan = compiled(app).plan
    (question,) = plan.questions
    for record, field in ((plan, "slow"), (question, "checks"), (question.rule, "call"), (question.rule.part, "kind")):
        with pytest.raises(FrozenInstanceError):
            setattr(record, field, None)
    for mapping in (plan.steps, plan.types, plan.fields, plan.needs, plan.needs["outcome"], plan.rank):
        with pytest.raises(TypeError):
            mapping["other"] = None
