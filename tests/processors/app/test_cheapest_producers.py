import pytest

from tests.processors.building import declared, outcome_of, part, shop


def priced(costs, broken=()):
    """Two facts, each from a producer of its own or from one shared scan."""
    (app, outcome), calls = shop(), []

    def named(name, reads=()):
        return part(name, ValueError() if name in broken else 1, reads, calls)

    app.fact(cost=costs["scan"])(named("scan"))
    for fact in ("total", "date"):
        app.fact(cost=costs[fact])(named(fact))
        app.fallback(fact, cost=0.1)(named(f"{fact}_of_scan", ["scan"]))
    outcome.rule(part("rule", "refund", ["total", "date"]))
    assert app.decide({"id": "o", "amount": 1})["outcome"].value == "refund"
    ran = set(calls)
    outcome_of(app)
    return ran


@pytest.mark.parametrize(
    ("scan", "ran"), [(7, {"total", "date"}), (5, {"scan", "total_of_scan", "date_of_scan"})], ids=["apart", "shared"]
)
def test_a_shared_input_is_paid_for_once(scan, ran):
    assert priced({"scan": scan, "total": 3, "date": 3}) == ran


def test_the_dearer_producer_stands_in_when_the_cheaper_fails():
    assert priced({"scan": 1, "total": 3, "date": 3}, ["scan"]) == {"scan", "total", "date"}


def test_a_fact_keeps_its_type_and_one_that_only_a_limit_reads_is_planned_too():
    app = declared("""
        @app.fact(cost=10)
        def room() -> float:
            return 0.0

        @app.fallback(room, cost=1)
        def cheap_room() -> int:
            return 1

        @outcome.limit("refund", to="room").rule
        def always() -> str:
            return "refund"
    """)
    assert outcome_of(app).value == "refund"
