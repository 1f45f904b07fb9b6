"""The console in headless Chromium, over a served app on the real broker."""

import json
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from types import SimpleNamespace

import httpx
import pytest
from playwright.sync_api import expect

from tests.deployment import PATIENCE, Deployment, eventually
from tests.processors.aggregates.cards import cards_app, payment
from tests.serving.reviewing import MARKUP, pick, ready, type_keys
from vouchline.examples import expenses
from vouchline.schemas import chain
from vouchline.serving.server import serving
from vouchline.streams.kafka.connection import Connection
from vouchline.streams.kafka.reader import Reader

# The expenses example, with a question of each other kind. One of them abstains where the event `asks` for it.
SOURCE = (
    Path(expenses.__file__)
    .read_text()
    .replace('App("expenses"', "App(NAME")
    .replace("    receipt: str\n", '    receipt: str\n    asks: str = ""\n    account: int = 0\n')
) + (
    """
from typing import Annotated

from vouchline import Estimate, Quote, Top

Team = Literal["sales", "legal", "it"]
note = app.question("note", str)
shop = app.question("shop", Quote[str]).cites("receipt")
teams = app.question("teams", list[Team])
ranked = app.question("ranked", Annotated[list[Team], Top(2)])
days = app.question("days", Estimate)
centre = app.question("centre", Literal[tuple(f"centre {n}" for n in range(10, 40))])
rate = app.question("rate", Literal[0.5, 1.0])
grade = app.question("grade", Literal["low", "mid", "high"])


def unless_asked(question, answer):
    def rule(asks: str, receipt: str):
        return None if asks == question.name else answer(receipt)

    rule.__name__ = f"usual_{question.name}"
    question.rule(rule)


unless_asked(note, lambda receipt: receipt.splitlines()[0])
unless_asked(shop, lambda receipt: Quote.at(receipt, len(receipt) - 5, len(receipt)))
unless_asked(teams, lambda _: [])
unless_asked(ranked, lambda _: ["it"])
unless_asked(days, lambda _: Estimate(value=1, low=1, high=1))
unless_asked(centre, lambda _: "centre 10")
unless_asked(rate, lambda _: 0.5)
unless_asked(grade, lambda _: "low")


@grade.require(otherwise="low")
def plain(employee: str) -> bool:
    return not employee.startswith("<")
"""
)
DATED, UNDATED = "TAXI RANK\n02/04/2026\nTOTAL 18.00", "🚕🚕 TAXI\nTOTAL 18.00"


@pytest.fixture(scope="module")
def served(browser, broker, tmp_path_factory):
    app = Deployment(SOURCE, tmp_path_factory.mktemp("console") / "app", broker.bootstrap)
    assert app.command("keygen").returncode == 0
    try:
        app.create_topics(1).run()
        with (
            serving(app.load(), Reader(Connection(broker.bootstrap)), "127.0.0.1", 0) as (address, _),
            httpx.Client(base_url=address, trust_env=False, timeout=PATIENCE) as http,
        ):
            eventually(lambda: http.get("/ready").is_success)
            yield SimpleNamespace(app=app, address=address, http=http)
    finally:
        app.close()


@pytest.fixture
def page(page_on, served):
    return page_on(served.address)


def claim(served, id, receipt=UNDATED, **fields):
    """Its case. With no date on the receipt, a person must decide."""
    event = {"id": id, "employee": "e1", "filed": "2026-04-10", "claimed": 18, "receipt": receipt} | fields
    answered = served.http.post("/ask", json=event, params={"wait": PATIENCE})
    assert answered.status_code == 200, answered.text
    return answered.json()["case"]


def revised(served, case):
    """The answers of the case's first revision, as the topic has them."""
    found = eventually(lambda: [one for one in served.app.read() if (one["case"], one["revision"]) == (case, 1)])
    return found[0]["answers"]


def labels(served, *cases):
    return [(one["id"], one["value"]) for one in served.app.read("labels") if one.get("case") in cases]


def test_one_key_rules_on_a_review_and_the_revision_is_on_the_topic(served, page):
    case = claim(served, "first", account=12345678901234567890)
    page.goto("/")
    pick(page, "first")
    expect(page.locator(".given mark")).to_have_text(["18.00"])  # after characters that JavaScript counts as two
    expect(page.locator(".given")).to_contain_text("12345678901234567890")
    expect(page.locator(".stage")).to_contain_text("in_time cannot be evaluated")
    page.keyboard.press("2")
    expect(page.locator(".recent")).to_contain_text("taken")
    answer, caller = revised(served, case)["outcome"], served.http.get("/app").json()["caller"]["name"]
    assert (answer["value"], answer["by"], answer["reasons"][0]) == ("approval", "human", f"ruled by {caller}")


