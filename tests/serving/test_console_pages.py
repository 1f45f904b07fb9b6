"""Dead letters and promises, on a broker: through the API, the command line and Chromium."""

import json
import re
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import httpx
import pytest
from confluent_kafka import murmur2
from playwright.sync_api import expect

from tests.apps import PAYMENTS
from tests.deployment import Deployment, eventually
from tests.serving.served_app import IBAN, TOKENS, described, opened
from vouchline.processors.app.app import runtime
from vouchline.processors.engine.effects import DeadLetter
from vouchline.schemas.records import KafkaRecord
from vouchline.schemas.values import iso, now
from vouchline.streams.kafka.connection import Connection
from vouchline.streams.kafka.outputs import dead_letter_record
from vouchline.streams.kafka.reader import Reader
from vouchline.streams.kafka.topics import prepare

SOURCE = PAYMENTS.replace("App(NAME, Payment)", 'App(NAME, Payment, sensitive=["iban"], subject="payer")').replace(
    '    note: str = ""\n', '    note: str = ""\n    iban: str = ""\n', 1
)
SOURCE += """
import numpy as np
app.for_messages(NAME + "-desk", {"outcome": "Is it paid?"}, encoder=lambda texts: np.ones((len(texts), 1)))
"""


@pytest.fixture(scope="module")
def desk(broker, tmp_path_factory):
    """One worker and two servers, of which one masks."""
    app = Deployment(SOURCE, tmp_path_factory.mktemp("pages") / "app", broker.bootstrap)
    try:
        run = app.create_topics(2).run("--skip=notary")
        reader = Reader(Connection(broker.bootstrap))
        with opened(app.load(), reader) as masked, opened(app.load(), reader, unmasked=True) as clear:
            eventually(lambda: masked.ann.get("/ready").is_success and clear.ann.get("/ready").is_success)
            yield SimpleNamespace(app=app, masked=masked, clear=clear, metrics=f"http://{run.metrics}/metrics")
    finally:
        app.close()


def cause_with(client, words, count):
    def find():
        return [one for one in client.get("/dead").json()["causes"] if words in one["text"] and one["count"] == count]

    return eventually(find)[0]


def decided(desk, id):
    return eventually(lambda: [one for one in desk.app.messages("decisions") if json.loads(one.value())["id"] == id])


def test_two_servers_that_edit_one_letter_at_once_send_it_once_and_erasure_reaches_the_record(desk):
    app, ann, bob = desk.app, desk.masked.ann, desk.clear.bob
    document = ann.get("/openapi.json").json()
    app.produce({"id": "", "amount": 5, "payer": "zoe", "iban": IBAN})
    causes = [cause_with(client, "it is empty", 1) for client in (ann, bob)]
    (letter,) = described(document, "/dead", ann.get("/dead", params={"cause": causes[0]["cause"]}))["letters"]
    path = f"/dead/{letter['letter']}"
    assert described(document, "/dead/{letter}", ann.get(path))["fields"]["iban"] == "***"
    assert ann.post(f"{path}/dismiss", json={}).status_code == 422  # it needs a note
    assert ann.post(f"{path}/dismiss", json={"note": "n", "at": iso(0)}).status_code == 409
    assert desk.masked.shop.post(f"{path}/dismiss", json={"note": "n"}).status_code == 403

    def send(client, id):
        return client.post(f"{path}/redrive", json={"note": "no id", "edit": {"set": {"id": id}}}).status_code

    with ThreadPoolExecutor() as threads:
        statuses = dict(zip(("ann", "bob"), threads.map(send, (ann, bob), ("by ann", "by bob")), strict=True))
    assert sorted(statuses.values()) in ([202, 404], [202, 409])
    winner = min(statuses, key=statuses.get)
    decided(desk, f"by {winner}")
    (sent,) = [one for one in app.messages("_inbox") if b"zoe" in one.value()]
    assert (sent.partition(), IBAN.encode() in sent.value()) == (murmur2(f"by {winner}".encode(), 2), True)
    response = ann.get("/dead/resolved")
    (done,) = [one for one in described(document, "/dead/resolved", response)["resolved"] if one["note"] == "no id"]
    assert (done["by"], done["steps"], IBAN in response.text) == (winner, ["set id"], False)

    case = json.loads(decided(desk, f"by {winner}")[0].value())["case"]
    (edit,) = described(document, "/cases/{case}", ann.get(f"/cases/{case}"))["edits"]
    assert (edit["by"], edit["steps"]) == (winner, ["set id"])
    assert f"by {winner} at {edit['at']}: set id" in app.command("explain", case).stdout

    app.produce(b'{"payer": "zoe", oops')
    selection = cause_with(ann, "not valid JSON", 1)["selection"]
    assert app.command("dismiss", "--cause", selection, "--note", "a test", "--by", "cy").returncode == 0
    kept = [one for one in app.command("dead", "--resolved").json() if "zoe" in one["was"]["text"]]
    assert [(one["action"], one["by"]) for one in kept] == [("edit", winner), ("dismiss", "cy")]
    app.command("erase", "--subject", "zoe", "--wait", "0", "--state-dir", app.directory / "elsewhere")
    assert not {one["letter"] for one in kept} & {one["letter"] for one in app.command("dead", "--resolved").json()}


