"""A scripted model that writes programs, and a small problem for it."""

import json

from tests.llm_server import in_turn, says

APART, NOT_RED, BLUE = "Ann and Bob wear different colours", "Ann does not wear red", "Bob wears blue"
HATS = f"Ann and Bob each wear red or blue. {APART}. {NOT_RED}."
SETUP = "variable(ann; bob). domain(V, (red; blue)) :- variable(V)."
CODE = {APART: ":- assign(ann, C), assign(bob, C).", NOT_RED: ":- assign(ann, red).", BLUE: ":- assign(bob, red)."}
ANSWER = {"ann": "blue", "bob": "red"}


def program(changed=None, quotes=(APART, NOT_RED), setup=SETUP, objective=""):
    codes = {quote: CODE[quote] for quote in quotes} | (changed or {})
    constraints = [{"quote": quote, "code": code} for quote, code in codes.items()]
    return {"setup": setup, "constraints": constraints, "objective": objective}


def step(request):
    return "write" if request.input("analysis") else "judge" if "better_tool" in request.prompt else "analyse"


def writes(*programs, requirements=(APART, NOT_RED), goal="", judge=lambda problem: {}):
    """A script that gives each program once, and the last from then on."""
    following = in_turn(*programs)

    def script(request):
        if step(request) == "judge":
            judged = {"suitable": True, "better_tool": "", "questions": []} | judge(request.input("problem"))
            return says(json.dumps(judged))
        if step(request) == "analyse":
            return says(json.dumps({"variables": "a colour each", "requirements": requirements, "goal": goal}))
        return says(json.dumps(following(request)))

    return script


def told(server):
    """What the model was told of each failure."""
    return [request.input("failed") for request in server.requests if step(request) == "write"][1:]