def test_each_kind_of_answer_reaches_the_topic_from_the_keyboard(served, page):
    rulings = {
        "note": ("\njk 1? go\n", "jk 1? go"),  # keys, were they not typed into a field
        "shop": ("\nRANK\n", {"text": "RANK", "start": 5, "end": 9, "value": "RANK"}),
        "teams": ("3212\n", ["sales", "it"]),
        "ranked": ("312\n", ["it", "sales"]),
        "days": ("\n4\t2\t7.5\n", {"value": 4, "low": 2, "high": 7.5}),
        "centre": ("\n27\n", "centre 27"),
        "rate": ("2", 1.0),
    }
    cases = {question: claim(served, f"asks {question}", DATED, asks=question) for question in rulings}
    page.clock.install()
    page.goto("/")
    pick(page, "asks note")
    for question, (keys, _) in rulings.items():
        ready(page, f"asks {question}")
        type_keys(page, keys)
        expect(page.locator("#said")).to_contain_text(f"you ruled {question}")
    assert {q: revised(served, case)[q]["value"] for q, case in cases.items()} == {
        q: v for q, (_, v) in rulings.items()
    }


def test_candidates_get_keys_and_what_is_not_allowed_gets_none(served, page):
    def amend(case, question, **held):
        """The review as a model or a failed hard check would have left it."""
        review = eventually(lambda: [one for one in served.app.read("reviews") if one and one["case"] == case])[0]
        review["questions"][question] |= held
        served.app.produce(review, topic="reviews", key=case)

    barred, proposed = claim(served, "barred"), claim(served, "proposed", DATED, asks="centre")
    amend(barred, "outcome", allowed=["approval", "decline"])
    candidates = [{"by": "s1", "value": "centre 31", "confidence": 0.62}]
    amend(proposed, "centre", candidates=candidates, shortlist=["centre 31", "centre 13"])
    eventually(lambda: "centre 13" in served.http.get("/reviews").text)
    page.clock.install()
    page.goto("/")
    pick(page, "barred")
    type_keys(page, "13", gap=2500)
    ready(page, "proposed")
    expect(page.locator(".candidates header > *")).to_have_text(["centre 31", "System 1, 62%"])
    page.keyboard.press("2")
    assert revised(served, barred)["outcome"]["value"] == "decline"
    assert revised(served, proposed)["centre"]["value"] == "centre 13"


def test_a_case_says_what_its_aggregates_are_and_that_it_came_late(browser):
    with serving(cards_app(), None, "127.0.0.1", 0) as (address, _), browser.new_context(base_url=address) as context:
        page = context.new_page()
        asked = [
            context.request.post("/ask", data=payment(id, seconds)) for id, seconds in (("on time", 60), ("late", 0))
        ]
        for answered, notices in zip(
            asked, (["Replay agrees"], ["Replay agrees", "This event came late"]), strict=True
        ):
            page.goto(f"/#/case/{answered.json()['case']}")
            expect(page.locator("h1")).to_have_text(answered.json()["id"])
            expect(page.locator(".finding b")).to_have_text(notices)
            expect(page.locator("table")).to_contain_text("sum of eur by merchant.id over 10 minutes, where abroad")
        expect(page.locator("main")).to_contain_text("only where the trace tells how it would count")


def test_a_searched_decision_shows_its_chain_and_receipt_and_then_that_it_was_altered(served, page):
    case, _ = claim(served, "too-much", DATED, claimed=28), claim(served, "fair", DATED)
    page.goto("/#/decisions")
    expect(page.locator(".row").first).to_contain_text("fair")
    page.keyboard.type("/too-much decline")
    expect(page.locator(".row")).to_have_count(1)
    page.keyboard.press("Enter")
    page.keyboard.press("Enter")
    expect(page.locator(".finding")).to_contain_text("Replay agrees")
    expect(page.locator(".chain header b")).to_have_text(["extraction", "decision", "check", "dispatch"])
    expect(page.locator("main")).to_contain_text(re.compile(r"outcome would be pay if claimed were 18"))
    with page.expect_download() as download:
        page.keyboard.press("d")
    assert case in download.value.path().read_text()

    key = f"{case}/v0"
    salt, (facts, *rest) = chain.read_values(
        next(m for m in served.app.messages("trace") if m.key() == key.encode()).value()
    )
    forged = facts.replace(b'"no_more_than_paid":false', b'"no_more_than_paid":true')
    served.app.produce(
        chain.write_values(salt, [forged, *rest]), topic="trace", key=key, partition=chain.partition_of(case)
    )
    eventually(lambda: served.http.get(f"/cases/{case}").json()["replay"]["status"] != "ok")
    page.keyboard.press("r")
    expect(page.get_by_role("alert")).to_contain_text("This trace was altered")
    expect(page.get_by_role("alert")).to_contain_text("no_more_than_paid")
    expect(page.locator(".chain .altered header b")).to_have_text(["extraction"])


def test_a_dead_letter_is_redriven(served, page):
    served.app.produce({"id": "unfit"})
    (letter,) = eventually(
        lambda: [one for one in served.http.get("/dead").json()["letters"] if "unfit" in one["text"]]
    )
    page.goto("/#/dead")
    page.locator("article", has_text="unfit").get_by_role("button", name="Re-drive").click()
    expect(page.locator("#said")).to_contain_text("Re-driven")
    eventually(lambda: (letter["letter"].encode(), None) in [(m.key(), m.value()) for m in served.app.messages("dead")])