def test_an_edit_by_cause_takes_only_the_letters_that_were_counted_and_that_pass(desk):
    app = desk.app
    app.produce({"id": "s1", "sum": 1}, {"id": "s2", "sum": 2}, {"id": "s3", "sum": "three"})
    cause_with(desk.masked.ann, "amount: Field required", 3)
    (cause,) = [one for one in app.command("dead", "--causes").json() if one["text"] == "amount: Field required"]
    app.produce({"id": "s4", "sum": 4})
    cause_with(desk.masked.ann, "amount: Field required", 4)
    done = app.command("redrive", "--cause", cause["selection"], "--rename", "sum=amount", "--note", "renamed")
    assert (done.returncode, "re-drove 2 of 3" in done.stderr, "valid decimal" in done.stderr) == (1, True, True)
    assert [len(decided(desk, id)) for id in ("s1", "s2")] == [1, 1]
    left = app.command("dead", "--cause", cause["cause"]).json()
    assert sorted(json.loads(one["text"])["id"] for one in left) == ["s3", "s4"]
    order = {"selection": cause["selection"], "action": "dismiss", "note": "n"}
    rest = cause_with(desk.masked.ann, "amount: Field required", 2)["selection"]
    assert desk.masked.ann.post("/dead", json=order).status_code == 409
    assert desk.masked.ann.post("/dead", json=order | {"selection": rest}).json()["done"] == 2


def test_lost_rulings_have_one_cause_raise_no_alert_and_are_never_sent_again(desk):
    app, ann = desk.app, desk.masked.ann
    app.produce({"id": "won", "amount": 1})
    decided(desk, "won")
    ruling = {"id": "won", "question": "outcome", "value": "pay", "kind": "ruling", "replaces": 0}
    app.produce(ruling | {"by": "ann"}, ruling | {"by": "bob"}, topic="labels")
    order = {"selection": cause_with(ann, "lost: ", 2)["selection"], "note": "n"}
    eventually(lambda: re.search(r"^vouchline_lost_rulings_total\S* 2", httpx.get(desk.metrics).text, re.MULTILINE))
    assert "2 lost rulings cannot be sent again" in app.command("redrive", "--dry-run").stderr
    assert ann.post("/dead", json=order | {"action": "redrive"}).json()["refused"] == 2
    assert ann.post("/dead", json=order | {"action": "dismiss"}).json()["done"] == 2


def test_the_letters_of_free_messages_are_listed_and_dismissed_too(desk):
    ann, topic = desk.masked.ann, f"{desk.app.name}-desk"
    record = KafkaRecord(f"{topic}.events", 0, 0, 1, None, b"{}", {})
    topics = prepare(Reader(Connection(desk.app.bootstrap)), runtime(desk.app.load()).for_messages.compiled)
    _, letter, name, partition, _ = dead_letter_record(topics, DeadLetter(record, "event", "text: is needed"), now())
    desk.app.produce(letter, topic=f"{topic}.dead", key=name, partition=partition)
    order = {"selection": cause_with(ann, "text: is needed", 1)["selection"], "action": "dismiss", "note": "empty"}
    assert ann.get(f"/dead/{name.decode()}").json()["origin"]["topic"] == record.topic
    assert ann.post("/dead", json=order).json()["done"] == 1
    assert ann.get("/dead/resolved").json()["resolved"][0]["letter"] == name.decode()


