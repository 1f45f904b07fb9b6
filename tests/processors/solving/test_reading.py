"""How a solution reads: its comments, its score and its order; and the settings that a problem chooses."""

import pytest

from tests.processors.solving.understaffed import job
from tests.processors.solving.writer import HATS, program, writes
from vouchline import App, Solution, solve
from vouchline.processors.app.app import compiled
from vouchline.processors.solving import clingo_process, sandbox
from vouchline.processors.solving.commentary import commentary
from vouchline.processors.solving.examples import EXAMPLES
from vouchline.sinks.render.solution import lines, page, score
from vouchline.sinks.render.solution_order import in_order, ordered
from vouchline.solver import Problem, app, row_of, solver, solver_of, writer

pytestmark = pytest.mark.usefixtures("in_process")

PICK = "{ assign(x, 1..2) } = 1."
ONE, TWO = ":- assign(x, 1).", ":- assign(x, 2)."


def commented(code):
    found = solve(program=code)
    return found, commentary(solver_of(compiled(app)), row_of({"program": code}), found)


@pytest.mark.parametrize(
    ("code", "core"),
    [
        (f"% x takes one value\n{PICK}\n{ONE}\n{TWO}", [(3, ""), (4, "")]),
        (f"{PICK}\n% not one\n{ONE}\n{TWO}", [(3, "not one"), (4, "")]),
        (f"{PICK} % one value\n{ONE} % not one\n{TWO}", [(2, "not one"), (3, "")]),
        (f"{PICK}\n% Limits\n{ONE} % not one\n{TWO}", [(3, "not one"), (4, "")]),
        (f"{PICK} {ONE} {TWO} % not two", [(1, ""), (1, "not two")]),
        (f"{PICK}\n:- assign(x,\n  1). % not one\n{TWO}", [(2, "not one"), (4, "")]),
        (f"{PICK}\n% ----\n% It is\n% not one\n{ONE}\n% far above\n\n{TWO}", [(5, "It is not one"), (8, "")]),
        (f"{PICK}\n% not three\n% :- assign(x, 3).\n{ONE}\n%* not two *% {TWO}", [(4, ""), (5, "not two")]),
    ],
)
def test_each_constraint_of_a_conflict_has_its_own_comment_or_none_and_its_line(code, core):
    found = solve(program=code)
    assert [(one.line, one.words) for one in found.core] == core
    assert all(f"line {line}" in "\n".join(lines(found)) for line, _ in core)


def test_a_conflict_that_the_release_stored_under_another_rules_comment_is_still_confirmed():
    code = f"% x takes one value\n{PICK}\n{ONE}\n{TWO}"
    stored = solve(program=code).model_dump()
    for words, is_confirmed in ("x takes one value", True), ("something else", False):
        stored["core"][0]["words"] = words
        assert clingo_process.run(job(code, stored=stored)) == {"confirmed": is_confirmed}


@pytest.mark.parametrize(
    ("objective", "words"),
    [
        ("#maximize { X : assign(x, X) }.", "a maximum of 12"),
        ("#maximise { -X : assign(x, X) }.", "a maximum of -3"),
        ("#minimize { -X : assign(x, X) }. % not #maximize", "a cost of -12"),
        (":~ assign(x, X). [X]", "a cost of 3"),
        (
            "#maximize { 2 * X, a : assign(x, X) }.#minimize{X, b : assign(x, X) }.",
            "a net maximum of 12 (24 less a cost of 12)",
        ),
        (
            "#const top = 5.\n#minimize { Y@1 : assign(y, Y) }.\n#maximize { X@top : assign(x, X); 7@0 : #true }.",
            "a maximum of 12 at priority 5, then a cost of 1 at priority 1, then a maximum of 7 at priority 0",
        ),
    ],
)
def test_an_optimum_reads_as_its_program_states_it(objective, words):
    found, said = commented(f'name("Zoë"). {{ assign(x, 3..12) }} = 1. {{ assign(y, 1..2) }} = 1. {objective}')
    assert score(found, said) == f"{words}, proved optimal"
    assert "maximum" not in score(found.model_copy(update={"optimal": False}), said)


def test_a_small_conflict_is_shown_with_its_count_where_that_says_something():
    roster = "day(1..5). nurse(a; b).\n{ assign(D, N) : nurse(N) } = 1 :- day(D).\n:- nurse(N), 3 { assign(D, N) }."
    found, said = commented(roster)
    assert (found.message, found.minimal) == ("", True)
    assert "5 days each need 1, which makes 5 (line 2); 2 nurses may take at most 2 each" in said.counting
    assert commented(f"{PICK} {ONE} {TWO}")[1].counting == ""


def test_names_are_in_the_order_of_their_numbers_and_of_the_week():
    assert ordered(["day10", "Day2", 10, -2, "day1", 9]) == [-2, 9, 10, "day1", "Day2", "day10"]
    assert ordered([["fri", 1], ["mon", 2], ["mon", 1]]) == [["mon", 1], ["mon", 2], ["fri", 1]]
    found = in_order(solve(program="assign((w10, d2), a; (w2, d10), b; (w10, d1), c)."))
    assert [line.split() for line in lines(found)][1:] == [["d1", "d2", "d10"], ["w2", "b"], ["w10", "c", "a"]]


def test_a_drawing_has_whole_names():
    found = solve(program="assign(queensland, 1; new_south_wales, 2). edge(queensland, new_south_wales).")
    assert ">new_south_wales</text>" in page(found)


def test_each_example_program_is_solved_or_refuted():
    statuses = {one.name: solve(program=one.program, seconds=60).status for one in EXAMPLES if one.program}
    assert {name for name, status in statuses.items() if status != "solved"} == {"understaffed", "meetings"}
    assert "error" not in statuses.values()


def test_a_problem_chooses_its_result_and_time_and_replays(monkeypatch):
    jobs, run = [], sandbox.run
    monkeypatch.setattr(sandbox, "run", lambda one: jobs.append(one) or run(one))
    decision = app.decide({"id": "own", "program": "% vouchline: decides=pick/1 seconds=45\npick(a)."})
    assert (decision["solution"].value.rows, jobs[0]["seconds"]) == ([["a"]], 45)
    assert app.replay(decision.trace).status == "ok"


@pytest.mark.parametrize(
    ("options", "line", "complaint"),
    [({}, "seconds=121", "up to 120 s"), ({"seconds": 2}, "seconds=3", "up to 2 s"), ({}, "second=3", "no setting")],
)
def test_a_setting_past_the_apps_limit_or_misspelt_is_refused(options, line, complaint):
    answer = solver(**options).decide({"id": "1", "program": f"assign(x, 1).\n% vouchline: {line}"})["solution"]
    assert (answer.status, complaint in answer.reasons[-1]) == ("abstain", True)


def test_to_an_app_that_allows_no_settings_the_line_is_a_comment():
    own = App("own", Problem)
    own.question("plan", Solution).solve(program="program")
    decision = own.decide({"id": "1", "program": "assign(x, 1). pick(a).\n% vouchline: decides=pick/1"})
    assert decision["plan"].value.assignment == {"x": 1}


def test_a_model_is_not_shown_the_settings(server):
    server.script = writes(program())
    assert solve(HATS, llm=writer("any", server.url), seconds=30).status == "solved"
    assert {request.input("problem") for request in server.requests} == {HATS}
