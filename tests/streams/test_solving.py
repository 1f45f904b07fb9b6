"""Problems through Kafka."""

import json

import pytest

from tests.deployment import eventually, vouchline
from tests.llm_server import LLMServer
from tests.processors.solving.writer import ANSWER, HATS, NOT_RED, program, writes
from tests.serving.served_app import opened
from vouchline.schemas import avro
from vouchline.streams.kafka.connection import Connection
from vouchline.streams.kafka.reader import Reader

SOLVER = """
from vouchline.solver import solver, writer

app = solver(writer("any", URL), seconds=1, output="avro")
"""


@pytest.mark.soak
def test_a_batch_is_solved_whatever_some_of_its_programs_do(deploy, tmp_path):
    with LLMServer(writes(program(), judge=lambda text: {"questions": [] if NOT_RED in text else ["Who?"]})) as server:
        app = deploy(SOLVER.replace("URL", repr(server.url)), name="solver")
        app.run()
        programs = {"exploding": "p(0). p(X + 1) :- p(X).", "crashing": "p((-2147483647-1)/(-1))."}
        programs |= {"infeasible": "assign(x, 1). :- assign(x, 1).", **{f"fine{n}": f"assign(x, {n})." for n in (1, 2)}}
        app.produce(*({"id": name, "program": code} for name, code in programs.items()), partition=0)
        app.produce({"id": "hats", "text": HATS.removesuffix(f"{NOT_RED}.")}, key="hats")
        app.messages("decisions", 6)
        app.produce({"id": "more", "follows": "hats", "text": NOT_RED}, key="hats")
        decisions = [avro.published("decision").decode(one.value()) for one in app.messages("decisions", 7)]
        with opened(app.load(), Reader(Connection(app.bootstrap))) as served:  # which never saw the problem asked
            eventually(lambda: served.shop.get("/ready").is_success)
            later = served.shop.post("/solve", json={"text": "That is all.", "follows": "more"})
            assert later.json()["assignment"] == ANSWER

    answers = {decision["id"]: decision["answers"]["solution"] for decision in decisions}
    assert all("over limit" in answers.pop(name)["reasons"][-1] for name in ("exploding", "crashing"))
    solutions = {name: json.loads(answer["value"]["json"]) for name, answer in answers.items()}
    assert {name: (solution["status"], solution["assignment"]) for name, solution in solutions.items()} == {
        "infeasible": ("infeasible", {}),
        "fine1": ("solved", {"x": 1}),
        "fine2": ("solved", {"x": 2}),
        "hats": ("needs_info", {}),
        "more": ("solved", ANSWER),
    }
    (tmp_path / "p.lp").write_text("pick(y, 3).")
    options = "--decides", "pick/2", "--bootstrap", app.bootstrap, "--json"
    done = vouchline("solve", "--program", tmp_path / "p.lp", *options)
    assert (done.returncode, done.json()[0]["rows"]) == (0, [["y", 3]])
    assert app.audit() == {"ok": 9}  # the model's server is gone
