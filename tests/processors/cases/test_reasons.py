import pytest

from vouchline.processors.cases import reasons
from vouchline.processors.cases.failures import Failure, FailureKind
from vouchline.processors.cases.reasons import read_reason
from vouchline.schemas.values import show

RAISED = Failure(FailureKind.RAISED, "OSError", "down\nagain")

# The texts are those that the first release stored.
READ_BACK = [
    ("the slow path has spent its budget for this period", reasons.BudgetSpent()),
    (
        "the answer is refused: it changes when the sentences that read like instructions are left out",
        reasons.Steered(),
    ),
    ("the slow path failed (failed check): a (b): c", reasons.SlowPathFailed("failed check", "a (b): c")),
    ("the model gave no answer (declined): why: so", reasons.ModelGaveNoAnswer("the model", "declined", "why: so")),
    ("in_time = False", reasons.CheckFailed("in_time", "")),
    ("in_time = False (days = 40, note = ')')", reasons.CheckFailed("in_time", "days = 40, note = ')'")),
    ("rate raised OSError: down\nagain", reasons.PartFailed("rate", RAISED)),
    ("fair cannot be evaluated: rate raised OSError: down\nagain", reasons.PartFailed("fair", RAISED, "rate")),
    (
        "'a raised b' is its most probable answer that keeps c, d",
        reasons.ChangedForConstraints("'a raised b'", ["c", "d"]),
    ),
    ("True is its most probable answer that keeps c", reasons.ChangedForConstraints("True", ["c"])),
]


@pytest.mark.parametrize(("text", "reason"), READ_BACK)
def test_a_reason_renders_to_its_stored_text_and_is_read_back(text, reason):
    assert (str(reason), read_reason(text)) == (text, reason)


@pytest.mark.parametrize("text", [text for text, _ in READ_BACK])
def test_a_fact_or_a_models_explanation_that_quotes_a_reason_is_not_taken_for_it(text):
    for quoting in (f"note = {show(text)}", str(reasons.ModelProposed("llm", "proposes 'a'", text))):
        assert read_reason(quoting) == quoting
