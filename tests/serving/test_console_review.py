"""The review page and a case's page in headless Chromium, over a server with no broker."""

import json
import re
from contextlib import ExitStack
from dataclasses import replace
from datetime import timedelta
from typing import Annotated, Literal

import pytest
from playwright.sync_api import expect
from pydantic import BaseModel, Field

from tests.deployment import eventually
from tests.llm_server import LLMServer, says
from tests.processors.learning.scripted import Quick
from tests.serving.reviewing import MARKUP, pick, ready, row, stopped, type_keys
from tests.serving.served_app import TOKENS, opened, orders, ruling
from vouchline import App, Estimate, NotStated, Quote, Scale, Top
from vouchline.deciders import LLM
from vouchline.serving.backend.in_process import InProcessBackend
from vouchline.serving.backend.protocol import NotFound

Team = Literal["sales", "legal", "it"]
Centre = Literal[tuple(f"centre {number}" for number in range(10, 40))]
RECEIPT = "🚕🚕 TAXI RANK\nTOTAL 18.00"


class Claim(BaseModel):
    id: str
    asks: list[str]
    amount: int = 150
    receipt: str
    account: int
    guess: str = "card"
    sure: float = 0.51
    novelty: float | None = None


class Memo(BaseModel):
    team: Team = Field(description="Who should handle it")
    tags: list[Team]
    hours: int = Field(ge=0)
    text: str


KINDS = {
    "note": str,
    "shop": Quote[str],
    "total": Quote[str] | NotStated,
    "teams": list[Team],
    "nobody": list[Team],
    "ranked": Annotated[list[Team], Top(2)],
    "days": Estimate,
    "centre": Centre,
    "rate": Literal[0.5, 1.0],
    "urgent": bool,
    "grade": Scale[Literal["low", "mid", "high"]],
    "owner": Team | NotStated,
    "memo": Memo,
}


def claims(**review):
    """From 100 to 200 the outcome is for a person, and so is every other question that a claim `asks`."""
    app = App("claims", Claim, asks="asks")
    outcome = app.question("outcome", Literal["pay", "decline", "escalate"])
    if review:
        outcome.review(**review)

    @app.fact
    def shop_rating(receipt: str) -> int:
        return {RECEIPT: 5}[receipt]

    @outcome.rule
    def by_size(amount: int, shop_rating: int):
        return "pay" if amount < 100 else "decline" if 200 < amount < 300 else "escalate" if amount >= 300 else None

    for name, kind in KINDS.items():
        question = app.question(name, kind)
        question.rule(lambda id: None)
        if name in ("shop", "total"):
            question.cites("receipt")
    classes = {"card": "Cards", "loans": "Loans", "transfers": "Transfers", "tier1 support": "The help desk"}
    reads = ["guess", "sure", "novelty"]
    app.question("topic", str).learn(reads, using=Quick(), min_confidence=0.8, audit=0, meanings=classes)
    app.question("desk", Centre).learn(reads, using=Torn(), min_confidence=0.8, audit=0)
    return app


class Torn(Quick):
    def propose(self, task, rows):
        scores = {"centre 31": 0.51, "centre 13": 0.49}
        return [replace(one, value="centre 31", scores=scores) for one in super().propose(task, rows)]


@pytest.fixture
def desk(page_on):
    """Serves an app. `ask` gives a claim's case, `answer` its latest answer, and `page` a reviewer's console."""

    def serve(app):
        served = stack.enter_context(opened(app))

        def ask(id, *questions, **fields):
            event = {"id": id, "asks": questions or ["outcome"], "receipt": RECEIPT, "account": 12345678901234567890}
            asked = served.shop.post("/ask", json=event | fields)
            assert asked.status_code == 200, asked.text
            return asked.json()["case"]

        def page(name="ann", address="/", **options):
            tab = page_on(served.address, TOKENS[name], **options)
            tabs.append(tab)
            tab.clock.install()
            tab.goto(address)
            return tab

        served.ask, served.page = ask, page
        served.answer = lambda id, question="outcome": served.shop.get(f"/decisions/{id}").json()["answers"][question]
        served.holder = lambda case: served.ann.get(f"/reviews/{case}").json()["desk"].get("held_by")
        return served

    tabs = []
    with ExitStack() as stack:
        yield serve
        for tab in tabs:
            tab.close()


def taken(page, question):
    expect(page.locator(".recent > .ruled")).to_contain_text(re.compile(f" {question}: .*taken", re.DOTALL))


