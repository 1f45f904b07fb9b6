"""The counting argument: where it is found, how it reads, that it is sound, and that replay checks it."""

import json
import random
from pathlib import Path

import clingo
import pytest

from tests.processors.solving.understaffed import FIVE_EACH, PROGRAMS, job, too_small
from tests.processors.solving.writer import told, writes
from vouchline import Solution, solve
from vouchline.processors.solving import clingo_process, sandbox
from vouchline.processors.solving.counting.proof import Counting
from vouchline.solver import solver, writer

STORED = json.loads((Path(__file__).parents[2] / "fixtures" / "counting-1.json").read_text())
ROSTER = too_small("a count in a constraint")
SHIFTS, NURSES = "21 shifts each need 1, which makes 21", "4 nurses may take at most 5 each, which makes 20"
WORDS = dict.fromkeys(FIVE_EACH, (SHIFTS, NURSES)) | {
    "days worked": ("21 day-kind pairs each need 1", NURSES),
    "two on each shift": ("21 shifts each need 2, which makes 42", "at most 10 each, which makes 40"),
    "equal hours": ("counted as 8, which makes 168", "at most 40 each (no choice comes nearer to the limit)"),
    "unequal hours": ("counted as 8 to 12, which makes 196", "at most 48 each, which makes 192"),
    "contracts": (SHIFTS, "at most 3 to 8 each, which makes 20"),
    "a minimum for each": ("4 nurses each need 6, which makes 24", "21 shifts may take at most 1 each"),
    "pigeons": ("14 pigeons each need 1", "13 holes may take at most 1 each"),
    "no three": ("15 guests each need 1", "7 tables may take at most 2 each"),
    "rooms and slots": ("13 talks each need 1", "12 room-slot pairs may take at most 1 each"),
    "meetings that overlap": ("12 meetings (", "11 rooms may take at most 1 each"),
    "a room and a slot, chosen apart": ("7 talks each need 1", "6 room-slot pairs may take at most 1 each"),
    "bins": ("which makes 125", "6 bins may take at most 20 each, which makes 120"),
    "large items": ("13 items each need 1", "6 bins may take at most 2 of the larger ones each"),
}


def confirms(code, stored):
    return clingo_process.run(job(code, stored=stored | {"rows": [], "assignment": {}}))["confirmed"]


@pytest.mark.parametrize("name", PROGRAMS)
def test_too_little_room_is_counted_however_it_is_written(name):
    found = clingo_process.run(job(too_small(name), task="count"))
    assert found["status"] == "infeasible"
    assert [words for words in WORDS.get(name, ()) if words not in found["message"]] == []


CHOICE = "nurse(ann; bob). shift(1..5). { works(S, N) : nurse(N) } = 1 :- shift(S).\n"
PRICED = "item(a, 30, 5; b, 40, 6; c, 50, 9). { take(I) } :- item(I, _, _).\n"


@pytest.mark.parametrize(
    ("code", "words"),
    [
        (
            CHOICE + "works(0, N) :- nurse(N). :- nurse(N), #count { S : works(S, N) } > 3.",
            "2 nurses may take at most 2 each, which makes 4",
        ),
        (CHOICE + ":- nurse(N), #sum { 8, S : works(S, N) } < 17.", "each need 24 (no choice comes nearer"),
        (CHOICE + ":- nurse(N), #sum { 8, S : works(S, N) } < 24.", "each need 24, which"),
        (
            PRICED + ":- #sum { C : take(I), item(I, C, _) } > 60.\n:- #sum { V : take(I), item(I, _, V) } < 15.",
            "the bounds of lines 2 and 3 ask for more than any choice can give",
        ),
    ],
    ids=["a shift that is a fact", "a need that is rounded", "one that is not", "prices against values"],
)
def test_the_figures_are_those_that_the_program_leaves_to_choose(code, words):
    assert words in clingo_process.run(job(code, task="count"))["message"]


@pytest.mark.parametrize("stored", STORED, ids=range(len(STORED)))
def test_a_stored_proof_is_confirmed(stored):
    assert confirms(stored["program"], stored)


