from tests.processors.building import ORDER, declared
from tests.processors.learning.scripted import Slow, desk, examples, not_fraud
from vouchline.processors.audit.provenance import Grounds

SHOP = """
@app.fact(recorded=True)
def rating(note: str | None) -> int:
    return len(note)

@app.fallback(rating)
def usual(age: int) -> int:
    return age

@app.fact
def double(amount: int) -> int:
    return 2 * amount

@outcome.require(otherwise="decline")
def small(double: int) -> bool:
    return double < 1000

@outcome.rule
def by_rating(rating: int) -> str:
    return "refund" if rating > 2 else None
"""


def grounds(app, question, event):
    return app.explain(app.decide(event).trace).grounds[question]


def test_an_answer_rests_on_the_fields_and_parts_that_ran_for_it():
    found = grounds(declared(SHOP), "outcome", ORDER | {"note": "fine"})
    assert found == Grounds(["amount", "note"], ["double", "small", "by_rating"], ["rating"], [], 0.75, [])


def test_a_forced_answer_rests_on_its_hard_check_alone():
    found = grounds(declared(SHOP), "outcome", ORDER | {"amount": 500})
    assert found == Grounds(["amount"], ["double", "small"], [], [], 1.0, ["the hard check small failed"])


def test_a_failure_its_fallback_and_an_abstention_are_safeguards():
    failure, *rest = grounds(declared(SHOP), "outcome", ORDER | {"age": 1}).safeguards
    assert failure.startswith("rating raised TypeError")
    assert rest == ["the fallback usual stood in", "it abstained, and went to a person"]


def test_a_forced_answer_rests_on_the_fallback_that_fed_its_check():
    app = declared(SHOP.replace("small(double: int)", "small(rating: int)").replace("double < 1000", "rating < 9"))
    assert grounds(app, "outcome", ORDER).fields == ["age", "note"]


def test_a_limit_and_a_constraint_are_safeguards_of_their_own_questions():
    app = declared("""
        @outcome.limit("refund", to=1, otherwise="inspect").rule
        def always(amount: int) -> str:
            return "refund"

        @app.question("gift", bool).rule
        def large(amount: int) -> bool:
            return amount > 50

        @app.constraint
        def refunded(outcome: str, gift: bool) -> bool:
            return outcome == "refund" or not gift
    """)
    assert [grounds(app, "outcome", ORDER).safeguards for _ in range(2)] == [[], ["its limit was reached"]]
    assert grounds(app, "gift", ORDER | {"amount": 60}).safeguards == [
        "the constraint refunded did not hold",
        "it abstained, and went to a person",
    ]


def test_a_models_answer_under_a_promise_is_not_deterministic():
    app = desk(max_error=0.05)[0]
    app.fit(examples(400))
    assert grounds(app, "topic", {}) == Grounds(["guess", "sure", "novelty", "second"], [], [], ["System 1"], 0, [])


def test_the_slow_path_is_judged_and_each_refusal_is_a_safeguard():
    app, topic = desk(slow=Slow("fraud", "loan"))
    topic.require(not_fraud)
    found = grounds(app, "topic", {"sure": 0.6})
    assert (found.computed, found.judged, found.deterministic) == (["not_fraud"], ["System 1", "the slow path"], 0.333)
    assert [line.partition(" (")[0] for line in found.safeguards] == [
        "System 1's proposal 'card' was not let through alone",
        "an answer of the slow path was refused",
    ]