def test_a_wrong_key_is_corrected_at_once_from_the_list_and_on_the_cases_page(desk):
    served = desk(claims())
    first, _, third = (served.ask(id) for id in ("first", "second", "third"))
    page = served.page()
    ready(page, "first")
    expect(page.locator(".given")).to_contain_text("12345678901234567890")
    expect(page.locator(".panel .summary")).to_have_text("The rules give no answer for this case.")
    expect(page.locator(".reasons li").first).to_be_hidden()
    page.keyboard.press("f")
    expect(page.locator(".reasons li").first).to_be_visible()
    page.keyboard.press("n")
    expect(page.get_by_label("Note")).to_be_focused()
    page.keyboard.insert_text(MARKUP)
    page.keyboard.press("Escape")
    page.keyboard.press("1")
    ready(page, "second")

    page.keyboard.press("c")
    ready(page, "first")
    expect(page.locator(".panel .summary")).to_contain_text("The answer is pay.")
    page.keyboard.press("3")
    ready(page, "second")
    assert (served.answer("first")["value"], served.answer("first")["reasons"][0]) == ("escalate", "corrected by ann")

    page.keyboard.press("1")
    ready(page, "third")
    page.get_by_text("My recent rulings").click()
    page.locator(".earlier").get_by_role("button", name="Correct").click()
    ready(page, "first")
    page.keyboard.press("Escape")
    ready(page, "third")

    page.goto(f"/#/case/{first}")
    page.get_by_role("button", name="Correct").click()
    ready(page, "first")
    page.get_by_role("button", name="decline").click()
    expect(page.locator(".revision h3 .badge")).to_have_text(["stands", "superseded", "superseded", "superseded"])
    expect(page.locator(".act")).to_have_text(["Corrected by ann.", "Corrected by ann.", f"Ruled by ann: {MARKUP}"])
    # From 201 the app would decline it, as the person did, and that is no flip.
    expect(page.locator("li", has_text="would be")).to_have_text([re.compile("outcome would be pay if amount were 99")])

    page.goto(f"/#/case/{third}")
    expect(page.get_by_role("button", name="Rule on it")).to_be_visible()
    page.keyboard.press("Enter")
    ready(page, "third")
    assert served.holder(third) == "ann"
    page.keyboard.press("2")
    expect(page.locator(".act")).to_have_text(["Ruled by ann."])
    assert served.answer("third")["value"] == "decline"


def test_the_queue_is_searched_filtered_and_paged_and_keeps_its_place_over_a_reload(desk):
    served = desk(claims())
    for number in range(104):
        served.ask(f"c{number}", receipt="torn" if number % 40 == 7 else RECEIPT)
    served.ask("other", "urgent")
    page = served.page()
    ready(page, "c0")
    expect(page.locator("aside h2")).to_contain_text("105 cases open")
    page.get_by_label("Page", exact=True).fill("2")
    page.keyboard.press("Enter")
    pick(page, "c70")
    page.reload()
    ready(page, "c70")
    expect(page.locator("aside .row b").first).to_have_text("c50")
    page.keyboard.press("1")
    ready(page, "c71")  # down the list, and not back to its top

    page.get_by_label("Cause").select_option(label="A fact is missing (3)")
    expect(page.locator("aside .row b")).to_have_text(["c7", "c47", "c87"])
    expect(row(page, "c47")).to_contain_text("shop_rating missing")
    expect(page.locator("h1")).to_have_text("c7")
    page.reload()
    expect(page.locator("aside h2")).to_contain_text("3 of 104 open")
    page.get_by_role("button", name="Clear").click()
    page.get_by_label("Search").fill("c10")
    expect(page.locator("aside .row b")).to_have_text(["c10", "c100", "c101", "c102", "c103"])
    expect(page.locator("h1")).to_have_text("c10")
    page.get_by_role("button", name="Overdue").click()
    expect(page.locator(".stage")).to_contain_text("No case matches")
    page.get_by_role("button", name="Clear").click()
    page.get_by_label("Question").select_option(label="urgent (1)")
    expect(page.locator("h1")).to_have_text("other")


