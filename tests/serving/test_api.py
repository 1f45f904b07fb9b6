"""The routes, with no broker."""

import asyncio
import signal
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from uuid import uuid4

import httpx2
import pytest
from pydantic import BaseModel, Field

from tests.deployment import VOUCHLINE, eventually
from tests.llm_server import LLMServer
from tests.processors.solving.writer import ANSWER, HATS, program, writes
from tests.serving.ruling_directly import ruled
from tests.serving.served_app import IBAN, claims, described, opened
from vouchline import App
from vouchline.deciders import Proposal
from vouchline.examples.triage import Message
from vouchline.processors.app.app import runtime
from vouchline.serving.backend.in_process import InProcessBackend
from vouchline.serving.backend.protocol import Conflict

PAY = {"question": "outcome", "value": "pay"}


def run(coroutine):
    """In a thread, as Playwright may hold this one's loop."""
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(asyncio.run, coroutine).result()


@pytest.fixture(scope="module")
def gate():
    return threading.Event()


@pytest.fixture(scope="module")
def served(gate):
    with opened(claims(gate)) as found:
        yield found
        gate.set()


def test_a_repeat_gets_the_first_decision_and_another_payload_a_conflict(served):
    first = served.shop.post("/ask", json={"id": "a/1 é", "amount": 5}).json()
    assert first["answers"]["outcome"]["value"] == "pay"
    assert served.shop.post("/ask", json={"amount": 5, "id": "a/1 é"}).json() == first
    assert served.shop.post("/ask", json={"id": "a/1 é", "amount": 6}).status_code == 409
    assert [served.shop.get(f"/decisions/{name}").json() for name in ("a/1 é", first["case"])] == [first, first]
    assert served.shop.get("/decisions/never").status_code == 404


def test_an_id_that_spells_anothers_case_does_not_stand_in_for_it(served):
    first = served.shop.post("/ask", json={"id": "own", "amount": 5}).json()
    twin = {"id": first["case"], "amount": 6}
    other = served.shop.post("/ask", json=twin).json()
    assert served.shop.get(f"/decisions/{first['case']}").json() == first
    assert served.ann.get(f"/cases/{first['case']}").json()["replay"]["status"] == "ok"
    assert served.shop.post("/ask", json=twin).json() == other != first


def test_a_repeat_of_an_erased_event_is_told_so():
    with closing(InProcessBackend(runtime(claims()))) as backend:
        _, decision = run(backend.ask(raw := b'{"id": "gone", "amount": 5}', 5))
        backend.index.forget([decision["case"]])
        backend.index.add(decision)  # the topics are read in no order
        with pytest.raises(Conflict, match="erased"):
            run(backend.ask(raw, 5))


def test_a_ruling_teaches_the_model():
    class Learner:
        fingerprint = "learner:1"

        def __init__(self):
            self.lessons = {}

        def propose(self, task, rows):
            return [Proposal("other", 0.1) for _ in rows]

        def digest(self, task, row):
            return None

        def teach(self, task, lessons):
            self.lessons |= lessons

    app, learner = App("inbox", Message), Learner()
    app.question("team", str).learn(reads=["text"], using=learner, min_confidence=0.8)
    with closing(InProcessBackend(runtime(app))) as backend:
        _, decision = run(backend.ask(b'{"id": "a", "text": "Is skiing covered?"}', 5))
        ruled(backend, decision["case"], "team", "insurance", "ann")
    taught = {case: (lesson.row, lesson.answer) for case, lesson in learner.lessons.items()}
    assert taught == {decision["case"]: ({"text": "Is skiing covered?"}, "insurance")}


def test_events_with_no_id_each_get_their_own(served):
    ids = {served.shop.post("/ask", json={"amount": 5}).json()["id"] for _ in range(2)}
    assert [served.shop.get(f"/decisions/{id}").status_code for id in ids] == [200, 200]


def test_an_id_that_the_model_makes_up_is_the_one_that_the_caller_is_told():
    class Ping(BaseModel):
        id: str = Field(default_factory=lambda: uuid4().hex)

    (app := App("pings", Ping)).question("up", bool).rule(lambda id: True)
    with opened(app) as served:
        id = served.shop.post("/submit", json={}).json()["id"]
        assert eventually(lambda: served.shop.get(f"/decisions/{id}").json().get("id"), 5) == id
        assert served.shop.post("/ask-text", json={"text": "up?"}).status_code == 404


@pytest.mark.parametrize(
    ("path", "body", "complaint"),
    [
        ("/ask", b'{"amount": -1}', "amount: Input should be greater than 0"),
        ("/ask", b'{"amount": 1, "amount": 2}', "not valid JSON"),
        ("/ask?wait=nan", b'{"amount": 1}', "wait"),
        ("/submit", b"", "it is empty"),
        ("/ask-text", b"[]", "must be a JSON object"),
        ("/solve", b"{}", "either a text or a program"),
        ("/reviews/x", b'{"question": "outcome", "value": "\\ud800"}', "not valid JSON"),
        ("/reviews/x", b'{"question": "outcome", "value": "pay", "by": "bob"}', "comes from the token"),
    ],
)
def test_what_cannot_be_read_is_refused_with_the_reason(served, path, body, complaint):
    refused = served.ann.post(path, content=body)
    assert (refused.status_code, complaint in refused.json()["detail"]) == (422, True)