def test_a_proof_is_refused_for_a_program_with_room_or_with_a_part_changed():
    stored = STORED[0]
    shifts, nurses = stored["core"]
    key = next(iter(nurses["proof"]))
    roomy = nurses | {"code": nurses["code"].replace("5", "6")}
    assert not confirms(stored["program"].replace("> 5", "> 6"), stored | {"core": [shifts, roomy]})
    for core in (
        [shifts],
        [shifts | {"proof": shifts["proof"] | nurses["proof"]}],
        [shifts, nurses | {"words": "another rule"}],
        [shifts, nurses | {"proof": nurses["proof"] | {key: 2}}],
        [shifts, nurses | {"proof": nurses["proof"] | {key: -1}}],
    ):
        assert not confirms(stored["program"], stored | {"core": core})


def test_the_argument_names_the_few_that_are_short_and_leaves_out_rules_that_it_does_not_need():
    code = f"{too_small('contracts').replace('di, 5', 'di, 21')}\n:- works(S, N), S > 13, N > bob.\n:- works(1, di)."
    found = clingo_process.run(job(code, task="count"))
    assert [one["line"] for one in found["core"]] == [2, 4, 5]
    assert "8 shifts (14, 15, 16, 17, 18, 19, 20, 21) each need 1" in found["message"]
    assert "2 nurses (ann, bob) may take at most 3 to 4 each, which makes 7" in found["message"]


def test_in_the_sandbox_an_understaffed_roster_is_answered_and_replays():
    app = solver(seconds=60)
    decision = app.decide({"id": "1", "program": ROSTER})
    found = decision["solution"].value
    assert (found.status, found.minimal, [one.line for one in found.core]) == ("infeasible", False, [2, 3])
    assert found.message.startswith(f"{SHIFTS} (line 2); {NURSES} (line 3).")
    assert app.replay(decision.trace).status == "ok"
    assert Solution.model_validate_json(found.model_dump_json()) == found


def test_a_hard_search_with_no_counting_argument_goes_on_to_its_end(in_process, monkeypatch):
    monkeypatch.setattr(sandbox, "_PATIENCE", 1)
    monkeypatch.setattr(Counting, "prove", lambda *_, **__: None)
    found = solve(program=too_small("pigeons").replace("14", "8").replace("13", "7"), decides="in/2", seconds=60)
    assert (found.status, found.minimal, found.message) == ("infeasible", True, "")


def test_a_model_is_told_the_argument_and_its_repeated_program_is_the_answer(in_process, server, monkeypatch):
    monkeypatch.setattr(sandbox, "_PATIENCE", 1)
    quote = "at most 5 each"
    setup = "nurse(a; b; c; d). shift(1..21). variable(S) :- shift(S). domain(S, N) :- shift(S), nurse(N)."
    limit = {"quote": quote, "code": ":- nurse(N), #count { S : assign(S, N) } > 5."}
    server.script = writes({"setup": setup, "constraints": [limit], "objective": ""}, requirements=[quote])
    found = solve(f"4 nurses take 21 shifts, {quote}.", llm=writer("any", server.url), seconds=60)
    assert (found.status, SHIFTS in found.message, NURSES in found.message) == ("infeasible", True, True)
    (feedback,) = told(server)
    assert (NURSES in feedback["counting"], "proof" in json.dumps(feedback)) == (True, False)