def test_two_reviewers_get_different_cases_and_take_over_skip_and_hand_over(desk):
    served = desk(claims())
    cases = {id: served.ask(id) for id in ("a", "b", "c", "d")}
    ann = served.page()
    ready(ann, "a")
    bob = served.page("bob")
    ready(bob, "b")
    expect(row(bob, "a")).to_contain_text("with ann")

    bob.keyboard.press("ArrowLeft")
    expect(bob.locator(".stage")).to_contain_text("ann has this case open")
    bob.keyboard.press("1")
    expect(bob.locator(".panel")).to_contain_text("That was ignored, as ann has this case open")
    assert (served.answer("a")["value"], served.holder(cases["b"])) == (None, None)
    bob.get_by_role("button", name="Take over").click()
    expect(ann.locator(".stage")).to_contain_text("bob has this case open")

    ann.keyboard.press("s")
    ready(ann, "b")
    expect(row(ann, "a")).to_contain_text("skipped")
    ann.keyboard.press("h")
    ann.get_by_role("dialog").get_by_role("combobox").select_option("bob")
    ann.get_by_label("What they should know").fill("You know this shop")
    ann.get_by_role("dialog").get_by_role("button", name="Hand over").click()
    ready(ann, "c")
    bob.get_by_role("button", name="Handed to me").click()
    expect(bob.locator(".panel")).to_contain_text("Handed to you by ann: You know this shop")

    with ann.expect_request(lambda request: request.method == "PUT"):
        ann.clock.fast_forward(15_000)
    ann.clock.fast_forward(300_000)
    with stopped(ann):
        renewals = []
        ann.on("request", lambda request: request.method == "PUT" and renewals.append(request))
        with ann.expect_response("**/reviews?*"):
            ann.clock.run_for(31_000)
        assert not renewals  # nobody is there
        with ann.expect_request(lambda request: request.method == "PUT"):
            ann.mouse.move(50, 50)
    ann.get_by_role("link", name="Decisions").click()
    bob.goto("/health")
    eventually(lambda: not any(map(served.holder, cases.values())))


def test_a_proposal_is_approved_or_rejected_by_somebody_else(desk):
    served = desk(claims(approval=True))
    case, other = served.ask("large"), served.ask("doubtful")
    ann = served.page()
    ready(ann, "large")
    ann.get_by_text("Add a note").click()
    ann.get_by_label("Note").fill("A regular customer")
    ann.get_by_role("button", name="pay").click()
    ready(ann, "doubtful")
    assert served.ann.post(f"/reviews/{other}", json=ruling(value="pay")).status_code == 202
    pick(ann, "large")
    expect(ann.locator(".proposal")).to_contain_text("Somebody else must approve it")
    expect(ann.locator(".proposal button")).to_have_count(0)

    bob = served.page("bob")
    bob.get_by_role("button", name="Awaiting approval (2)").click()
    ready(bob, "large")
    expect(bob.locator(".proposal")).to_contain_text(re.compile("ann proposes pay.*A regular customer"))
    bob.get_by_role("button", name="Approve").click()
    ready(bob, "doubtful")
    bob.get_by_role("button", name="Reject").click()
    bob.keyboard.insert_text("No receipt")
    bob.get_by_role("button", name="decline").click()
    expect(bob.locator(".recent > .ruled")).to_contain_text("declineawaits approval")
    proposed = served.ann.get(f"/reviews/{other}").json()["questions"]["outcome"]["proposed"]
    assert (proposed["by"], proposed["value"], proposed["note"]) == ("bob", "decline", "No receipt")
    taken(ann, "outcome")

    assert served.ann.post(f"/reviews/{case}", json=ruling(value="decline") | {"kind": "correction"}).status_code == 202
    bob.goto(f"/#/case/{case}")
    expect(bob.locator(".act")).to_have_text(["Proposed by ann: A regular customer", "Approved by bob."])
    bob.get_by_role("button", name="See the proposal").click()
    ready(bob, "large")
    bob.get_by_role("button", name="Reject, and keep pay").click()
    eventually(lambda: served.ann.get(f"/reviews/{case}").status_code == 404)
    assert served.answer("large")["value"] == "pay"