def test_after_the_wait_it_is_pending_and_can_be_looked_up(served, gate):
    gate.clear()
    pending = served.shop.post("/ask?wait=0.05", json={"id": "late", "amount": 5, "note": "slow"})
    assert (pending.status_code, pending.json()) == (202, {"id": "late"})
    gate.set()
    assert eventually(lambda: served.shop.get("/decisions/late").json().get("id")) == "late"


def test_a_request_past_the_limit_is_turned_away_and_has_no_effect(served, gate, monkeypatch):
    monkeypatch.setattr("vouchline.serving.backend.protocol.MOST_WAITING", 1)
    gate.clear()

    def wait():
        slow = {"id": "held", "amount": 5, "note": "slow"}
        return eventually(lambda: served.bob.post("/ask", json=slow).status_code == 200)

    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(wait)
        eventually(lambda: served.shop.post("/submit", json={}).status_code == 429)
        refused = served.shop.post("/submit", json={"id": "extra", "amount": 5})
        gate.set()
    assert (refused.status_code, refused.headers["retry-after"], waiting.result()) == (429, "1", True)
    assert served.shop.post("/ask", json={"id": "extra", "amount": 6}).status_code == 200


def test_of_two_reviewers_at_once_one_rules_and_is_named(served):
    case = served.shop.post("/ask", json={"id": "big", "amount": 500}).json()["case"]
    queue = lambda: [review["case"] for review in served.ann.get("/reviews").json()["reviews"]]  # noqa: E731
    assert case in queue()
    assert served.ann.post(f"/reviews/{case}", json=PAY | {"value": "burn"}).status_code == 422
    assert served.ann.post(f"/reviews/{case}", json={"question": "abroad", "value": True}).status_code == 409
    with ThreadPoolExecutor() as pool:
        both = pool.map(lambda name: (getattr(served, name).post(f"/reviews/{case}", json=PAY), name), ["ann", "bob"])
        (won, name), (lost, _) = sorted(both, key=lambda pair: pair[0].status_code)
    assert (won.status_code, lost.status_code, case in queue()) == (200, 409, False)
    assert won.json()["answers"]["outcome"]["reasons"][0] == f"ruled by {name}"
    assert served.shop.post("/ask", json={"id": "big", "amount": 500}).json()["revision"] == 1
    assert served.ann.get(f"/cases/{case}").json()["replay"]["status"] == "ok"


@pytest.mark.parametrize("unmasked", [False, True])
def test_a_sensitive_value_shows_only_if_the_server_is_unmasked(unmasked):
    app = claims()
    app.extract("account", str, of="note", using=r"DE\d+")
    app.question("known", bool).rule(lambda account: None)
    with opened(app, unmasked=unmasked) as served:
        case = served.shop.post("/ask", json={"amount": 500, "iban": IBAN, "note": f"to {IBAN}"}).json()["case"]
        assert IBAN not in served.shop.post("/ask", json={"amount": IBAN, "iban": IBAN}).text
        shown = [IBAN in served.ann.get(path).text for path in ("/reviews", f"/cases/{case}")]
        assert shown == [unmasked, unmasked]
        hidden = ("/decisions", f"/decisions/{case}", f"/cases/{case}/flips")
        assert unmasked or [path for path in hidden if IBAN in served.ann.get(path).text] == []


def test_a_message_is_asked_back_what_it_lacks(served):
    first = served.shop.post("/ask-text", json={"text": "I want my money"}).json()
    assert first["answers"]["clarify"]["value"] == "Please tell us: the price that you paid."
    reply = served.shop.post("/ask-text", json={"text": "I paid 450.50", "follows": first["id"]})
    case = described(served.shop.get("/openapi.json").json(), "/ask-text", reply)["case"]
    assert served.ann.post(f"/reviews/{case}", json=PAY).json()["answers"]["outcome"]["value"] == "pay"


def test_a_program_is_solved_and_words_need_a_model(served):
    document = served.shop.get("/openapi.json").json()
    solve = lambda **problem: described(document, "/solve", served.shop.post("/solve", json=problem))  # noqa: E731
    assert solve(program="{ assign(x, 1..2) } = 1. :- assign(x, 1).")["assignment"] == {"x": 2}
    assert solve(program="a b.")["status"] == "error"
    assert "model" in solve(text=HATS)["message"]


def test_words_are_solved_by_the_model_with_each_attempt_shown():
    with (
        LLMServer(writes(program(setup="variable(ann"), program())) as llm,
        opened(claims(), VOUCHLINE_MODEL="any", OPENAI_BASE_URL=llm.url) as served,
    ):
        solved = described(
            served.shop.get("/openapi.json").json(), "/solve", served.shop.post("/solve", json={"text": HATS})
        )
    assert (solved["assignment"], [bool(one["objection"]) for one in solved["rounds"]]) == (ANSWER, [True, False])


def test_the_command_prints_its_address_and_ends_on_an_interrupt():
    command = [*VOUCHLINE, "serve", "vouchline.examples.expenses:app", "--no-broker", "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as server:
        try:
            ready = httpx2.get(f"{server.stdout.readline().split()[-1]}/ready", trust_env=False, timeout=60)
        finally:
            server.send_signal(signal.SIGINT)
        assert (ready.status_code, server.wait(30), "Traceback" in server.stderr.read()) == (200, 0, False)
