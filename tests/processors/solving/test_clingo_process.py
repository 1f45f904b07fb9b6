"""One program: what is refused, what is read from it, and its conflicts."""

import itertools
import random

import pytest

from vouchline.processors.solving import clingo_process, sandbox

PICK = "{ assign(x, 1..3) } = 1.\n"
PIGEONS = "{ assign(P, 1..13) } = 1 :- P = 1..14.\n"


def job(code, **more):
    return {"pieces": [{"code": code}], "data": {}, "decides": ["assign", 2], "unique": False, "seconds": 10} | more


@pytest.mark.parametrize(
    ("line", "kind", "detail"),
    [
        ("\0 :- assign(x, _).", "syntax", "NUL"),
        ("#program other. :- assign(x, _).", "syntax", "only rules"),
        (":- assign(x, X), X = @f(1).", "syntax", "@functions"),
        (":- assign(x, X), X ≠ 1.", "syntax", "only ASCII"),
        (":- assign(x, X), X < 3000000000.", "syntax", "numbers end"),
        (":- assign(x, X), X < 0xFFFFFFFF.", "syntax", "numbers end"),
        ("#script (python)\npass\n#end.", "syntax", "no script"),
        ("__vouchline(0).", "syntax", "reserved"),
        (":- asign(x, 1).", "undefined", "asign"),
        (":- assign(x, X), X / 0 = 1.", "undefined", "operation undefined"),
    ],
)
def test_what_would_silently_drop_a_constraint_is_refused_with_its_line(line, kind, detail):
    found, sentence = clingo_process.run(job(PICK + line))["failure"]
    assert (found, sentence.startswith("line 2"), detail in sentence) == (kind, True, True)


def test_a_program_can_include_no_file(tmp_path):
    (tmp_path / "more.lp").write_text("assign(y, private).")
    assert "can read no file" in clingo_process.run(job(f'{PICK}#include "{tmp_path}/more.lp".'))["failure"][1]


def test_the_child_could_open_no_file_even_if_an_include_got_through(tmp_path, monkeypatch):
    (tmp_path / "more.lp").write_text("assign(y, private).")
    unguarded = "from vouchline.processors.solving import program; program._IN_CODE.clear(); import runpy; "
    start = f"{unguarded}runpy.run_module({clingo_process.__name__!r}, run_name='__main__')"
    monkeypatch.setattr(sandbox, "_COMMAND", [sandbox._COMMAND[0], "-c", start])
    assert "could not be opened" in sandbox.run(job(f'{PICK}#include "{tmp_path}/more.lp".'))["failure"][1]


def test_show_cannot_forge_a_decision():
    assert clingo_process.run(job("assign(x, 1). #show. #show assign(x, 2)."))["assignment"] == {"x": 1}


@pytest.mark.parametrize(
    "code",
    ["p((-2147483647-1)/(-1)).", f"p({'f(' * 100_000}1{')' * 100_000}).", "p(0). p(X + 1) :- p(X).", "p. " * 200_000],
    ids=["overflow", "deep", "endless", "long"],
)
def test_a_program_that_kills_or_outlasts_the_solver_is_over_its_limit(code):
    assert sandbox.run(job(PICK + code, seconds=0.2))["failure"][0] == "over limit"


def test_a_search_that_runs_out_of_time_is_neither_a_syntax_error_nor_infeasible():
    outcome = clingo_process.run(job(PIGEONS + ":- assign(P, H), assign(Q, H), P < Q.", seconds=0.2))
    assert outcome == {"failure": ("over limit", "the search did not end in 0.2 s")}


def test_an_optimum_that_is_not_proved_says_so():
    outcome = clingo_process.run(job(PIGEONS + "#minimize { 1,P,Q : assign(P, H), assign(Q, H), P < Q }.", seconds=0.2))
    pairs = sum(a == b for a, b in itertools.combinations(outcome["assignment"].values(), 2))
    assert (outcome["status"], outcome["cost"], outcome["optimal"]) == ("solved", [pairs], False)