def test_a_retry_is_told_taken_and_a_ruling_that_was_only_sent_is_followed_up(desk, monkeypatch):
    served = desk(claims())
    *_, contested = (served.ask(id) for id in ("retried", "late", "last", "contested"))
    page = served.page()

    def lose_the_response(route):
        route.fetch()
        route.abort()

    page.route("**/reviews/*?wait=*", lose_the_response, times=1)
    ready(page, "retried")
    page.keyboard.press("1")
    page.get_by_role("button", name="Try again").click()
    ready(page, "late")
    taken(page, "outcome")
    assert served.shop.get("/decisions/retried").json()["revision"] == 1

    # The workers are stopped, and when they start they find another person's ruling ahead of this one.
    held, deliver = [], InProcessBackend.label
    monkeypatch.setattr(InProcessBackend, "label", lambda backend, label: held.append((backend, label)) or "somewhere")
    page.keyboard.press("1")
    ready(page, "last")
    expect(row(page, "late")).to_contain_text("sent by you")
    monkeypatch.undo()
    page.goto("/#/decisions")
    page.evaluate("sessionStorage.clear()")  # as in a new tab
    page.reload()
    page.clock.fast_forward(31_000)
    ((backend, label),) = held
    deliver(backend, label.model_copy(update={"by": "maria", "value": "decline"}))
    told = page.locator("#untaken")
    expect(told).to_contain_text(re.compile("late: your ruling on outcome was not taken: .*maria.*decline"))
    page.clock.fast_forward(600_000)
    page.reload()
    told.get_by_role("button", name="Dismiss").click()
    expect(told).to_be_hidden()

    page.goto(f"/#/review/{contested}")
    ready(page, "contested")
    assert served.bob.post(f"/reviews/{contested}", json=ruling(value="decline")).status_code == 200
    served.ask("newer")
    expect(page.locator("aside")).to_contain_text("newer")
    expect(page.locator(".stage")).to_contain_text("has left the queue")
    expect(page.locator("h1")).to_have_text("contested")
    page.keyboard.press("1")
    expect(told).to_contain_text(
        re.compile("your ruling on outcome, pay, was not taken: .*ruled by bob already, as 'decline'")
    )
    expect(page.locator("h1")).to_have_text("last")
    assert served.answer("contested")["value"] == "decline"


def test_a_correction_that_the_server_has_no_record_of_is_not_told_taken(desk):
    served = desk(claims())
    served.ask("slip")
    page = served.page()
    ready(page, "slip")
    page.keyboard.press("1")
    taken(page, "outcome")
    page.route("**/reviews/*?wait=*", lambda route: route.fulfill(status=202, json={"state": "sent"}))
    page.keyboard.press("c")
    ready(page, "slip")
    page.keyboard.press("2")
    expect(page.locator("#untaken")).to_contain_text("could not be followed up")


def test_stray_typing_is_text_or_nothing_and_an_early_key_is_told_why(desk):
    served = desk(claims())
    served.ask("choice"), served.ask("next"), served.ask("text", "topic")
    page = served.page()
    sent = []
    page.on("request", lambda request: request.method == "POST" and "next" not in request.url and sent.append(request))
    words = ["tier1 support\n", "2fa reset", "so", "hold", "card", "ok", "gross", "job", "new", "1 x", "33"]
    ready(page, "choice")
    address = page.url
    page.get_by_role("button", name="Skip").focus()  # a space or Enter would press it
    for word in words:
        type_keys(page, word, gap=300)
    expect(page.locator("#said")).to_contain_text("That looked like typing")
    assert (sent, page.url, page.locator("dialog[open], details[open]").count()) == ([], address, 0)

    with stopped(page):
        page.keyboard.press("ArrowRight")
        page.keyboard.press("1")
        page.clock.run_for(400)
        expect(page.locator(".panel")).to_contain_text("That was ignored, as this case had only just appeared")
    ready(page, "next")
    page.keyboard.down("2")
    ready(page, "choice")
    with stopped(page):
        page.keyboard.down("2")  # it has not come up, so this is a repeat
        page.clock.run_for(1000)
    page.keyboard.up("2")
    assert (len(sent), served.answer("next")["value"]) == (1, "decline")
    type_keys(page, "3" * 40, gap=50)
    assert len(sent) == 1

    pick(page, "text")
    field = page.get_by_label("Your answer")
    for word in ("tier1 support", "1st line", "so", "gross", "9"):
        type_keys(page, word, gap=600)
        expect(field).to_have_value(word)
        field.clear()
        page.keyboard.press("Escape")
    assert len(sent) == 1

    page.get_by_role("link", name="Decisions").click()
    expect(page.locator("h1")).to_have_text("Decisions")
    type_keys(page, "gross pay 1\n")
    assert page.url.endswith("#/decisions")