def test_a_reviewer_edits_compares_and_dismisses_in_the_console(desk, page_on):
    app, ann = desk.app, desk.clear.ann
    app.produce({"id": "twice", "amount": 5}, {"id": "twice", "amount": 6}, b'{"id": "comma", "amount": 7,}', key="k")
    app.produce(*({"id": f"bad{number}", "amount": f"x{number}"} for number in range(52)))
    bad = cause_with(ann, "valid decimal", 52)
    cause_with(ann, "not valid JSON", 1)
    cause_with(ann, "conflict", 1)
    page = page_on(desk.clear.address, TOKENS["ann"], viewport={"width": 390, "height": 800})
    dialog, said = page.locator("#dead dialog"), page.locator("#said")

    def submit(verb):
        dialog.get_by_label("Why").fill("asked the shop")
        assert page.evaluate("document.documentElement.scrollWidth") <= 390
        dialog.get_by_role("button", name=verb).click()

    page.goto(f"/#/dead/{bad['cause']}")
    page.get_by_role("button", name="Newer").click()
    expect(page.locator("article")).to_have_count(2)
    page.get_by_role("button", name="Edit all…").click()
    dialog.get_by_label("Field", exact=True).fill("amount")
    dialog.get_by_label("Value").fill("none")
    dialog.get_by_role("button", name="Check").click()
    expect(dialog).to_contain_text("The app accepts 0 of 52 letters")
    page.keyboard.press("Escape")
    page.get_by_role("button", name="Dismiss all…").click()
    submit("Dismiss 52 letters")
    expect(said).to_contain_text("Dismissed 52 of 52")

    page.get_by_role("link", name="Show every cause").click()
    page.locator("article", has_text="comma").get_by_role("button", name="Edit…").click()
    expect(dialog.get_by_label("Text")).to_have_value('{"id": "comma", "amount": 7,}')
    submit("Re-drive")
    expect(dialog.get_by_role("alert")).to_contain_text("not valid JSON")
    dialog.get_by_label("Text").fill('{"id": "comma", "amount": 7}')
    submit("Re-drive")
    decided(desk, "comma")

    eventually(lambda: ann.get("/decisions/twice").is_success)
    (name,) = [one["letter"] for one in app.command("dead").json() if "twice" in one["text"]]
    assert app.command("dead", name).json()[0]["conflict"]["differences"][0]["field"] == "amount"
    page.get_by_role("button", name="Compare…").click()
    expect(dialog.locator("td")).to_have_text(["amount", "5", "6"])
    submit("Send under the new id")
    assert [one.key() for one in decided(desk, "twice-2")] == [b"k"]
    page.get_by_role("link", name="What was done").click()
    expect(page.locator("article").first).to_contain_text("by ann")
    expect(page.locator("article").first).to_contain_text("gave it a new id")
    page.get_by_role("link", name="twice-2").click()
    page.locator("a.row", has_text="twice-2").click()
    expect(page.locator(".finding", has_text="was edited")).to_contain_text("by ann: gave it a new id")


def test_the_promise_page_puts_a_stopped_group_first_and_tells_of_each_stop(desk, page_on):
    start = now() - 300 * 60_000

    def record(minute, question, state="holding", group=""):
        at = start + minute * 60_000
        fields = {"version": f"{at}.{question}.{group}.{state}", "question": question, "group": group, "state": state}
        fields |= {"format": 1, "kind": "max_error", "limit": 0.05, "at": iso(at), "expires": iso(at + 3_600_000)}
        fields |= {"error": 0.02, "bound": 0.04, "coverage": 0.8, "labels": 100, "wrong": 2, "cases": 900}
        return fields | dict.fromkeys(["start", "end", "threshold", "supported", "novel_share", "label_delay"])

    records = []
    for minute in range(300):
        records += record(minute, "outcome"), record(minute, "route", "stopped" if 100 <= minute < 112 else "holding")
    records += [record(299, "outcome", group=f"shop {number}") for number in range(24)]
    records.append(record(299, "outcome", "stopped", "shop 23"))  # at the same time as the one before
    desk.app.produce(*records, topic="calibration")
    eventually(lambda: desk.masked.ann.get("/watch").json()["calibration"][-1:] == records[-1:])

    page = page_on(desk.masked.address, TOKENS["ann"], viewport={"width": 390, "height": 800})
    page.goto("/#/promise")
    rows = page.locator(".overview tbody tr")
    expect(rows).to_have_count(26)
    expect(rows.first.locator("td")).to_contain_text(["outcome · shop 23", "stopped"])
    expect(page.locator(".series").first).to_contain_text("It has not resumed.")
    page.get_by_role("button", name="route").click()
    route = page.locator(".series:focus")
    expect(route.locator("li")).to_contain_text(["after 12 min"])
    expect(route.locator("rect.red").first).to_be_visible()
    assert page.evaluate("document.documentElement.scrollWidth") <= 390
