"""The solver over HTTP and MCP: answers to its questions, a problem's own settings, and what is said of a solution."""

from datetime import timedelta

import pytest

from tests.llm_server import LLMServer
from tests.processors.solving.conftest import in_process  # noqa: F401
from tests.processors.solving.writer import ANSWER, HATS, NOT_RED, program, writes
from tests.serving.served_app import described, opened, orders
from tests.serving.test_mcp_tools import call

pytestmark = pytest.mark.usefixtures("in_process")

VAGUE = HATS.removesuffix(f" {NOT_RED}.")
BEST = "{ take(day10; day2; day1) } = 2. #maximize { 5 : take(day10); 7 : take(day2) }."


@pytest.fixture(scope="module")
def llm():
    def judge(problem):
        return {"questions": [] if VAGUE in problem and NOT_RED in problem else ["Anything else?"]}

    with LLMServer(writes(program(), judge=judge)) as server:
        yield server


@pytest.fixture(scope="module")
def served(llm):
    with opened(orders()[0], VOUCHLINE_MODEL="any", OPENAI_BASE_URL=llm.url) as served:
        yield served


def test_answers_reach_the_model_with_their_problem_on_a_server_that_never_saw_it(served, llm):
    asked = len(llm.requests)
    refused = served.shop.post("/solve", json={"text": NOT_RED, "follows": "asked-before-a-restart"})
    assert (refused.status_code, "send its whole text again" in refused.json()["detail"]) == (404, True)
    assert len(llm.requests) == asked

    solved = served.shop.post("/solve", json={"text": VAGUE, "answers": {"Anything else?": NOT_RED}}).json()
    assert solved["assignment"] == ANSWER
    assert llm.requests[-1].input("problem") == f"{VAGUE}\nAnything else? {NOT_RED}"
    assert solved["listing"].split("\n")[2] == f":- assign(ann, red). % {NOT_RED}"


def test_a_text_may_follow_the_problem_or_an_answer_to_it_until_that_is_too_old(served, monkeypatch):
    first = served.shop.post("/solve", json={"text": VAGUE}).json()
    second = served.shop.post("/solve", json={"text": "Maybe.", "follows": first["id"]}).json()
    last = {"text": NOT_RED, "follows": second["id"]}
    assert (second["status"], served.shop.post("/solve", json=last).json()["assignment"]) == ("needs_info", ANSWER)
    monkeypatch.setattr("vouchline.serving.solving.REMEMBERED", timedelta(0))
    assert served.shop.post("/solve", json=last).status_code == 409


def test_a_program_chooses_its_result_and_time_by_http_and_by_mcp(served):
    document, problem = served.shop.get("/openapi.json").json(), {"program": BEST, "decides": "take/1", "seconds": 120}
    offer = described(document, "/solve", served.shop.get("/solve"))
    assert (offer["has_model"], offer["seconds"], offer["max_seconds"]) == (True, 10, 120)
    by_http = described(document, "/solve", served.shop.post("/solve", json=problem))
    for found in by_http, call(served, "shop", "solve", problem=problem):
        assert (found["rows"], found["cost"]) == ([["day2"], ["day10"]], [-12])
        assert found["score"] == "a maximum of 12, proved optimal"
        assert found["objectives"] == [{"priority": 0, "gain": 12, "cost": None}]
    assert served.ann.get(f"/cases/{by_http['case']}").json()["replay"]["status"] == "ok"


@pytest.mark.parametrize(
    ("problem", "complaint"),
    [
        ({"program": BEST, "seconds": 121}, "less than or equal to 120"),
        ({"program": BEST, "seconds": "5"}, "seconds"),
        ({"program": BEST, "decides": "take"}, "such as works/2"),
        ({"program": BEST, "answers": {"Why?": "So."}}, "go with the text"),
        ({"program": f"{BEST}\n% vouchline: seconds=500"}, "up to 120 s"),
        ({"text": HATS, "decides": "take/1"}, "only a program"),
        ({"text": " ", "seconds": 5}, "either a text or a program"),
    ],
)
def test_a_choice_that_cannot_be_made_is_refused(served, problem, complaint):
    response = served.shop.post("/solve", json=problem)
    assert (response.status_code, complaint in response.json()["detail"]) == (422, True)