def test_a_text_is_completed_from_the_known_classes_and_a_new_one_is_asked_about(desk):
    served = desk(claims())
    for id in ("cased", "begun", "new", "keyed"):
        served.ask(id, "topic")
    page = served.page()
    ready(page, "cased")
    type_keys(page, "Loans\n")
    ready(page, "begun")
    type_keys(page, "trans")
    expect(page.locator(".classes button")).to_have_text(["transfers"])
    page.keyboard.press("Enter")
    expect(page.locator(".new-class")).to_contain_text("“trans” is not a known class")
    assert served.answer("begun", "topic")["value"] is None
    page.keyboard.press("ArrowDown")
    page.keyboard.press("Enter")
    ready(page, "new")
    type_keys(page, "lones\n")
    page.get_by_label("Your answer").fill("mortgages")
    page.keyboard.press("Enter")
    page.get_by_role("button", name="Make “mortgages” a new class").click()
    ready(page, "keyed")
    page.keyboard.press("1")
    expect(page.locator(".stage")).to_contain_text("Nothing to review")
    given = [served.answer(id, "topic")["value"] for id in ("cased", "begun", "new", "keyed")]
    assert given == ["loans", "transfers", "mortgages", "card"]


def test_each_kind_of_answer_can_be_given(desk):
    rulings = {
        "note": ("\njk 1? go\n", "jk 1? go"),  # keys, were they not typed into a field
        "teams": ("3212\n", ["sales", "it"]),
        "ranked": ("312\n", ["it", "sales"]),
        "days": ("4\t2\t7.5\n", {"value": 4, "low": 2, "high": 7.5}),
        "centre": ("27\n", "centre 27"),
        "rate": ("2", 1.0),
        "urgent": ("1", False),
        "grade": ("3", "high"),
        "owner": ("4", "not stated"),
        "desk": ("2", "centre 13"),  # the other side of a near tie
    }
    served = desk(claims())
    for question in (*rulings, "nobody", "total", "shop"):
        served.ask(question, question)
    page = served.page()
    for question, (keys, _) in rulings.items():
        ready(page, question)
        type_keys(page, keys)
    for question, label in ("nobody", "None of these"), ("total", "Not stated"):
        ready(page, question)
        page.get_by_role("button", name=label).click()

    ready(page, "shop")
    type_keys(page, "BAKERY\n")
    expect(page.locator(".panel [role=alert]")).to_contain_text("'BAKERY' is no quote of receipt")
    ready(page, "shop")
    page.locator(".given pre").first.dblclick(position={"x": 25, "y": 40})  # on TOTAL
    page.keyboard.press("Enter")
    taken(page, "shop")
    quote = {"text": "TOTAL", "start": 13, "end": 18, "value": "TOTAL"}  # JavaScript counts each taxi as two
    expected = {name: value for name, (_, value) in rulings.items()} | {
        "nobody": [],
        "total": "not stated",
        "shop": quote,
    }
    assert {name: served.answer(name, name)["value"] for name in expected} == expected


def test_drafts_outlast_a_reload_for_their_reviewer_until_they_are_sent_or_signed_out_of(desk):
    served = desk(claims())
    served.ask("form", "memo"), served.ask("ticks", "ranked"), served.ask("words", "note")
    page = served.page()
    ready(page, "form")
    page.get_by_label("team", exact=True).select_option(label="legal")
    page.get_by_label("it", exact=True).check()
    page.get_by_label("hours").fill("-1")
    page.get_by_label("text").fill("Call back")
    page.get_by_text("Add a note").click()
    page.get_by_label("Note").fill("By phone")
    pick(page, "words")
    type_keys(page, "half a wo")
    pick(page, "ticks")
    type_keys(page, "31")
    expect(page.locator(".tick")).to_have_text(["#2", "", "#1"])

    page.reload()
    ready(page, "ticks")
    expect(page.locator(".tick")).to_have_text(["#2", "", "#1"])
    pick(page, "form")
    expect(page.get_by_label("Note")).to_have_value("By phone")
    page.get_by_role("button", name="Rule", exact=True).click()
    expect(page.locator(".panel")).to_contain_text("hours: Input should be greater than or equal to 0")
    page.get_by_label("hours").fill("3")
    page.keyboard.press("Enter")
    taken(page, "memo")
    assert served.answer("form", "memo")["value"] == {"team": "legal", "tags": ["it"], "hours": 3, "text": "Call back"}

    def stored():
        return page.evaluate("JSON.stringify([sessionStorage, localStorage])")

    pick(page, "words")
    expect(page.get_by_label("Your answer")).to_have_value("half a wo")
    assert "By phone" not in stored()
    page.context.add_init_script(f"sessionStorage.setItem('vouchline.token', {TOKENS['bob']!r})")
    page.reload()
    expect(page.locator("#caller")).to_have_text("bob")
    expect(page.get_by_label("Your answer")).to_have_value("")
    with page.expect_navigation():
        page.get_by_role("button", name="Sign out").click()
    assert "half a wo" not in stored()