def test_markup_stays_text_on_every_page_and_each_fits_a_phone(served, page):
    def stays_text(*places):
        for place in places:
            expect(page.locator(place).filter(has_text=MARKUP).first).to_be_visible()
        assert page.locator("main img, #said img, #planted").count() == 0 and page.evaluate("window.ran") is None
        assert page.evaluate("document.documentElement.scrollWidth") <= 390

    case = claim(served, MARKUP, f"{MARKUP}\nTOTAL 18.00", employee=MARKUP)
    served.app.produce(MARKUP.encode())
    times = [f"2026-01-09T10:0{minute}:00.000Z" for minute in range(3)]
    for at, error in zip(times, (None, 0.02, 0.2), strict=True):
        record = {"version": at, "question": "outcome", "group": MARKUP, "kind": "max_error", "limit": 0.05, "at": at}
        record |= {"expires": at, "state": "at risk", "error": error, "bound": error, "coverage": 0.8}
        record |= {"start": None, "end": None, "threshold": None, "supported": None, "cases": 9, "novel_share": None}
        record |= {"format": 1, "labels": 5, "wrong": 1, "label_coverage": None, "label_delay": None}
        served.app.produce(record, topic="calibration", key=at)
    term = {"version": "term", "kind": "max_missed True", "limit": 0.3}
    served.app.produce(record | term, topic="calibration", key="term")
    alarm = {"format": 1, "id": "d", "kind": "field", "name": "employee", "what": MARKUP, "before": 0.1, "after": 0.6}
    alarm |= {"at": times[1], "start": times[0], "end": times[1], "cases": 120, "p_value": 1e-9}
    served.app.produce(alarm, topic="drift", key="d")

    page.set_viewport_size({"width": 390, "height": 800})
    page.goto("/")
    pick(page, MARKUP)
    stays_text("h1", "aside .row", ".given pre", ".given dd")
    page.keyboard.press("1")
    stays_text("#said")
    page.keyboard.type("gd")
    stays_text(".row b", ".row .badge")
    expect(page.locator(".row .why").first).to_contain_text("<img src=x")
    page.goto(f"/#/case/{case}")
    stays_text("h1", "pre", ".badge", ".chain", "td")
    expect(page.locator(".bullets li", has_text="plain = False")).not_to_have_count(0)
    page.keyboard.type("gp")
    expect(page.locator(".figures")).to_contain_text(["Labelled error20.0%", "Share missed20.0%"])
    stays_text("h2", "td")
    assert "NaN" not in page.locator("main").inner_html()
    page.keyboard.type("gl")
    stays_text("article pre")
    page.keyboard.type("gs")
    page.get_by_role("button", name="As a program").click()
    choice = f"{{ assign(a, {json.dumps(MARKUP)}) }} = 1."
    for text, place in (f"{choice}\n% {MARKUP}\n:- assign(a, _).", ".conflict mark"), (choice, ".solution td"):
        page.get_by_label("Problem").fill(text)
        page.keyboard.press("Control+Enter")
        stays_text(place)


def test_a_page_of_another_origin_cannot_make_a_ruling(served, browser):
    class Elsewhere(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.send_header("Content-Type", "text/html")
            self.end_headers()
            self.wfile.write(b"<form method=post enctype=text/plain><input><button>Send</button></form>")

    case = claim(served, "coveted")
    target, ruling = f"{served.address}/reviews/{case}", {"question": "outcome", "value": "pay"}
    with ThreadingHTTPServer(("127.0.0.1", 0), Elsewhere) as other, browser.new_context() as context:
        threading.Thread(target=other.serve_forever, args=(0.01,), daemon=True).start()
        page = context.new_page()
        page.goto(f"http://127.0.0.1:{other.server_port}/")
        page.evaluate(
            """async ([target, body]) => {
                await Promise.allSettled([
                    fetch(target, {method: "POST", body, headers: {"content-type": "application/json"}}),
                    fetch(target, {method: "POST", body, mode: "no-cors"}),
                    fetch(target, {method: "POST", body: new Blob([body]), mode: "no-cors"}),
                ]);
                document.forms[0].action = target;
            }""",
            [target, json.dumps(ruling)],
        )
        with page.expect_response(target) as posted:
            page.get_by_role("button").click()
        other.shutdown()
        assert posted.value.status == 403
    assert labels(served, case) == []
    assert served.http.post(target, json=ruling).status_code == 200  # so only its origin was against it


def test_help_lists_the_pages_keys_and_a_lost_server_is_told_of(page):
    page.route("**/dead?*", lambda route: route.abort())
    page.goto("/#/dead")
    expect(page.locator("main [role=alert]")).to_have_text("The server does not answer.")
    page.unroute_all(behavior="ignoreErrors")
    page.keyboard.press("?")
    expect(page.get_by_role("dialog")).to_contain_text("Re-drive it")
    page.keyboard.press("Escape")
    expect(page.get_by_role("dialog")).to_have_count(0)
    expect(page.locator("main [role=alert]")).to_have_count(0)