def random_program(rng):
    """A small program of choices, helpers that may be recursive, and constraints, with aggregates of every kind."""
    atoms = [f"p({number})" for number in range(rng.randint(3, 7))]
    helpers = ["h(1)", "h(2)", "h(3)"]

    def literal():
        return rng.choice(["", "", "", "", "not ", "not not "]) + rng.choice(atoms * 2 + helpers)

    def some(make, least, most):
        return [make() for _ in range(rng.randint(least, most))]

    def bound():
        return f"{rng.choice(['<', '<=', '>', '>', '>=', '=', '!='])} {rng.randint(0, 5)}"

    def aggregate():
        weights = rng.choice([[1], [1], [2, 4], [1, 2, 3], [-2, -1, 1, 3]])
        elements = some(lambda: f"{rng.choice(weights)}, {rng.randrange(9)} : {', '.join(some(literal, 1, 2))}", 2, 6)
        return f"{rng.choice(['#sum', '#sum', '#count', '#count', '#sum+', '#max'])} {{ {'; '.join(elements)} }}"

    def body():
        kinds = [
            lambda: some(literal, 2, 3),
            lambda: rng.sample(atoms, rng.choice([2, 2, 3])),
            lambda: [f"{rng.choice(['', 'not '])}{aggregate()} {bound()}", *some(literal, 0, 1)],
            lambda: [f"N = {aggregate()}", f"N {bound()}", *some(literal, 0, 1)],
        ]
        return "; ".join(rng.choice(kinds)())

    def chosen():
        return rng.sample(atoms, rng.randint(2, len(atoms)))

    def weighed():
        return "; ".join(f"{rng.randint(1, 4)}, {atom} : {atom}" for atom in chosen())

    statements = [
        *[lambda: f":- {body()}."] * 4,
        lambda: f"{{ {'; '.join(chosen())} }} {bound()} :- {'; '.join(some(literal, 0, 1)) or '#true'}.",
        lambda: f"#sum {{ {weighed()} }} {bound()}.",
        lambda: f"{'; '.join(chosen())} :- {literal()}.",
        lambda: f"{rng.choice(atoms + helpers)} :- {body()}.",
        lambda: " ".join(f"h(1) :- {atom}." for atom in chosen()),
        lambda: f":- p(A), p(B), A < B, B < A + {rng.randint(2, 7)}.",
        lambda: f":- p(A), p(B), p(C), A < B, B < C, C < {rng.randint(3, 7)}.",
        lambda: f":- p(A), A < {rng.randint(2, 7)}, #count {{ B : p(B) }} > {rng.randint(1, 3)}.",
        lambda: f"#external {rng.choice(helpers)}. [free]",
    ]
    free = f"{{ {'; '.join(atoms[rng.randrange(2) :])} }}."
    return "\n".join([free, *(f"{one} :- {body()}." for one in helpers), *some(lambda: rng.choice(statements)(), 1, 6)])


def random_timetable(rng):
    """Talks that each choose a room and a slot, of which most pairs may not share both."""
    talks = rng.randint(2, 5)
    clashes = [f"clash({a}, {b})." for a in range(talks) for b in range(a) if rng.random() < 0.95]
    choices = [f"{rng.choice('1110')} {{ {name}(T, 1..2) }} 1 :- T = 0..{talks - 1}." for name in ("in", "on")]
    shared = rng.choice(["in(A, R), on(A, S), in(B, R), on(B, S)", "at(A, R, S), at(B, R, S)"])
    return "\n".join([*clashes, *choices, "at(T, R, S) :- in(T, R), on(T, S).", f":- clash(A, B), {shared}."])


def answer_sets(code):
    """Some of them, by clingo alone, from the program as it is written."""
    control = clingo.Control(["24"], logger=lambda *_: None)
    control.add(code)
    control.ground()
    with control.solve(yield_=True) as models:
        return [set(map(str, model.symbols(atoms=True))) for model in models]


def total(terms, gates, true):
    return sum(
        weight * (total(gates[name].terms, gates, true) >= gates[name].least if name in gates else name in true)
        for name, weight in terms
    )


def check_program(code):
    """Every answer set meets every inequality, and only a program with none is refuted. Returns whether it was."""
    parsed = clingo_process.JobSolver(job(code))
    counting = Counting(parsed.program, parsed._ground)
    circuit, models = counting._circuit, answer_sets(code)
    for one in counting._inequalities:
        if not any(name.startswith("?") for name in circuit.atoms_under(name for name, _ in one.terms)):
            assert all(total(one.terms, circuit.gates, model) <= one.most for model in models), code
    found = counting.prove()
    assert not (found and models), code
    assert not found or counting.confirms(found["core"])
    return bool(found)


@pytest.mark.parametrize(("make", "seeds"), [(random_program, 80), (random_timetable, 20)])
def test_no_program_that_clingo_solves_is_called_impossible(make, seeds):
    assert sum(check_program(make(random.Random(seed))) for seed in range(seeds)) > 0


@pytest.mark.parametrize("name", ["a helper for the hours", "days worked", "no three", "large items", "contracts"])
def test_with_just_enough_room_nothing_is_proved(name):
    code, _, room = PROGRAMS[name]
    assert clingo_process.run(job(code.replace("ROOM", str(room)), task="count")) == {}