def test_an_erased_case_leaves_the_screens_that_have_it_open_and_takes_its_draft_along(desk, monkeypatch):
    served = desk(claims())
    case = served.ask("erased")
    ann, bob = served.page(), served.page("bob", f"/#/case/{case}")
    ready(ann, "erased")
    ann.get_by_text("Add a note").click()
    ann.get_by_label("Note").fill("Lives above the bakery")
    expect(bob.locator(".given")).to_contain_text("TAXI RANK")

    def trace(backend, case):
        backend.index.forget([case])
        raise NotFound("its trace is gone")

    monkeypatch.setattr(InProcessBackend, "trace", trace)
    assert served.ann.get(f"/cases/{case}").status_code == 404
    expect(ann.locator(".stage")).to_contain_text("This case is gone")
    expect(bob.locator("main")).to_contain_text("its trace is gone")
    assert "bakery" not in ann.evaluate("JSON.stringify(sessionStorage)")


def test_an_llms_candidate_is_shown_with_its_quote_and_grounds_and_has_a_key(desk):
    reply = "<think>A rank is where taxis wait.</think>" + json.dumps({"evidence": ["TAXI RANK"], "answer": "travel"})
    with LLMServer(lambda request: says(reply)) as llm:
        app = App("claims", Claim, asks="asks")
        kind = app.question("kind", Literal["meal", "travel"]).cites("receipt")
        kind.learn(["receipt"], using=LLM("any", url=llm.url), min_confidence=0.9, audit=0)
        served = desk(app)
        served.ask("asked", "kind")
    page = served.page()
    ready(page, "asked")
    expect(page.locator(".candidates b")).to_have_text(["travel"])
    expect(page.locator(".candidates blockquote")).to_have_text(["TAXI RANK"])
    expect(page.locator(".candidates")).to_contain_text("A rank is where taxis wait.")
    page.keyboard.press("2")
    taken(page, "kind")
    assert served.answer("asked", "kind")["value"] == "travel"


def test_the_queue_shows_what_is_urgent_and_a_case_its_default_what_waits_for_it_and_what_is_barred(desk):
    app, outcome = orders()
    outcome.review(priority="amount", within=timedelta(hours=2), otherwise="hold")
    late = app.question("insured", bool)
    late.rule(lambda id: None if id == "late" else True)
    late.review(within=timedelta(milliseconds=1))
    rushed = app.question("rushed", bool)
    rushed.rule(lambda id: None)
    rushed.deadline(timedelta(milliseconds=500), otherwise=False)
    served = desk(app)
    served.shop.post("/ask", json={"id": "late", "wants": ["insured"]})
    served.shop.post("/ask", json={"id": "small", "amount": 20, "wants": ["outcome"]})
    served.shop.post("/ask", json={"id": "large", "amount": 4800})
    page = served.page()

    def barring(route):
        """The review as a failed hard check, and a theme, would have left it."""
        found = route.fetch().json()
        for review in found["reviews"]:
            if review["id"] == "small":
                review["questions"]["outcome"] |= {"allowed": ["hold"], "theme": {"id": "t 1"}}
        route.fulfill(json=found)

    expect(page.locator("aside .row b")).to_have_text(["large", "small", "late"])
    expect(page.locator("aside .row .badge:not(:has-text('with you'))")).to_have_text(
        ["priority 4,800", "due in 1 h", "priority 20", "due in 1 h", re.compile("overdue by")]
    )
    expect(page.locator(".stage")).to_contain_text("it gets the default, hold.")
    expect(page.locator(".stage")).to_contain_text("route waits for this answer")
    page.route("**/reviews?*", barring)
    expect(row(page, "small").get_by_role("link", name="theme t 1")).to_have_attribute("href", "#/theme/outcome/t%201")
    pick(page, "small")
    page.unroute_all(behavior="ignoreErrors")
    expect(page.get_by_role("button", name="ship")).to_be_disabled()
    expect(page.locator(".stage")).not_to_contain_text("waits for this answer")  # it did not ask for a route
    page.keyboard.press("2")
    taken(page, "outcome")
    page.get_by_role("button", name="Correct").click()
    expect(page.locator(".panel .summary")).to_contain_text("The answer is hold.")
    expect(page.get_by_role("button", name="ship")).to_be_disabled()
    page.goto("/#/decisions/large")
    expect(page.locator(".answers .badge")).to_contain_text(["for a person", "waits for outcome", "no (timeout)"])
