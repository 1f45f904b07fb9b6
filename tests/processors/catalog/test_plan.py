from datetime import timedelta

import pytest

from tests.processors.building import ORDER, Order, Outcome, declared, outcome_of, part, shop
from vouchline import App, CatalogError

RULE = "\n@outcome.rule\ndef always(): return 'refund'"
SMALL = "@app.check\ndef small(amount): return True\n"

MISTAKES = {
    "unknown fact": ("@app.fact\ndef tax(amuont): ...", "tax reads amuont.*did you mean amount"),
    "unknown fact in a hard check": ("@outcome.require\ndef adult(years): ...", "adult reads years"),
    "unknown fact in an otherwise": (
        "def pick(years): ...\n@outcome.require(otherwise=pick)\ndef adult(age): ...",
        "pick reads years",
    ),
    "misspelt fact with a default": ("@app.fact\ndef tax(amounts=0): ...", "tax reads amounts"),
    "field of another type": ("@app.fact\ndef tax(amount: str): ...", "tax takes amount: str.* of type int"),
    "fact of another type": (
        "@app.fact\ndef tax() -> float: ...\n@app.check\ndef low(tax: int): ...",
        "low takes tax: int.* of type float",
    ),
    "check that is no bool": ("@app.check\ndef low() -> int: ...", "low returns int"),
    "unresolved hint": ("@app.fact\ndef tax(amount: 'Money'): ...", "tax.*Money"),
    "cycle": ("@app.fact\ndef a(b): ...\n@app.fact\ndef b(a): ...", "cycle: (a reads b reads a|b reads a reads b)"),
    "reads itself": ("@app.fact\ndef a(a): ...", "cycle: a reads a"),
    "cycle through a fallback": (SMALL + "@app.fallback(small)\ndef b(small): ...", "cycle: .*b reads small"),
    "two of one name": (SMALL + "@app.fact\ndef small(): ...", "small is declared twice"),
    "one soft check twice": (SMALL + "app.check(small)", "small is declared twice"),
    "name of a field": ("@app.fact\ndef amount(): ...", "amount has the name of a field"),
    "two questions of one name": ("app.question('outcome', bool)", "outcome is declared twice"),
    "two rules": ("@outcome.rule\ndef first(): ...", "two rules: first and always"),
    "no rule": ("app.question('other', bool)", "other has no rule"),
    "required twice": (SMALL + "outcome.require(small)\noutcome.require(small)", "requires small twice"),
    "no name": ("app.fact(lambda amount: 1)", "write it with def"),
    "variadic": ("@app.fact\ndef tax(**facts): ...", r"tax takes \*\*facts"),
    "timeout": ("@app.fact(timeout=0)\ndef tax(): ...", "tax: timeout must be"),
    "otherwise that is no option": ("@outcome.require(otherwise='no')\ndef adult(): ...", "of adult.*'no' is not"),
    "rule of another type": ("@app.question('q', bool).rule\ndef pick() -> str: ...", "pick returns str"),
    "rule with another option": (
        "@app.question('q', Literal['a']).rule\ndef pick() -> Literal['a', 'z']: ...",
        "pick returns Literal",
    ),
    "fallback of another type": (SMALL + "@app.fallback(small)\ndef guess() -> str: ...", "guess returns str"),
    "fallback of nothing": ("app.fallback('tax')", r"fallback\(tax\)"),
    "fallback of a hard check": (SMALL + "outcome.require(small)\napp.fallback(small)", r"fallback\(small\)"),
    "hard check that has a fallback": (
        SMALL + "@app.fallback(small)\ndef guess(): ...\noutcome.require(small)",
        "small has the fallback guess",
    ),
}


@pytest.mark.parametrize(("source", "message"), MISTAKES.values(), ids=MISTAKES)
def test_a_mistake_shows_before_any_event_and_is_named(source, message):
    with pytest.raises(CatalogError, match=message):
        _ = declared(source + RULE).version


def test_an_app_needs_a_question():
    with pytest.raises(CatalogError, match="no question"):
        App("shop", Order).decide(ORDER)


@pytest.mark.parametrize(
    ("reads", "route"),
    [
        ("age", "reader reads age"),
        ("decade", "reader reads decade reads age"),
        ("score", "reader reads score reads guess reads age"),
        ("ages", "reader reads ages reads age"),
    ],
)
@pytest.mark.parametrize("role", ["rule", "hard check", "otherwise"])
def test_no_route_leads_to_a_field_that_is_off_limits(role, reads, route):
    app = App("shop", Order, key="id")
    outcome = app.question("outcome", Outcome, off_limits=["age"])
    app.history("ages", of="age", within=timedelta(days=1))
    app.fact(part("decade", 3, ["age"]))
    app.fallback(app.fact(part("score", 1)))(part("guess", 1, ["age"]))
    reader = part("reader", True, [reads])
    outcome.rule(reader if role == "rule" else part("always", "refund"))
    outcome.require(otherwise=reader if role == "otherwise" else None)(
        reader if role == "hard check" else part("fine", True)
    )
    with pytest.raises(CatalogError, match=f"age is off limits to the question outcome, but {route}"):
        _ = app.version


def test_a_field_is_off_limits_only_to_the_question_that_says_so():
    app, outcome = shop(off_limits="age")
    outcome.rule(lambda amount: "refund")
    app.question("adult", bool).rule(lambda age: age >= 18)
    assert app.decide(ORDER)["adult"].value is True


def test_a_misspelt_off_limits_is_refused():
    app, outcome = shop(off_limits=["agee"])
    outcome.rule(lambda age: "refund")
    with pytest.raises(CatalogError, match="names agee"):
        _ = app.version


def test_a_parameter_with_a_default_that_names_no_fact_keeps_it():
    app, outcome = shop()
    outcome.rule(lambda ceiling=50, *, amount: "refund" if amount < ceiling else "decline")
    assert outcome_of(app).value == "refund"


def test_each_needed_part_runs_once_and_hard_checks_come_first():
    (app, outcome), calls = shop(), []
    for name, reads in {"root": [], "left": ["root"], "right": ["root"], "unused": ["root"]}.items():
        app.fact(part(name, 1, reads, calls))
    other, fine = app.question("other", bool), part("fine", True, ["right"], calls)
    outcome.require(other.require(fine))
    outcome.rule(part("first", "refund", ["left", "right"], calls))
    other.rule(part("second", True, ["left", "fine"], calls))
    app.decide(ORDER)
    assert calls[:4] == ["root", "right", "fine", "left"]
    assert sorted(calls[4:]) == ["first", "second"]


@pytest.mark.parametrize("result", [False, ValueError()])
def test_an_unmet_hard_check_spares_the_rule_of_its_question_only(result):
    (app, outcome), calls = shop(), []
    app.fact(part("dear", 1, calls=calls))
    outcome.require(otherwise="decline")(part("gate", result, calls=calls))
    outcome.rule(part("first", "refund", ["dear"], calls))
    app.question("other", bool).rule(part("second", True, calls=calls))
    assert app.decide(ORDER)["other"].value is True
    assert calls == ["gate", "second"]