@pytest.mark.parametrize(
    ("code", "detail"),
    [
        ("assign(x, 1..2).", "x has 2 values"),
        ("variable(x; y). assign(x, 1).", "y has 0 values"),
        ("domain(x, 1). assign(x, 2).", "not in its domain"),
        ("{ domain(x, 1..2) } = 1. :- domain(x, 2). assign(x, 2).", "not in its domain"),
        ('assign(x, 1). assign("x", 2).', "quotation marks"),
    ],
)
def test_each_variable_has_one_value_of_its_domain(code, detail):
    kind, sentence = clingo_process.run(job(code))["failure"]
    assert (kind, detail in sentence) == ("not one value", True)


@pytest.mark.parametrize(
    ("more", "status"),
    [
        ("", "ambiguous"),
        (":- assign(x, 2..3). { aside }.", "solved"),
        ("#minimize { X : assign(x, X) }.", "solved"),
        ("#minimize { 1 : assign(x, 3) }.", "ambiguous"),
        ("#maximize { 1@2 : assign(x, 1..2); X@1 : assign(x, X) }.", "solved"),
    ],
)
def test_a_solution_is_ambiguous_if_another_decides_otherwise_at_no_more_cost(more, status):
    assert clingo_process.run(job(PICK + more, unique=True))["status"] == status


def test_a_program_may_have_a_bom_crlf_and_any_words_in_comments_and_strings():
    code = (
        f'\ufeff{PICK}name("Zoë ≠").\n% x ≥ 3, für Zoë\n:- assign(x, 1).\n:- assign(x, 2).\n\n:- assign(x, 3). % 三\n'
    )
    core = clingo_process.run(job(code.replace("\n", "\r\n")))["core"]
    assert [(one["line"], one["words"]) for one in core] == [(4, "x ≥ 3, für Zoë"), (5, ""), (7, "三")]


@pytest.mark.parametrize(
    ("code", "lines"),
    [
        (f"{PICK}{{ assign(y, 1..2) }} = 1.\n2 {{ assign(x, 1..3) }}.\n:- assign(y, 1).", [1, 3]),
        (f"{PICK}{{ assign(y, S) : shape(S) }} = 1.", [2]),
        (f"{PICK}odd :- not odd.", []),
    ],
    ids=["bounds", "undefined", "paradox"],
)
def test_a_conflict_that_needs_no_constraint_is_among_the_bounds_of_choices(code, lines):
    outcome = clingo_process.run(job(code))
    assert [one["line"] for one in outcome["core"]] == lines
    assert ("failure" in outcome) == ("shape" in code)
    assert clingo_process.run(job(code, stored=outcome | {"rows": [], "assignment": {}})) == {"confirmed": True}


# Each is a way in which models write a constraint on A and B, beside its meaning.
FORMS = [
    (":- BODY, A = B.", lambda a, b: a != b),
    ("A < B :- BODY.", lambda a, b: a < b),
    ("not A = B + 1 :- BODY.", lambda a, b: a != b + 1),
    ("{ A = 1; B = 2 } = 1 :- BODY.", lambda a, b: (a == 1) != (b == 2)),
    ("A = 3; B = 1 :- BODY.", lambda a, b: a == 3 or b == 1),
    ("1 < A + B < 5 :- BODY.", lambda a, b: a + b < 5),
]


@pytest.mark.parametrize("seed", range(60))
def test_verdicts_and_minimal_cores_agree_with_brute_force(seed):
    rng = random.Random(seed)
    drawn = [(*rng.choice(FORMS), rng.randrange(5), rng.randrange(5)) for _ in range(rng.randint(2, 12))]
    lines = [form.replace("BODY", f"assign({v}, A), assign({w}, B)") for form, _, v, w in drawn]

    def solutions(some):
        every = itertools.product((1, 2, 3), repeat=5)
        return [values for values in every if all(holds(values[v], values[w]) for _, holds, v, w in some)]

    outcome = clingo_process.run(job("\n".join([*lines, "{ assign(V, 1..3) } = 1 :- V = 0..4."])))
    if outcome["status"] == "solved":
        assert tuple(value for _, value in outcome["rows"]) in solutions(drawn)
    else:
        core = [drawn[one["line"] - 1] for one in outcome["core"]]
        assert outcome["minimal"]
        assert not solutions(core)
        assert all(map(solutions, itertools.combinations(core, len(core) - 1)))
