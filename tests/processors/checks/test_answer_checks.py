import pytest

from tests.processors.building import Outcome, outcome_of, part, shop


def small_refund(outcome: Outcome, amount: int) -> bool:
    return outcome != "refund" or 100 / amount >= 1


def adult(age: int) -> bool:
    return age >= 18


@pytest.mark.parametrize(
    ("proposed", "amount", "otherwise", "expected"),
    [
        ("refund", 40, None, ("ok", "refund")),
        ("decline", 400, None, ("ok", "decline")),
        ("refund", 400, None, ("abstain", None)),
        ("refund", 400, "inspect", ("forced", "inspect")),
        ("refund", 400, lambda age: "decline" if age else "inspect", ("forced", "decline")),
        ("refund", 0, "inspect", ("abstain", None)),
    ],
)
def test_a_hard_check_that_reads_the_answer_judges_a_rule(proposed, amount, otherwise, expected):
    app, outcome = shop()
    outcome.rule(part("always", proposed))
    outcome.require(small_refund, otherwise=otherwise)
    given = outcome_of(app, amount=amount)
    assert (given.status, given.value) == expected


@pytest.mark.parametrize(("amount", "expected"), [(40, ("forced", "refund")), (400, ("abstain", None))])
def test_a_forced_answer_that_another_check_refuses_goes_to_a_person(amount, expected):
    app, outcome = shop()
    outcome.rule(part("always", "decline"))
    outcome.require(adult, otherwise="refund")
    outcome.require(small_refund, otherwise="inspect")
    given = outcome_of(app, amount=amount, age=9)
    assert (given.status, given.value) == expected
