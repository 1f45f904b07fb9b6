"""An app's own program, its event's data, and replay."""

import json
from typing import Any

import pytest
from pydantic import BaseModel

from tests.processors.audit.tampering import edit
from tests.processors.solving.writer import HATS, program, writes
from vouchline import App, Solution
from vouchline.processors.audit.verify import read_chain
from vouchline.processors.solving import sandbox
from vouchline.schemas.errors import CatalogError
from vouchline.solver import solver, writer

pytestmark = pytest.mark.usefixtures("in_process")

RULES = """{ works(N, D) : nurses(N) } = 1 :- D = 1..days.
#const days = 2.
:- works(N, D), away(N, D). % nobody works when away
:- works(N, 1), works(N, 2). % nobody works twice
:- works(N, D), D > 1, nurses(N), not works(_, 1). % the first day is staffed
#minimize { 5 : works("bob", 1); 2 : works("ann", 1) }."""


class Away(BaseModel):
    nurse: str
    day: int


class Week(BaseModel):
    nurses: list[Any] = ["ann", "bob"]
    away: list[Away] = []


def rota(rules=RULES, **options):
    app = App("rota", Week)
    app.question("rota", Solution).solve(rules=rules, **{"data": ["nurses", "away"], "decides": "works/2"} | options)
    return app


def away(*pairs):
    return {"away": [{"nurse": nurse, "day": day} for nurse, day in pairs]}


def test_own_rules_decide_any_predicate_with_no_model():
    free, bound = (rota().decide(event)["rota"].value for event in ({}, away(("ann", 1))))
    assert (free.rows, free.cost, free.optimal) == ([["ann", 1], ["bob", 2]], [2], True)
    assert (bound.rows, bound.cost) == ([["ann", 2], ["bob", 1]], [5])


def test_a_conflict_names_the_rules_comment_and_the_data():
    (one,) = rota().decide(away(("ann", 1), ("bob", 1)))["rota"].value.core
    assert (one.words, one.line) == ("nobody works when away", 3)
    assert sorted(one.instances) == ['D=1, N="ann"', 'D=1, N="bob"']


@pytest.mark.parametrize("name", ['x"). works("eve", 1). %', '#include "x".', "a\\\nb", "Zoë ≠ 李", "X", "%*", ""])
def test_text_in_an_event_stays_text(name):
    app = rota()
    decision = app.decide({"nurses": ["ann", name]})
    assert sorted(decision["rota"].value.rows, key=lambda row: row[1]) == [[name, 1], ["ann", 2]]
    assert app.replay(decision.trace).status == "ok"


@pytest.mark.parametrize("value", [3_000_000_000, 1.5, "a\0b"])
def test_a_value_that_clingo_would_change_is_refused(value):
    answer = rota().decide({"nurses": ["ann", value]})["rota"]
    assert (answer.value, "clingo takes text" in answer.reasons[-1]) == (None, True)


@pytest.mark.parametrize("typo", ["away(N)", "not awya(N, D)"])
def test_a_rule_that_misreads_the_data_decides_nothing(typo):
    answer = rota(RULES.replace("away(N, D)", typo)).decide(away(("ann", 1)))["rota"]
    assert (answer.value, "undefined" in answer.reasons[-1]) == (None, True)


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ({"rules": "a.\nb c."}, "line 2"),
        ({"decides": "works"}, "arity"),
        ({"data": []}, "reads nothing"),
        ({"seconds": 0}, "seconds="),
    ],
)
def test_a_wrong_declaration_is_refused_at_once(options, complaint):
    with pytest.raises(CatalogError, match=complaint):
        rota(**options)


def forged(decision, **fields):
    """Every stage that holds the solution gets the same lie, and the hashes are made to fit."""
    trace = decision.trace
    (rounds,) = next(e for e in read_chain(trace) if e.link.stage == "repair").values()["rounds"].values()
    true = rounds[-1]["proposal"]["value"]
    old, new = (json.dumps(value, separators=(",", ":")).encode() for value in (true, true | fields))
    for stage in ("repair", "dispatch"):
        edit(trace, stage, old, new, rehash=True)
    return trace


TWICE = {"words": "nobody works twice", "code": ":- works(N,1); works(N,2).", "line": 4, "trusted": True}
AWAY = {"words": "nobody works when away", "code": ":- works(N,D); away(N,D).", "line": 3, "trusted": True}
TWICE, AWAY = (one | {"instances": []} for one in (TWICE, AWAY))
NOBODY, ANN = away(("ann", 1), ("bob", 1)), away(("ann", 1))


@pytest.mark.parametrize(
    ("event", "fields", "status"),
    [
        ({}, {"rows": [["ann", 2], ["bob", 1]], "cost": [5], "optimal": False}, "ok"),  # true, though not the one found
        (NOBODY, {"core": [AWAY, TWICE], "minimal": False}, "ok"),
        (ANN, {"rows": [["ann", 1], ["bob", 2]]}, "altered"),
        (ANN, {"rows": [["ann", 2]]}, "altered"),
        (ANN, {"rows": [["ann", 2], ["bob", 1], ["eve", 1]]}, "altered"),
        (ANN, {"cost": [4]}, "altered"),
        (ANN, {"cost": [], "optimal": None}, "altered"),
        (ANN, {"status": "needs_info"}, "altered"),
        (ANN, {"status": "ambiguous"}, "altered"),
        (ANN, {"status": "infeasible", "rows": [], "core": [AWAY, TWICE]}, "altered"),
        (ANN, {"status": "infeasible", "rows": []}, "altered"),
        (NOBODY, {"core": [TWICE]}, "altered"),
        (NOBODY, {"core": [AWAY, TWICE]}, "altered"),
        (NOBODY, {"core": [AWAY | {"words": "the boss said so"}]}, "altered"),
    ],
)
def test_replay_checks_what_is_stored_and_looks_for_no_other(event, fields, status):
    app = rota()
    decision = app.decide(event)
    assert app.replay(decision.trace).status == "ok"
    assert app.replay(forged(decision, **fields)).status == status


def test_a_solver_that_runs_out_of_time_on_replay_does_not_make_the_trace_altered(monkeypatch):
    app = rota()
    trace = app.decide({"nurses": ["ann", "bob"]}).trace
    monkeypatch.setattr(sandbox, "run", lambda job: {"failure": ["over limit", "grounding did not end in 15 s"]})
    assert app.replay(trace).status == "unfinished"


@pytest.mark.parametrize("rows", [{}, {"rows": [["ann", "red"], ["bob", "blue"]]}])
def test_replay_of_a_models_program_asks_no_model_and_catches_a_forged_assignment(server, rows):
    server.script = writes(program({"Ann does not wear red": ":- assign(ann, _)."}), program())
    app = solver(writer("any", server.url))
    decision = app.decide({"id": "hats", "text": HATS})
    server.requests.clear()
    assert app.replay(decision.trace).status == "ok"
    assert app.replay(forged(decision, assignment={"ann": "red", "bob": "blue"}, **rows)).status == "altered"
    assert not server.requests
