"""The planner against plain recursion, on random catalogs."""

from collections import Counter
from inspect import Parameter, Signature
from typing import NamedTuple

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.processors.building import ORDER, Order
from vouchline import App, CatalogError


class Fact(NamedTuple):
    reads: list[str]
    fails: bool
    recorded: bool
    fallback: list[str] | None
    """What its fallback reads, if it has one."""


class Asked(NamedTuple):
    reads: list[str]
    check: list[str]
    passes: bool


def some(names):
    return st.lists(st.sampled_from(["id", *names]), unique=True, max_size=3)


@st.composite
def catalogs(draw, cycles=False):
    names, facts = [f"f{number}" for number in range(draw(st.integers(1, 7)))], {}
    for number in draw(st.permutations(range(len(names)))):
        reads = some(names if cycles else names[:number])
        fails = st.sampled_from([False, False, False, True])
        facts[names[number]] = draw(st.builds(Fact, reads, fails, st.booleans(), st.none() | reads))
    asked = st.builds(Asked, some(names), some(names), st.sampled_from([True, True, False]))
    return facts, draw(st.lists(asked, min_size=1, max_size=3))


def term(name, arguments):
    """A result shows all that it was made of."""
    return f"{name}({','.join(arguments)})"


def build(facts, questions, calls):
    def part(name, reads, fails=False, result=None):
        def function(*arguments):
            calls[name] += 1
            if fails:
                raise OSError
            return term(name, arguments) if result is None else result

        function.__name__ = name
        function.__signature__ = Signature([Parameter(read, Parameter.POSITIONAL_ONLY) for read in reads])
        return function

    app = App("random", Order)
    for name, fact in facts.items():
        declared = app.fact(recorded=fact.recorded)(part(name, fact.reads, fact.fails))
        if fact.fallback is not None:
            app.fallback(declared)(part(f"spare_{name}", fact.fallback))
    for number, asked in enumerate(questions):
        question = app.question(f"q{number}", str)
        question.require(otherwise="no")(part(f"check{number}", asked.check, result=asked.passes))
        question.rule(part(f"rule{number}", asked.reads))
    return app


def reference(facts, questions):
    """Each question's status and value, and the parts that were called for them."""
    called = set()

    def call(name, reads, fails=False):
        if None in (arguments := [value(read) for read in reads]):
            return None
        called.add(name)
        return None if fails else term(name, arguments)

    def value(name):
        if (fact := facts.get(name)) is None:
            return ORDER[name]
        found = call(name, fact.reads, fact.fails)
        return found if found or fact.fallback is None else call(f"spare_{name}", fact.fallback)

    def answer(number, asked):
        if not call(f"check{number}", asked.check):
            return "abstain", None
        if not asked.passes:
            return "forced", "no"
        return ("ok", found) if (found := call(f"rule{number}", asked.reads)) else ("abstain", None)

    return [answer(*numbered) for numbered in enumerate(questions)], called


@settings(max_examples=80)
@given(catalogs())
def test_a_plan_gives_the_same_answers_and_calls_each_needed_part_once(catalog):
    app = build(*catalog, calls := Counter())
    decision, (answers, needed) = app.decide(ORDER), reference(*catalog)
    assert [(answer.status, answer.value) for answer in decision.answers.values()] == answers
    assert calls == Counter(needed)
    assert app.replay(decision.trace).ok


@settings(max_examples=30)
@given(catalogs(cycles=True))
def test_a_catalog_is_refused_just_when_a_fact_rests_on_itself(catalog):
    facts, app = catalog[0], build(*catalog, Counter())

    def loops(name, path=()):
        reads = [*facts[name].reads, *(facts[name].fallback or ())] if name in facts else ()
        return name in path or any(loops(read, (*path, name)) for read in reads)

    if any(map(loops, facts)):
        with pytest.raises(CatalogError, match="cycle"):
            app.decide(ORDER)
    else:
        assert app.decide(ORDER).answers
